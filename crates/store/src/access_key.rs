//! The secret with which AWS KMS's clients sign a token's requests.

use std::fmt;
use std::sync::Arc;

use warpseal_cpu::Locked;
use zeroize::Zeroizing;

/// Checking a signature needs the secret itself, so it is kept whole, in the seal of its token's row.
#[derive(Clone)]
pub struct AccessKey(Arc<(Zeroizing<Vec<u8>>, Locked)>);

impl AccessKey {
    /// Nothing if the secret is empty.
    pub fn new(secret: Zeroizing<Vec<u8>>) -> Option<Self> {
        let locked = (!secret.is_empty()).then(|| Locked::new(&secret[..]))?;
        Some(Self(Arc::new((secret, locked))))
    }

    /// The secret access key.
    pub fn danger_secret(&self) -> &[u8] {
        &self.0.0
    }
}

impl PartialEq for AccessKey {
    fn eq(&self, other: &Self) -> bool {
        warpseal_cpu::are_equal(self.danger_secret(), other.danger_secret())
    }
}

impl Eq for AccessKey {}

impl fmt::Debug for AccessKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AccessKey(..)")
    }
}
