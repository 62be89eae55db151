//! What stands between a GPU's results and their release.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use warpseal_core::{Batch, Operation, Part, Results, Status, Tier, Work};
use warpseal_gpu::Lane;

/// The most items of one launch that the CPU computes again.
const SAMPLES: usize = 4;
/// A launch gets one sample, and another for each this many items.
const ITEMS_PER_SAMPLE: usize = 1 << 16;
/// The most unused time that sampling can save up.
const BURST: Duration = Duration::from_millis(20);

/// Rechecks random items on the CPU. All lanes together spend at most one core's time on it.
pub(crate) struct Sampler {
    /// When that one core would be free again.
    free_at: Mutex<Instant>,
}

impl Sampler {
    pub fn new() -> Self {
        Self { free_at: Mutex::new(Instant::now()) }
    }

    pub fn check(&self, parts: &mut [Part<'_>]) -> Result<(), String> {
        let items: usize = parts.iter().map(|part| part.statuses.len()).sum();
        for _ in 0..SAMPLES.min(1 + items / ITEMS_PER_SAMPLE) {
            let start = Instant::now();
            if *self.free_at.lock() > start + BURST {
                break;
            }
            let mut offset = fastrand::usize(..items);
            for part in parts.iter_mut() {
                if offset < part.statuses.len() {
                    confirm(part, offset)?;
                    break;
                }
                offset -= part.statuses.len();
            }
            let free_at = &mut *self.free_at.lock();
            *free_at = start.max(*free_at) + start.elapsed();
        }
        Ok(())
    }
}

fn confirm(part: &mut Part<'_>, offset: usize) -> Result<(), String> {
    let (work, index, status) = (part.work, part.start + offset, part.statuses[offset]);
    match warpseal_cpu::confirm(work, index, Status::from_code(status), part.value(offset)) {
        true => Ok(()),
        false => {
            Err(format!("the CPU found a wrong result of {} {}", work.scheme(), work.operation()))
        }
    }
}

/// Computes on the CPU the items whose nonces a kernel could not use.
pub(crate) fn redo_rare_items(part: &mut Part<'_>) {
    if !part.statuses.contains(&Lane::REDO) {
        return;
    }
    for offset in 0..part.statuses.len() {
        if part.statuses[offset] == Lane::REDO {
            let (work, start, statuses) = (part.work, part.start + offset, &mut [0]);
            warpseal_cpu::run(&mut Part { work, start, statuses, values: part.value(offset) });
            part.statuses[offset] = statuses[0];
        }
    }
}

/// Verifies every signature of a launch, by further launches.
pub(crate) fn verify_signatures(lane: &mut Lane, parts: &[Part<'_>]) -> Result<(), String> {
    let text = |error: warpseal_core::Error| error.to_string();
    let mut checks = Vec::new();
    for part in parts {
        let work = part.work;
        debug_assert_eq!(work.operation(), Operation::Sign);
        let public_keys = match work.own_keys(part.range()).filter(|_| !work.scheme().is_rsa()) {
            Some(keys) => {
                Some(run_batch(lane, Batch::public_keys(work.scheme(), keys))?.values().clone())
            }
            None => None,
        };
        checks.push(Work::verification(part, public_keys).map_err(text)?);
    }
    let mut all = Vec::new();
    for alike in checks.chunk_by(|a, b| a.kind() == b.kind()) {
        all.extend(run_all(lane, alike)?);
    }
    for (part, verdicts) in parts.iter().zip(all) {
        let mut pairs = part.statuses.iter().zip(verdicts.status_codes());
        if pairs.any(|(signed, verdict)| *signed == 0 && *verdict != 0) {
            return Err(format!("a signature of {} did not verify", part.work.scheme()));
        }
    }
    Ok(())
}

/// Runs a batch straight on a lane, with no check.
pub(crate) fn run_batch(lane: &mut Lane, batch: Batch) -> Result<Results, String> {
    let work = Work::new(batch).map_err(|error| error.to_string())?;
    Ok(run_all(lane, &[work])?.remove(0))
}

/// Runs works of one kind straight on a lane, in as few launches as hold them.
fn run_all(lane: &mut Lane, works: &[Work]) -> Result<Vec<Results>, String> {
    let kind = works[0].kind();
    let capacity = lane.limits().capacity(kind);
    let mut outputs: Vec<_> = works.iter().map(Work::room).collect();

    let (mut launches, mut room) = (Vec::<Vec<Part<'_>>>::new(), 0);
    for (work, (statuses, values)) in works.iter().zip(&mut outputs) {
        let (mut statuses, mut values) = (&mut statuses[..], &mut values[..]);
        while !statuses.is_empty() {
            if room == 0 {
                room = capacity;
                launches.push(Vec::new());
            }
            let (start, items) = (work.len() - statuses.len(), room.min(statuses.len()));
            let statuses = statuses.split_off_mut(..items).unwrap_or_default();
            let values =
                values.split_off_mut(..work.values_len(start..start + items)).unwrap_or_default();
            let last = launches.len() - 1;
            launches[last].push(Part { work, start, statuses, values });
            room -= items;
        }
    }
    for mut parts in launches {
        lane.run(kind, &mut parts).map_err(|error| error.to_string())?;
        parts.iter_mut().for_each(redo_rare_items);
    }
    let done = works.iter().zip(outputs);
    Ok(done
        .map(|(work, (statuses, values))| work.results(statuses.into(), values.into(), Tier::Gpu))
        .collect())
}
