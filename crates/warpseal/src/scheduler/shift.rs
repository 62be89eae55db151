//! A shift is one unit of a worker's work: it dequeues pieces of one kind, computes them, and
//! releases the results.

use std::time::{Duration, Instant};

use warpseal_core::{Error, Kind, Tier};

use super::costs::{Costs, Measure, TIMED_BYTES};
use super::{Scheduler, State};
use crate::job::Piece;

/// A caller that has just been answered often has its next batch ready, and waking a thread takes a
/// good part of a small launch's time. So one idle lane stays awake for this long.
const LANE_SPIN: Duration = Duration::from_micros(200);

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
    /// Waits for work. Returns nothing once the queue is closed and empty, or `retired` says so.
    /// `capacity` is also told the cost of the tier's work that waits or runs, of the slow kinds if
    /// it is asked about one, and else of the quick ones.
    pub fn next_shift(
        &self,
        tier: Tier,
        takes: impl Fn(Kind) -> bool,
        capacity: impl Fn(Kind, &Costs, f64) -> usize,
        retired: impl Fn() -> bool,
    ) -> Option<Shift<'_>> {
        let (mut state, mut may_spin) = (self.state.lock(), tier == Tier::Gpu);
        let kind = loop {
            // A failing GPU hands its work to the CPU, so CPU workers exit last.
            let gpu_done = state.gpu.shifts == state.gpu.relieved && state.gpu.queue.is_empty();
            match state.side(tier).queue.next_kind(|kind| takes(*kind)) {
                _ if retired() => return None,
                Some(kind) => break kind,
                None if state.closed && (tier == Tier::Gpu || gpu_done) => return None,
                None if std::mem::take(&mut may_spin) => {
                    state = self.work_for(tier).spin(&self.state, state, LANE_SPIN);
                }
                None => state = self.work_for(tier).wait(state),
            }
        };
        let side = state.side(tier);
        let backlog = match tier {
            // What other threads are running cannot join this slice.
            Tier::Cpu => side.queue.cost(kind.yields()),
            _ if kind.yields() => side.slow_backlog(),
            _ => side.quick_backlog(),
        };
        let most = capacity(kind, &state.costs, backlog);
        let pieces = state.side(tier).queue.take(most);
        let more = !state.side(tier).queue.is_empty();
        let mut shift = self.begin(&mut state, tier, kind, pieces);
        drop(state);
        if more {
            // All lanes at once, since the rest of a large batch is for several.
            self.wake(tier, true);
        }
        self.space.notify_all();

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

    pub(super) fn begin(
        &self,
        state: &mut State,
        tier: Tier,
        kind: Kind,
        pieces: Vec<Piece>,
    ) -> Shift<'_> {
        let (cost, side) = (pieces.iter().map(Piece::cost).sum(), state.side(tier));
        side.shifts += 1;
        side.running += cost;
        side.running_slow += if kind.yields() { cost } else { 0.0 };
        Shift { scheduler: self, tier, cost, measured: None, is_relieved: false, kind, pieces }
    }
}

impl Shift<'_> {
    pub fn items(&self) -> usize {
        self.pieces.iter().map(Piece::len).sum()
    }

    /// Records a timing for this kind's cost estimate, unless hashing long messages would distort
    /// it.
    pub fn measure(&mut self, measure: Measure, nanoseconds: f64) {
        let short = |piece: &Piece| piece.message_bytes() <= TIMED_BYTES * piece.len();
        self.measured = self.pieces.iter().all(short).then_some((measure, nanoseconds));
    }

    /// Releases every piece. The backlog is reduced first, or a caller's next batch would be
    /// scheduled as if this work were still running.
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
        side.silent_since = None;
        side.relieved -= usize::from(self.is_relieved);
        side.running -= self.cost;
        side.running_slow -= if self.kind.yields() { self.cost } else { 0.0 };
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
