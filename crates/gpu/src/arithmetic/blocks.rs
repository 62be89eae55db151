//! A pool of device memory for vectors. A block is wiped on drop and cached for reuse, up to a
//! limit, since freeing device memory synchronizes the whole device.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

use crate::driver::{Address, Buffer, Driver, Error, Memory, Priority, Stream};

/// Small blocks are all of this size, so that any of them serves any small vector.
const SMALLEST: usize = 64 << 10;
const MOST_KEPT: usize = 256;

/// Cached blocks take at most this fraction of the device's memory.
const KEPT_FRACTION: usize = 16;

/// Blocks in use take at most this fraction. The rest is for tables, lanes and kernels, where a
/// failed allocation takes the device out of service.
const USED_FRACTION: usize = 2;

pub(crate) struct Blocks {
    driver: Arc<dyn Driver>,
    /// The bytes of the blocks in use.
    used: AtomicUsize,
    /// The cache of free blocks, oldest first.
    kept: Mutex<Vec<Buffer>>,
    /// Idle streams for wiping. A drop thus waits neither for a lane nor for another drop.
    streams: Mutex<Vec<Box<dyn Stream>>>,
}

/// A block of device memory. Code that passes it to a stream must wait for the stream before
/// dropping it.
pub(super) struct Block {
    buffer: Option<Buffer>,
    len: usize,
    home: Arc<Blocks>,
}

impl Blocks {
    pub fn new(driver: Arc<dyn Driver>) -> Arc<Self> {
        Arc::new(Self { driver, used: 0.into(), kept: Mutex::default(), streams: Mutex::default() })
    }

    pub(super) fn take(self: &Arc<Self>, len: usize) -> Result<Block, Error> {
        let wanted = len.max(SMALLEST);
        let mut block = Block { buffer: None, len, home: self.clone() };
        let used = self.used.fetch_add(wanted, Ordering::Relaxed) + wanted;
        if used > self.driver.info().memory / USED_FRACTION {
            return Err(Error::OutOfMemory);
        }
        let mut kept = self.kept.lock();
        let fitting = kept.iter().rposition(|buffer| (wanted..2 * wanted).contains(&buffer.len()));
        let reused = fitting.map(|index| kept.remove(index));
        drop(kept);
        let buffer = match reused {
            Some(buffer) => buffer,
            None => self.making_room(|| Buffer::new(&self.driver, Memory::Device, wanted))?,
        };
        block.buffer = Some(buffer);
        Ok(block)
    }

    /// If `allocate` runs out of memory, frees the cached blocks and retries once.
    pub(super) fn making_room<T>(
        &self,
        allocate: impl Fn() -> Result<T, Error>,
    ) -> Result<T, Error> {
        match allocate() {
            Err(Error::OutOfMemory) => {
                self.free_kept();
                allocate()
            }
            outcome => outcome,
        }
    }

    pub fn free_kept(&self) {
        let kept = std::mem::take(&mut *self.kept.lock());
        // Freeing is slow, so it happens outside the lock.
        drop(kept);
    }

    fn wipe(&self, buffer: &Buffer, len: usize) -> Result<(), Error> {
        let idle = self.streams.lock().pop();
        let mut stream = idle.map_or_else(|| self.driver.clone().stream(Priority::Usual), Ok)?;
        // SAFETY: the range is within the buffer, which outlives the wait.
        let queued = unsafe { stream.zero(buffer.address(), len) };
        stream.wait().and(queued)?;
        self.streams.lock().push(stream);
        Ok(())
    }

    fn keep(&self, buffer: Buffer) {
        let bound = self.driver.info().memory / KEPT_FRACTION;
        if buffer.len() > bound {
            return;
        }
        let (mut kept, mut evicted) = (self.kept.lock(), Vec::new());
        kept.push(buffer);
        while kept.len() > MOST_KEPT || kept.iter().map(Buffer::len).sum::<usize>() > bound {
            evicted.push(kept.remove(0));
        }
        // Freeing is slow, so release the lock first.
        drop(kept);
    }
}

impl Block {
    pub fn address(&self) -> Address {
        self.buffer.as_ref().map_or(0, Buffer::address)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.home.used.fetch_sub(self.len.max(SMALLEST), Ordering::Relaxed);
        let Some(buffer) = self.buffer.take() else { return };
        if self.len == 0 || self.home.wipe(&buffer, self.len).is_ok() {
            self.home.keep(buffer);
        } else {
            // The wipe failed, so leak the buffer: its secrets could reach the next allocation.
            std::mem::forget(buffer);
        }
    }
}
