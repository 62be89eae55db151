//! The properties of a GPU.

use super::error::Error;

/// The properties of a GPU.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Its number among the visible GPUs.
    pub index: usize,
    /// Its product name.
    pub name: String,
    /// Its compute capability, such as 90.
    pub architecture: u32,
    /// How many multiprocessors it has.
    pub multiprocessors: usize,
    /// Its memory in bytes.
    pub memory: usize,
    /// The most shared memory that one block can have, in bytes.
    pub shared_memory: usize,
    /// Whether its memory corrects errors.
    pub ecc: bool,
}

impl DeviceInfo {
    /// A placeholder for a GPU that the driver cannot describe.
    #[doc(hidden)]
    pub fn unknown(index: usize) -> Self {
        let (architecture, multiprocessors, memory, shared_memory, ecc) = Default::default();
        let name = "unknown".into();
        Self { index, name, architecture, multiprocessors, memory, shared_memory, ecc }
    }

    /// Fails if it is known to be too old for the kernels.
    #[doc(hidden)]
    pub fn check_age(&self) -> Result<(), Error> {
        match self.architecture {
            1..80 => Err(Error::Unavailable(format!(
                "{} is older than compute capability 8.0",
                self.name
            ))),
            _ => Ok(()),
        }
    }
}
