//! How long a connection waits for its client, and for work that nobody wants any more.

use std::io;
use std::pin::Pin;
use std::task::{self, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, Sleep};
use warpseal_wire::{Code, Refusal};

use super::Connection;
use crate::Settings;
use crate::linger::has_left;
use crate::service::PATROL;

impl<S: AsyncRead + AsyncWrite + Unpin> Connection<'_, S> {
    /// Ready once the client has been too slow. The alarm is moved only when it rings or must ring
    /// sooner, not at every request.
    pub(super) fn poll_deadline(
        &mut self,
        cx: &mut task::Context<'_>,
        mut alarm: Pin<&mut Sleep>,
    ) -> Poll<io::Result<()>> {
        let Settings { frame_time, idle_time, .. } = self.context.settings;
        let between_frames = self.is_between_frames();
        let limit = match self.output.blocked_since {
            Some(since) => Some((since + frame_time, None)),
            None if self.session.get().is_none() => {
                Some((self.greeting.by, Some("no hello came in time")))
            }
            // The wait is the server's own.
            None if !self.wants_frames()
                || self.ending.is_some()
                || between_frames && !self.waiting.is_empty() =>
            {
                self.since = Instant::now();
                None
            }
            None if between_frames => {
                Some((self.since + idle_time, Some("the connection was idle for too long")))
            }
            None => Some((self.since + frame_time, Some("a frame took too long to arrive"))),
        };
        let now = || if limit.is_none() { self.since } else { Instant::now() };
        let patrol = (!self.waiting.is_empty()).then(|| now() + PATROL);
        let Some(next) = limit.map(|(deadline, _)| deadline).into_iter().chain(patrol).min() else {
            return Poll::Pending;
        };
        if next < alarm.deadline() {
            alarm.as_mut().reset(next);
        }
        ready!(alarm.as_mut().poll(cx));
        match limit.filter(|(deadline, _)| *deadline <= alarm.deadline()) {
            Some((_, Some(why))) => self.refuse_and_close(0, Refusal::new(Code::TimedOut, why)),
            Some((_, None)) => {
                let why = "replies were left unread";
                return Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, why)));
            }
            None => {
                alarm.reset(next);
                self.patrol()?;
            }
        }
        Poll::Ready(Ok(()))
    }

    /// Stops the work that waits if its client has left, or a key of it was withdrawn.
    fn patrol(&mut self) -> io::Result<()> {
        let is_reading = self.wants_frames() && self.ending.is_none();
        let is_gone = !is_reading && has_left(self.greeting.socket.fd);
        if std::mem::replace(&mut self.has_client_left, is_gone) && !self.waiting.is_empty() {
            return Err(io::Error::other("the client left before its replies"));
        }
        self.waiting.rouse();
        Ok(())
    }
}
