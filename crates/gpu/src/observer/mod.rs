//! A scaled-down view of a device, which passes each launch through a hook. The kernels are the
//! usual ones.
#![allow(unsafe_code)]

mod stopwatch;

use std::sync::Arc;
use std::time::Duration;

pub use self::stopwatch::Stopwatch;
use crate::driver::{
    Address, Arguments, DeviceInfo, Driver, Error, Grid, Kernel, Mark, Memory, Priority, Stream,
};
use crate::{Device, Settings};

/// What the view has at most. Lanes and public tables are then small; secret tables are as usual.
const MULTIPROCESSORS: usize = 2;
const MEMORY: usize = 64 << 20;

/// Sees the commands of one stream, and may add its own.
pub(crate) trait Watcher: Send {
    /// # Safety
    /// As for [`Stream::launch`].
    unsafe fn launch(
        &mut self,
        stream: &mut dyn Stream,
        kernel: Kernel,
        grid: Grid,
        launch: &dyn Arguments,
    ) -> Result<(), Error>;

    fn before_download(&mut self, _stream: &mut dyn Stream) -> Result<(), Error> {
        Ok(())
    }

    fn before_wait(&mut self, _stream: &mut dyn Stream) -> Result<(), Error> {
        Ok(())
    }

    fn after_wait(&mut self) -> Result<(), Error>;
}

type MakeWatcher = dyn Fn(&Arc<dyn Driver>) -> Result<Box<dyn Watcher>, Error> + Send + Sync;

/// `make` gives each stream its watcher. Without `ecc`, the view claims to have none.
pub(crate) fn view(
    device: &Device,
    settings: Settings,
    ecc: bool,
    make: Box<MakeWatcher>,
) -> Arc<Device> {
    let mut info = device.info().clone();
    info.multiprocessors = info.multiprocessors.min(MULTIPROCESSORS);
    (info.memory, info.ecc) = (info.memory.min(MEMORY), ecc);
    Device::on(Arc::new(View { inner: device.driver.clone(), info, make }), settings)
}

struct View {
    inner: Arc<dyn Driver>,
    info: DeviceInfo,
    make: Box<MakeWatcher>,
}

impl Driver for View {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn stream(self: Arc<Self>, priority: Priority) -> Result<Box<dyn Stream>, Error> {
        let (inner, watcher) = (self.inner.clone().stream(priority)?, (self.make)(&self.inner)?);
        Ok(Box::new(Watched { inner, watcher }))
    }

    fn allocate(&self, memory: Memory, len: usize) -> Result<Address, Error> {
        self.inner.allocate(memory, len)
    }

    unsafe fn free(&self, memory: Memory, address: Address, len: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.inner.free(memory, address, len) }
    }
}

struct Watched {
    inner: Box<dyn Stream>,
    watcher: Box<dyn Watcher>,
}

impl Stream for Watched {
    unsafe fn upload(&mut self, to: Address, from: Address, len: usize) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe { self.inner.upload(to, from, len) }
    }

    unsafe fn download(&mut self, to: Address, from: Address, len: usize) -> Result<(), Error> {
        self.watcher.before_download(&mut *self.inner)?;
        // SAFETY: the caller's promise.
        unsafe { self.inner.download(to, from, len) }
    }

    unsafe fn zero(&mut self, address: Address, len: usize) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe { self.inner.zero(address, len) }
    }

    unsafe fn launch(
        &mut self,
        kernel: Kernel,
        grid: Grid,
        launch: &dyn Arguments,
    ) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe { self.watcher.launch(&mut *self.inner, kernel, grid, launch) }
    }

    fn mark(&mut self, mark: Mark) -> Result<(), Error> {
        self.inner.mark(mark)
    }

    fn wait(&mut self) -> Result<(), Error> {
        self.watcher.before_wait(&mut *self.inner)?;
        self.inner.wait()?;
        self.watcher.after_wait()
    }

    fn persist(&mut self, memory: Option<(Address, usize)>) {
        self.inner.persist(memory);
    }

    fn kernel_time(&self) -> Duration {
        self.inner.kernel_time()
    }
}
