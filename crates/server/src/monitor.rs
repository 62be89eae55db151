//! Liveness, readiness and metrics over plain HTTP. It asks for no token, and names no key.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::ToSocketAddrs;
use std::sync::Arc;
use std::time::Duration;

use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Response, StatusCode};
use hyper_util::rt::TokioIo;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::gauge::ConstGauge;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::context::Context;
use crate::service::flag;
use crate::{Error, Settings, expiry};

/// Beyond these, the oldest gives way.
const CONNECTIONS: usize = 64;

/// A connection has one exchange, within this time.
const EXCHANGE: Duration = Duration::from_secs(5);

/// Binds within a runtime.
pub(crate) fn bind(address: &str, settings: &Settings) -> Result<TcpListener, Error> {
    let refuse = |why: &dyn std::fmt::Display| Error(format!("cannot monitor on {address}: {why}"));
    let mut resolved: Vec<_> = address.to_socket_addrs().map_err(|why| refuse(&why))?.collect();
    resolved.sort_by_key(|local| local.is_ipv6());
    let local = *resolved.first().ok_or_else(|| refuse(&"the name has no address"))?;
    let may_be_remote = settings.allow_remote_monitor && !settings.loopback_only;
    if !local.ip().to_canonical().is_loopback() && !may_be_remote {
        return Err(refuse(&"it is plain HTTP; beyond loopback it needs monitor.allow_remote"));
    }
    let listener = std::net::TcpListener::bind(local).map_err(|why| refuse(&why))?;
    listener
        .set_nonblocking(true)
        .and_then(|()| TcpListener::from_std(listener))
        .map_err(|why| refuse(&why))
}

/// Answers until the sender of `over` is dropped.
pub(crate) async fn serve(
    context: Arc<Context>,
    listener: TcpListener,
    mut over: watch::Receiver<()>,
) {
    let mut open = VecDeque::<JoinHandle<_>>::new();
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            _ = over.changed() => return,
        };
        let Ok((stream, _)) = accepted else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        open.retain(|exchange| !exchange.is_finished());
        open.drain(..(open.len() + 1).saturating_sub(CONNECTIONS))
            .for_each(|oldest| oldest.abort());
        let context = context.clone();
        let service = service_fn(move |request| {
            let response = respond(&context, request.method(), request.uri().path());
            std::future::ready(Ok::<_, Infallible>(response))
        });
        let mut builder = http1::Builder::new();
        let exchange = builder
            .keep_alive(false)
            .max_buf_size(16 << 10)
            .serve_connection(TokioIo::new(stream), service);
        open.push_back(tokio::spawn(tokio::time::timeout(EXCHANGE, exchange)));
        tokio::task::yield_now().await;
    }
}

fn respond(context: &Context, method: &Method, path: &str) -> Response<String> {
    let (status, body) = match (path, context.readiness()) {
        _ if ![Method::GET, Method::HEAD].contains(method) => {
            (StatusCode::METHOD_NOT_ALLOWED, "only GET and HEAD\n".into())
        }
        ("/livez", _) => (StatusCode::OK, "alive\n".into()),
        ("/readyz", Ok(())) => (StatusCode::OK, "ready\n".into()),
        ("/readyz", Err(why)) => (StatusCode::SERVICE_UNAVAILABLE, why + "\n"),
        ("/metrics", ready) => {
            let (mut scrape, open) = (context.service.scrape(), context.seats.open());
            scrape.single("ready", "Whether the node takes work", flag(ready.is_ok()));
            scrape.single("connections", "The connections that are open", ConstGauge::new(open));
            expiry::report(context, &mut scrape);
            (StatusCode::OK, scrape.text())
        }
        _ => (StatusCode::NOT_FOUND, "there are /livez, /readyz and /metrics\n".into()),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    let kind = HeaderValue::from_static(prometheus_text::CONTENT_TYPE);
    response.headers_mut().insert(CONTENT_TYPE, kind);
    response
}
