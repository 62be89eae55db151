//! The front that speaks Vault's Transit API over HTTP/1.1.

mod answers;
mod auth;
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
mod jwks;
mod keyless;
mod keys;
mod login;
mod macs;
mod method;
mod mounts;
mod names;
mod query;
mod reply;
mod request;
mod routes;
mod secrets;
mod signatures;
mod system;
mod versions;

use http_body_util::Full;
use hyper::StatusCode;
use hyper::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderName, HeaderValue, RETRY_AFTER};

use self::reply::Reply;
use crate::http::{Connection, Request, Response, json};
use crate::origin::RequestId;

/// For the replies that have no envelope to hold it.
const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

pub(crate) async fn respond(
    connection: &Connection<'_>,
    request: Request,
    id: RequestId,
) -> Response {
    let mut caching = None;
    let (status, body) = match connection.answer(request, connection.origin(id)).await {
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
    response
}
