//! The two clocks, read once for each request.

use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

#[derive(Clone, Copy)]
pub(crate) struct Now {
    /// Since this process first asked. It never goes back.
    pub elapsed: Duration,
    /// Since 1970.
    pub microseconds: u64,
}

impl Now {
    pub fn read() -> Self {
        let wall = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self { elapsed: elapsed(), microseconds: wall.as_micros() as u64 }
    }

    pub fn seconds(self) -> u64 {
        self.microseconds / 1_000_000
    }

    /// As [`uptime`].
    pub fn uptime(self) -> u64 {
        self.elapsed.as_millis() as u64
    }
}

pub(crate) fn elapsed() -> Duration {
    START.elapsed()
}

/// Milliseconds since this process first asked.
pub(crate) fn uptime() -> u64 {
    elapsed().as_millis() as u64
}
