//! One request of a known caller, and its way to the service.

use std::os::fd::RawFd;
use std::sync::Arc;

use hyper::StatusCode;
use parking_lot::Mutex;
use tokio::time::sleep;
use warpseal::{Batch, Operation, Results};
use warpseal_wire::admin::{Act, Answer, KeyDescription, Right};
use warpseal_wire::{Code, KeyName, Refusal};

use super::failure::Failure;
use super::ignored::Ignored;
use super::json::Object;
use super::query::Query;
use super::routes::{Handler, Target, Variables};
use crate::Caller;
use crate::budget::{Budget, Grant};
use crate::context::Context;
use crate::service::{KeyFacts, PATROL};

/// The memory of an item beyond its values: its fields, its status, and the words of its result.
pub(super) const ITEM_BYTES: usize = 512;

/// A key description up to this size is not charged to the memory budget, so that a change that has
/// already been made is not answered with "busy".
const SHORT_DESCRIPTION: usize = 4096;

/// How often the second half of a rewrap waits for the quota, which fills in a second.
const PAUSES: usize = 8;

/// The tenant's memory budget, and this request's reservation in it.
type Memory<'a> = (&'a Arc<Budget>, &'a Mutex<Grant>);

pub(super) struct Call<'a> {
    pub context: &'a Context,
    pub caller: &'a Caller,
    pub handler: Handler,
    pub path: Variables<'a>,
    pub query: Query<'a>,
    pub body: Object<'a>,
    /// The token as it was sent. It is empty if a client certificate identifies the caller.
    pub token: &'a [u8],
    warnings: Mutex<Vec<String>>,
    memory: Memory<'a>,
    socket: RawFd,
}

impl<'a> Call<'a> {
    pub fn new(
        context: &'a Context,
        (caller, token): (&'a Caller, &'a [u8]),
        (memory, socket): (Memory<'a>, RawFd),
        Target { handler, variables }: Target<'a>,
        query: Query<'a>,
    ) -> Self {
        let (body, warnings) = Default::default();
        Self {
            context,
            caller,
            handler,
            path: variables,
            query,
            body,
            token,
            warnings,
            memory,
            socket,
        }
    }

    pub fn warn(&self, warning: String) {
        self.warnings.lock().push(warning);
    }

    /// The handler's warnings, plus warnings about the members and query parameters that it did not
    /// read.
    pub fn into_warnings(self) -> Vec<String> {
        let mut warnings = self.warnings.into_inner();
        warnings.extend(self.body.unread().collect::<Ignored>().warning("members"));
        warnings.extend(self.query.warning());
        warnings
    }

    /// For a call that makes or changes a key, once it has read all that it takes. A misspelt
    /// setting must not pass for one that was applied. A caller without `right` is told that first.
    pub fn refuse_unread(&self, right: Right) -> Result<(), Failure> {
        let why = match (self.body.unread().collect::<Ignored>(), self.query.unread()) {
            (members, _) if !members.is_empty() => format!("unknown members {members}"),
            (_, names) if !names.is_empty() => format!("unknown query parameters {names}"),
            _ => return Ok(()),
        };
        self.require(right).and(Err(format!("{why}; nothing was changed").into()))
    }

    /// Some clients repeat the path's key in the body.
    pub fn check_name(&self) -> Result<(), Failure> {
        let has_key = !self.path.name.is_empty() || matches!(self.handler, Handler::Verify);
        match has_key && self.body.word("name")?.is_some_and(|name| name != self.path.name) {
            true => Err("name is not the key that the path names".into()),
            false => Ok(()),
        }
    }

    /// Reserves memory in the tenant's budget until the reply has been sent.
    pub fn hold(&self, bytes: usize) -> Result<(), Failure> {
        self.memory.0.add(&mut self.memory.1.lock(), bytes).map_err(Failure::own)
    }

    /// The path's key at this version.
    pub fn key_name(&self, version: u32) -> KeyName {
        KeyName::new(self.path.name).with_version(version)
    }

    /// Looks up the path's key at this version, if the caller may use it for the operation.
    pub async fn key(&self, version: u32, operation: Operation) -> Result<KeyFacts, Failure> {
        let found =
            self.context.service.key_for(self.caller, &self.key_name(version), operation).await;
        found.map_err(|refusal| self.failure(Right::of(operation), refusal))
    }

    /// Counts work that needs no key against the quota, and records it.
    pub fn meter(&self, name: &'static str, items: usize, bytes: usize) -> Result<(), Failure> {
        Ok(self.context.service.meter(self.caller, name, (items, bytes))?)
    }

    /// Runs a batch, unless it has no items.
    pub async fn run_any(&self, batch: Batch<KeyName>) -> Result<Option<Results>, Failure> {
        if batch.is_empty() { Ok(None) } else { self.run(batch).await.map(Some) }
    }

    pub async fn run(&self, batch: Batch<KeyName>) -> Result<Results, Failure> {
        let request = batch.parts().0;
        // A value stands in the results, perhaps again as DER, and then in Base64.
        let value_len = warpseal_core::Kind::new(request.scheme, request.operation).longest_value();
        let texts = request.texts.as_ref().map_or(0, |texts| texts.as_bytes().len());
        self.hold(4 * (batch.len() * value_len + texts))?;
        // Rewrapping has just paid for decrypting. If it were refused now, a batch of over half the
        // quota would be refused every time.
        let may_wait =
            matches!(self.handler, Handler::Rewrap) && request.operation == Operation::Encrypt;
        for _ in 0..if may_wait { PAUSES } else { 0 } {
            match self.submit(batch.clone()).await {
                Err(failure) if failure.refusal.code == Code::OverQuota => sleep(PATROL).await,
                outcome => return outcome,
            }
        }
        self.submit(batch).await
    }

    async fn submit(&self, batch: Batch<KeyName>) -> Result<Results, Failure> {
        let (service, right) = (&self.context.service, Right::of(batch.parts().0.operation));
        let reply = crate::http::run(service, (self.caller, self.socket), batch).await;
        reply.map(|reply| reply.results).map_err(|refusal| self.failure(right, refusal))
    }

    /// `right` is the one that the act needs.
    pub async fn act(&self, right: Option<Right>, act: Act) -> Result<Answer, Failure> {
        let answer = self.context.service.administer(self.caller, act).await;
        answer.map_err(|refusal| self.failure(right, refusal))
    }

    /// An act that describes a key.
    pub async fn act_on_key(&self, right: Right, act: Act) -> Result<KeyDescription, Failure> {
        let Answer::Key(key) = self.act(Some(right), act).await? else { return Err(unexpected()) };
        let versions = key.versions.iter().map(|version| {
            let certificates = version.certificates.iter().map(|certificate| certificate.0.len());
            ITEM_BYTES + version.public_key.as_bytes().len() + certificates.sum::<usize>()
        });
        self.hold(4 * versions.sum::<usize>().saturating_sub(SHORT_DESCRIPTION)).map(|()| key)
    }

    pub async fn describe(&self, name: &str) -> Result<KeyDescription, Failure> {
        self.act_on_key(Right::Read, Act::ShowKey { name: name.into() }).await
    }

    pub fn may(&self, right: Right) -> bool {
        self.require(right).is_ok()
    }

    /// Requires this right on the path's key, or on any key if the path names none.
    pub fn require(&self, right: Right) -> Result<(), Failure> {
        let name = Some(self.path.name).filter(|name| !name.is_empty());
        self.caller.require(right, name).map_err(Failure::own)
    }

    /// Vault's clients read 403 as a problem with the token. So if the token has the right and the
    /// key itself forbids the call, the status is 400.
    fn failure(&self, right: Option<Right>, refusal: Refusal) -> Failure {
        match refusal.code == Code::Forbidden && right.is_some_and(|right| self.may(right)) {
            true => Failure::from(refusal).with_status(StatusCode::BAD_REQUEST),
            false => refusal.into(),
        }
    }
}

pub(super) fn unexpected() -> Failure {
    Failure::new(Code::InDoubt, "the service gave an answer of another kind")
}

/// Maps an unknown key to 404, for calls that read a key.
pub(super) fn not_found(failure: Failure) -> Failure {
    match failure.refusal.code {
        Code::UnknownKey => failure.with_status(StatusCode::NOT_FOUND),
        _ => failure,
    }
}
