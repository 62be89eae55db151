//! One request of a known caller: its members, and its way to the service.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use warpseal::{Batch, Column, Operation, Results};
use warpseal_core::Settings;
use warpseal_wire::admin::{Act, Answer, KeyDescription, KeyUpdate, Right};
use warpseal_wire::{Code, KeyName, Refusal};

use super::failure::{Failure, INVALID_STATE, INVALID_USAGE};
use super::names::{Account, Resource};
use super::specs::{Algorithm, Usage};
use crate::http::Connection;
use crate::http::json::Object;
use crate::{Caller, KeyFacts, Service};

/// The model's limits: of a plaintext or a message, and of a ciphertext, a signature or a MAC.
pub(super) const LONGEST_INPUT: usize = 4096;
pub(super) const LONGEST_OUTPUT: usize = 6144;

#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub connection: &'a Connection<'a>,
    pub caller: &'a Caller,
    /// The one that the request was signed for.
    pub region: &'a str,
    pub body: &'a Object<'a>,
}

/// A key as a request names it. Nothing says yet that it exists, or that the caller may use it.
pub(super) struct Target {
    pub name: KeyName,
    pub arn: String,
    /// The number in that ARN.
    pub account: String,
}

/// A key that the caller may use with an algorithm.
pub(super) struct Use {
    pub target: Target,
    pub key: KeyFacts,
    pub algorithm: &'static str,
    pub settings: Settings,
}

impl Target {
    pub fn new(account: Account<'_>, name: KeyName) -> Self {
        Self { arn: account.arn("key", name.name()), account: account.number.into(), name }
    }

    pub fn id(&self) -> String {
        self.name.name().into()
    }
}

impl<'a> Call<'a> {
    pub fn service(self) -> &'a Service {
        &self.connection.context.service
    }

    pub fn account(self) -> Account<'a> {
        Account::of(&self.caller.token.tenant.name, self.region)
    }

    /// Reserves memory in the tenant's budget until the reply has been sent.
    pub fn hold(self, bytes: usize) -> Result<(), Failure> {
        if bytes > 0 {
            let grant = self.connection.context.share_of(self.caller).memory.take(bytes);
            self.connection.pace.hold(grant.map_err(Failure::own)?);
        }
        Ok(())
    }

    pub fn text(self, member: &str) -> Result<Cow<'a, str>, Failure> {
        self.body.string(member)?.ok_or_else(|| format!("there is no {member}").into())
    }

    /// A column of one item, which is wiped when it is dropped.
    pub fn bytes(self, member: &str, most: usize) -> Result<Column, Failure> {
        let bytes = self.body.required_bytes(member)?;
        match (1..=most).contains(&bytes.len()) {
            true => Ok(Column::secret(bytes.len(), bytes)?),
            false => Err(format!("{member} has 1 to {most} bytes").into()),
        }
    }

    pub fn number(self, member: &str, range: RangeInclusive<u32>) -> Result<Option<u32>, Failure> {
        match self.body.number(member) {
            Ok(number) if number.is_none_or(|number| range.contains(&number)) => Ok(number),
            _ => {
                Err(format!("{member} is a number from {} to {}", range.start(), range.end())
                    .into())
            }
        }
    }

    /// The key that a member names by its id or an alias.
    pub async fn target(self, member: &str) -> Result<Target, Failure> {
        let id = self.text(member)?;
        let (account, resource) = self.account().resolve(&id)?;
        let name = match resource {
            Resource::Key(name) => KeyName::new(name),
            Resource::Alias(alias) => self.service().resolve_alias(self.caller, alias).await?,
        };
        Ok(Target::new(account, name))
    }

    /// As at AWS, a key is not managed through an alias, which may just have been moved.
    pub fn target_by_id(self, member: &str) -> Result<Target, Failure> {
        let id = self.text(member)?;
        match self.account().resolve(&id)? {
            (account, Resource::Key(name)) => Ok(Target::new(account, KeyName::new(name))),
            _ => {
                let why = format!("{member} must be a key's id or ARN here, and not an alias");
                Err(Failure::invalid("InvalidArnException", why))
            }
        }
    }

    /// Readies `KeyId` for an operation with the algorithm that a member names.
    pub async fn key(self, operation: Operation, algorithm: &str) -> Result<Use, Failure> {
        let algorithm = self.text(algorithm)?;
        self.ready(self.target("KeyId").await?, operation, &algorithm).await
    }

    pub async fn ready(
        self,
        target: Target,
        operation: Operation,
        algorithm: &str,
    ) -> Result<Use, Failure> {
        let key = self.service().key_for(self.caller, &target.name, operation).await;
        let key = key.map_err(|refusal| self.explain(refusal, &target, operation))?;
        let algorithm = Algorithm::find(algorithm, &key, operation)?;
        let settings = algorithm.settings(&key, operation)?;
        Ok(Use { target, key, algorithm: algorithm.name, settings })
    }

    /// Runs a batch of one item with the settings of its use.
    pub async fn run(self, of: &Use, batch: Batch<KeyName>) -> Result<Results, Failure> {
        let who = (self.caller, self.connection.greeting.socket.fd);
        let reply = crate::http::run(self.service(), who, of.settings.apply(batch)).await;
        let refused = |refusal| self.explain(refusal, &of.target, of.settings.operation);
        reply.map(|reply| reply.results).map_err(refused)
    }

    /// Tells a token that lacks a right from a key that refuses.
    pub fn explain(self, refusal: Refusal, target: &Target, operation: Operation) -> Failure {
        let name = target.name.name();
        let is_for_any = operation == Operation::PublicKey;
        let has = |right| self.caller.require(right, Some(name)).is_ok();
        let has_right = Right::of(operation).is_some_and(has)
            || is_for_any && Service::USES.into_iter().any(has);
        if refusal.code != Code::Forbidden || !has_right {
            return refusal.into();
        }
        let name = match self.service().key_state(self.caller, name) {
            Some(key) if key.is_pending_deletion => INVALID_STATE,
            Some(key) if key.is_disabled => "DisabledException",
            Some(key) if !is_for_any && !Usage::of(operation).is_of(key.purpose) => INVALID_USAGE,
            _ => INVALID_STATE,
        };
        Failure { name, ..refusal.into() }
    }

    /// Does an act that needs these rights on these keys. If the token has them and is still refused,
    /// a key's state is the cause.
    pub async fn act(self, needs: &[(Right, &str)], act: Act) -> Result<Answer, Failure> {
        self.service().administer(self.caller, act).await.map_err(|refusal| {
            let has = |(right, key): &(Right, &str)| self.caller.require(*right, Some(key)).is_ok();
            let failure = Failure::from(refusal).named_if(Code::TooLarge, "LimitExceededException");
            match !needs.is_empty() && needs.iter().all(has) {
                true => failure.named_if(Code::Forbidden, INVALID_STATE),
                false => failure,
            }
        })
    }

    /// As [`act`](Self::act), for one that describes a key.
    pub async fn act_on_key(
        self,
        needs: &[(Right, &str)],
        act: Act,
    ) -> Result<KeyDescription, Failure> {
        match self.act(needs, act).await? {
            Answer::Key(key) => Ok(key),
            _ => Err(Failure::unexpected()),
        }
    }

    pub async fn describe(self, target: &Target) -> Result<KeyDescription, Failure> {
        self.act_on_key(&[], Act::ShowKey { name: target.id() }).await
    }

    pub async fn update(self, update: KeyUpdate) -> Result<(), Failure> {
        let name = update.name.clone();
        self.act(&[(Right::Update, &name)], Act::UpdateKey(update)).await.map(drop)
    }
}
