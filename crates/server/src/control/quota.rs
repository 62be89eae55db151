//! What work costs, and how much of it a tenant may have in a second.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crossbeam_utils::CachePadded;
use warpseal::{KeyType, Operation};
use warpseal_wire::{Code, Refusal};

use crate::clock::Now;
use crate::shards::Shards;

/// Hashing or encrypting this many bytes costs a unit.
const BYTES: usize = 1024;

const SECOND: u64 = 1_000_000_000;

/// A bucket that holds one second of the quota. It is a single number, so that it needs no lock.
#[derive(Default)]
pub(crate) struct Quota {
    /// Units a second, or 0 for no limit.
    rate: AtomicU64,
    /// The nanosecond of uptime at which the bucket will be full again.
    full_at: CachePadded<AtomicU64>,
    /// Made at the first use, since it is large.
    spent: OnceLock<Shards<AtomicU64>>,
}

/// The cost of a batch with `bytes` of messages or texts. Even an empty one has a cost.
pub(crate) fn units(key_type: KeyType, operation: Operation, items: usize, bytes: usize) -> u64 {
    let each = key_type.row().cost.of(operation);
    (each * items as u64 + (bytes / BYTES) as u64).max(1)
}

impl Quota {
    pub fn set(&self, rate: Option<u64>) {
        if self.rate.swap(rate.unwrap_or(0), Relaxed) != rate.unwrap_or(0) {
            self.full_at.store(0, Relaxed);
        }
    }

    /// Takes all of `units`, or none. Returns what a refund needs.
    pub fn take(&self, units: u64, now: Now) -> Result<u64, Refusal> {
        let rate = match self.rate.load(Relaxed) {
            0 => return Ok(0),
            rate => rate,
        };
        if units > rate {
            let why = format!(
                "the batch costs {units} units, and the quota is {rate} a second; split it"
            );
            return Err(Refusal::new(Code::TooLarge, why));
        }
        let (time, now) = (units.saturating_mul(SECOND) / rate, now.elapsed.as_nanos() as u64);
        let later = |full_at: u64| Some(full_at.max(now) + time).filter(|it| *it <= now + SECOND);
        // A first guess fetches the cache line once, where a load and then a swap would fetch it twice.
        let mut seen = 0;
        while let Some(full_at) = later(seen) {
            match self.full_at.compare_exchange(seen, full_at, Relaxed, Relaxed) {
                Ok(_) => return Ok(time),
                Err(actual) => seen = actual,
            }
        }
        Err(Refusal::new(Code::OverQuota, format!("over the quota of {rate} units a second")))
    }

    /// For work that was not accepted after all.
    pub fn refund(&self, taken: u64) {
        let _ = self.full_at.fetch_update(Relaxed, Relaxed, |it| Some(it.saturating_sub(taken)));
    }

    pub fn count(&self, units: u64) {
        self.spent.get_or_init(Shards::default).own().fetch_add(units, Relaxed);
    }

    pub fn spent(&self) -> u64 {
        self.spent.get().into_iter().flat_map(Shards::iter).map(|it| it.load(Relaxed)).sum()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_quota_refills_evenly_and_saves_up_no_more_than_a_second() {
        let quota = Quota::default();
        quota.set(Some(1000));
        let take = |units, milliseconds| {
            let now = Now { elapsed: Duration::from_millis(milliseconds), microseconds: 0 };
            quota.take(units, now).map_err(|refusal| refusal.code)
        };
        assert_eq!(take(1001, 0), Err(Code::TooLarge));
        let taken = take(600, 0).unwrap();
        assert_eq!(take(401, 0), Err(Code::OverQuota));
        quota.refund(taken);
        assert!(take(1000, 0).is_ok() && take(251, 250).is_err() && take(250, 250).is_ok());
        assert!(take(1000, 60_000).is_ok() && take(1, 60_000).is_err());
    }
}
