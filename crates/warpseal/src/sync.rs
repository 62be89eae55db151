//! Locks for all that a forked child's own engine uses.
//!
//! `parking_lot` lists sleeping threads in one table for the process. A child inherits the entries
//! of its parent's threads, and then reuses their stacks, which ties that table in knots. Only locks
//! that concern a GPU may come from it, since a child cannot use a GPU that its parent has opened.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{self, MutexGuard, PoisonError};

/// A panic does not poison it.
#[derive(Default)]
pub(crate) struct Mutex<T>(sync::Mutex<T>);

/// Notifying costs no system call while nobody waits. What is waited for changes under the mutex.
#[derive(Default)]
pub(crate) struct Condvar {
    inner: sync::Condvar,
    waiters: AtomicUsize,
}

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

    pub fn notify_one(&self) {
        if self.waiters.load(Ordering::Relaxed) > 0 {
            self.inner.notify_one();
        }
    }

    pub fn notify_all(&self) {
        if self.waiters.load(Ordering::Relaxed) > 0 {
            self.inner.notify_all();
        }
    }
}
