//! Why a tier's work was not released.

use warpseal_core::Error;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Failure {
    /// The device or its driver reported it.
    #[error(transparent)]
    Device(#[from] warpseal_gpu::Error),
    /// The host could not prepare the work.
    #[error(transparent)]
    Host(#[from] Error),
    /// A check or a self-test found a wrong result.
    #[error("{0}")]
    WrongResult(String),
    /// The GPU had already left service, for this reason.
    #[error("{0}")]
    OutOfService(String),
}

impl Failure {
    /// Whether the operating system failed, as by giving no randomness. No GPU is to blame for that.
    pub fn is_of_system(&self) -> bool {
        matches!(self, Self::Host(Error::System(_)) | Self::Device(warpseal_gpu::Error::Host(_)))
    }

    /// Whether it casts doubt on the GPU's results. A lack of memory does not.
    pub fn is_suspect(&self) -> bool {
        !self.is_of_system() && *self != Self::Device(warpseal_gpu::Error::OutOfMemory)
    }

    /// The error of a call that needed this GPU.
    pub fn into_no_gpu(self) -> Error {
        Error::NoGpu(self.to_string())
    }
}
