//! The status that an engine reports for a GPU.

use std::time::Duration;

use warpseal_gpu::DeviceInfo;

/// What an engine knows of one GPU.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceStatus {
    /// The device's properties.
    pub info: DeviceInfo,
    /// Why it is out of service, if it is. It returns once it passes a self-test.
    pub failure: Option<String>,
    /// How often it has left service.
    pub failures: u64,
    /// Whether it has had a sticky error or a hang, after which only a new process can use it.
    pub needs_restart: bool,
    /// The launches that it has run for batches, and for calculations on vectors.
    pub launches: u64,
    /// The items in those launches.
    pub items: u64,
    /// The time that their kernels took. Launches that overlap each count the time they share.
    pub kernel_time: Duration,
}
