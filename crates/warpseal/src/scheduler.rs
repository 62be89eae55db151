//! Admits batches to a tier's queue, hands their pieces to workers, and runs the CPU tier.

use std::sync::MutexGuard;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use warpseal_core::{Error, Kind, Operation, Tier, Work, fill_random};

use crate::config::{Backend, Config};
use crate::costs::{self, CPU_SLICE, Costs, Demand, Load, Measure, Size, TIMED_BYTES};
use crate::job::Piece;
use crate::queue::Queue;
use crate::sync::{Condvar, Mutex};
use crate::waits::QueueWaits;

/// What a batch costs before its first item, so that tiny ones also fill a queue, and what hashing
/// a byte costs, both in nanoseconds.
const BATCH_COST: f64 = 200.0;
const BYTE_COST: f64 = 1.0;

pub(crate) struct Scheduler {
    backend: Backend,
    cpu_threads: f64,
    queue_time: f64,
    state: Mutex<State>,
    work_for_cpu: Condvar,
    work_for_gpu: Condvar,
    room: Condvar,
    /// What [`floods`](Self::floods) last was, to be read without the lock.
    flooded: Apart<AtomicBool>,
    /// The CPU tier's, then the GPUs'.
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
}

/// How a caller wants its batch admitted.
#[derive(Clone, Copy)]
pub(crate) struct Admission {
    /// Whether to wait for room rather than be busy.
    pub wait: bool,
    pub inline: Inline,
    /// The tier, if it is not the scheduler's to choose.
    pub tier: Option<Tier>,
    /// How many batches it was merged from, if it was. They were [promised](Scheduler::wants_merged)
    /// room on the GPUs, and the CPU gets them only if its own backlog is shorter.
    pub merged: Option<usize>,
}

impl Admission {
    pub const WAITING: Self = Self { wait: true, inline: Inline::Always, tier: None, merged: None };
    pub const AT_ONCE: Self = Self { wait: false, inline: Inline::Never, ..Self::WAITING };
}

/// When the calling thread computes a short batch itself.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Inline {
    Never,
    /// Only if the CPU tier has nothing else. A busy caller would hide its other work from us.
    IfIdle,
    Always,
}

/// Pieces of one kind that a worker has taken. They count as backlog until this is dropped.
pub(crate) struct Shift<'a> {
    scheduler: &'a Scheduler,
    tier: Tier,
    cost: f64,
    measured: Option<(Measure, f64)>,
    is_relieved: bool,
    pub kind: Kind,
    pub pieces: Vec<Piece>,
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
            room: Condvar::default(),
            flooded: Apart((config.backend == Backend::Gpu).into()),
            waits: Default::default(),
        }
    }

    /// Queues a piece, or computes it, and returns its tier. `gpu_kind` is what a GPU would run it
    /// as, if one can. A tier that has `taken` a piece of the same job has room for this one too.
    pub fn admit(
        &self,
        mut piece: Piece,
        (cpu_kind, gpu_kind): (Kind, Option<Kind>),
        how: Admission,
        taken: &[Tier],
    ) -> Result<Tier, Error> {
        let size = Size { items: piece.len(), batches: how.merged.unwrap_or(1) };
        let mut state = self.state.lock();
        loop {
            let now = Instant::now();
            let tier = match how.tier {
                Some(Tier::Gpu) if state.gpus == 0 => {
                    return Err(Error::NoGpu(state.no_gpu.clone()));
                }
                Some(tier) => tier,
                None => self.choose(&mut state, size, gpu_kind, now)?,
            };
            if piece.is_stale(now) {
                drop(state);
                piece.expire(tier);
                return Ok(tier);
            }
            let kind = gpu_kind.filter(|_| tier == Tier::Gpu).unwrap_or(cpu_kind);
            state.price(&mut piece, kind, tier);

            let idle = state.cpu.shifts == 0 && state.cpu.queue.is_empty();
            let may_inline = how.inline == Inline::Always || how.inline == Inline::IfIdle && idle;
            // No other thread could share a lone item, and waking one can take as long again.
            let longest = if piece.len() == 1 { 2.0 * CPU_SLICE } else { CPU_SLICE };
            if tier == Tier::Cpu && may_inline && piece.cost() <= longest {
                let shift = self.begin(&mut state, tier, kind, vec![piece]);
                drop(state);
                run_on_cpu(shift);
                return Ok(tier);
            }
            let is_promised = how.merged.is_some() || taken.contains(&tier);
            if is_promised || self.has_room(&mut state, tier, piece.work()) {
                state.side(tier).queue.push(kind, piece);
                drop(state);
                self.wake(tier, kind.is_slow());
                return Ok(tier);
            }
            if !how.wait {
                return Err(Error::Busy);
            }
            state = self.room.wait(state);
        }
    }

    /// Whether a large batch would be admitted now, asked before memory is taken for its results.
    pub fn check_room(&self, work: &Work, gpu_kind: Option<Kind>) -> Result<(), Error> {
        let state = &mut *self.state.lock();
        let size = Size { items: work.len(), batches: 1 };
        let tier = self.choose(state, size, gpu_kind, Instant::now())?;
        if self.has_room(state, tier, work) { Ok(()) } else { Err(Error::Busy) }
    }

    /// Whether small batches went to a GPU a moment ago.
    pub fn is_flooded(&self) -> bool {
        self.flooded.0.load(Ordering::Relaxed)
    }

    /// Whether small batches go to a GPU now, and its queue has room for those like `work`.
    pub fn wants_merged(&self, work: &Work) -> bool {
        let state = &mut *self.state.lock();
        self.floods(state) && self.has_room(state, Tier::Gpu, work)
    }

    fn floods(&self, state: &State) -> bool {
        state.gpus > 0 && (self.backend == Backend::Gpu || state.demand.is_flood)
    }

    fn show_flood(&self, state: &State) {
        if self.is_flooded() != self.floods(state) {
            self.flooded.0.store(self.floods(state), Ordering::Relaxed);
        }
    }

    fn choose(
        &self,
        state: &mut State,
        size: Size,
        kind: Option<Kind>,
        now: Instant,
    ) -> Result<Tier, Error> {
        match (self.backend, kind) {
            (Backend::Gpu, _) if state.gpus == 0 => Err(Error::NoGpu(state.no_gpu.clone())),
            (Backend::Gpu, Some(_)) => Ok(Tier::Gpu),
            (Backend::Gpu, None) => Err(Error::Unsupported(
                "only the CPU tier does this, and the backend is gpu".into(),
            )),
            (_, Some(kind)) if state.gpus > 0 => {
                let load = Load {
                    cpu_threads: self.cpu_threads,
                    cpu_backlog: state.cpu.running
                        + state.cpu.queue.cost(false)
                        + state.cpu.queue.cost(true),
                    gpus: state.gpus as f64,
                    // Slow work never overflows: it would take every core for a few percent more.
                    gpu_backlog: if kind.is_slow() { 0.0 } else { state.gpu.quick_backlog() },
                };
                let tier = costs::choose(state.costs.of(kind), size, load, &mut state.demand, now);
                self.show_flood(state);
                Ok(tier)
            }
            _ => Ok(Tier::Cpu),
        }
    }

    /// Slow and quick kinds each have their own, since neither waits for all of the other.
    fn has_room(&self, state: &mut State, tier: Tier, work: &Work) -> bool {
        let (tenant, slow) = (work.options().tenant, work.kind().is_slow());
        let workers = if tier == Tier::Gpu { state.gpus as f64 } else { self.cpu_threads };
        let (queue, limit) = (&state.side(tier).queue, self.queue_time * workers);
        queue.cost(slow) <= limit || {
            let (own, tenants) = queue.share_of(tenant, slow);
            own <= limit / tenants as f64
        }
    }

    /// Waits for work. Returns nothing once the queue is closed and empty, or `retired` says so.
    pub fn next_shift(
        &self,
        tier: Tier,
        takes_slow: bool,
        capacity: impl Fn(Kind, &Costs) -> usize,
        retired: impl Fn() -> bool,
    ) -> Option<Shift<'_>> {
        let mut state = self.state.lock();
        let kind = loop {
            // A failing GPU hands its work to the CPU, so that tier leaves last.
            let gpu_done = state.gpu.shifts == state.gpu.relieved && state.gpu.queue.is_empty();
            match state.side(tier).queue.next_kind(|kind| takes_slow || !kind.is_slow()) {
                _ if retired() => return None,
                Some(kind) => break kind,
                None if state.closed && (tier == Tier::Gpu || gpu_done) => return None,
                None => state = self.work_for(tier).wait(state),
            }
        };
        let room = capacity(kind, &state.costs);
        let pieces = state.side(tier).queue.take(room);
        let queue = &state.side(tier).queue;
        let (more, more_slow) = (!queue.is_empty(), queue.has_slow_kind());
        let mut shift = self.begin(&mut state, tier, kind, pieces);
        drop(state);
        if more {
            self.wake(tier, more_slow);
        }
        self.room.notify_all();

        let now = Instant::now();
        for admitted in shift.pieces.iter().filter_map(Piece::admitted) {
            self.waits[usize::from(tier == Tier::Gpu)].record(now - admitted);
        }
        shift
            .pieces
            .extract_if(.., |piece| piece.is_stale(now))
            .for_each(|piece| piece.expire(tier));
        Some(shift)
    }

    fn begin(&self, state: &mut State, tier: Tier, kind: Kind, pieces: Vec<Piece>) -> Shift<'_> {
        let (cost, side) = (pieces.iter().map(Piece::cost).sum(), state.side(tier));
        side.shifts += 1;
        side.running += cost;
        side.running_slow += if kind.is_slow() { cost } else { 0.0 };
        Shift { scheduler: self, tier, cost, measured: None, is_relieved: false, kind, pieces }
    }

    /// The loop of a CPU thread.
    pub fn work_on_cpu(&self) {
        let capacity = |kind, costs: &Costs| (CPU_SLICE / costs.of(kind).cpu_each).ceil() as usize;
        while let Some(shift) = self.next_shift(Tier::Cpu, true, capacity, || false) {
            run_on_cpu(shift);
        }
    }

    pub fn observe(&self, kind: Kind, measure: Measure, time: Duration) {
        self.state.lock().costs.observe(kind, measure, time.as_nanos() as f64);
    }

    /// Counts a GPU out. With the last, all that waits for one is redone.
    pub fn remove_gpu(&self, why: &str) {
        let mut state = self.state.lock();
        state.gpus -= 1;
        state.no_gpu = why.into();
        self.show_flood(&state);
        let mut waiting = Vec::new();
        while state.gpus == 0 && !state.gpu.queue.is_empty() {
            waiting.extend(state.gpu.queue.take(usize::MAX));
        }
        // The lock is held until they are queued again, or CPU threads could take the engine for done.
        self.redo_locked(state, None, waiting, why);
    }

    /// Counts a GPU in again.
    pub fn add_gpu(&self) {
        let mut state = self.state.lock();
        state.gpus += 1;
        self.show_flood(&state);
        drop(state);
        self.room.notify_all();
    }

    /// Gives the CPU what a GPU failed at. If the backend forbids that, another GPU gets it, or it fails.
    pub fn redo(&self, kind: Kind, pieces: Vec<Piece>, why: &str) {
        self.redo_locked(self.state.lock(), Some(kind), pieces, why);
    }

    /// As `redo`, for new pieces in place of those of a shift that is under way. Its worker must
    /// [discard](Shift::discard) it.
    pub fn relieve(&self, kind: Kind, pieces: Vec<Piece>, why: &str) {
        let mut state = self.state.lock();
        state.gpu.relieved += 1;
        self.redo_locked(state, Some(kind), pieces, why);
    }

    fn redo_locked(
        &self,
        mut state: MutexGuard<'_, State>,
        gpu_kind: Option<Kind>,
        mut pieces: Vec<Piece>,
        why: &str,
    ) {
        // Once the queue is closed, the other GPUs' lanes may have left.
        let gpu_kind =
            gpu_kind.filter(|_| self.backend == Backend::Gpu && state.gpus > 0 && !state.closed);
        let tier = if gpu_kind.is_some() { Tier::Gpu } else { Tier::Cpu };
        if gpu_kind.is_some() || self.backend != Backend::Gpu {
            for mut piece in pieces.drain(..) {
                let kind = gpu_kind.unwrap_or(piece.work().kind());
                state.price(&mut piece, kind, tier);
                state.side(tier).queue.push(kind, piece);
            }
        }
        drop(state);
        pieces.into_iter().for_each(|piece| piece.fail(Error::NoGpu(why.into())));
        self.wake_all();
    }

    /// Why no GPU is in service, if none is.
    pub fn no_gpu(&self) -> Option<String> {
        let state = self.state.lock();
        (state.gpus == 0).then(|| state.no_gpu.clone())
    }

    /// Lets the workers leave once all that was accepted is done.
    pub fn close(&self) {
        self.state.lock().closed = true;
        self.wake_all();
    }

    /// Only some lanes take a slow kind, so for that all must look.
    fn wake(&self, tier: Tier, is_slow: bool) {
        match tier == Tier::Gpu && is_slow {
            true => self.work_for_gpu.notify_all(),
            false => self.work_for(tier).notify_one(),
        }
    }

    fn wake_all(&self) {
        for waiting in [&self.work_for_cpu, &self.work_for_gpu, &self.room] {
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
}

impl State {
    fn side(&mut self, tier: Tier) -> &mut Side {
        if tier == Tier::Gpu { &mut self.gpu } else { &mut self.cpu }
    }

    fn price(&self, piece: &mut Piece, kind: Kind, tier: Tier) {
        let cost = self.costs.of(kind);
        let shared = (BATCH_COST + BYTE_COST * piece.message_bytes() as f64) / piece.len() as f64;
        piece.cost_each = shared + if tier == Tier::Gpu { cost.gpu_each } else { cost.cpu_each };
    }
}

impl Shift<'_> {
    pub fn items(&self) -> usize {
        self.pieces.iter().map(Piece::len).sum()
    }

    /// Records what the shift shows of its kind's cost, unless hashing blurs that.
    pub fn measure(&mut self, measure: Measure, nanoseconds: f64) {
        let short = |piece: &Piece| piece.message_bytes() <= TIMED_BYTES * piece.len();
        self.measured = self.pieces.iter().all(short).then_some((measure, nanoseconds));
    }

    /// Releases every piece. The backlog falls first, or a caller's next batch would find it there.
    pub fn finish(mut self) {
        let (pieces, tier) = (std::mem::take(&mut self.pieces), self.tier);
        drop(self);
        pieces.into_iter().for_each(|piece| piece.finish(tier));
    }

    /// Fails the batch of every piece.
    pub fn fail(mut self, error: &Error) {
        self.pieces.drain(..).for_each(|piece| piece.fail(error.clone()));
    }

    /// Ends a shift that was [relieved](Scheduler::relieve).
    pub fn discard(mut self) {
        self.pieces.drain(..).for_each(|mut piece| piece.wipe());
        self.is_relieved = true;
    }
}

impl Drop for Shift<'_> {
    fn drop(&mut self) {
        let mut state = self.scheduler.state.lock();
        let side = state.side(self.tier);
        side.shifts -= 1;
        side.relieved -= usize::from(self.is_relieved);
        side.running -= self.cost;
        side.running_slow -= if self.kind.is_slow() { self.cost } else { 0.0 };
        if side.shifts == 0 {
            (side.running, side.running_slow) = (0.0, 0.0);
        }
        if let Some((measure, time)) = self.measured {
            state.costs.observe(self.kind, measure, time);
        }
        let closed = state.closed;
        drop(state);
        if closed {
            self.scheduler.wake_all();
        }
        // Pieces are left only by a panic. Their callers must not wait for ever.
        for piece in self.pieces.drain(..) {
            piece.fail(Error::System("a worker of the engine panicked".into()));
        }
    }
}

/// For a nonce, a padding or RSA's blinding.
fn draws_randomness(kind: Kind) -> bool {
    match kind.operation {
        Operation::Sign => kind.is_slow() || kind.nonce_hash.is_none(),
        Operation::Encrypt => true,
        _ => kind.is_slow(),
    }
}

fn run_on_cpu(mut shift: Shift<'_>) {
    // AWS-LC has a generator of its own, which would go on for a while without the system's
    // randomness, and then abort the process.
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
