//! The launch interface, behind which stands a card or the emulated device.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::time::Duration;

pub(crate) use crate::launch::{Launch, TableRef};

/// A launch takes milliseconds. One that takes this long will not end.
pub(crate) const HANG: Duration = Duration::from_secs(60);

/// What went wrong on a device. It is taken out of service after any of these, unless a vector
/// only found it [full](Self::is_out_of_memory), or the [host](Self::is_of_randomness) failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

impl Error {
    const OUT_OF_MEMORY: &str = "the GPU is out of memory";

    pub(crate) fn out_of_memory() -> Self {
        Self(Self::OUT_OF_MEMORY.into())
    }

    pub(crate) fn hang() -> Self {
        Self("a launch hangs".into())
    }

    /// Whether the operating system gave no randomness, as `fill_random` words that.
    pub fn is_of_randomness(&self) -> bool {
        self.0.starts_with("the system gave no randomness")
    }

    /// Whether an allocation found no room, which does the device no harm.
    pub fn is_out_of_memory(&self) -> bool {
        self.0 == Self::OUT_OF_MEMORY
    }
}

/// The facts of a GPU.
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
    /// A GPU of which the driver tells nothing.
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
            1..80 => Err(Error(format!("{} is older than compute capability 8.0", self.name))),
            _ => Ok(()),
        }
    }
}

/// An address that kernels can use. Zero is null.
pub(crate) type Address = u64;

/// The kernel `{module}_{step}` of the entry file `{module}.cu`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Kernel {
    pub module: &'static str,
    pub step: &'static str,
}

impl Kernel {
    /// A step of `module`, unless it names another, as in `module/step`.
    pub fn named(module: &'static str, step: &'static str) -> Self {
        let (module, step) = step.split_once('/').unwrap_or((module, step));
        Self { module, step }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Grid {
    pub blocks: u32,
    pub threads: u32,
    pub shared_bytes: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Device,
    PageLocked,
}

/// Whose blocks start first when a multiprocessor has room. No block is ever interrupted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Priority {
    Usual,
    Low,
}

#[derive(Clone, Copy)]
pub(crate) enum Mark {
    KernelsStart,
    KernelsEnd,
}

/// The ends of a stream's turn at the whole card.
#[derive(Clone, Copy)]
pub(crate) enum Turn {
    /// Later commands wait until the turn that was queued last, on any stream, is over.
    Begin,
    End,
}

pub(crate) trait Driver: Send + Sync {
    fn info(&self) -> &DeviceInfo;
    fn stream(self: Arc<Self>, priority: Priority) -> Result<Box<dyn Stream>, Error>;

    /// The memory is aligned to 256 bytes, and holds anything.
    fn allocate(&self, place: Place, len: usize) -> Result<Address, Error>;

    /// # Safety
    /// The arguments are those of one `allocate`, and no stream still uses the memory.
    unsafe fn free(&self, place: Place, address: Address, len: usize);

    /// How long a call may take at present, before that counts as a hang.
    fn patience(&self) -> Duration {
        HANG
    }

    /// Has every `wait` fail that is not over, without a call into the driver.
    fn give_up(&self) {}

    /// Says that this thread serves no other device, which makes its calls cheaper.
    fn adopt_thread(&self) {}
}

/// Commands that run in order, some time before the next `wait` returns.
///
/// # Safety
/// For every unsafe method: all memory that the command touches is allocated, and the host leaves
/// it alone until `wait` has returned. If `wait` fails, it may be touched for ever.
pub(crate) trait Stream: Send {
    unsafe fn upload(&mut self, to: Address, from: Address, len: usize) -> Result<(), Error>;
    unsafe fn download(&mut self, to: Address, from: Address, len: usize) -> Result<(), Error>;
    unsafe fn zero(&mut self, address: Address, len: usize) -> Result<(), Error>;
    unsafe fn launch(&mut self, kernel: Kernel, grid: Grid, launch: &Launch) -> Result<(), Error>;
    fn mark(&mut self, mark: Mark) -> Result<(), Error>;
    fn wait(&mut self) -> Result<(), Error>;

    /// Orders work among streams. No result depends on it, so a device may ignore it.
    fn turn(&mut self, _: Turn) -> Result<(), Error> {
        Ok(())
    }

    /// Asks the L2 cache to keep this memory during later launches, or with `None` lets all of it
    /// go. It is only advice, which a card may not take.
    fn persist(&mut self, memory: Option<(Address, usize)>);

    /// The time between the two marks, after `wait`.
    fn kernel_time(&self) -> Duration;
}

/// Memory of a driver, freed on drop.
pub(crate) struct Buffer {
    driver: Arc<dyn Driver>,
    place: Place,
    address: Address,
    len: usize,
}

impl Buffer {
    pub fn new(driver: &Arc<dyn Driver>, place: Place, len: usize) -> Result<Self, Error> {
        let len = len.max(1);
        let address = driver.allocate(place, len)?;
        if place == Place::PageLocked {
            // SAFETY: the host's memory was just allocated with this length.
            unsafe { std::ptr::write_bytes(address as *mut u8, 0, len) };
        }
        Ok(Self { driver: driver.clone(), place, address, len })
    }

    pub fn address(&self) -> Address {
        self.address
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The bytes of a page-locked buffer.
    pub fn bytes(&mut self) -> &mut [u8] {
        assert_eq!(self.place, Place::PageLocked);
        // SAFETY: `new` allocated and initialised them, and they are borrowed exclusively. Whoever
        // gives them to a stream promises not to come here before it has finished.
        unsafe { std::slice::from_raw_parts_mut(self.address as *mut u8, self.len) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: these are the arguments of `new`. Every user of a stream waits for it before
        // letting a buffer go, and a driver frees nothing once a wait has failed.
        unsafe { self.driver.free(self.place, self.address, self.len) }
    }
}
