//! What can go wrong on a device.

/// What went wrong on a device. Any of these takes the device out of service, except a host
/// failure, or running out of memory for a vector.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// There is no GPU, or this process or this build cannot use it.
    #[error("{0}")]
    Unavailable(String),
    /// An allocation failed, which does the device no harm.
    #[error("the GPU is out of memory")]
    OutOfMemory,
    /// A launch, or a call into the driver, did not end.
    #[error("a launch hangs")]
    Hang,
    /// The driver reported a fault, in these words.
    #[error("{0}")]
    Driver(String),
    /// A check found a wrong result, or an input or an output that had changed.
    #[error("a wrong result failed its check on the card, and was withheld")]
    FailedCheck,
    /// The operating system gave no randomness. The device is not to blame.
    #[error(transparent)]
    Host(#[from] warpseal_core::Error),
}
