//! The one source of randomness.

use crate::Error;

/// Fills `bytes` from the operating system's randomness.
pub fn fill_random(bytes: &mut [u8]) -> Result<(), Error> {
    getrandom::fill(bytes)
        .map_err(|cause| Error::System(format!("the system gave no randomness: {cause}")))?;
    #[cfg(feature = "testing")]
    crate::secrecy::memcheck::mark_random(bytes);
    Ok(())
}
