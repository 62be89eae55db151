//! The driver interface, implemented by CUDA and by the emulated device.
#![allow(unsafe_code)]

pub(crate) mod cuda;
#[cfg(feature = "testing")]
pub(crate) mod emulated;
#[cfg(feature = "testing")]
pub(crate) mod emulation;
mod error;
#[cfg(feature = "testing")]
pub(crate) mod faults;
mod graph;
mod info;
pub(crate) mod watch;

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

pub use error::Error;
pub use info::DeviceInfo;

/// The timeout for a hang. A normal launch takes milliseconds.
pub(crate) const HANG: Duration = Duration::from_secs(60);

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

/// The one argument of a kernel. Each family has a `repr(C)` struct of its own, which its kernels
/// declare alike.
pub(crate) trait Arguments: Any {
    /// The column of statuses, which may be null, and its length.
    #[cfg(feature = "testing")]
    fn statuses(&self) -> (Address, usize);
}

#[cfg(feature = "testing")]
impl dyn Arguments {
    pub fn as_type<T: Arguments>(&self) -> Option<&T> {
        (self as &dyn Any).downcast_ref()
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Grid {
    pub blocks: u32,
    pub threads: u32,
    pub shared_bytes: u32,
}

/// Where a buffer lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Memory {
    Device,
    PageLocked,
}

/// A stream's priority. It decides whose blocks start first; a running block is never preempted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Priority {
    Usual,
    Low,
}

impl Priority {
    /// In CUDA zero is the lowest priority, and lower numbers are higher priorities.
    fn rank(self) -> i32 {
        -i32::from(self == Self::Usual)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Mark {
    KernelsStart,
    KernelsEnd,
}

/// The start and end of a turn: a section of a stream's commands that should have the whole card.
#[derive(Clone, Copy)]
pub(crate) enum Turn {
    /// Later commands wait until the turn that was queued last, on any stream of usual priority, is
    /// over. Of streams of low priority, a few have a turn at once.
    Begin,
    End,
}

pub(crate) trait Driver: Send + Sync {
    fn info(&self) -> &DeviceInfo;
    fn stream(self: Arc<Self>, priority: Priority) -> Result<Box<dyn Stream>, Error>;

    /// The memory is aligned to 256 bytes, and uninitialised.
    fn allocate(&self, memory: Memory, len: usize) -> Result<Address, Error>;

    /// # Safety
    /// The arguments are those of one `allocate`, and no stream still uses the memory.
    unsafe fn free(&self, memory: Memory, address: Address, len: usize);

    /// How long a call may take at present, before that counts as a hang.
    fn patience(&self) -> Duration {
        HANG
    }

    /// Makes every unfinished `wait` fail, without calling the driver.
    fn give_up(&self) {}

    /// Says that this thread serves no other device, which makes its calls cheaper.
    fn adopt_thread(&self) {}
}

/// Commands that run in order, some time before the next `wait` returns.
///
/// # Safety
/// For every unsafe method: all memory that the command touches is allocated, and the host leaves
/// it alone until `wait` has returned. If `wait` fails, it may be touched for ever. A kernel is
/// launched with the type of arguments that it declares.
pub(crate) trait Stream: Send {
    unsafe fn upload(&mut self, to: Address, from: Address, len: usize) -> Result<(), Error>;
    unsafe fn download(&mut self, to: Address, from: Address, len: usize) -> Result<(), Error>;
    unsafe fn zero(&mut self, address: Address, len: usize) -> Result<(), Error>;
    unsafe fn launch(
        &mut self,
        kernel: Kernel,
        grid: Grid,
        launch: &dyn Arguments,
    ) -> Result<(), Error>;

    /// As [`launch_each`], for a few kernels that often run in this order. It may take less of the
    /// host's time.
    ///
    /// The kernel that is `long` has more blocks than the card holds. The others then get a higher
    /// priority, or those of other streams would wait for its last block, and run on an idle card.
    /// Their launches would also end together, and leave it idle while all their lanes copy.
    unsafe fn launch_at_once(
        &mut self,
        kernels: &[Call<'_>],
        _long: Option<Kernel>,
    ) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe { launch_each(self, kernels) }
    }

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

pub(crate) type Call<'a> = (Kernel, Grid, &'a dyn Arguments);

/// # Safety
/// As for [`Stream::launch`].
pub(crate) unsafe fn launch_each(
    stream: &mut (impl Stream + ?Sized),
    kernels: &[Call<'_>],
) -> Result<(), Error> {
    // SAFETY: the caller's promise.
    kernels.iter().try_for_each(|&(kernel, grid, it)| unsafe { stream.launch(kernel, grid, it) })
}

/// Memory of a driver, freed on drop.
pub(crate) struct Buffer {
    driver: Arc<dyn Driver>,
    memory: Memory,
    address: Address,
    len: usize,
}

impl Buffer {
    pub fn new(driver: &Arc<dyn Driver>, memory: Memory, len: usize) -> Result<Self, Error> {
        let len = len.max(1);
        let address = driver.allocate(memory, len)?;
        if memory == Memory::PageLocked {
            // SAFETY: the host's memory was just allocated with this length.
            unsafe { std::ptr::write_bytes(address as *mut u8, 0, len) };
        }
        Ok(Self { driver: driver.clone(), memory, address, len })
    }

    pub fn address(&self) -> Address {
        self.address
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The bytes of a page-locked buffer.
    pub fn bytes(&mut self) -> &mut [u8] {
        assert_eq!(self.memory, Memory::PageLocked);
        // SAFETY: `new` allocated and initialised them, and they are borrowed exclusively. Whoever
        // gives them to a stream promises not to come here before it has finished.
        unsafe { std::slice::from_raw_parts_mut(self.address as *mut u8, self.len) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: these are the arguments of `new`. Every user of a stream waits for it before
        // letting a buffer go, and a driver frees nothing once a wait has failed.
        unsafe { self.driver.free(self.memory, self.address, self.len) }
    }
}
