//! The workers of the CPU tier.

use std::time::Instant;

use warpseal_core::{Kind, Operation, Tier, fill_random};

use super::Scheduler;
use super::costs::{CPU_SLICE, Costs, Measure};
use super::shift::Shift;

impl Scheduler {
    /// The loop of a CPU thread.
    pub fn work_on_cpu(&self) {
        let capacity =
            |kind, costs: &Costs, _| (CPU_SLICE / costs.of(kind).cpu_each).ceil() as usize;
        while let Some(shift) = self.next_shift(Tier::Cpu, |_| true, capacity, || false) {
            run_on_cpu(shift);
        }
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

pub(super) fn run_on_cpu(mut shift: Shift<'_>) {
    // Probe the system's randomness first. Without it, AWS-LC's own generator would go on for a
    // while, and then abort the process.
    if draws_randomness(shift.kind)
        && let Err(why) = fill_random(&mut [0])
    {
        return shift.fail(&why);
    }
    let (start, items) = (Instant::now(), shift.items());
    let mut computed = items > 0;
    for piece in &mut shift.pieces {
        let part = &mut piece.part();
        warpseal_cpu::run(part);
        // An item that is refused at once says nothing of the cost of the others.
        computed &= part.statuses.iter().all(|status| *status == 0);
    }
    if computed {
        shift.measure(Measure::CpuEach, start.elapsed().as_nanos() as f64 / items as f64);
    }
    shift.finish();
}
