//! Gives the emulated device the failures of a driver. It is for tests only.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::emulation::{Emulation, Fault, TRAP};
use super::{
    Address, Arguments, DeviceInfo, Driver, Error, Grid, Kernel, Mark, Memory, Priority, Stream,
};

const POLL: Duration = Duration::from_millis(2);

pub(crate) struct Faulty {
    driver: Arc<dyn Driver>,
    emulation: Arc<Emulation>,
    sticky: OnceLock<Error>,
    is_given_up: AtomicBool,
}

struct FaultyStream {
    stream: Box<dyn Stream>,
    device: Arc<Faulty>,
}

impl Faulty {
    pub fn new(driver: Arc<dyn Driver>, emulation: Arc<Emulation>) -> Arc<Self> {
        Arc::new(Self { driver, emulation, sticky: OnceLock::new(), is_given_up: false.into() })
    }

    fn has(&self, fault: Fault) -> bool {
        *self.emulation.fault.lock() == Some(fault)
    }

    fn check(&self) -> Result<(), Error> {
        self.sticky.get().cloned().map_or(Ok(()), Err)
    }

    fn check_memory(&self) -> Result<(), Error> {
        if self.has(Fault::OutOfMemory) { Err(Error::OutOfMemory) } else { self.check() }
    }
}

impl Driver for Faulty {
    fn info(&self) -> &DeviceInfo {
        self.driver.info()
    }

    fn stream(self: Arc<Self>, priority: Priority) -> Result<Box<dyn Stream>, Error> {
        self.check()?;
        Ok(Box::new(FaultyStream { stream: self.driver.clone().stream(priority)?, device: self }))
    }

    fn allocate(&self, memory: Memory, len: usize) -> Result<Address, Error> {
        self.check_memory()?;
        self.driver.allocate(memory, len)
    }

    unsafe fn free(&self, memory: Memory, address: Address, len: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.driver.free(memory, address, len) }
    }

    fn patience(&self) -> Duration {
        if self.has(Fault::Hang) || self.has(Fault::BlockedDriver) {
            POLL
        } else {
            self.driver.patience()
        }
    }

    fn give_up(&self) {
        self.is_given_up.store(true, Ordering::Relaxed);
    }
}

impl Stream for FaultyStream {
    unsafe fn upload(&mut self, to: Address, from: Address, len: usize) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        self.device.check().and_then(|()| unsafe { self.stream.upload(to, from, len) })
    }

    unsafe fn download(&mut self, to: Address, from: Address, len: usize) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        self.device.check().and_then(|()| unsafe { self.stream.download(to, from, len) })
    }

    unsafe fn zero(&mut self, address: Address, len: usize) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        self.device.check().and_then(|()| unsafe { self.stream.zero(address, len) })
    }

    unsafe fn launch(
        &mut self,
        kernel: Kernel,
        grid: Grid,
        launch: &dyn Arguments,
    ) -> Result<(), Error> {
        let device = &self.device;
        while device.has(Fault::BlockedDriver) {
            std::thread::sleep(POLL);
        }
        // The driver loads a kernel at its first launch, which takes memory.
        device.check_memory()?;
        // SAFETY: the caller's promise.
        match unsafe { self.stream.launch(kernel, grid, launch) } {
            // As on a card, only later calls tell of a kernel's fault.
            Err(why) if kernel == TRAP => _ = device.sticky.set(why),
            _ if device.has(Fault::StickyError) => {
                _ = device.sticky.set(Error::Driver("an injected sticky error".into()));
            }
            outcome => return outcome,
        }
        Ok(())
    }

    fn mark(&mut self, mark: Mark) -> Result<(), Error> {
        self.device.check().and_then(|()| self.stream.mark(mark))
    }

    fn wait(&mut self) -> Result<(), Error> {
        while self.device.has(Fault::Hang) {
            if self.device.is_given_up.load(Ordering::Relaxed) {
                return Err(Error::Hang);
            }
            std::thread::sleep(POLL);
        }
        self.device.check().and_then(|()| self.stream.wait())
    }

    fn persist(&mut self, memory: Option<(Address, usize)>) {
        self.stream.persist(memory);
    }

    fn kernel_time(&self) -> Duration {
        self.stream.kernel_time()
    }
}
