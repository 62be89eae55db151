//! How long batches wait in a queue, for a server's metrics.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// Counts of the times from a batch's admission until a worker takes its first item.
#[derive(Default)]
pub struct QueueWaits {
    /// At `i`, those of up to 4^i microseconds and above the bound before. The last has the rest.
    pub counts: [AtomicU64; 13],
    /// Their sum.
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
