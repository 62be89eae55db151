//! Whether a GPU is in service, with a condition variable to wait for changes.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::failure::Failure;

/// A generation number for one uninterrupted period in service. What a GPU computed is trusted only
/// until the period ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Term(u64);

#[derive(Default)]
pub(crate) struct Health {
    /// The generation counter, incremented when the GPU leaves service or returns. It is even while
    /// the GPU is in service, and is written only with `state` locked.
    changes: AtomicU64,
    is_suspect: AtomicBool,
    state: Mutex<State>,
    changed: Condvar,
    /// Serializes changes of state, together with the callbacks that tell the rest of the engine.
    changing: Mutex<()>,
}

#[derive(Default)]
struct State {
    last_failure: Option<String>,
    /// The engine is shutting down, so a failed GPU does not return to service.
    closed: bool,
    /// The shutdown is complete, so the watchdog thread may exit.
    stopped: bool,
}

impl Health {
    pub fn is_in_service(&self) -> bool {
        self.changes().is_multiple_of(2)
    }

    /// The current term, or an error if the GPU is out of service.
    pub fn term(&self) -> Result<Term, Failure> {
        let changes = self.changes();
        self.check(Term(changes - changes % 2)).map(|()| Term(changes))
    }

    /// Fails with the last failure's reason if `term` has ended.
    pub fn check(&self, term: Term) -> Result<(), Failure> {
        match self.changes() == term.0 {
            true => Ok(()),
            false => Err(Failure::OutOfService(self.last_failure().unwrap_or_default())),
        }
    }

    pub fn failures(&self) -> u64 {
        self.changes().div_ceil(2)
    }

    pub fn last_failure(&self) -> Option<String> {
        self.state.lock().last_failure.clone()
    }

    /// Whether the GPU has ever failed for a reason other than lack of memory. The flag is never
    /// cleared, since a self-test can miss a rare fault.
    pub fn is_suspect(&self) -> bool {
        self.is_suspect.load(Ordering::Relaxed)
    }

    pub fn suspect(&self) {
        self.is_suspect.store(true, Ordering::Relaxed);
    }

    /// Takes the GPU out of service and runs `then`, unless `term` has already ended.
    pub fn leave(&self, term: Term, why: &str, is_suspect: bool, then: impl FnOnce()) {
        let _changing = self.changing.lock();
        self.is_suspect.fetch_or(is_suspect, Ordering::Relaxed);
        if self.changes() == term.0 {
            self.change(|state| {
                state.last_failure = Some(why.into());
                self.changes.fetch_add(1, Ordering::Release);
            });
            then();
        }
    }

    /// Runs `first` and begins a term, unless the engine is closing. Only one thread calls this.
    pub fn resume(&self, first: impl FnOnce()) {
        let _changing = self.changing.lock();
        if !self.is_closed() {
            first();
            self.change(|_| _ = self.changes.fetch_add(1, Ordering::Release));
        }
    }

    /// Waits until the GPU is in service. Returns `None` if the engine closes while it is not.
    pub fn next_term(&self) -> Option<Term> {
        if !self.is_in_service() {
            let state = &mut self.state.lock();
            self.changed.wait_while(state, |state| !self.is_in_service() && !state.closed);
            if state.closed && !self.is_in_service() {
                return None;
            }
        }
        // If the GPU has just failed again, this returns the term that ended, which `check`
        // rejects.
        let changes = self.changes();
        Some(Term(changes - changes % 2))
    }

    /// Waits until the GPU is out of service, or the engine is closing.
    pub fn wait_for_failure(&self) {
        self.changed.wait_while(&mut self.state.lock(), |it| self.is_in_service() && !it.closed);
    }

    /// Sleeps, but no longer than until [`close`](Self::close).
    pub fn pause(&self, time: Duration) {
        self.changed.wait_while_for(&mut self.state.lock(), |state| !state.closed, time);
    }

    /// Sleeps for `time`. Returns false if [`stop`](Self::stop) cut the sleep short.
    pub fn tick(&self, time: Duration) -> bool {
        self.changed.wait_while_for(&mut self.state.lock(), |it| !it.stopped, time).timed_out()
    }

    pub fn is_closed(&self) -> bool {
        self.state.lock().closed
    }

    pub fn close(&self) {
        let _changing = self.changing.lock();
        self.change(|state| state.closed = true);
    }

    pub fn stop(&self) {
        self.change(|state| state.stopped = true);
    }

    fn changes(&self) -> u64 {
        self.changes.load(Ordering::Acquire)
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.changed.notify_all();
    }
}
