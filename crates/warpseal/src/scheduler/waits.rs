//! How long batches wait in a queue, for a server's metrics.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// A histogram of the time from a batch's admission until a worker takes its first item.
#[derive(Default)]
pub struct QueueWaits {
    /// Bucket `i` counts waits above 4^(i-1) and up to 4^i microseconds. The first bucket has no
    /// lower bound, and the last no upper one.
    pub counts: [AtomicU64; 13],
    /// The sum of all waits.
    pub microseconds: AtomicU64,
}

impl QueueWaits {
    pub(crate) fn record(&self, wait: Duration) {
        let wait = wait.as_micros() as u64;
        let bucket = wait.next_power_of_two().ilog2().div_ceil(2) as usize;
        self.counts[bucket.min(self.counts.len() - 1)].fetch_add(1, Relaxed);
        self.microseconds.fetch_add(wait, Relaxed);
    }
}
