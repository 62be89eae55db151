//! One connection: its exchanges, its deadlines, and wiping what held a secret.

use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::{CONNECTION, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::watch;
use tokio::time::sleep_until;
use warpseal_cpu::{Wiping, leaving_no_trace};
use warpseal_wire::{Code, Refusal};

use super::pace::{Pace, Paced};
use crate::budget::Grant;
use crate::context::{Context, Greeting};
use crate::linger::see_out;
use crate::origin::{Origin, RequestId};

/// No head of a request is longer.
const LONGEST_HEAD: usize = 64 << 10;

/// More stack than the work on a request uses.
pub(crate) const STACK: usize = 128 << 10;

/// How long a connection stays open after its token is revoked. A proxy may send another token on
/// it, and a 403 tells a client more than a closed connection does.
const NOTICE: Duration = Duration::from_secs(2);

pub(crate) type Request = hyper::Request<Incoming>;
pub(crate) type Response = hyper::Response<Full<Bytes>>;

/// What answers the requests of one connection.
pub(crate) trait Api {
    /// The response names `id`, by which the audit log knows the request.
    async fn respond(
        &self,
        connection: &Connection<'_>,
        request: Request,
        id: RequestId,
    ) -> Response;
}

pub(crate) struct Connection<'a> {
    pub context: &'a Arc<Context>,
    pub greeting: Greeting<'a>,
    pub pace: Pace,
    request_id: Mutex<RequestId>,
}

/// Serves one connection to its end. Once `stopped`, it answers the request that it has.
pub(crate) async fn serve<'a>(
    context: &'a Arc<Context>,
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    greeting: Greeting<'a>,
    stopped: watch::Receiver<bool>,
    api: impl Api,
) -> io::Result<()> {
    let (socket, pace) = (greeting.socket, Pace::new(&context.settings, greeting.by));
    let request_id = RequestId::random().map_err(io::Error::other)?.into();
    let connection = Connection { context, greeting, pace, request_id };
    // Shutdown waits until every receiver is dropped, so keep one here until the end.
    let mut unread = Some(Bytes::new());
    while let Some(bytes) = unread {
        unread = connection.exchange(&api, &mut stream, bytes, stopped.clone()).await?;
    }
    connection.greeting.seat.give_up();
    see_out(stream, socket, Duration::ZERO).await
}

impl Connection<'_> {
    /// Serves requests until the connection ends; `unread` holds their first bytes. After a request
    /// with a secret it returns early with the bytes still unread, since hyper's buffer is wiped
    /// only when it is freed.
    async fn exchange(
        &self,
        api: &impl Api,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        unread: Bytes,
        mut stopped: watch::Receiver<bool>,
    ) -> io::Result<Option<Bytes>> {
        let (pace, seat) = (&self.pace, self.greeting.seat);
        let service = service_fn(|request| {
            pace.head_is_whole();
            async { Ok::<_, Infallible>(self.respond(api, request).await) }
        });
        let mut builder = http1::Builder::new();
        builder.half_close(true).max_buf_size(LONGEST_HEAD);
        let stream = TokioIo::new(Paced { stream, unread, pace, seat });
        let mut exchanges = builder.serve_connection(stream, service);
        let (mut stop, mut is_stopping) = (pin!(stopped.wait_for(|stopped| *stopped)), false);
        let mut alarm = pin!(sleep_until(self.greeting.by));
        let goes_on = poll_fn(|cx| {
            if !is_stopping && stop.as_mut().poll(cx).is_ready() {
                is_stopping = true;
                Pin::new(&mut exchanges).graceful_shutdown();
            }
            if seat.is_token_void() && pace.is_reply_unsent() {
                return Poll::Ready(Err(io::Error::other("the token is no longer valid")));
            }
            if let Poll::Ready(ended) = Pin::new(&mut exchanges).poll(cx) {
                if ended.as_ref().is_err_and(hyper::Error::is_parse) {
                    self.record(
                        Code::Malformed,
                        "the request is not HTTP/1.1, or its head is too long",
                    );
                }
                return Poll::Ready(ended.map(|()| false).map_err(io::Error::other));
            }
            if seat.is_token_void() && !pace.is_working() {
                self.distrust(NOTICE);
            }
            if pace.take_secret() {
                return Poll::Ready(Ok(true));
            }
            pace.poll_overdue(cx, alarm.as_mut()).map(|was_trickling| {
                if was_trickling {
                    self.record(Code::TimedOut, "the client was too slow");
                }
                Err(io::ErrorKind::TimedOut.into())
            })
        })
        .await;

        // Wipe the stack too: the Base64 encoder leaves copies there.
        leaving_no_trace::<STACK, _>(|| ());
        let _wiping = Wiping::large_blocks();
        let unread = {
            let parts = exchanges.into_parts();
            [&parts.read_buf[..], &parts.io.inner().unread[..]].concat()
        };
        seat.note_secret();
        Ok(goes_on?.then(|| unread.into()))
    }

    /// Marks the connection as unauthenticated. It has `time` to present a valid token.
    pub fn distrust(&self, time: Duration) {
        self.greeting.seat.give_up();
        self.pace.distrust(time);
    }

    /// Has every buffer that is freed wiped, until the reply has been sent.
    pub fn conceal(&self) {
        let mut wiping = Grant::default();
        wiping.conceal();
        self.pace.hold(wiping);
    }

    pub fn origin(&self, id: RequestId) -> Origin {
        Origin { peer: self.greeting.peer, request: Some(id) }
    }

    fn record(&self, code: Code, why: &str) {
        self.context.service.refused((None, self.greeting.peer), "http", &Refusal::new(code, why));
    }

    async fn respond(&self, api: &impl Api, request: Request) -> Response {
        self.pace.reading();
        let id = self.request_id.lock().next();
        *self.request_id.lock() = id;
        let mut response = api.respond(self, request, id).await;
        // Closing an idle connection later could cross with the client's next request.
        if self.context.leaving.load(Ordering::Relaxed) {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        self.pace.writing();
        response
    }
}
