//! The front that speaks Vault's Transit API over HTTP/1.1.

mod answers;
mod auth;
mod body;
mod call;
mod capabilities;
mod ciphers;
mod csr;
mod dispatch;
mod export;
mod failure;
mod given_key;
mod headers;
mod ignored;
mod import;
mod items;
mod json;
mod jwks;
mod keyless;
mod keys;
mod login;
mod macs;
mod method;
mod mounts;
mod names;
mod pace;
mod query;
mod reply;
mod request;
mod routes;
mod secrets;
mod signatures;
mod system;
mod versions;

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
use hyper::header::{
    CACHE_CONTROL, CONNECTION, CONTENT_TYPE, HeaderName, HeaderValue, RETRY_AFTER,
};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::watch;
use tokio::time::sleep_until;
use warpseal_cpu::{Wiping, leaving_no_trace};
use warpseal_wire::{Code, Refusal};

use self::pace::{Pace, Paced};
use self::reply::Reply;
use crate::context::{Context, Greeting};
use crate::linger::see_out;
use crate::origin::{Origin, RequestId};

/// For the replies that have no envelope to hold it.
const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// No head of a request is longer.
const LONGEST_HEAD: usize = 64 << 10;

/// More stack than the work on a request uses.
const STACK: usize = 128 << 10;

/// How long a connection stays open after its token is revoked. A proxy may send another token on
/// it, and a 403 tells a client more than a closed connection does.
const NOTICE: Duration = Duration::from_secs(2);

struct Connection<'a> {
    context: &'a Arc<Context>,
    greeting: Greeting<'a>,
    pace: Pace,
    request_id: Mutex<RequestId>,
}

/// Serves one connection to its end. Once `stopped`, it answers the request that it has.
pub(crate) async fn serve<'a>(
    context: &'a Arc<Context>,
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    greeting: Greeting<'a>,
    stopped: watch::Receiver<bool>,
) -> io::Result<()> {
    let (socket, pace) = (greeting.socket, Pace::new(&context.settings, greeting.by));
    let request_id = RequestId::random().map_err(io::Error::other)?.into();
    let connection = Connection { context, greeting, pace, request_id };
    // Shutdown waits until every receiver is dropped, so keep one here until the end.
    let mut unread = Some(Bytes::new());
    while let Some(bytes) = unread {
        unread = connection.exchange(&mut stream, bytes, stopped.clone()).await?;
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
        stream: impl AsyncRead + AsyncWrite + Unpin,
        unread: Bytes,
        mut stopped: watch::Receiver<bool>,
    ) -> io::Result<Option<Bytes>> {
        let (pace, seat) = (&self.pace, self.greeting.seat);
        let service = service_fn(|request| {
            pace.head_is_whole();
            async { Ok::<_, Infallible>(self.respond(request).await) }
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
    fn distrust(&self, time: Duration) {
        self.greeting.seat.give_up();
        self.pace.distrust(time);
    }

    fn record(&self, code: Code, why: &str) {
        self.context.service.refused((None, self.greeting.peer), "http", &Refusal::new(code, why));
    }

    async fn respond(&self, request: Request<Incoming>) -> Response<Full<Bytes>> {
        self.pace.reading();
        let id = self.request_id.lock().next();
        *self.request_id.lock() = id;
        let (origin, mut caching) = (Origin { peer: self.greeting.peer, request: Some(id) }, None);
        let (status, body) = match self.answer(request, origin).await {
            Ok((mut reply, warnings)) => {
                if let Reply::Shared(.., headers) = &mut reply {
                    caching = Some(std::mem::take(&mut **headers));
                }
                reply.finish(id, warnings)
            }
            Err(failure) => (failure.status, failure.body(id).into()),
        };
        let mut response = Response::new(Full::new(body));
        *response.status_mut() = status;
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        headers.insert(REQUEST_ID, HeaderValue::from_bytes(&id.text()).expect("it is ASCII"));
        if let Some(caching) = caching {
            headers.extend(caching);
        }
        if status == StatusCode::TOO_MANY_REQUESTS {
            headers.insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        // Closing an idle connection later could cross with the client's next request.
        if self.context.leaving.load(Ordering::Relaxed) {
            headers.insert(CONNECTION, HeaderValue::from_static("close"));
        }
        self.pace.writing();
        response
    }
}
