//! The queues of both tiers, behind one mutex. `admission` puts batches in, `shift` hands them to
//! workers, `cpu` is the CPU tier's worker, and `failover` moves the work of a GPU that fails.

mod admission;
mod costs;
mod cpu;
mod failover;
mod queue;
mod shift;
mod waits;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use warpseal_core::{Kind, Tier};
use warpseal_cpu::Batcher;

pub(crate) use self::admission::{Admission, Inline};
use self::costs::Demand;
pub(crate) use self::costs::{Costs, Measure};
use self::queue::Queue;
pub(crate) use self::shift::Shift;
pub use self::waits::QueueWaits;
use crate::config::{Backend, Config};
use crate::job::Piece;
use crate::sync::{Condvar, Mutex};

/// The fixed cost of a batch, and the cost of hashing one byte, in nanoseconds. The fixed cost
/// makes tiny batches count against the queue's capacity too.
const BATCH_COST: f64 = 200.0;
const BYTE_COST: f64 = 1.0;

/// A tier has stalled once it has had work for this long and ended none. The watchdog waits far
/// longer before it takes a GPU out of service.
const STALL: Duration = Duration::from_millis(250);

pub(crate) struct Scheduler {
    backend: Backend,
    cpu_threads: f64,
    queue_time: f64,
    state: Mutex<State>,
    work_for_cpu: Condvar,
    work_for_gpu: Condvar,
    /// Callers that wait for space in a queue.
    space: Condvar,
    /// The last value of [`floods`](Self::floods), cached so that it can be read without the lock.
    flooded: Apart<AtomicBool>,
    pub batcher: Batcher,
    /// Histograms of queue wait times: the CPU tier's, then the GPUs'.
    pub waits: [QueueWaits; 2],
}

/// In a cache line of its own.
#[repr(align(128))]
struct Apart<T>(T);

#[derive(Default)]
struct State {
    cpu: Side,
    gpu: Side,
    gpus: usize,
    /// Why there is no GPU, while `gpus` is zero.
    no_gpu: String,
    costs: Costs,
    demand: Demand,
    closed: bool,
}

/// One tier's queue, and its work in flight.
#[derive(Default)]
struct Side {
    queue: Queue,
    /// The shifts under way, and their cost.
    shifts: usize,
    running: f64,
    /// The part of that cost which is of slow kinds.
    running_slow: f64,
    /// The shifts whose work was given to others, and which may never end.
    relieved: usize,
    /// When it was first seen at work, since the last shift ended.
    silent_since: Option<Instant>,
}

impl Scheduler {
    pub fn new(config: &Config, gpus: usize, no_gpu: String) -> Self {
        Self {
            backend: config.backend,
            cpu_threads: config.cpu_threads as f64,
            queue_time: config.queue_time.as_nanos() as f64,
            state: Mutex::new(State { gpus, no_gpu, ..State::default() }),
            work_for_cpu: Condvar::default(),
            work_for_gpu: Condvar::default(),
            space: Condvar::default(),
            flooded: Apart((config.backend == Backend::Gpu).into()),
            batcher: config.batcher(),
            waits: Default::default(),
        }
    }

    /// Whether small batches went to a GPU a moment ago.
    pub fn is_flooded(&self) -> bool {
        self.flooded.0.load(Ordering::Relaxed)
    }

    fn floods(&self, state: &State) -> bool {
        state.gpus > 0 && (self.backend == Backend::Gpu || state.demand.is_flood)
    }

    fn show_flood(&self, state: &State) {
        if self.is_flooded() != self.floods(state) {
            self.flooded.0.store(self.floods(state), Ordering::Relaxed);
        }
    }

    pub fn observe(&self, kind: Kind, measure: Measure, time: Duration) {
        self.state.lock().costs.observe(kind, measure, time.as_nanos() as f64);
    }

    /// Lets the workers exit once all accepted work is done.
    pub fn close(&self) {
        self.state.lock().closed = true;
        self.wake_all();
    }

    /// Slow work wakes `all_lanes`, since only some accept it.
    fn wake(&self, tier: Tier, all_lanes: bool) {
        match tier == Tier::Gpu && all_lanes {
            true => self.work_for_gpu.notify_all(),
            false => self.work_for(tier).notify_one(),
        }
    }

    fn wake_all(&self) {
        for waiting in [&self.work_for_cpu, &self.work_for_gpu, &self.space] {
            waiting.notify_all();
        }
    }

    fn work_for(&self, tier: Tier) -> &Condvar {
        if tier == Tier::Gpu { &self.work_for_gpu } else { &self.work_for_cpu }
    }
}

impl Side {
    /// On a GPU, quick kinds overtake slow ones.
    fn quick_backlog(&self) -> f64 {
        (self.running - self.running_slow).max(0.0) + self.queue.cost(false)
    }

    fn slow_backlog(&self) -> f64 {
        self.running_slow + self.queue.cost(true)
    }

    fn is_stalled(&mut self, now: Instant) -> bool {
        self.silent_since = (self.shifts > self.relieved).then(|| self.silent_since.unwrap_or(now));
        self.silent_since.is_some_and(|since| now - since > STALL)
    }
}

impl State {
    fn side(&mut self, tier: Tier) -> &mut Side {
        if tier == Tier::Gpu { &mut self.gpu } else { &mut self.cpu }
    }

    fn price(&self, piece: &mut Piece, kind: Kind, tier: Tier) {
        let cost = self.costs.of(kind);
        let shared = (BATCH_COST + BYTE_COST * piece.message_bytes() as f64) / piece.len() as f64;
        let on_cpu = cost.on_cpu(piece.len() as f64) / piece.len() as f64;
        piece.cost_each = shared + if tier == Tier::Gpu { cost.gpu_each } else { on_cpu };
    }
}
