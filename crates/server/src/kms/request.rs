//! A request from its head to its reply.

use http_body_util::Full;
use hyper::header::{CACHE_CONTROL, CONTENT_TYPE, EXPECT, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use parking_lot::Mutex;
use warpseal_wire::Code;

use super::actions::{Action, Members};
use super::call::Call;
use super::dispatch::dispatch;
use super::failure::Failure;
use super::reply::Reply;
use super::sigv4::{self, Claim, SigningKey};
use crate::clock::Now;
use crate::http::body::{self, Reader};
use crate::http::json::Object;
use crate::http::{Connection, Request, Response};
use crate::{Caller, Origin, RequestId};

const REQUEST_ID: HeaderName = HeaderName::from_static("x-amzn-requestid");
const ERROR_TYPE: HeaderName = HeaderName::from_static("x-amzn-errortype");

/// It is read before its sender is known. A plaintext or a message has only 4 KiB.
const LONGEST_BODY: usize = 64 << 10;

/// It fits the longest message with the longest signature.
const USUAL_BODY: u64 = 16 << 10;

/// What one connection keeps between its requests.
#[derive(Default)]
pub(crate) struct Session(Mutex<Option<Box<SigningKey>>>);

/// A request whose signature holds.
struct Signed<'a> {
    caller: Caller,
    region: &'a str,
    body: Vec<u8>,
}

impl Session {
    pub async fn respond(
        &self,
        connection: &Connection<'_>,
        request: Request,
        id: RequestId,
    ) -> Response {
        let (status, body, error) =
            match self.answer(connection, request, connection.origin(id)).await {
                Ok(reply) => (StatusCode::OK, reply.finish(), None),
                Err(failure) => (failure.status(), failure.body(), Some(failure.name)),
            };
        let mut response = Response::new(Full::new(body.into()));
        *response.status_mut() = status;
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-amz-json-1.1"));
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        headers.insert(REQUEST_ID, HeaderValue::from_bytes(&id.text()).expect("it is ASCII"));
        if let Some(name) = error {
            headers.insert(ERROR_TYPE, HeaderValue::from_static(name));
        }
        response
    }

    async fn answer(
        &self,
        connection: &Connection<'_>,
        request: Request,
        origin: Origin,
    ) -> Result<Reply, Failure> {
        let (context, (head, body)) = (connection.context, request.into_parts());
        let record = |caller: Option<&Caller>, failure: &Failure| {
            if !failure.is_recorded {
                context.service.refused((caller, origin), "http", &failure.refusal);
            }
        };
        let action = sigv4::only(&head.headers, sigv4::TARGET).and_then(Action::find);
        let reader = Reader { body, caller: None, pace: &connection.pace };
        let has_secrets = action.is_some_and(|(action, _)| action.has_secrets());
        if has_secrets {
            connection.pace.note_secret();
            connection.conceal();
        }
        let signed = self.authenticate(connection, (&head, reader), origin).await;
        let signed = signed.inspect_err(|failure| {
            connection.distrust(context.settings.greeting_time);
            record(None, failure);
        })?;
        let answered = signed.run(connection, action).await;
        answered.inspect_err(|failure| record(Some(&signed.caller), failure))
    }

    async fn authenticate<'a>(
        &self,
        connection: &Connection<'_>,
        (head, mut reader): (&'a Parts, Reader<'_>),
        origin: Origin,
    ) -> Result<Signed<'a>, Failure> {
        // Whoever signed the last request, a long body's time and memory are a stranger's. From now
        // on the seat counts what arrives.
        if !reader.is_within(USUAL_BODY) {
            connection.distrust(connection.context.settings.greeting_time);
        }
        let claim = match head.method == Method::POST
            && head.uri.path() == "/"
            && head.uri.query().is_none()
        {
            true => Claim::read(&head.headers, Now::read().seconds()),
            false => Err(Failure::unsupported("AWS KMS's API is POST / with no query")),
        };
        let claim = match claim {
            Ok(claim) => claim,
            Err(failure) if head.headers.contains_key(EXPECT) => return Err(failure),
            Err(failure) => {
                reader.skip().await;
                return Err(failure);
            }
        };
        let body = reader.read_unmetered(LONGEST_BODY).await.map_err(Failure::own)?;
        let mut is_wrong = false;
        let mut is_signed = |token, key: &warpseal_store::AccessKey| {
            is_wrong = !claim.holds(&body, (token, key.danger_secret()), &mut self.0.lock());
            !is_wrong
        };
        let service = &connection.context.service;
        match service.authenticate_signed(claim.access_key_id, origin, &mut is_signed).await {
            Ok(caller) => Ok(Signed { caller, region: claim.region, body }),
            Err(refusal) if is_wrong => {
                Err(Failure { name: "InvalidSignatureException", ..refusal.into() })
            }
            Err(refusal) => Err(refusal.into()),
        }
    }
}

impl Signed<'_> {
    async fn run(
        &self,
        connection: &Connection<'_>,
        action: Option<(Action, Members)>,
    ) -> Result<Reply, Failure> {
        let Self { caller, region, body } = self;
        connection.greeting.seat.claim(caller).map_err(Failure::own)?;
        connection.pace.trust();
        connection.pace.working();
        let why = "X-Amz-Target names no action that is offered; there are no key policies, grants, \
                   custom key stores, replicas, data key pairs or imports";
        let (action, members) = action.ok_or_else(|| Failure::unsupported(why))?;
        let object = Object::of_body(body);
        let object =
            object.map_err(|why| Failure::new("SerializationException", Code::Malformed, why))?;
        members.check(&object)?;
        let call = Call { connection, caller, region, body: &object };
        call.hold(body::cost(body.len()))?;
        dispatch(call, action).await
    }
}
