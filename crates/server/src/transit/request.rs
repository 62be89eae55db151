//! A request from its head to its reply: who sends it, whether they may, and where it is worked on.

use std::os::fd::RawFd;
use std::sync::Arc;

use hyper::Request;
use hyper::body::Incoming;
use hyper::http::request::Parts;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use warpseal_cpu::leaving_no_trace;
use warpseal_wire::Code;

use super::call::Call;
use super::failure::Failure;
use super::json::Object;
use super::query::Query;
use super::reply::Reply;
use super::routes::{self, Handler, Target};
use super::{headers, jwks, system};
use crate::budget::Grant;
use crate::context::{Context, Share};
use crate::http::body::Reader;
use crate::http::{Connection, STACK};
use crate::inflow::Inflow;
use crate::{Caller, Credentials, Origin};

/// A longer body would keep the other connections of a network thread waiting for over a millisecond,
/// so it gets a thread of its own.
const LONG: usize = 128 << 10;

/// With a longer body, the read buffer that holds the token outgrows the block size that the
/// allocator always wipes.
const SHORT: u64 = 16 << 10;

/// The longest body of a call that takes none.
const NEEDLESS: usize = 4096;

/// The reply, and its warnings.
type Answered = Result<(Reply, Vec<String>), Failure>;

/// A request that has arrived whole.
struct Job {
    body: Inflow,
    share: Arc<Share>,
    grant: Mutex<Grant>,
    socket: RawFd,
}

impl Connection<'_> {
    pub(super) async fn answer(&self, request: Request<Incoming>, origin: Origin) -> Answered {
        let (Context { service, settings, .. }, (head, body)) =
            (&**self.context, request.into_parts());
        let target = routes::find(&head.method, &head.uri, &settings.transit_mounts);
        if let Ok(Target { handler: Handler::Open(open), .. }) = target {
            let warnings = Vec::from_iter(Query::of(&head.uri).warning());
            return Ok((system::answer(open, self.context)?, warnings));
        }
        if let Ok(Target { handler: Handler::OpenJwks, variables }) = target {
            return Ok((jwks::read_open(service, variables, &head.headers)?, Vec::new()));
        }
        if let Ok(Target { handler: Handler::LogIn, variables }) = target {
            return Box::pin(self.log_in(
                &head,
                origin,
                variables.others[0].unwrap_or_default(),
                body,
            ))
            .await;
        }
        let token = headers::token(&head.headers);
        let credentials =
            Credentials { token, certificate: self.greeting.certificate.as_ref(), origin };
        let caller = &service
            .authenticate(credentials)
            .await
            .inspect_err(|_| self.distrust(settings.greeting_time))?;

        let mut reader = Reader { body, caller: Some(caller), pace: &self.pace };
        let answered = async {
            self.greeting.seat.claim(caller).map_err(Failure::own)?;
            self.pace.trust();
            let ignored = headers::check(&head.headers, &caller.token.tenant.name)?;
            let target = target?;
            if let Err(failure) = target.authorize(caller) {
                if !head.headers.contains_key(hyper::header::EXPECT) {
                    reader.skip().await;
                }
                return Err(failure);
            }
            let job = self.receive(&mut reader, caller, target.handler).await?;
            let (answered, grant) = match job.body.bytes.len() > LONG {
                true => Box::pin(job.run_apart(self.context, caller, &head)).await?,
                false => job.run(self.context, caller, &head, target).await,
            };
            self.pace.hold(grant);
            let (reply, mut warnings) = answered?;
            warnings.extend(ignored.warning("headers"));
            Ok((reply, warnings))
        };
        answered.await.inspect_err(|failure: &Failure| {
            if !failure.is_recorded {
                service.refused((Some(caller), origin), "http", &failure.refusal);
            }
        })
    }

    async fn receive(
        &self,
        reader: &mut Reader<'_>,
        caller: &Caller,
        handler: Handler,
    ) -> Result<Job, Failure> {
        if handler.has_secrets() {
            self.pace.note_secret();
        }
        if handler.has_secrets() || !reader.is_within(SHORT) {
            self.conceal();
        }
        let (share, mut grant) = (self.context.share_of(caller), Grant::default());
        let most = self.context.settings.limits.frame_bytes as usize;
        let most = if handler.takes_body() { most } else { most.min(NEEDLESS) };
        let body = reader.read(most, (&share.memory, &mut grant)).await.map_err(Failure::own)?;
        self.pace.working();
        Ok(Job { body, share, grant: grant.into(), socket: self.greeting.socket.fd })
    }
}

impl Job {
    /// Runs the request. The returned grant reserves the reply's memory.
    async fn run(
        self,
        context: &Context,
        caller: &Caller,
        head: &Parts,
        target: Target<'_>,
    ) -> (Answered, Grant) {
        let answered = async {
            let rewrapping = matches!(target.handler, Handler::Rewrap).then(|| caller.rewrapping());
            let caller = rewrapping.as_ref().unwrap_or(caller);
            let (who, query) = ((caller, headers::token(&head.headers)), Query::of(&head.uri));
            let memory = (&self.share.memory, &self.grant);
            let mut call = Call::new(context, who, (memory, self.socket), target, query);
            call.body = Object::of_body(&self.body.bytes)?;
            call.check_name()?;
            let reply = super::dispatch::dispatch(&call).await?;
            Ok((reply, call.into_warnings()))
        };
        let answered = answered.await;
        (answered, std::mem::take(&mut *self.grant.lock()))
    }

    /// Dropping the future stops the work at its next wait.
    async fn run_apart(
        self,
        context: &Arc<Context>,
        caller: &Caller,
        head: &Parts,
    ) -> Result<(Answered, Grant), Failure> {
        let turn = self.share.threads.clone().acquire_owned().await;
        let (context, caller, head) = (context.clone(), caller.clone(), head.clone());
        let ((mut done, outcome), runtime) = (oneshot::channel(), Handle::current());
        tokio::task::spawn_blocking(move || {
            let target = routes::find(&head.method, &head.uri, &context.settings.transit_mounts);
            let work = self.run(&context, &caller, &head, target.ok()?);
            let work = async {
                tokio::select! {
                    biased;
                    () = done.closed() => None,
                    outcome = work => Some(outcome),
                }
            };
            let outcome = leaving_no_trace::<STACK, _>(|| runtime.block_on(work));
            drop(turn);
            done.send(outcome?).ok()
        });
        outcome.await.map_err(|_| Failure::new(Code::InDoubt, "a worker of the server failed"))
    }
}
