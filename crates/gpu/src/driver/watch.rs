//! A wrapper around a driver that detects a lost device, which is unusable until the process
//! restarts.
//!
//! CUDA reports a kernel's fault at a later call, and from then on at every one. Each use of a stream
//! ends in a wait, so a wait that fails is the sign of that. A hang shows as a call that does not
//! return, and that can be any call: loading a kernel or freeing memory waits for the whole device.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::{
    Address, Arguments, Call, DeviceInfo, Driver, Error, Grid, Kernel, Mark, Memory, Priority,
    Stream, Turn,
};

pub(crate) struct Watched {
    driver: Arc<dyn Driver>,
    lost: OnceLock<Error>,
    watches: Mutex<Vec<Watch>>,
}

/// Counts the starts and the ends of one user's calls, and so is odd during one.
#[derive(Default)]
struct Calls(AtomicU64);

struct Watch {
    calls: Weak<Calls>,
    seen: u64,
    /// The fraction of the hang timeout that the call in progress has used.
    spent: f64,
}

struct WatchedStream {
    stream: Box<dyn Stream>,
    calls: Arc<Calls>,
    device: Arc<Watched>,
}

impl Watched {
    pub fn new(driver: Arc<dyn Driver>) -> Arc<Self> {
        Arc::new(Self { driver, lost: OnceLock::new(), watches: Mutex::default() })
    }

    pub fn lost(&self) -> Option<&Error> {
        self.lost.get()
    }

    /// One watchdog tick. Time is counted in ticks, not by the clock, so suspending the process
    /// does not look like a hang.
    pub fn look_after(&self, interval: Duration) {
        let (share, mut is_hung) = (interval.div_duration_f64(self.driver.patience()), false);
        for watch in self.watches.lock().iter_mut() {
            let count = watch.calls.upgrade().map_or(0, |calls| calls.0.load(Ordering::Relaxed));
            let is_stalled = count % 2 == 1 && count == watch.seen;
            (watch.seen, watch.spent) = (count, if is_stalled { watch.spent + share } else { 0.0 });
            is_hung |= watch.spent >= 1.0;
        }
        if is_hung {
            self.lose(Error::Hang);
        }
    }

    /// Marks the device as lost, and returns the first error that did so.
    fn lose(&self, why: Error) -> Error {
        let first = self.lost.get_or_init(|| why).clone();
        self.driver.give_up();
        first
    }

    fn check(&self) -> Result<(), Error> {
        self.lost().cloned().map_or(Ok(()), Err)
    }

    fn watch(&self) -> Arc<Calls> {
        let (calls, mut watches) = (Arc::default(), self.watches.lock());
        watches.retain(|watch| watch.calls.strong_count() > 0);
        watches.push(Watch { calls: Arc::downgrade(&calls), seen: 0, spent: 0.0 });
        calls
    }
}

impl Calls {
    fn make<T>(&self, call: impl FnOnce() -> T) -> T {
        self.0.fetch_add(1, Ordering::Relaxed);
        let outcome = call();
        self.0.fetch_add(1, Ordering::Relaxed);
        outcome
    }
}

impl Driver for Watched {
    fn info(&self) -> &DeviceInfo {
        self.driver.info()
    }

    fn stream(self: Arc<Self>, priority: Priority) -> Result<Box<dyn Stream>, Error> {
        self.check()?;
        let calls = self.watch();
        let stream = calls.make(|| self.driver.clone().stream(priority))?;
        Ok(Box::new(WatchedStream { stream, calls, device: self }))
    }

    fn allocate(&self, memory: Memory, len: usize) -> Result<Address, Error> {
        self.check()?;
        self.watch().make(|| self.driver.allocate(memory, len))
    }

    unsafe fn free(&self, memory: Memory, address: Address, len: usize) {
        // A lost device may still write to it.
        if self.lost().is_none() {
            // SAFETY: the caller's promise.
            self.watch().make(|| unsafe { self.driver.free(memory, address, len) });
        }
    }

    fn adopt_thread(&self) {
        self.driver.adopt_thread();
    }
}

impl WatchedStream {
    fn call<T>(&mut self, call: impl FnOnce(&mut dyn Stream) -> T) -> Result<T, Error> {
        self.device.check()?;
        Ok(self.calls.make(|| call(&mut *self.stream)))
    }
}

impl Stream for WatchedStream {
    unsafe fn upload(&mut self, to: Address, from: Address, len: usize) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        self.call(|stream| unsafe { stream.upload(to, from, len) })?
    }

    unsafe fn download(&mut self, to: Address, from: Address, len: usize) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        self.call(|stream| unsafe { stream.download(to, from, len) })?
    }

    /// Tries to wipe secrets even on a lost device, whose other streams may still run.
    unsafe fn zero(&mut self, address: Address, len: usize) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        self.calls.make(|| unsafe { self.stream.zero(address, len) })
    }

    unsafe fn launch(
        &mut self,
        kernel: Kernel,
        grid: Grid,
        launch: &dyn Arguments,
    ) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        self.call(|stream| unsafe { stream.launch(kernel, grid, launch) })?
    }

    unsafe fn launch_at_once(
        &mut self,
        kernels: &[Call<'_>],
        long: Option<Kernel>,
    ) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        self.call(|stream| unsafe { stream.launch_at_once(kernels, long) })?
    }

    fn mark(&mut self, mark: Mark) -> Result<(), Error> {
        self.call(|stream| stream.mark(mark))?
    }

    fn wait(&mut self) -> Result<(), Error> {
        self.call(|stream| stream.wait())?.map_err(|why| self.device.lose(why))
    }

    fn turn(&mut self, turn: Turn) -> Result<(), Error> {
        self.call(|stream| stream.turn(turn))?
    }

    fn persist(&mut self, memory: Option<(Address, usize)>) {
        let _ = self.call(|stream| stream.persist(memory));
    }

    fn kernel_time(&self) -> Duration {
        self.calls.make(|| self.stream.kernel_time())
    }
}
