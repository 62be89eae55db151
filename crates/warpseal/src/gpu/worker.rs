//! The loop of a lane's thread: it takes work, launches it, checks it and releases it.

use std::time::Instant;

use warpseal_core::{Error, Kind, Operation, Tier};
use warpseal_cpu::{LIBRARY_STACK, leaving_no_trace};
use warpseal_gpu::Lane;

use super::health::Term;
use super::{Claims, Gpu};
use crate::checks;
use crate::failure::Failure;
use crate::job::Piece;
use crate::scheduler::{Costs, Measure, Shift};
use crate::services::Services;

/// A launch of up to this many items is used to measure its kind's latency.
const FEW: usize = 256;

/// How many lanes take slow kinds. The others stay free for quick ones.
const SLOW_LANES: usize = 3;

/// Among how many lanes the work that waits and runs is shared, while there is little of it.
const SHARES: usize = 6;

/// A guard that clears a lane's claims on drop, also after a panic.
struct Claimed<'a>(&'a Claims);

impl Gpu {
    /// The loop of a lane's thread.
    pub fn work(&self, services: &Services, lane: usize) {
        let limits = self.lanes[lane].lock().limits();
        let takes_slow = lane < SLOW_LANES.min(self.lanes.len().div_ceil(2));
        // The last of several lanes is always free for quick kinds.
        let takes_bulky = lane == 0 || lane + 1 < self.lanes.len();
        let takes = |kind: Kind| match kind.is_slow() {
            true => takes_slow,
            false => takes_bulky || !kind.yields(),
        };
        // A lone large batch is shared among lanes, so that its copies overlap its kernels.
        let capacity = |kind, costs: &Costs, backlog: f64| {
            let share = (backlog / costs.of(kind).gpu_each) as usize / SHARES;
            limits.capacity(kind).min(share.max(limits.wave() / SHARES))
        };
        while let Some(term) = self.health.next_term() {
            let is_over = || self.health.check(term).is_err();
            match services.scheduler.next_shift(Tier::Gpu, takes, capacity, is_over) {
                Some(shift) if shift.pieces.is_empty() => {}
                Some(shift) => self.serve(services, term, lane, shift),
                None if is_over() => {}
                None => return,
            }
        }
    }

    fn serve(&self, services: &Services, term: Term, lane: usize, mut shift: Shift<'_>) {
        let (kind, claimed) = (shift.kind, Claimed(&self.claims[lane]));
        *claimed.0.lock() = Some((kind, shift.pieces.iter().map(Piece::claim).collect()));
        let launch = |lane: &mut Lane| self.launch(services, lane, &mut shift);
        let outcome = self.with_lane_in(services, term, lane, kind.scheme, launch);
        let is_ours = claimed.0.lock().take().is_some();
        match outcome {
            _ if !is_ours => shift.discard(),
            Ok(()) => shift.finish(),
            Err(why) if self.health.check(term).is_ok() => {
                shift.fail(&Error::System(why.to_string()))
            }
            Err(why) => {
                shift.pieces.iter_mut().for_each(Piece::wipe);
                services.scheduler.redo(kind, std::mem::take(&mut shift.pieces), &why.to_string());
            }
        }
    }

    fn launch(
        &self,
        services: &Services,
        lane: &mut Lane,
        shift: &mut Shift<'_>,
    ) -> Result<(), Failure> {
        let (start, kind, items) = (Instant::now(), shift.kind, shift.items());
        let parts = &mut shift.pieces.iter_mut().map(|piece| piece.part()).collect::<Vec<_>>();
        let verifies = services.verifies_signatures && kind.operation == Operation::Sign;
        // Wipe the stack afterwards: for an item with its own private key and a long message,
        // packing derives the public key on the CPU.
        let (samples, all, run) = leaving_no_trace::<LIBRARY_STACK, _>(|| {
            let all = verifies.then(|| checks::Fingerprints::of_all(parts));
            let mut samples = services.sampler.choose(parts);
            let run = lane
                .run_beside(kind, parts, &mut |seed| services.sampler.compute(&mut samples, seed));
            (samples, all, run)
        });
        let mut kernel_time = run?;
        services.sampler.check(parts, &samples)?;
        parts.iter_mut().for_each(checks::redo_rare_items);
        let computed =
            parts.iter().all(|part| part.statuses.iter().fold(0, |any, code| any | code) == 0);
        if let Some(all) = all {
            kernel_time += checks::verify_signatures(lane, &services.recycler, parts, &all)?;
        }

        self.count(items, kernel_time);
        if computed && items <= FEW {
            shift.measure(Measure::GpuLatency, start.elapsed().as_nanos() as f64);
        } else if computed && items >= lane.limits().busy_from(kind) {
            shift.measure(Measure::GpuEach, kernel_time.as_nanos() as f64 / items as f64);
        }
        Ok(())
    }
}

impl Drop for Claimed<'_> {
    fn drop(&mut self) {
        *self.0.lock() = None;
    }
}
