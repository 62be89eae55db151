//! One connection of the native protocol: reads frames, hands them to the service, writes replies.
//!
//! All that it holds is bounded. A frame's length is checked before its body is read; large frames,
//! and every batch that waits, draw on the server's memory; and it reads nothing while too many
//! requests are in flight or too much of its replies is unread.

use std::future::poll_fn;
use std::io;
use std::os::fd::RawFd;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{self, Poll, ready};

use bytes::{Buf, Bytes, BytesMut};
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::sync::{Semaphore, SemaphorePermit, watch};
use tokio::time::{Instant, Sleep, sleep_until};
use warpseal::Results;
use warpseal_wire::{self as wire, Code, FrameType, HEADER_LEN, Header, Refusal};

use crate::budget::{Budget, Grant};
use crate::output::{Output, UNSENT, see_out};
use crate::service::{Accepted, Caller};
use crate::{Service, Settings};

/// A frame up to this size needs no grant to be read. Before the token, none may be longer.
const SMALL_FRAME: usize = 4096;

/// The memory of a waiting batch beyond its frame, and of each item beyond its value: offsets into
/// up to three columns, a key's handle and index, and a status.
const BATCH_BYTES: usize = 1024;
const ITEM_BYTES: usize = 48;

/// The most frames that a connection handles before the others on its thread have their turn.
const FRAMES_A_TURN: usize = 32;

/// The most TLS connections that may hold buffers without having shown a token. Others wait.
const HANDSHAKES: usize = 2048;

pub(crate) struct Context {
    pub service: Service,
    pub settings: Settings,
    pub handshakes: Semaphore,
    /// Each tenant's.
    memory: Vec<Arc<Budget>>,
}

impl Context {
    pub fn new(service: Service, settings: Settings) -> Self {
        let whole = Budget::new(settings.memory);
        let memory = match service.tenant_count() {
            1 => vec![whole],
            tenants => (0..tenants).map(|_| whole.share(settings.memory / 2)).collect(),
        };
        Self { service, settings, handshakes: Semaphore::new(HANDSHAKES), memory }
    }
}

/// A connection until it has shown a token.
pub(crate) struct Greeting<'a> {
    pub by: Instant,
    /// The socket, if it is TCP's.
    pub socket: Option<RawFd>,
    pub turn: Option<SemaphorePermit<'a>>,
}

struct Connection<'a, S> {
    context: &'a Context,
    stream: S,
    caller: Option<Caller>,
    input: BytesMut,
    reading: Reading,
    waiting: FuturesUnordered<Waiting>,
    output: Output,
    /// When the frame that is being read began, or else when the last one ended.
    since: Instant,
    greeting: Greeting<'a>,
    frames_left: usize,
    stopping: bool,
}

enum Reading {
    Header,
    /// The header is still in the input.
    Body(Header, Grant),
    /// The rest of a refused frame.
    Skipping(usize),
    /// Nothing more is read. The connection closes once all that was accepted is answered.
    Finished,
}

struct Waiting {
    id: u64,
    accepted: Accepted,
    grants: [Grant; 2],
}

struct Answer {
    id: u64,
    outcome: Result<Results, warpseal::Error>,
    key_versions: Vec<u32>,
    grants: [Grant; 2],
}

impl Future for Waiting {
    type Output = Answer;

    fn poll(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Answer> {
        let outcome = ready!(Pin::new(&mut self.accepted.pending).poll(cx));
        let key_versions = std::mem::take(&mut self.accepted.key_versions);
        Poll::Ready(Answer {
            id: self.id,
            outcome,
            key_versions,
            grants: std::mem::take(&mut self.grants),
        })
    }
}

/// Serves `stream` until the client leaves, breaks a rule, or the server stops.
pub(crate) async fn serve<S: AsyncRead + AsyncWrite + Unpin>(
    context: &Context,
    stream: S,
    greeting: Greeting<'_>,
    mut stopped: watch::Receiver<bool>,
) -> io::Result<()> {
    let (greet_by, socket) = (greeting.by, greeting.socket);
    let mut connection = Connection {
        context,
        stream,
        caller: None,
        input: BytesMut::new(),
        reading: Reading::Header,
        waiting: FuturesUnordered::new(),
        output: Output::default(),
        since: Instant::now(),
        greeting,
        frames_left: 0,
        stopping: false,
    };
    let (mut alarm, mut stop) =
        (pin!(sleep_until(greet_by)), pin!(stopped.wait_for(|stopped| *stopped)));
    poll_fn(|cx| {
        if !connection.stopping && stop.as_mut().poll(cx).is_ready() {
            connection.stopping = true;
        }
        connection.poll(cx, alarm.as_mut())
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
        self.frames_left = FRAMES_A_TURN;
        loop {
            let mut progress = self.take_frames();
            while !self.output.is_full()
                && let Poll::Ready(Some(answer)) = self.waiting.poll_next_unpin(cx)
            {
                self.answer(answer);
                progress = true;
            }
            let was_full = self.output.is_full();
            let flushed =
                self.output.poll_flush(cx, &mut self.stream, !self.waiting.is_empty())?.is_ready();
            progress |= was_full && flushed;
            if self.frames_left == 0 {
                let _ = pin!(tokio::task::yield_now()).poll(cx);
                return Poll::Pending;
            }

            if flushed && self.waiting.is_empty() {
                match self.reading {
                    Reading::Finished => return Poll::Ready(Ok(())),
                    _ if self.stopping && !progress => {
                        self.close(
                            0,
                            Refusal::new(Code::Unavailable, "the server is shutting down"),
                        );
                        continue;
                    }
                    _ => {}
                }
            }
            if self.wants_frames() && !progress && !self.stopping {
                progress = self.poll_read(cx)?.is_ready();
            }
            if !progress {
                ready!(self.poll_deadline(cx, alarm.as_mut()))?;
            }
        }
    }

    fn wants_frames(&self) -> bool {
        let has_room = self.waiting.len() < self.context.settings.limits.in_flight as usize;
        has_room && !self.output.is_full() && !matches!(self.reading, Reading::Finished)
    }

    fn poll_read(&mut self, cx: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        let was_idle = self.input.is_empty() && matches!(self.reading, Reading::Header);
        // A large frame gets exactly its room, so that the next does not begin in its buffer.
        let room = match &self.reading {
            Reading::Body(header, _) if header.len > SMALL_FRAME => {
                HEADER_LEN + header.len - self.input.len()
            }
            Reading::Skipping(left) => (*left).min(UNSENT),
            _ if self.input.capacity() - self.input.len() >= SMALL_FRAME / 4 => 0,
            _ => SMALL_FRAME,
        };
        self.input.reserve(room);
        if ready!(pin!(self.stream.read_buf(&mut self.input)).poll(cx))? == 0 {
            self.reading = Reading::Finished;
        } else if was_idle {
            self.since = Instant::now();
        }
        Poll::Ready(Ok(()))
    }

    /// Handles the frames that have arrived. Returns whether there was any.
    fn take_frames(&mut self) -> bool {
        let mut any = false;
        while self.wants_frames() && self.frames_left > 0 {
            match std::mem::replace(&mut self.reading, Reading::Header) {
                Reading::Header => match Header::peek(&self.input) {
                    Ok(Some(header)) => self.admit(header),
                    Ok(None) => break,
                    Err(refusal) => self.close(0, refusal),
                },
                Reading::Body(header, grant) if self.input.len() >= HEADER_LEN + header.len => {
                    self.input.advance(HEADER_LEN);
                    let body = self.input.split_to(header.len).freeze();
                    if header.len > SMALL_FRAME {
                        self.input = BytesMut::from(&self.input[..]);
                    }
                    self.handle(header, body, grant);
                    (any, self.since) = (true, Instant::now());
                    self.frames_left -= 1;
                }
                Reading::Skipping(left) if self.input.len() >= left => {
                    self.input.advance(left);
                    self.since = Instant::now();
                }
                Reading::Skipping(left) => {
                    self.reading = Reading::Skipping(left - self.input.len());
                    self.input.clear();
                    break;
                }
                unfinished => {
                    self.reading = unfinished;
                    break;
                }
            }
        }
        any
    }

    /// Decides from its header alone whether a frame is read.
    fn admit(&mut self, header: Header) {
        let Header { id, len, frame_type } = header;
        let limit = self.context.settings.limits.frame_bytes as usize;
        if self.caller.is_none() && (frame_type != FrameType::HELLO || len > SMALL_FRAME) {
            let why = format!("the first frame must be a hello of at most {SMALL_FRAME} bytes");
            return self.close(id, Refusal::new(Code::Unauthenticated, why));
        }
        if len > limit {
            let why = format!("a frame of {len} bytes; the limit is {limit}");
            return self.close(id, Refusal::new(Code::TooLarge, why));
        }
        let grant = match self.caller {
            Some(caller) if len > SMALL_FRAME => self.context.memory[caller.tenant()].take(len),
            _ => Some(Grant::default()),
        };
        self.reading = match grant {
            Some(grant) => Reading::Body(header, grant),
            None => {
                out_of_memory().encode(&mut self.output.bytes, id);
                Reading::Skipping(HEADER_LEN + len)
            }
        };
    }

    fn handle(&mut self, Header { id, frame_type, .. }: Header, body: Bytes, grant: Grant) {
        let Context { service, settings, .. } = self.context;
        let Some(caller) = self.caller else {
            match wire::decode_hello(body).and_then(|token| service.authenticate(&token)) {
                Ok(caller) => (self.caller, self.greeting.turn) = (Some(caller), None),
                Err(refusal) => return self.close(id, refusal),
            }
            return settings.limits.encode(&mut self.output.bytes, id);
        };
        let handled = match frame_type {
            _ if self.stopping => {
                Err(Refusal::new(Code::Unavailable, "the server is shutting down"))
            }
            FrameType::BATCH => self.start_batch(caller, id, body, grant),
            FrameType::GET_KEY => wire::decode_get_key(body)
                .and_then(|key| service.key(caller, &key))
                .map(|key| key.encode(&mut self.output.bytes, id)),
            FrameType::HELLO => {
                Err(Refusal::new(Code::InvalidRequest, "a connection has one hello"))
            }
            FrameType(other) => {
                Err(Refusal::new(Code::Unsupported, format!("frame type {other} is not known")))
            }
        };
        if let Err(refusal) = handled {
            refusal.encode(&mut self.output.bytes, id);
        }
    }

    fn start_batch(
        &mut self,
        caller: Caller,
        id: u64,
        body: Bytes,
        frame_grant: Grant,
    ) -> Result<(), Refusal> {
        let Context { service, settings, memory, .. } = self.context;
        let batch = wire::decode_batch(body, settings.limits.items as usize)?;
        let (request, keys) = batch.parts();
        // A value stands in the results, perhaps again as DER, and then in the reply.
        let each = ITEM_BYTES
            + 2 * warpseal_core::Kind::new(request.scheme, request.operation).value_len();
        let texts = request.texts.as_ref().map_or(0, |texts| texts.as_bytes().len());
        let needed = SMALL_FRAME
            + BATCH_BYTES
            + batch.len() * each
            + 2 * texts
            + keys.shared().len() * ITEM_BYTES;
        let grants = [frame_grant, memory[caller.tenant()].take(needed).ok_or_else(out_of_memory)?];

        let alone = self.input.is_empty() && self.waiting.is_empty();
        let Accepted { pending, key_versions } = service.submit(caller, batch, alone)?;
        match pending.now() {
            Ok(results) => self.answer(Answer { id, outcome: Ok(results), key_versions, grants }),
            Err(pending) => self.waiting.push(Waiting {
                id,
                accepted: Accepted { pending, key_versions },
                grants,
            }),
        }
        Ok(())
    }

    fn answer(&mut self, Answer { id, outcome, key_versions, grants: [_, grant] }: Answer) {
        match outcome {
            Ok(results) => {
                wire::encode_results(&mut self.output.bytes, id, &results, &key_versions)
            }
            Err(error) => Refusal::from(error).encode(&mut self.output.bytes, id),
        }
        self.output.grants.push(grant);
    }

    fn close(&mut self, id: u64, refusal: Refusal) {
        tracing::debug!("closing a connection: {refusal}");
        refusal.encode(&mut self.output.bytes, id);
        (self.reading, self.input) = (Reading::Finished, BytesMut::new());
    }

    /// Ready once the client has been too slow. The alarm is moved only when it rings or must ring
    /// sooner, not at every request.
    fn poll_deadline(
        &mut self,
        cx: &mut task::Context<'_>,
        mut alarm: Pin<&mut Sleep>,
    ) -> Poll<io::Result<()>> {
        let Settings { frame_time, idle_time, .. } = self.context.settings;
        let between_frames = self.input.is_empty() && matches!(self.reading, Reading::Header);
        let (deadline, why) = match self.output.blocked_since {
            Some(since) => (since + frame_time, None),
            None if self.caller.is_none() => (self.greeting.by, Some("no hello came in time")),
            // The wait is the server's own.
            None if !self.wants_frames()
                || self.stopping
                || between_frames && !self.waiting.is_empty() =>
            {
                self.since = Instant::now();
                return Poll::Pending;
            }
            None if between_frames => {
                (self.since + idle_time, Some("the connection was idle for too long"))
            }
            None => (self.since + frame_time, Some("a frame took too long to arrive")),
        };
        if deadline < alarm.deadline() {
            alarm.as_mut().reset(deadline);
        }
        ready!(alarm.as_mut().poll(cx));
        match why {
            _ if alarm.deadline() < deadline => alarm.reset(deadline),
            Some(why) => self.close(0, Refusal::new(Code::TimedOut, why)),
            None => {
                return Poll::Ready(Err(io::Error::new(
                    io::ErrorKind::TimedOut,
                    "replies were left unread",
                )));
            }
        }
        Poll::Ready(Ok(()))
    }
}

fn out_of_memory() -> Refusal {
    Refusal::new(Code::Busy, "busy: requests hold all the memory that they may")
}
