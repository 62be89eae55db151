//! The encryptions with random nonces that this node may still do under one version of a key.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

/// The size of a node's first reservation. Each later one is twice as large, so a node that forgets
/// the key wastes about as much as it has used, and a busy one seldom writes to the store.
const FIRST: u64 = 1 << 16;
const LARGEST: u64 = 1 << 24;

/// What was reserved in the store, and is not yet spent.
#[derive(Default)]
pub(crate) struct Allowance {
    left: AtomicU64,
    /// The size of the last reservation. It is locked while the next one is made.
    last: Mutex<u64>,
}

impl Allowance {
    pub fn covers(&self, count: u64) -> bool {
        self.left.load(Relaxed) >= count
    }

    /// Takes all of `count`, or none.
    pub fn take(&self, count: u64) -> bool {
        self.left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(count)).is_ok()
    }

    /// For encryptions that were not done after all.
    pub fn refund(&self, count: u64) {
        self.left.fetch_add(count, Relaxed);
    }

    /// Unless it covers `count`, has `reserve` get more. That is told how many would be welcome, and
    /// returns how many it got.
    pub fn top_up<E>(
        &self,
        count: u64,
        reserve: impl FnOnce(u64) -> Result<u64, E>,
    ) -> Result<(), E> {
        let mut last = self.last.lock();
        if !self.covers(count) {
            *last = reserve((2 * (*last).max(2 * count)).clamp(FIRST, LARGEST))?;
            self.refund(*last);
        }
        Ok(())
    }
}
