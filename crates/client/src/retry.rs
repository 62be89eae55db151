//! What may be tried again, and when.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use warpseal_wire::Code;

use crate::Error;

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Call {
    /// A batch or a look-up, which changes nothing and which any node can answer.
    Computing,
    /// An idempotent administrative call.
    Repeatable,
    /// Any other administrative call.
    Once,
}

/// Exponential backoff, with jitter so that clients do not retry together.
pub(crate) struct Patience {
    time: Duration,
    first_failure: Option<Instant>,
    pause: Duration,
}

impl Call {
    /// Whether the error allows a retry. An administrative call is not retried when the store is
    /// unavailable, since the caller should be told.
    pub fn may_repeat(self, error: &Error) -> bool {
        match error {
            // TLS that failed once will fail again.
            Error::Connection(error) => error.kind() != ErrorKind::InvalidData,
            _ if error.is_busy() => true,
            _ => {
                self == Self::Computing
                    && matches!(error.code(), Some(Code::Unavailable | Code::TimedOut))
            }
        }
    }

    /// Turns a connection error into `InDoubt` if the request was sent and is not idempotent.
    pub fn explain(self, error: Error) -> Error {
        match error {
            Error::Connection(error) if self == Self::Once => Error::InDoubt(error),
            other => other,
        }
    }
}

impl Patience {
    pub fn new(time: Duration) -> Self {
        Self { time, first_failure: None, pause: FIRST_PAUSE }
    }

    /// Pauses and returns true, unless the time is up.
    pub fn wait(&mut self) -> bool {
        let left =
            self.time.saturating_sub(self.first_failure.get_or_insert_with(Instant::now).elapsed());
        std::thread::sleep(self.pause.mul_f64(0.5 + fastrand::f64()).min(left));
        self.pause = (2 * self.pause).min(LONGEST_PAUSE);
        !left.is_zero()
    }
}
