//! Fork-safe locks, for everything that an engine started in a forked child uses.
//!
//! `parking_lot` keeps parked threads in one process-wide table. A child inherits the entries of
//! its parent's threads and then reuses their stacks, which corrupts the table. So `parking_lot` is
//! used only for locks that concern a GPU: a child cannot use a GPU that its parent has opened.

use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering};
use std::sync::{self, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// A mutex that ignores poisoning.
#[derive(Default)]
pub(crate) struct Mutex<T>(sync::Mutex<T>);

/// A condition variable that skips the system call when there are no waiters. The awaited condition
/// must change only with the mutex held.
#[derive(Default)]
pub(crate) struct Condvar {
    inner: sync::Condvar,
    waiters: AtomicUsize,
    spinner: AtomicU8,
}

/// The states of the one thread that may [`spin`](Condvar::spin).
const ABSENT: u8 = 0;
const SPINNING: u8 = 1;
const CALLED: u8 = 2;

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(sync::Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.0.try_lock().ok()
    }

    pub fn into_inner(self) -> T {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Condvar {
    pub fn wait<'a, T>(&self, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
        self.waiters.fetch_add(1, Ordering::Relaxed);
        let guard = self.inner.wait(guard).unwrap_or_else(PoisonError::into_inner);
        self.waiters.fetch_sub(1, Ordering::Relaxed);
        guard
    }

    /// As `wait`, but it stays awake, and returns after `most` at the latest. If another thread does
    /// so already, it returns at once.
    pub fn spin<'a, T>(
        &self,
        mutex: &'a Mutex<T>,
        guard: MutexGuard<'a, T>,
        most: Duration,
    ) -> MutexGuard<'a, T> {
        if !self.moves_spinner(ABSENT, SPINNING) {
            return guard;
        }
        drop(guard);
        let start = Instant::now();
        while self.spinner.load(Ordering::Relaxed) == SPINNING && start.elapsed() < most {
            std::thread::yield_now();
        }
        // Whoever calls it until here has changed the condition before, which it is about to see.
        self.spinner.store(ABSENT, Ordering::SeqCst);
        mutex.lock()
    }

    fn moves_spinner(&self, from: u8, to: u8) -> bool {
        self.spinner.load(Ordering::Relaxed) == from
            && self.spinner.compare_exchange(from, to, Ordering::SeqCst, Ordering::Relaxed).is_ok()
    }

    pub fn notify_one(&self) {
        if !self.moves_spinner(SPINNING, CALLED) && self.waiters.load(Ordering::Relaxed) > 0 {
            self.inner.notify_one();
        }
    }

    pub fn notify_all(&self) {
        self.moves_spinner(SPINNING, CALLED);
        if self.waiters.load(Ordering::Relaxed) > 0 {
            self.inner.notify_all();
        }
    }
}
