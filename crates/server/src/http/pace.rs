//! A connection's timeouts for each phase of a request, and the memory that it has reserved.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep};

use crate::Settings;
use crate::budget::Grant;
use crate::seats::Seat;

/// Each byte of a body earns this much more time, so a client must keep up 500 kB/s.
const TIME_PER_BYTE: Duration = Duration::from_micros(2);

/// A connection whose unfinished request head is longer counts as unauthenticated, whichever token
/// it sent before.
const USUAL_HEAD: usize = 8 << 10;

pub(crate) struct Pace {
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
    /// The bytes received so far of an incomplete request head.
    head: Option<usize>,
    is_unflushed: bool,
    has_secret: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Idle,
    Reading,
    Working,
    Writing,
}

/// A stream wrapper that tells `Pace` when a request begins and when a reply has been sent.
pub(super) struct Paced<'a, S> {
    pub stream: S,
    /// What comes before the stream's own bytes.
    pub unread: Bytes,
    pub pace: &'a Pace,
    pub seat: &'a Seat,
}

impl Pace {
    pub fn new(settings: &Settings, deadline: Instant) -> Self {
        Self {
            request_time: settings.greeting_time,
            reply_time: settings.frame_time,
            idle_time: settings.idle_time,
            state: Mutex::new(State {
                phase: Phase::Idle,
                deadline,
                is_trusted: false,
                grants: Vec::new(),
                head: Some(0),
                is_unflushed: false,
                has_secret: false,
            }),
        }
    }

    pub fn trust(&self) {
        let mut state = self.state.lock();
        if !std::mem::replace(&mut state.is_trusted, true) {
            state.deadline = Instant::now() + self.request_time;
        }
    }

    pub fn distrust(&self, time: Duration) {
        let mut state = self.state.lock();
        if std::mem::take(&mut state.is_trusted) {
            state.deadline = Instant::now() + time;
        }
    }

    pub fn head_is_whole(&self) {
        self.state.lock().head = None;
    }

    pub fn is_working(&self) -> bool {
        self.state.lock().phase == Phase::Working
    }

    pub fn is_reply_unsent(&self) -> bool {
        self.state.lock().is_unflushed
    }

    pub fn note_secret(&self) {
        self.state.lock().has_secret = true;
    }

    /// Whether an exchange had a secret, and none is under way.
    pub fn take_secret(&self) -> bool {
        let mut state = self.state.lock();
        state.phase == Phase::Idle && !state.is_unflushed && std::mem::take(&mut state.has_secret)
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

    /// Keeps a memory reservation until the reply has been sent.
    pub fn hold(&self, grant: Grant) {
        self.state.lock().grants.push(grant);
    }

    /// Resolves when a deadline has passed, with whether a request or a reply was in progress. The
    /// timer is reset only when it fires or must fire sooner, not at every request.
    pub fn poll_overdue(&self, cx: &mut Context<'_>, mut alarm: Pin<&mut Sleep>) -> Poll<bool> {
        let State { phase, deadline, .. } = *self.state.lock();
        if deadline < alarm.deadline() {
            alarm.as_mut().reset(deadline);
        }
        loop {
            ready!(alarm.as_mut().poll(cx));
            if deadline <= alarm.deadline() {
                return Poll::Ready(phase != Phase::Idle);
            }
            alarm.as_mut().reset(deadline);
        }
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
            state.head = Some(0);
        }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Paced<'_, S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let head = self.pace.state.lock().head;
        if let Some(len) = head.filter(|len| *len > USUAL_HEAD && !self.seat.is_strangers()) {
            self.seat.give_up();
            self.seat.count(len);
        }
        let (before, replayed) = (buffer.remaining(), self.unread.len().min(buffer.remaining()));
        let outcome = match replayed {
            0 => ready!(Pin::new(&mut self.stream).poll_read(cx, buffer)),
            len => {
                buffer.put_slice(&self.unread[..len]);
                self.unread.advance(len);
                Ok(())
            }
        };
        self.pace.state.lock().head = head.map(|len| len + before - buffer.remaining());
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
        self.pace.state.lock().is_unflushed = true;
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.pace.state.lock().is_unflushed = true;
        Pin::new(&mut self.stream).poll_write_vectored(cx, pieces)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let outcome = ready!(Pin::new(&mut self.stream).poll_flush(cx));
        self.pace.state.lock().is_unflushed = false;
        self.pace.enter(Phase::Idle, self.pace.idle_time, |phase| phase == Phase::Writing);
        Poll::Ready(outcome)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
