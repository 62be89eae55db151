//! Runs work straight on a lane, past the scheduler, for checks and self-tests.

use std::time::Duration;

use warpseal_core::{Batch, Error, Key, Kind, Operation, Part, Results, Scheme, Tier, Work};
use warpseal_gpu::{Device, Lane};

use crate::failure::Failure;
use crate::selftest;

/// Computes on the CPU the items that a kernel has left to it.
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

pub(super) fn redo(part: &mut Part<'_>, offset: usize) {
    let (work, start, statuses) = (part.work, part.start + offset, &mut [0]);
    warpseal_cpu::run(&mut Part { work, start, statuses, values: part.value(offset) });
    part.statuses[offset] = statuses[0];
}

/// What a GPU must pass before it computes in a scheme. A full launch would take the emulated
/// device minutes.
pub(crate) fn short_self_test(lane: &mut Lane, scheme: Scheme) -> Result<(), Failure> {
    let (limits, is_real) = (lane.limits(), lane.device().info().architecture > 0);
    let (tests, run) = (selftest::of(scheme), &mut |batch| run_in_both_forms(lane, batch));
    tests.short(scheme, run)?;
    if is_real { tests.full_launch(scheme, run, &|kind| limits.capacity(kind)) } else { Ok(()) }
}

/// Whether `work` is a verification whose keys all have precomputed tables on this device.
pub(crate) fn has_known_keys(device: &Device, work: &Work) -> bool {
    let keys = work.keys().shared();
    work.operation() == Operation::Verify
        && work.scheme().curve().is_some()
        && !keys.is_empty()
        && device.knows(keys.iter().map(Key::public_key))
}

/// As [`run_batch`], for a self-test. If the launch has special kernels, the general ones must
/// give the same results.
pub(crate) fn run_in_both_forms(lane: &mut Lane, batch: Batch) -> Result<Results, Failure> {
    lane.special_kernels().were_used = false;
    let results = run_batch(lane, batch.clone())?;
    if !lane.special_kernels().were_used || Work::new(batch.clone())?.kind().is_randomized() {
        return Ok(results);
    }
    lane.special_kernels().are_off = true;
    let other = run_batch(lane, batch);
    lane.special_kernels().are_off = false;
    match other?.iter().eq(results.iter()) {
        true => Ok(results),
        false => {
            Err(Failure::WrongResult("special and general kernels give different results".into()))
        }
    }
}

/// Runs a batch straight on a lane, with only the kernels' own checks.
pub(crate) fn run_batch(lane: &mut Lane, batch: Batch) -> Result<Results, Failure> {
    let work = Work::new(batch)?;
    Ok(run_all(lane, &[work], &mut Duration::default())?.remove(0))
}

/// Runs batches of one kind directly on a lane, in as few launches as possible. Adds the kernel
/// time to `time`.
pub(super) fn run_all(
    lane: &mut Lane,
    works: &[Work],
    time: &mut Duration,
) -> Result<Vec<Results>, Failure> {
    let known_keys = works.iter().all(|work| has_known_keys(lane.device(), work));
    let kind = Kind { known_keys, ..works[0].kind() };
    let capacity = lane.limits().capacity(kind);
    if capacity == 0 {
        let why = format!("no kernel takes this work of {} {}", kind.scheme, kind.operation);
        return Err(Error::Unsupported(why).into());
    }
    let mut outputs: Vec<_> = works.iter().map(Work::buffers).collect();

    let (mut launches, mut free) = (Vec::<Vec<Part<'_>>>::new(), 0);
    for (work, (statuses, values)) in works.iter().zip(&mut outputs) {
        let (mut statuses, mut values) = (&mut statuses[..], &mut values[..]);
        while !statuses.is_empty() {
            if free == 0 {
                free = capacity;
                launches.push(Vec::new());
            }
            let (start, items) = (work.len() - statuses.len(), free.min(statuses.len()));
            let statuses = statuses.split_off_mut(..items).unwrap_or_default();
            let values =
                values.split_off_mut(..work.values_len(start..start + items)).unwrap_or_default();
            let last = launches.len() - 1;
            launches[last].push(Part { work, start, statuses, values });
            free -= items;
        }
    }
    for mut parts in launches {
        *time += lane.run(kind, &mut parts)?;
        parts.iter_mut().for_each(redo_rare_items);
    }
    let done = works.iter().zip(outputs);
    Ok(done
        .map(|(work, (statuses, values))| work.results(statuses.into(), values.into(), Tier::Gpu))
        .collect())
}
