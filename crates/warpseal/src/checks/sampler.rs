//! Recomputes random items of each launch on the CPU.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use warpseal_core::{Part, Status};
use zeroize::Zeroizing;

use super::direct::redo;
use super::fingerprint::{fingerprint, has_changed};
use crate::failure::Failure;

/// The most items of one launch that the CPU computes again.
const SAMPLES: usize = 4;
/// A launch gets one sample, and another for each this many items.
const ITEMS_PER_SAMPLE: usize = 1 << 16;
/// The burst size of the rate limit on sampling, in CPU time.
const BURST: Duration = Duration::from_millis(20);

/// Rechecks random items on the CPU. All lanes together spend at most one core's time on it.
pub(crate) struct Sampler {
    /// The rate limiter's clock: when one core would have finished all checks so far.
    free_at: Mutex<Instant>,
}

/// An item that was chosen before its launch: its part, its offset there, and its fingerprint.
pub(crate) struct Sample(usize, usize, Zeroizing<u64>);

impl Sampler {
    pub fn new() -> Self {
        Self { free_at: Mutex::new(Instant::now()) }
    }

    pub fn choose(&self, parts: &[Part<'_>]) -> Vec<Sample> {
        let items: usize = parts.iter().map(|part| part.statuses.len()).sum();
        let choose = |_| {
            let (mut part, mut offset) = (0, fastrand::usize(..items));
            while offset >= parts[part].statuses.len() {
                (part, offset) = (part + 1, offset - parts[part].statuses.len());
            }
            let index = parts[part].start + offset;
            Sample(part, offset, fingerprint(parts[part].work, index..index + 1).into())
        };
        (0..SAMPLES.min(1 + items / ITEMS_PER_SAMPLE)).map(choose).collect()
    }

    pub fn check(&self, parts: &mut [Part<'_>], samples: &[Sample]) -> Result<(), Failure> {
        for Sample(part, offset, before) in samples {
            let (start, part) = (Instant::now(), &mut parts[*part]);
            if *self.free_at.lock() > start + BURST {
                break;
            }
            let index = part.start + offset;
            match confirm(part, *offset) {
                Err(_) if has_changed(part.work, index..index + 1, **before) => redo(part, *offset),
                outcome => outcome?,
            }
            let free_at = &mut *self.free_at.lock();
            *free_at = start.max(*free_at) + start.elapsed();
        }
        Ok(())
    }
}

fn confirm(part: &mut Part<'_>, offset: usize) -> Result<(), Failure> {
    let (work, index, status) = (part.work, part.start + offset, part.statuses[offset]);
    match warpseal_cpu::confirm(work, index, Status::from_code(status), part.value(offset)) {
        true => Ok(()),
        false => Err(Failure::WrongResult(format!(
            "the CPU found a wrong result of {} {}",
            work.scheme(),
            work.operation()
        ))),
    }
}
