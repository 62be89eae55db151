//! The front that speaks Vault's Transit API over HTTP/1.1.

mod call;
mod export;
mod failure;
mod given_key;
mod headers;
mod ignored;
mod import;
mod items;
mod json;
mod jwks;
mod keys;
mod method;
mod names;
mod pace;
mod query;
mod reply;
mod routes;
mod signatures;
mod system;
mod texts;
mod versions;

use std::convert::Infallible;
use std::io;
use std::pin::{Pin, pin};
use std::time::Duration;

use hyper::body::{Body, Incoming};
use hyper::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::watch;
use warpseal_wire::{Code, Refusal};
use zeroize::Zeroizing;

use self::call::Call;
use self::failure::Failure;
use self::json::Object;
use self::pace::{Pace, Paced};
use self::query::Query;
use self::reply::{Reply, RequestId};
use self::routes::{Handler, Target};
use crate::Credentials;
use crate::linger::see_out;
use crate::server::{Context, Greeting};

/// No head of a request is longer.
const LONGEST_HEAD: usize = 64 << 10;

/// A body takes its length this many times: as it came, decoded, and in columns.
const BODY_COPIES: usize = 3;

struct Connection<'a> {
    context: &'a Context,
    greeting: Mutex<Greeting<'a>>,
    pace: Pace,
    request_id: Mutex<RequestId>,
}

/// Serves one connection to its end. Once `stopped`, it answers the request that it has.
pub(crate) async fn serve<'a>(
    context: &'a Context,
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    greeting: Greeting<'a>,
    stopped: watch::Receiver<bool>,
) -> io::Result<()> {
    // The server waits for every receiver.
    let (socket, _waited_for) = (greeting.socket, stopped.clone());
    exchange(context, &mut stream, greeting, stopped).await?;
    see_out(stream, socket, Duration::ZERO).await
}

async fn exchange<'a>(
    context: &'a Context,
    stream: impl AsyncRead + AsyncWrite + Unpin,
    greeting: Greeting<'a>,
    mut stopped: watch::Receiver<bool>,
) -> io::Result<()> {
    let pace = Pace::new(&context.settings, greeting.by);
    let request_id = RequestId::random().map_err(io::Error::other)?.into();
    let connection = &Connection { context, greeting: greeting.into(), pace, request_id };
    let stream = TokioIo::new(Paced { stream, pace: &connection.pace });
    let service =
        service_fn(|request| async { Ok::<_, Infallible>(connection.respond(request).await) });
    let mut builder = http1::Builder::new();
    let mut exchanges =
        pin!(builder.half_close(true).max_buf_size(LONGEST_HEAD).serve_connection(stream, service));
    let (mut overdue, mut is_stopping) = (pin!(connection.pace.overdue()), false);
    loop {
        tokio::select! {
            biased;
            ended = exchanges.as_mut() => {
                if ended.as_ref().is_err_and(hyper::Error::is_parse) {
                    connection.record(Code::Malformed, "the request is not HTTP/1.1, or its head is too long");
                }
                return ended.map_err(io::Error::other);
            }
            was_trickling = &mut overdue => {
                if was_trickling {
                    connection.record(Code::TimedOut, "the client was too slow");
                }
                return Err(io::ErrorKind::TimedOut.into());
            }
            _ = stopped.changed(), if !is_stopping => {
                is_stopping = true;
                exchanges.as_mut().graceful_shutdown();
            }
        }
    }
}

/// All that a connection beyond the limit is told.
pub(crate) fn turning_away(refusal: &Refusal) -> Vec<u8> {
    let body = Failure::from(refusal.clone()).body();
    let head =
        "HTTP/1.1 429 Too Many Requests\r\nconnection: close\r\ncontent-type: application/json";
    format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).into()
}

impl Connection<'_> {
    fn record(&self, code: Code, why: &str) {
        self.context.service.refused(
            (None, self.greeting.lock().peer),
            "http",
            &Refusal::new(code, why),
        );
    }

    async fn respond(&self, request: Request<Incoming>) -> Response<String> {
        self.pace.reading();
        let (status, body) = match self.answer(request).await {
            Ok((reply, warnings)) => reply.finish(self.request_id.lock().advance(), warnings),
            Err(failure) => (failure.status, failure.body()),
        };
        let mut response = Response::new(body);
        *response.status_mut() = status;
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        if status == StatusCode::TOO_MANY_REQUESTS {
            headers.insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        self.pace.writing();
        response
    }

    /// The reply, and its warnings.
    async fn answer(&self, request: Request<Incoming>) -> Result<(Reply, Vec<String>), Failure> {
        let (Context { service, settings, .. }, (head, body)) =
            (self.context, request.into_parts());
        let target = routes::find(&head.method, &head.uri, &settings.transit_mounts);
        let query = Query::of(&head.uri);
        if let Ok(Target { handler: Handler::Open(open), .. }) = target {
            return Ok((system::answer(open, self.context)?, Vec::from_iter(query.warning())));
        }
        let (certificate, peer) = {
            let greeting = self.greeting.lock();
            (greeting.certificate.clone(), greeting.peer)
        };
        let token = headers::token(&head.headers);
        let credentials = Credentials { token, certificate: certificate.as_ref(), peer };
        let caller = &service.authenticate(credentials).await?;
        self.greeting.lock().turn = None;
        self.pace.trust();

        let answered = async {
            let ignored = headers::check(&head.headers, &caller.token.tenant.name)?;
            let mut call = Call::new(self.context, (caller, token), &self.pace, target?, query);
            let bytes = self.read(&call, body).await?;
            self.pace.working();
            call.body = Object::of_body(&bytes)?;
            call.check_name()?;
            let reply = routes::dispatch(&call).await?;
            let mut warnings = call.into_warnings();
            warnings.extend(ignored.warning("headers"));
            Ok((reply, warnings))
        };
        answered.await.inspect_err(|failure: &Failure| {
            if !failure.is_recorded {
                service.refused((Some(caller), peer), "http", &failure.refusal);
            }
        })
    }

    /// A body that says how long it is gets its refusal before it is sent.
    async fn read(
        &self,
        call: &Call<'_>,
        mut body: Incoming,
    ) -> Result<Zeroizing<Vec<u8>>, Failure> {
        let most = self.context.settings.limits.frame_bytes as usize;
        let mut bytes = Zeroizing::new(Vec::new());
        let make_room = |bytes: &mut Zeroizing<Vec<u8>>, len: usize| {
            if len > most {
                return Err(Failure::new(Code::TooLarge, format!("a body has up to {most} bytes")));
            }
            if len > bytes.capacity() {
                let room = len.max(2 * bytes.capacity()).min(most);
                call.hold(BODY_COPIES * (room - bytes.capacity()))?;
                let mut larger = Zeroizing::new(Vec::with_capacity(room));
                larger.extend_from_slice(bytes);
                *bytes = larger;
            }
            Ok(())
        };
        make_room(&mut bytes, usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX))?;
        while let Some(frame) = std::future::poll_fn(|cx| Pin::new(&mut body).poll_frame(cx)).await
        {
            let frame =
                frame.map_err(|_| Failure::new(Code::Malformed, "the body is cut short"))?;
            if let Some(piece) = frame.data_ref() {
                let len = bytes.len() + piece.len();
                make_room(&mut bytes, len)?;
                bytes.extend_from_slice(piece);
                self.pace.received(piece.len());
            }
        }
        Ok(bytes)
    }
}
