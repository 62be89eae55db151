//! One connection of the native protocol: reads frames, hands them to the service, writes replies.
//!
//! All that it holds is bounded. A frame's length is checked before its body is read; large frames as
//! they arrive, and every batch that waits, draw on the server's memory; and it reads nothing while too
//! many requests are in flight or too much of its replies is unread.

mod buffers;
mod deadlines;
mod frames;
mod reading;

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{self, Poll, ready};

use bytes::{Bytes, BytesMut};
use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::watch;
use tokio::task::unconstrained;
use tokio::time::{Instant, Sleep, sleep_until};
use warpseal_wire::{self as wire, Code, Header, Refusal};

use self::reading::Reading;
use super::in_flight::InFlight;
use super::output::Output;
use super::requests::{Answer, Body, SMALL_FRAME, Session, Step};
use crate::budget::Grant;
use crate::context::{Context, Greeting};
use crate::linger::see_out;
use crate::{Caller, Credentials};

/// The most frames that a connection handles before it waits in its thread's line again.
const FRAMES_A_TURN: usize = 32;

struct Connection<'a, S> {
    context: &'a Context,
    stream: S,
    /// Outside, so that waiting requests can borrow it.
    session: &'a OnceLock<Session>,
    /// The id of a hello whose token is being checked. Nothing is read meanwhile.
    hello: Option<(u64, Authenticating<'a>)>,
    input: BytesMut,
    reading: Reading,
    waiting: InFlight<'a>,
    output: Output,
    /// When the frame that is being read began, or else when the last one ended.
    since: Instant,
    greeting: Greeting<'a>,
    frames_left: usize,
    /// Its wait for more of them.
    rejoining: Option<BoxFuture<'a, io::Result<()>>>,
    last_large_frame: usize,
    /// Why it takes no more requests, and closes once all that it took are answered.
    ending: Option<Refusal>,
    is_dismissed: bool,
    has_client_left: bool,
}

type Authenticating<'a> = Pin<Box<dyn Future<Output = Result<Caller, Refusal>> + Send + 'a>>;

/// Serves `stream` until the client leaves, breaks a rule, or the server stops.
pub(crate) async fn serve<S: AsyncRead + AsyncWrite + Unpin>(
    context: &Context,
    stream: S,
    greeting: Greeting<'_>,
    mut stopped: watch::Receiver<bool>,
) -> io::Result<()> {
    let (greet_by, socket) = (greeting.by, greeting.socket);
    let session = OnceLock::new();
    let mut connection = Connection {
        context,
        stream,
        session: &session,
        hello: None,
        input: BytesMut::new(),
        reading: Reading::Header,
        waiting: InFlight::default(),
        output: Output::default(),
        since: Instant::now(),
        greeting,
        frames_left: FRAMES_A_TURN,
        rejoining: None,
        last_large_frame: 0,
        ending: None,
        is_dismissed: false,
        has_client_left: false,
    };
    let mut alarm = pin!(sleep_until(greet_by));
    let mut stop = pin!(unconstrained(stopped.wait_for(|stopped| *stopped)));
    let mut is_watching = false;
    poll_fn(|cx| {
        // Polling `stop` takes a lock. Once is enough to be woken, since it is unconstrained.
        let may_stop = !is_watching || context.stopping.load(Ordering::Relaxed);
        is_watching = true;
        if may_stop && connection.ending.is_none() && stop.as_mut().poll(cx).is_ready() {
            connection.ending =
                Some(Refusal::new(Code::Unavailable, "the server is shutting down"));
        }
        connection.with_buffers(|connection| connection.poll(cx, alarm.as_mut()))
    })
    .await?;

    see_out(connection.stream, socket, context.settings.frame_time).await
}

impl<S: AsyncRead + AsyncWrite + Unpin> Connection<'_, S> {
    fn poll(
        &mut self,
        cx: &mut task::Context<'_>,
        mut alarm: Pin<&mut Sleep>,
    ) -> Poll<io::Result<()>> {
        loop {
            self.check_standing()?;
            let mut progress = self.take_frames() | self.poll_hello(cx);
            while !self.output.is_full()
                && let Some(answer) = self.waiting.next_answer(cx)
            {
                self.answer(answer);
                progress = true;
            }
            let was_full = self.output.is_full();
            let flushed =
                self.output.poll_flush(cx, &mut self.stream, !self.waiting.is_empty())?.is_ready();
            progress |= was_full && flushed;
            if self.frames_left == 0 {
                ready!(self.poll_rejoin(cx))?;
                continue;
            }

            if flushed && self.waiting.is_empty() {
                match self.reading {
                    Reading::Finished => return Poll::Ready(Ok(())),
                    _ if progress => {}
                    _ => {
                        if let Some(refusal) = self.ending.clone() {
                            self.close(0, refusal);
                            continue;
                        }
                    }
                }
            }
            if self.wants_frames() && !progress && self.ending.is_none() {
                progress = self.poll_read(cx)?.is_ready();
                if !progress {
                    // Its next bytes put it in line.
                    self.frames_left = FRAMES_A_TURN;
                }
            }
            if !progress {
                ready!(self.poll_deadline(cx, alarm.as_mut()))?;
            }
        }
    }

    fn poll_rejoin(&mut self, cx: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        let line = self.greeting.line;
        ready!(self.rejoining.get_or_insert_with(|| Box::pin(line.rejoin())).as_mut().poll(cx))?;
        (self.rejoining, self.frames_left) = (None, FRAMES_A_TURN);
        Poll::Ready(Ok(()))
    }

    fn wants_frames(&self) -> bool {
        let has_room = self.waiting.len() < self.context.settings.limits.in_flight as usize;
        let is_open = self.hello.is_none() && !matches!(self.reading, Reading::Finished);
        has_room && is_open && !self.output.is_full()
    }

    /// Dismisses a caller that was revoked. What it has left unread, it does not get.
    fn check_standing(&mut self) -> io::Result<()> {
        let session = self.session.get().filter(|_| !self.is_dismissed);
        let Some(Err(refusal)) = session.map(|it| it.caller.check_standing()) else {
            return Ok(());
        };
        self.record(&refusal);
        if self.output.blocked_since.is_some() {
            return Err(io::Error::other(refusal));
        }
        (self.is_dismissed, self.ending) = (true, Some(refusal));
        self.waiting.rouse();
        Ok(())
    }

    fn handle(&mut self, (header, body, grant): (Header, Bytes, Grant), is_public: &AtomicBool) {
        let alone = self.input.is_empty() && self.waiting.is_empty();
        match (self.session.get(), &self.ending) {
            (None, _) => self.greet(header.id, body),
            (_, Some(refusal)) => {
                self.record(refusal);
                refusal.encode(&mut self.output.bytes, header.id);
            }
            (Some(session), None) => {
                match session.handle(self.context, (header, body, grant), (alone, is_public)) {
                    Step::Answered(answer) => self.answer(answer),
                    Step::Waiting(waiting) => self.waiting.push(waiting),
                }
            }
        }
        if !is_public.load(Ordering::Relaxed) {
            self.drop_secret();
        }
        self.since = Instant::now();
        self.frames_left -= 1;
    }

    fn greet(&mut self, id: u64, body: Bytes) {
        let token = match wire::decode_hello(body) {
            Ok(token) => token,
            Err(refusal) => return self.refuse_and_close(id, refusal),
        };
        let (service, peer) = (&self.context.service, self.greeting.peer);
        let certificate = self.greeting.certificate.take();
        let check = async move {
            let certificate = certificate.as_ref();
            service
                .authenticate(Credentials { token: &token, certificate, origin: peer.into() })
                .await
        };
        self.hello = Some((id, Box::pin(check)));
    }

    /// Returns whether the hello has just been answered.
    fn poll_hello(&mut self, cx: &mut task::Context<'_>) -> bool {
        let Some((id, check)) = &mut self.hello else { return false };
        let (id, Poll::Ready(outcome)) = (*id, check.as_mut().poll(cx)) else { return false };
        self.hello = None;
        match outcome {
            Ok(caller) => match self.greeting.seat.claim(&caller) {
                Ok(()) => {
                    let memory = self.context.share_of(&caller).memory.clone();
                    self.session.get_or_init(|| Session::new(caller, memory));
                    self.context.settings.limits.encode(&mut self.output.bytes, id);
                }
                Err(refusal) => self.refuse_and_close(0, refusal),
            },
            Err(refusal) => self.close(id, refusal),
        }
        true
    }

    fn answer(&mut self, Answer { id, outcome, grant }: Answer) {
        let Output { bytes, grants, .. } = &mut self.output;
        grants.push(grant);
        match outcome {
            Ok(Body::Results(reply)) => reply.encode(bytes, id),
            Ok(Body::Frame(frame, grant)) => {
                bytes.extend(&*zeroize::Zeroizing::new(frame));
                grants.push(grant);
            }
            Err(refusal) if refusal.code == Code::Unauthenticated => self.close(id, refusal),
            Err(refusal) => refusal.encode(bytes, id),
        }
    }

    /// Has the service record a refusal of the connection's own.
    fn record(&self, refusal: &Refusal) {
        let caller = self.session.get().map(|session| &session.caller);
        self.context.service.refused((caller, self.greeting.peer), "frame", refusal);
    }

    fn refuse_and_close(&mut self, id: u64, refusal: Refusal) {
        self.record(&refusal);
        self.close(id, refusal);
    }

    fn close(&mut self, id: u64, refusal: Refusal) {
        tracing::debug!("closing a connection: {refusal}");
        refusal.encode(&mut self.output.bytes, id);
        (self.reading, self.input, self.hello) = (Reading::Finished, BytesMut::new(), None);
    }
}
