//! What work costs on this machine, and which tier would answer sooner. Times are in nanoseconds.

use std::time::Instant;

use warpseal_core::{Kind, Tier};

/// The initial estimates, used until a kind has been timed. The GPU latency is high because a
/// scheme's first launch builds tables and runs a self-test, so only a real backlog should go
/// there.
const GUESS: Cost = Cost { cpu_each: 100e3, cpu_alone: 100e3, gpu_latency: 50e6, gpu_each: 100.0 };

/// The initial estimate for a private operation of RSA-2048, as a multiple of `GUESS`.
const SLOW_WEIGHT: f64 = 6.0;

/// The work that a CPU thread usually takes at a time, and the most that a caller's thread does itself.
pub(crate) const CPU_SLICE: f64 = 250e3;

/// Items with longer strings are not timed. Each further byte that their kind allows adds a fixed
/// estimate: `CPU_BYTE` on a core, and `GPU_THREAD_BYTE` on the one GPU thread that hashes it.
pub(crate) const TIMED_BYTES: usize = 1024;
const CPU_BYTE: f64 = 1.0;
const GPU_THREAD_BYTE: f64 = 50.0;

/// A batch counts as small while the CPU takes less than this many times as long as a GPU. Any other
/// goes to the GPU whatever its backlog: on the CPU it would add a few percent, and take the cores
/// of the threads that feed the GPU.
const SMALL: f64 = 4.0;

/// Fewer items than this share too little to tell what one costs in a full slice.
pub(super) const FEW: usize = 8;

/// The time over which demand is averaged.
const DEMAND_TIME: f64 = 20e6;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Cost {
    /// An item on one core: among many, and alone.
    pub cpu_each: f64,
    pub cpu_alone: f64,
    /// A launch of a few items, from packing to release.
    pub gpu_latency: f64,
    /// An item of a full launch.
    pub gpu_each: f64,
}

impl Cost {
    /// A batch on one core. Up to two items, sharing gains nothing.
    pub fn on_cpu(&self, items: f64) -> f64 {
        (self.cpu_each * items).max(self.cpu_alone * items.min(2.0))
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Measure {
    CpuEach,
    CpuAlone,
    GpuLatency,
    GpuEach,
}

/// Measured costs by kind. Few kinds are in use at a time, so a linear search beats a hash map.
#[derive(Default)]
pub(crate) struct Costs(Vec<(Kind, [Option<f64>; 4])>);

impl Costs {
    /// A kind that has not been timed uses the estimates of the plain form of its operation.
    pub fn of(&self, kind: Kind) -> Cost {
        let timed = |kind| self.0.iter().find(|(known, _)| *known == kind).map(|(_, times)| times);
        let (own, plain) = (timed(kind), timed(kind.plain()));
        let get =
            |measure: Measure| [own, plain].into_iter().find_map(|times| times?[measure as usize]);
        let long = kind.max_len.saturating_sub(TIMED_BYTES) as f64;
        let size = f64::from(kind.key_bits) / 2048.0;
        let weight = if kind.is_slow() { SLOW_WEIGHT * size.powi(3) } else { 1.0 };
        let each = get(Measure::CpuEach);
        let alone = get(Measure::CpuAlone).or(each).unwrap_or(weight * GUESS.cpu_alone);
        Cost {
            cpu_each: each.map_or(alone, |each| each.min(alone)) + long * CPU_BYTE,
            cpu_alone: alone + long * CPU_BYTE,
            gpu_latency: get(Measure::GpuLatency).unwrap_or(GUESS.gpu_latency)
                + long * GPU_THREAD_BYTE,
            gpu_each: get(Measure::GpuEach).unwrap_or(weight * GUESS.gpu_each),
        }
    }

    /// Noise only ever adds time, so an estimate falls quickly and rises slowly.
    pub fn observe(&mut self, kind: Kind, measure: Measure, time: f64) {
        let index = self.0.iter().position(|(known, _)| *known == kind).unwrap_or_else(|| {
            self.0.push((kind, [None; 4]));
            self.0.len() - 1
        });
        let (estimate, time) = (&mut self.0[index].1[measure as usize], time.max(0.1));
        *estimate = Some(match *estimate {
            None => time,
            Some(old) if time < old => (old + time).min(4.0 * time) / 2.0,
            Some(old) => old + (time.min(2.0 * old) - old) / 64.0,
        });
    }
}

/// The state of both tiers. A backlog is the cost of what waits and what runs.
#[derive(Clone, Copy)]
pub(crate) struct Load {
    pub cpu_threads: f64,
    pub cpu_backlog: f64,
    pub gpus: f64,
    pub gpu_backlog: f64,
    /// Whether launches are under way and none has ended for a while, as when a GPU hangs.
    pub is_stalled: bool,
}

/// The items of a batch, and how many batches were merged into it.
#[derive(Clone, Copy)]
pub(crate) struct Size {
    pub items: usize,
    pub batches: usize,
}

/// A decaying average of how many cores the recent small batches would keep busy, whichever tier
/// ran them.
#[derive(Default)]
pub(crate) struct Demand {
    cost: f64,
    at: Option<Instant>,
    /// Whether the CPU has lately failed to keep up with them.
    pub is_flood: bool,
}

impl Demand {
    fn add(&mut self, cost: f64, now: Instant) -> f64 {
        let elapsed = self.at.map_or(0.0, |at| now.saturating_duration_since(at).as_nanos() as f64);
        self.cost = self.cost * (-elapsed / DEMAND_TIME).exp() + cost;
        self.at = self.at.max(Some(now));
        self.cost / DEMAND_TIME
    }
}

/// The tier that would finish a [small](SMALL) batch sooner, and for any other the GPU, unless it
/// has stalled.
///
/// Deciding for each batch alone would keep the CPU's queue exactly one GPU latency long. Every
/// core would be busy for no gain, and the threads that feed the GPU would starve. So once small
/// batches arrive faster than the CPU serves them, all go to the GPU, until their demand falls
/// below half of the cores. The switch also happens above half, once the GPU would answer sooner:
/// if network threads need cores too, the CPU's queue overflows well before demand reaches all
/// cores.
pub(crate) fn choose(
    cost: Cost,
    Size { items, batches }: Size,
    load: Load,
    demand: &mut Demand,
    now: Instant,
) -> Tier {
    let cpu_alone = |items: f64| {
        let work = cost.on_cpu(items);
        (work / load.cpu_threads).max(work.min(CPU_SLICE))
    };
    let gpu_alone = |items: f64| cost.gpu_latency + cost.gpu_each * items / load.gpus;
    let (all, each) = (items as f64, items as f64 / batches as f64);
    let cpu = cpu_alone(all) + load.cpu_backlog / load.cpu_threads;
    let gpu = gpu_alone(all) + load.gpu_backlog / load.gpus;
    if cpu_alone(each) >= SMALL * gpu_alone(each) {
        // A few items look like bulk only by a wrong estimate, which a run on the CPU corrects.
        let may_spill = load.is_stalled || each < FEW as f64;
        return if may_spill && cpu <= gpu { Tier::Cpu } else { Tier::Gpu };
    }
    let share = demand.add(cost.on_cpu(each) * batches as f64, now) / load.cpu_threads;
    demand.is_flood = share > 1.0 || share > 0.5 && (demand.is_flood || gpu < cpu);
    if demand.is_flood || gpu < cpu { Tier::Gpu } else { Tier::Cpu }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use warpseal_core::{Operation, Scheme};

    use super::*;

    const VERIFY: Cost = Cost { cpu_each: 80e3, cpu_alone: 80e3, gpu_latency: 1e6, gpu_each: 40.0 };
    const IDLE: Load = Load {
        cpu_threads: 16.0,
        cpu_backlog: 0.0,
        gpus: 1.0,
        gpu_backlog: 0.0,
        is_stalled: false,
    };

    fn one(items: usize) -> Size {
        Size { items, batches: 1 }
    }

    fn once(items: usize, load: Load) -> Tier {
        choose(VERIFY, one(items), load, &mut Demand::default(), Instant::now())
    }

    #[test]
    fn size_and_backlog_decide() {
        assert_eq!(
            [1, 100, 300, 1 << 20].map(|items| once(items, IDLE)),
            [Tier::Cpu, Tier::Cpu, Tier::Gpu, Tier::Gpu]
        );
        assert_eq!(once(1, Load { cpu_backlog: 20e6, ..IDLE }), Tier::Gpu);
        assert_eq!(once(300, Load { gpu_backlog: 20e6, ..IDLE }), Tier::Cpu);
    }

    #[test]
    fn bulk_work_waits_for_a_busy_gpu_and_leaves_the_cores_to_small_batches() {
        let busy = Load { gpu_backlog: 10e9, ..IDLE };
        assert_eq!(
            [1, 800, 850, 4096].map(|items| once(items, busy)),
            [Tier::Cpu, Tier::Cpu, Tier::Gpu, Tier::Gpu]
        );
        let overrated = Cost { cpu_alone: 1e9, ..VERIFY };
        let lone = choose(overrated, one(1), busy, &mut Demand::default(), Instant::now());
        assert_eq!(lone, Tier::Cpu);
    }

    #[test]
    fn a_flood_of_lone_items_leaves_the_cpu_until_it_ebbs() {
        let (demand, mut now) = (&mut Demand::default(), Instant::now());
        let mut after = |count, gap_us, items| {
            let tiers = (0..count).map(|_| {
                now += Duration::from_micros(gap_us);
                choose(VERIFY, one(items), IDLE, demand, now)
            });
            tiers.fold(Tier::Presigned, |_, last| last)
        };
        assert_eq!(after(20_000, 10, 1), Tier::Cpu);
        assert_eq!(after(20_000, 1, 1), Tier::Gpu);
        assert_eq!(after(1, 200_000, 1), Tier::Cpu);
        // Bulk work is the GPU's anyway, and does not drive lone items there.
        assert_eq!(after(1000, 10, 4096), Tier::Gpu);
        assert_eq!(after(1, 10, 1), Tier::Cpu);
    }

    #[test]
    fn merged_lone_items_keep_a_flood_going_and_let_it_end() {
        let (demand, mut now) = (&mut Demand::default(), Instant::now());
        let mut after = |count, gap_us| {
            for _ in 0..count {
                now += Duration::from_micros(gap_us);
                choose(VERIFY, Size { items: 500, batches: 500 }, IDLE, demand, now);
            }
            demand.is_flood
        };
        assert!(after(1000, 500));
        assert!(!after(1, 200_000));
    }

    #[test]
    fn a_cpu_that_overflows_below_its_full_rate_is_left_too() {
        let (demand, mut now) = (&mut Demand::default(), Instant::now());
        let mut after = |count, gap_us, load| {
            let tiers = (0..count).map(|_| {
                now += Duration::from_micros(gap_us);
                choose(VERIFY, one(1), load, demand, now)
            });
            tiers.fold(Tier::Presigned, |_, last| last)
        };
        assert_eq!(after(20_000, 7, IDLE), Tier::Cpu);
        after(1, 7, Load { cpu_backlog: 20e6, ..IDLE });
        assert_eq!(after(20_000, 7, IDLE), Tier::Gpu);
        assert_eq!(after(20_000, 12, IDLE), Tier::Cpu);
    }

    #[test]
    fn lone_items_keep_their_own_cost_beside_cheap_bulk() {
        let (mut costs, kind) = (Costs::default(), Kind::new(Scheme::EcdsaP256, Operation::Sign));
        costs.observe(kind, Measure::CpuAlone, 15e3);
        assert_eq!(costs.of(kind).on_cpu(100.0), 1500e3);
        costs.observe(kind, Measure::CpuEach, 2e3);
        assert_eq!(
            [1.0, 8.0, 100.0].map(|items| costs.of(kind).on_cpu(items)),
            [15e3, 30e3, 200e3]
        );
    }

    #[test]
    fn one_slow_run_barely_moves_an_estimate() {
        let (mut costs, kind) = (Costs::default(), Kind::new(Scheme::EcdsaP256, Operation::Verify));
        for time in [900.0, 100.0, 100.0, 100.0, 1e9] {
            costs.observe(kind, Measure::CpuEach, time);
        }
        let borrowed = costs.of(Kind { known_keys: true, ..kind });
        assert!((100.0..130.0).contains(&borrowed.cpu_each), "{borrowed:?}");
    }
}
