//! The workers of the CPU tier.

use std::time::Instant;

use warpseal_core::{Kind, Operation, Tier, fill_random};

use super::Scheduler;
use super::costs::{CPU_SLICE, Costs, FEW, Measure};
use super::shift::Shift;
use crate::job::Piece;

/// Items that are computed together share more in a larger slice. So a thread takes one more slice
/// for each `DEEP` that wait for it, up to `LONGEST`.
const DEEP: f64 = 4.0;
const LONGEST: f64 = 4.0;

impl Scheduler {
    /// The loop of a CPU thread.
    pub fn work_on_cpu(&self) {
        let capacity = |kind: Kind, costs: &Costs, backlog: f64| {
            let slices = backlog / (DEEP * CPU_SLICE * self.cpu_threads);
            let most = if self.batcher.stride(kind) > 1 { LONGEST } else { 1.0 };
            let items =
                (slices.clamp(1.0, most) * CPU_SLICE / costs.of(kind).cpu_each).ceil() as usize;
            items.next_multiple_of(self.batcher.stride(kind))
        };
        while let Some(shift) = self.next_shift(Tier::Cpu, |_| true, capacity, || false) {
            self.run_on_cpu(shift);
        }
    }

    pub(super) fn run_on_cpu(&self, mut shift: Shift<'_>) {
        // Probe the system's randomness first. Without it, AWS-LC's own generator would go on for a
        // while, and then abort the process.
        if draws_randomness(shift.kind)
            && let Err(why) = fill_random(&mut [0])
        {
            return shift.fail(&why);
        }
        let (start, items, tables) = (Instant::now(), shift.items(), warpseal_cpu::tables_made());
        let mut parts: Vec<_> = shift.pieces.iter_mut().map(Piece::part).collect();
        self.batcher.run(&mut parts);
        // An item that fails may have been refused at once, so the others bear all of the time.
        let passed =
            parts.iter().flat_map(|part| &*part.statuses).filter(|code| **code == 0).count();
        if 4 * passed > 3 * items && tables == warpseal_cpu::tables_made() {
            let measure = if items < FEW { Measure::CpuAlone } else { Measure::CpuEach };
            shift.measure(measure, start.elapsed().as_nanos() as f64 / passed as f64);
        }
        shift.finish();
    }
}

/// Whether this kind needs randomness: for a nonce, a padding or RSA's blinding.
fn draws_randomness(kind: Kind) -> bool {
    match kind.operation {
        Operation::Sign => kind.is_slow() || kind.nonce_hash.is_none(),
        Operation::Encrypt | Operation::Encapsulate => true,
        _ => kind.is_slow(),
    }
}
