//! The frames of a connection that has shown a token, as calls to the service.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{self, Poll};

use bytes::Bytes;
use tokio::sync::Semaphore;
use warpseal_wire::admin::Act;
use warpseal_wire::{self as wire, Code, FrameType, Header, Refusal};

use super::output::UNSENT;
use crate::budget::{Budget, Grant};
use crate::context::Context;
use crate::{Accepted, Caller, Reply, Submitted};

/// A frame up to this size needs no grant to be read. Before the token, none may be longer.
pub(super) const SMALL_FRAME: usize = 4096;

/// The memory of a waiting request beyond its frame, and of each item beyond its value: offsets into
/// up to three columns, a key's handle and index, and a status.
const REQUEST_BYTES: usize = SMALL_FRAME + 1024;
const ITEM_BYTES: usize = 48;

/// JSON is read on a network thread. Only an operator's, for a restore, may be longer.
const LONGEST_ACT: usize = 64 << 10;

/// How many acts of a connection are under way at once. Their replies are counted only once they are
/// taken, and other connections' acts wait behind them.
const ACTS: usize = 4;

/// Who is at the other end, and the memory that it may use.
pub(super) struct Session {
    pub caller: Caller,
    pub memory: Arc<Budget>,
    acts: Semaphore,
}

pub(super) enum Step<'a> {
    Answered(Answer),
    Waiting(Waiting<'a>),
}

pub(super) struct Waiting<'a> {
    id: u64,
    on: Awaited<'a>,
    grants: [Grant; 2],
}

#[allow(clippy::large_enum_variant, reason = "a box would cost each request an allocation")]
enum Awaited<'a> {
    Engine(Accepted<'a>),
    /// Whatever needs the store.
    Workers(Pin<Box<dyn Future<Output = Result<Body, Refusal>> + Send + 'a>>),
}

pub(super) struct Answer {
    pub id: u64,
    pub outcome: Result<Body, Refusal>,
    pub grant: Grant,
}

pub(super) enum Body {
    Results(Reply),
    /// A whole frame, and its memory if it is large.
    Frame(Vec<u8>, Grant),
}

impl Session {
    pub fn new(caller: Caller, memory: Arc<Budget>) -> Self {
        Self { caller, memory, acts: Semaphore::new(ACTS) }
    }

    /// `grant` is the frame's. `alone` says that nothing else of this connection's waits. `is_public`
    /// is set if the frame turns out to hold no secret.
    pub fn handle<'a>(
        &'a self,
        context: &'a Context,
        (Header { id, frame_type, .. }, body, grant): (Header, Bytes, Grant),
        (alone, is_public): (bool, &AtomicBool),
    ) -> Step<'a> {
        let started = match frame_type {
            FrameType::BATCH => self.batch(context, id, body, grant, (alone, is_public)),
            FrameType::GET_KEY => self.key(context, id, body, grant),
            FrameType::ADMINISTER => self.act(context, id, body, grant, alone),
            FrameType::HELLO => {
                Err(Refusal::new(Code::InvalidRequest, "a connection has one hello"))
            }
            FrameType(other) => {
                Err(Refusal::new(Code::Unsupported, format!("frame type {other} is not known")))
            }
        };
        started.unwrap_or_else(|refusal| {
            context.service.refused((Some(&self.caller), self.caller.origin), "frame", &refusal);
            Step::Answered(Answer { id, outcome: Err(refusal), grant: Grant::default() })
        })
    }

    /// The errors of these three are the front's own, which the service has not seen.
    fn batch<'a>(
        &'a self,
        Context { service, settings, .. }: &'a Context,
        id: u64,
        body: Bytes,
        frame_grant: Grant,
        (alone, is_public): (bool, &AtomicBool),
    ) -> Result<Step<'a>, Refusal> {
        let batch = wire::decode_batch(body, settings.limits.items as usize)?;
        let (request, keys) = batch.parts();
        let has_secrets = request.texts.is_some() || request.operation.has_secret_values();
        let brings_keys = keys.shared().is_empty()
            && (request.operation.uses_private_keys() || request.scheme.is_symmetric());
        is_public.store(!has_secrets && !brings_keys, Relaxed);
        // A value stands in the results, perhaps again as DER, and then in the reply.
        let each = ITEM_BYTES
            + 2 * warpseal_core::Kind::new(request.scheme, request.operation).longest_value();
        let texts = request.texts.as_ref().map_or(0, |texts| texts.as_bytes().len());
        let needed =
            REQUEST_BYTES + batch.len() * each + 2 * texts + keys.shared().len() * ITEM_BYTES;
        let mut grant = self.memory.take_reusing(needed)?;
        if has_secrets {
            grant.conceal();
        }

        let on = match service.submit(&self.caller, batch, alone) {
            Ok(Submitted::Accepted(accepted)) => Awaited::Engine(accepted),
            Ok(Submitted::Cold(batch)) => Awaited::Workers(Box::pin(async {
                service.run(&self.caller, *batch).await.map(Body::Results)
            })),
            Ok(Submitted::Done(reply)) => {
                return Ok(Step::Answered(Answer { id, outcome: Ok(Body::Results(reply)), grant }));
            }
            Err(refusal) => return Ok(Step::Answered(Answer { id, outcome: Err(refusal), grant })),
        };
        Ok(Step::Waiting(Waiting { id, on, grants: [frame_grant, grant] }))
    }

    fn key<'a>(
        &'a self,
        context: &'a Context,
        id: u64,
        body: Bytes,
        frame_grant: Grant,
    ) -> Result<Step<'a>, Refusal> {
        let name = wire::decode_get_key(body)?;
        let grants = [frame_grant, self.memory.take(REQUEST_BYTES)?];
        let on = Awaited::Workers(Box::pin(async move {
            let mut frame = Vec::new();
            context.service.key(&self.caller, &name).await?.encode(&mut frame, id);
            Ok(Body::Frame(frame, Grant::default()))
        }));
        Ok(Step::Waiting(Waiting { id, on, grants }))
    }

    fn act<'a>(
        &'a self,
        Context { service, .. }: &'a Context,
        id: u64,
        body: Bytes,
        frame_grant: Grant,
        alone: bool,
    ) -> Result<Step<'a>, Refusal> {
        if body.len() > LONGEST_ACT && !self.caller.is_operator() {
            return Err(Refusal::new(Code::TooLarge, "an act has up to 64 KiB"));
        }
        let act = Act::decode(body)?;
        // An operator must be able to revoke whoever holds all the memory, and a tenant to disable a key.
        let needed = if self.caller.is_operator() || alone { 0 } else { 2 * REQUEST_BYTES };
        let mut grants = [frame_grant, self.memory.take(needed)?];
        if matches!(act, Act::ExportKey { .. } | Act::CreateToken(_) | Act::CreateSecretId { .. }) {
            grants[1].conceal();
        }
        let on = Awaited::Workers(Box::pin(async move {
            let _turn = self.acts.acquire().await;
            let mut frame = Vec::with_capacity(SMALL_FRAME);
            service.administer(&self.caller, act).await?.encode(&mut frame, id);
            // Only what changes nothing has so long a reply.
            let grant = self.memory.take(if frame.len() > UNSENT { frame.len() } else { 0 });
            let who = (Some(&self.caller), self.caller.origin);
            Ok(Body::Frame(frame, grant.inspect_err(|it| service.refused(who, "frame", it))?))
        }));
        Ok(Step::Waiting(Waiting { id, on, grants }))
    }
}

impl Future for Waiting<'_> {
    type Output = Answer;

    fn poll(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Answer> {
        let outcome = match &mut self.on {
            Awaited::Engine(accepted) => Pin::new(accepted).poll(cx).map_ok(Body::Results),
            Awaited::Workers(future) => future.as_mut().poll(cx),
        };
        outcome.map(|outcome| {
            let [_, grant] = std::mem::take(&mut self.grants);
            Answer { id: self.id, outcome, grant }
        })
    }
}
