//! What stands between a GPU's results and their release.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use warpseal_core::{Batch, Key, Kind, Operation, Part, Results, Scheme, Status, Tier, Work, bulk};
use warpseal_cpu::{LIBRARY_STACK, leaving_no_trace};
use warpseal_gpu::{Device, Lane};
use zeroize::Zeroizing;

use crate::recycle::Recycler;
use crate::selftest;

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

/// An item that was chosen before its launch: its part, its offset there, and its fingerprint.
pub(crate) struct Sample(usize, usize, Zeroizing<u64>);

/// A short hash of each part's inputs, from before its launch. A caller's buffer can change under a
/// launch, if it maps a file or is an array of Python's, and the GPU must not be blamed for that.
pub(crate) struct Fingerprints(Zeroizing<Vec<u64>>);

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

    pub fn check(&self, parts: &mut [Part<'_>], samples: &[Sample]) -> Result<(), String> {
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

impl Fingerprints {
    pub fn of_all(parts: &[Part<'_>]) -> Self {
        Self(
            parts
                .iter()
                .map(|part| fingerprint(part.work, part.range()))
                .collect::<Vec<_>>()
                .into(),
        )
    }
}

/// It need not resist an attacker: a change that it misses only takes the GPU out of service.
fn fingerprint(work: &Work, items: Range<usize>) -> u64 {
    let mix =
        |hash: u64, word: u64| (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
    work.given_bytes(items).fold(1, |hash, bytes| {
        // Four independent chains keep up with memory, where one would wait for its multiplier.
        let (blocks, rest) = bytes.as_chunks::<32>();
        let chains = blocks.iter().fold([hash; 4], |chains, block| {
            let words = block.as_chunks::<8>().0;
            std::array::from_fn(|index| mix(chains[index], u64::from_ne_bytes(words[index])))
        });
        chains.into_iter().chain(rest.iter().map(|byte| u64::from(*byte))).fold(hash, mix)
    })
}

fn has_changed(work: &Work, items: Range<usize>, before: u64) -> bool {
    leaving_no_trace::<LIBRARY_STACK, _>(|| fingerprint(work, items)) != before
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
            redo(part, offset);
        }
    }
}

fn redo(part: &mut Part<'_>, offset: usize) {
    let (work, start, statuses) = (part.work, part.start + offset, &mut [0]);
    warpseal_cpu::run(&mut Part { work, start, statuses, values: part.value(offset) });
    part.statuses[offset] = statuses[0];
}

/// Verifies every signature of a launch by further launches, and returns their kernels' time.
pub(crate) fn verify_signatures(
    lane: &mut Lane,
    recycler: &Arc<Recycler>,
    parts: &mut [Part<'_>],
    before: &Fingerprints,
) -> Result<Duration, String> {
    let (mut checks, mut time) = (Vec::new(), Duration::ZERO);
    for part in &*parts {
        let work = part.work;
        let public_keys = match work.own_keys(part.range()).filter(|_| !work.scheme().is_rsa()) {
            Some(keys) => {
                Some(run_batch(lane, Batch::public_keys(work.scheme(), keys))?.values().clone())
            }
            None => None,
        };
        // A signature is as secret as its key until it has passed.
        let mut copy = recycler.take(part.values.len());
        bulk::copy(&mut copy, part.values);
        let check = Work::verification(part, recycler.lend_secret(copy), public_keys);
        checks.push(check.map_err(|error| error.to_string())?);
    }
    let mut all = Vec::new();
    for alike in checks.chunk_by(|a, b| a.kind() == b.kind()) {
        all.extend(run_all(lane, alike, &mut time)?);
    }
    for ((part, verdicts), before) in parts.iter_mut().zip(all).zip(&*before.0) {
        if verdicts.all_ok() {
            continue;
        }
        let pairs = part.statuses.iter().zip(verdicts.status_codes()).enumerate();
        let wrong = pairs.filter(|(_, (signed, verdict))| **signed == 0 && **verdict != 0);
        let wrong: Vec<_> = wrong.map(|(offset, _)| offset).collect();
        if !wrong.is_empty() && !has_changed(part.work, part.range(), *before) {
            let scheme = part.work.scheme();
            return Err(format!("a wrong result: a signature of {scheme} did not verify"));
        }
        wrong.into_iter().for_each(|offset| redo(part, offset));
    }
    Ok(time)
}

/// What a GPU must pass before it computes in a scheme. Large launches of RSA have kernels of their
/// own, which on the emulated device would take minutes.
pub(crate) fn short_self_test(lane: &mut Lane, scheme: Scheme) -> Result<(), String> {
    let (limits, is_real) = (lane.limits(), lane.device().info().architecture > 0);
    let run = &mut |batch| run_batch(lane, batch);
    selftest::short(scheme, run)?;
    match scheme.is_rsa() && is_real {
        true => selftest::rsa_in_bulk(scheme, run, |kind| limits.capacity(kind)),
        false => Ok(()),
    }
}

/// Whether it verifies under keys that all have tables on this device.
pub(crate) fn has_known_keys(device: &Device, work: &Work) -> bool {
    let keys = work.keys().shared();
    work.operation() == Operation::Verify
        && !work.scheme().is_rsa()
        && !keys.is_empty()
        && device.knows(keys.iter().map(Key::public_key))
}

/// Runs a batch straight on a lane, with no check.
pub(crate) fn run_batch(lane: &mut Lane, batch: Batch) -> Result<Results, String> {
    let work = Work::new(batch).map_err(|error| error.to_string())?;
    Ok(run_all(lane, &[work], &mut Duration::default())?.remove(0))
}

/// Runs works of one kind straight on a lane, in as few launches as hold them. Their kernels' time
/// is added to `time`.
fn run_all(lane: &mut Lane, works: &[Work], time: &mut Duration) -> Result<Vec<Results>, String> {
    let known_keys = works.iter().all(|work| has_known_keys(lane.device(), work));
    let kind = Kind { known_keys, ..works[0].kind() };
    let capacity = lane.limits().capacity(kind);
    if capacity == 0 {
        return Err(format!("no kernel takes this work of {} {}", kind.scheme, kind.operation));
    }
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
        *time += lane.run(kind, &mut parts).map_err(|error| error.to_string())?;
        parts.iter_mut().for_each(redo_rare_items);
    }
    let done = works.iter().zip(outputs);
    Ok(done
        .map(|(work, (statuses, values))| work.results(statuses.into(), values.into(), Tier::Gpu))
        .collect())
}
