//! How long a connection may take over each part of an exchange, and the memory that it holds.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, sleep_until};

use crate::Settings;
use crate::budget::Grant;

/// Each byte of a body earns this much more time, so a client must keep up 500 kB/s.
const TIME_PER_BYTE: Duration = Duration::from_micros(2);

pub(super) struct Pace {
    request_time: Duration,
    reply_time: Duration,
    idle_time: Duration,
    state: Mutex<State>,
}

struct State {
    phase: Phase,
    deadline: Instant,
    /// Until a valid token has come, the connection's first deadline stands.
    is_trusted: bool,
    grants: Vec<Grant>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Idle,
    Reading,
    Working,
    Writing,
}

/// A stream that tells its pace when a request begins and when a reply has left.
pub(super) struct Paced<'a, S> {
    pub stream: S,
    pub pace: &'a Pace,
}

impl Pace {
    pub fn new(settings: &Settings, deadline: Instant) -> Self {
        Self {
            request_time: settings.greeting_time,
            reply_time: settings.frame_time,
            idle_time: settings.idle_time,
            state: State { phase: Phase::Idle, deadline, is_trusted: false, grants: Vec::new() }
                .into(),
        }
    }

    pub fn trust(&self) {
        let mut state = self.state.lock();
        if !std::mem::replace(&mut state.is_trusted, true) {
            state.deadline = Instant::now() + self.request_time;
        }
    }

    pub fn reading(&self) {
        self.enter(Phase::Reading, self.request_time, |phase| phase != Phase::Reading);
    }

    pub fn received(&self, bytes: usize) {
        self.state.lock().deadline += TIME_PER_BYTE * bytes as u32;
    }

    pub fn working(&self) {
        self.enter(Phase::Working, self.idle_time, |_| true);
    }

    pub fn writing(&self) {
        self.enter(Phase::Writing, self.reply_time, |_| true);
    }

    /// Keeps memory until the reply has left.
    pub fn hold(&self, grant: Grant) {
        self.state.lock().grants.push(grant);
    }

    /// Ends when a deadline has passed, with whether a request or a reply was under way.
    pub async fn overdue(&self) -> bool {
        loop {
            let (now, (phase, deadline)) = (Instant::now(), self.phase_and_deadline());
            if deadline <= now {
                return phase != Phase::Idle;
            }
            // No new deadline is nearer than this, so none is missed.
            sleep_until(deadline.min(now + self.request_time.min(self.reply_time))).await;
        }
    }

    fn phase_and_deadline(&self) -> (Phase, Instant) {
        let state = self.state.lock();
        (state.phase, state.deadline)
    }

    fn enter(&self, phase: Phase, time: Duration, may_follow: impl Fn(Phase) -> bool) {
        let mut state = self.state.lock();
        if !may_follow(state.phase) {
            return;
        }
        state.phase = phase;
        if state.is_trusted {
            state.deadline = Instant::now() + time;
        }
        if phase == Phase::Idle {
            state.grants.clear();
        }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Paced<'_, S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let outcome = ready!(Pin::new(&mut self.stream).poll_read(cx, buffer));
        self.pace.enter(Phase::Reading, self.pace.request_time, |phase| phase == Phase::Idle);
        Poll::Ready(outcome)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Paced<'_, S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, pieces)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let outcome = ready!(Pin::new(&mut self.stream).poll_flush(cx));
        self.pace.enter(Phase::Idle, self.pace.idle_time, |phase| phase == Phase::Writing);
        Poll::Ready(outcome)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
