//! Counts the cycles of launches of one block, by `kernels/entry/stopwatch.cu`.
//!
//! A kernel before them and one after read the multiprocessors' counters, so those under test need
//! no code for it. The card first waits while the host queues all of them, which keeps the host's
//! time out of the count.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::Watcher;
use crate::curves::launch::Launch;
use crate::driver::{Arguments, Buffer, Driver, Error, Grid, Kernel, Memory, Priority, Stream};
use crate::lattice::launch::Launch as LatticeLaunch;
use crate::{Device, Settings};

/// The cycles of that wait.
const HEAD_START: u32 = 150_000;

/// A multiprocessor's number, and its count.
type Reading = [[u8; 8]; 2];

/// The most runs of timed kernels in a launch.
const MOST_SPANS: usize = 32;

/// Adds up the cycles of the launches on the devices that it has opened.
#[derive(Clone, Default)]
pub struct Stopwatch(Arc<AtomicU64>);

impl Stopwatch {
    /// A view of `device` that is timed. A launch of several blocks fails there.
    pub fn open(&self, device: &Device, settings: Settings) -> Result<Arc<Device>, Error> {
        self.check_counter(&device.driver)?;
        let total = self.clone();
        let make = move |driver: &_| Ok(Box::new(Timer::new(driver, total.clone())?) as Box<_>);
        Ok(super::view(device, settings, true, Box::new(make)))
    }

    /// The cycles since the last call.
    pub fn take(&self) -> u64 {
        self.0.swap(0, Ordering::Relaxed)
    }

    /// A counter that stood still would pass any test, so it first times a known wait.
    fn check_counter(&self, driver: &Arc<dyn Driver>) -> Result<(), Error> {
        const KNOWN: u32 = 1_000_000;
        let mut timer = Timer::new(driver, self.clone())?;
        let stream = &mut *driver.clone().stream(Priority::Usual)?;
        let (kernel, grid, launch) = waiting(KNOWN);
        // SAFETY: that kernel touches no memory.
        let queued = unsafe { timer.launch(stream, kernel, grid, &launch) };
        let queued = queued.and_then(|()| timer.before_download(stream));
        stream.wait().and(queued).and_then(|()| timer.after_wait())?;
        match self.take() {
            cycles if cycles >= u64::from(KNOWN) / 2 => Ok(()),
            cycles => {
                Err(Error::Unavailable(format!("a wait of {KNOWN} cycles was counted as {cycles}")))
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Idle,
    Running { blocks: u32 },
    Stopped { blocks: u32 },
    Downloading,
}

struct Timer {
    total: Stopwatch,
    state: State,
    multiprocessors: usize,
    /// The spans that have been timed since the last download.
    spans: usize,
    /// For each span, the readings of its start, and then those of its end.
    on_device: Buffer,
    on_host: Buffer,
}

fn waiting(cycles: u32) -> (Kernel, Grid, Launch) {
    let grid = Grid { blocks: 1, threads: 1, shared_bytes: 0 };
    (Kernel::named("stopwatch", "wait"), grid, Launch { items: cycles, ..Launch::default() })
}

impl Timer {
    fn new(driver: &Arc<dyn Driver>, total: Stopwatch) -> Result<Self, Error> {
        let multiprocessors = driver.info().multiprocessors;
        let buffer = |memory| {
            Buffer::new(driver, memory, MOST_SPANS * 2 * multiprocessors * size_of::<Reading>())
        };
        let (on_device, on_host) = (buffer(Memory::Device)?, buffer(Memory::PageLocked)?);
        Ok(Self { total, state: State::Idle, spans: 0, multiprocessors, on_device, on_host })
    }

    /// Queues a reading of the counters, at the start of the next span or at its end.
    fn read(&self, stream: &mut dyn Stream, is_end: bool) -> Result<(), Error> {
        if self.spans == MOST_SPANS {
            return Err(Error::Unavailable("the launch has too many spans to time".into()));
        }
        let offset =
            (2 * self.spans + usize::from(is_end)) * self.multiprocessors * size_of::<Reading>();
        let grid = Grid { blocks: self.multiprocessors as u32, threads: 1, shared_bytes: 0 };
        let launch =
            Launch { outputs: self.on_device.address() + offset as u64, ..Launch::default() };
        // SAFETY: the buffer has a reading there for every block, and it outlives the wait.
        unsafe { stream.launch(Kernel::named("stopwatch", "read"), grid, &launch) }
    }
}

impl Watcher for Timer {
    unsafe fn launch(
        &mut self,
        stream: &mut dyn Stream,
        kernel: Kernel,
        grid: Grid,
        launch: &dyn Arguments,
    ) -> Result<(), Error> {
        let is_lattice = (launch as &dyn Any).is::<LatticeLaunch>();
        // These take a time that follows from the public key, which differs among the secrets.
        if is_lattice && kernel.step.ends_with("vartime") {
            self.before_wait(stream)?;
            // SAFETY: the caller's promise.
            return unsafe { stream.launch(kernel, grid, launch) };
        }
        // The tensor cores take a block for each prime, and more for the matrices. A lattice item
        // takes several too.
        let mut blocks = if is_lattice || kernel.module == "rsa_tensor" { 1 } else { grid.blocks };
        if let State::Running { blocks: before } = self.state {
            blocks = blocks.max(before);
        } else {
            // The launch before was not downloaded, so it built a table.
            if !is_lattice {
                self.spans = 0;
            }
            let (kernel, grid, launch) = waiting(HEAD_START);
            // SAFETY: that kernel touches no memory.
            unsafe { stream.launch(kernel, grid, &launch) }?;
            self.read(stream, false)?;
        }
        self.state = State::Running { blocks };
        // SAFETY: the caller's promise.
        unsafe { stream.launch(kernel, grid, launch) }
    }

    /// Building a table downloads nothing, and so is not counted.
    fn before_download(&mut self, stream: &mut dyn Stream) -> Result<(), Error> {
        self.before_wait(stream)?;
        if self.state != (State::Stopped { blocks: 1 }) {
            return Err(Error::Unavailable("only launches of one block are timed".into()));
        }
        let len = self.on_device.len() / MOST_SPANS * self.spans;
        self.state = State::Downloading;
        // SAFETY: both buffers have this length, and are left alone until after the wait.
        unsafe { stream.download(self.on_host.address(), self.on_device.address(), len) }
    }

    /// A lane may wait for its kernels before it downloads, and that wait is not counted.
    fn before_wait(&mut self, stream: &mut dyn Stream) -> Result<(), Error> {
        let State::Running { blocks } = self.state else { return Ok(()) };
        self.state = State::Stopped { blocks };
        self.read(stream, true)?;
        self.spans += 1;
        Ok(())
    }

    /// Counters differ in their start, so each is compared with itself. The one that has advanced
    /// furthest has not stood still.
    fn after_wait(&mut self) -> Result<(), Error> {
        if self.state != State::Downloading {
            return Ok(());
        }
        self.state = State::Idle;
        let readings: &[Reading] = self.on_host.bytes().as_chunks().0.as_chunks().0;
        for span in readings.chunks(2 * self.multiprocessors).take(std::mem::take(&mut self.spans))
        {
            let (starts, ends) = span.split_at(self.multiprocessors);
            let elapsed = ends.iter().filter_map(|[unit, end]| {
                let [_, start] = starts.iter().find(|[other, _]| other == unit)?;
                u64::from_le_bytes(*end).checked_sub(u64::from_le_bytes(*start))
            });
            let cycles = elapsed
                .max()
                .ok_or_else(|| Error::Unavailable("no counter was read twice".into()))?;
            self.total.0.fetch_add(cycles, Ordering::Relaxed);
        }
        Ok(())
    }
}
