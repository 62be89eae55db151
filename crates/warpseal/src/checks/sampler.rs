//! Recomputes random items of each launch on the CPU, for faults that the card's own checks share.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use warpseal_core::{Key, Part, Status, Work};
use warpseal_gpu::Lane;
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

/// An item that was chosen before its launch.
pub(crate) struct Sample<'a> {
    work: &'a Work,
    /// Its place in the launch, its part, its offset there, and its index in the batch.
    place: usize,
    part: usize,
    offset: usize,
    index: usize,
    fingerprint: Zeroizing<u64>,
    /// Its status and value, once the CPU has computed them.
    due: Option<(u8, Zeroizing<Vec<u8>>)>,
}

impl Sampler {
    pub fn new() -> Self {
        Self { free_at: Mutex::new(Instant::now()) }
    }

    pub fn choose<'a>(&self, parts: &[Part<'a>]) -> Vec<Sample<'a>> {
        let items: usize = parts.iter().map(|part| part.statuses.len()).sum();
        let choose = |_| {
            let place = fastrand::usize(..items);
            let (mut part, mut offset) = (0, place);
            while offset >= parts[part].statuses.len() {
                (part, offset) = (part + 1, offset - parts[part].statuses.len());
            }
            let (work, index) = (parts[part].work, parts[part].start + offset);
            let fingerprint = fingerprint(work, index..index + 1).into();
            Sample { work, place, part, offset, index, fingerprint, due: None }
        };
        (0..SAMPLES.min(1 + items / ITEMS_PER_SAMPLE)).map(choose).collect()
    }

    /// Computes the samples whose results follow from the launch's seed, or need none. It runs while
    /// the kernels do.
    pub fn compute(&self, samples: &mut [Sample<'_>], seed: &[u8]) {
        for Sample { work, place, index, due, .. } in samples {
            // A damaged key would give both tiers the same wrong signature, which only verifying shows.
            if matches!(work.shared_key(*index), Some(Key::Private(key)) if !key.is_intact()) {
                continue;
            }
            let compute = || {
                let (statuses, mut values) =
                    (&mut [0], Zeroizing::new(vec![0; work.values_len(*index..*index + 1)]));
                match work.kind().is_randomized() {
                    true => warpseal_cpu::compute_as_gpu(
                        (work, *index),
                        (seed, *place as u32),
                        &mut values,
                    )?,
                    false => warpseal_cpu::run(&mut Part {
                        work,
                        start: *index,
                        statuses,
                        values: &mut values,
                    }),
                }
                Some((statuses[0], values))
            };
            *due = self.within_limit(compute).flatten();
        }
    }

    pub fn check(&self, parts: &mut [Part<'_>], samples: &[Sample<'_>]) -> Result<(), Failure> {
        for Sample { work, part, offset, index, fingerprint, due, .. } in samples {
            let part = &mut parts[*part];
            let (status, value) = (part.statuses[*offset], &*part.value(*offset));
            if status == Lane::REDO {
                continue;
            }
            let confirm = || warpseal_cpu::confirm(work, *index, Status::from_code(status), value);
            let is_right = match due {
                Some(due) => status == due.0 && warpseal_cpu::are_equal(value, &due.1),
                None => self.within_limit(confirm).unwrap_or(true),
            };
            if is_right {
                continue;
            }
            if !has_changed(work, *index..index + 1, **fingerprint) {
                let (scheme, operation) = (work.scheme(), work.operation());
                return Err(Failure::WrongResult(format!(
                    "the CPU found a wrong result of {scheme} {operation}"
                )));
            }
            redo(part, *offset);
        }
        Ok(())
    }

    /// Does the work, unless samples have lately used up their share of the CPU.
    fn within_limit<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        let start = Instant::now();
        if *self.free_at.lock() > start + BURST {
            return None;
        }
        let outcome = work();
        let free_at = &mut *self.free_at.lock();
        *free_at = start.max(*free_at) + start.elapsed();
        Some(outcome)
    }
}
