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
    /// An act that does no harm if it is done twice.
    Repeatable,
    /// Any other act.
    Once,
}

/// Pauses that grow, at random lengths so that clients do not come back together.
pub(crate) struct Patience {
    time: Duration,
    first_failure: Option<Instant>,
    pause: Duration,
}

impl Call {
    /// An act that finds the store unavailable is not repeated: whoever asked should hear of it.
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

    /// What the failure of a request that has gone out means.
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
