//! What every front shares: it authenticates, authorises, meters, runs and records. It knows nothing
//! of connections or frames.

mod access_keys;
mod aliases;
mod batch;
mod evidence;
mod gathering;
mod logins;
mod metering;
mod metrics;
mod nonces;
mod scrape;
mod steps;
mod warrant;
mod workers;
mod wrapping;

use std::sync::Arc;
use std::time::Duration;

use warpseal::{Derivation, Engine, KeyType, Operation, PublicKey};
use warpseal_core::KeySet;
pub use warpseal_wire::Reply;
use warpseal_wire::admin::{Act, Answer, KeyOptions, Purpose, Right};
use warpseal_wire::{Code, KeyInfo, KeyName, Refusal};

pub use self::batch::{Accepted, Submitted};
pub(crate) use self::logins::Attempt;
use self::metrics::Metrics;
pub(crate) use self::scrape::{Scrape, flag};
pub(crate) use self::warrant::PATROL;
use self::workers::Workers;
pub use self::wrapping::Unwrapped;
use crate::audit::Use;
use crate::clock::{self, Now};
use crate::control::{self, Caller, Chore, Control, Found, KeyState, Miss, OpenSet, State};
use crate::origin::Origin;
use crate::{ClientCertificate, Error};

/// How often a request loads its keys, if they change again before it can use them.
const LOADS: usize = 4;

/// The least time between two looks at the store that unknown tokens cause.
const STRANGERS: Duration = Duration::from_millis(10);

/// Authenticates callers and runs their requests. Every refusal that it returns has been recorded.
pub struct Service {
    // Fields are dropped in this order: what is under way finishes before the audit log does.
    workers: Workers,
    engine: Arc<Engine>,
    control: Control,
    metrics: Metrics,
    stranger: tokio::sync::Mutex<()>,
}

/// What a client offers as proof of who it is. A token counts before a certificate.
#[derive(Clone, Copy)]
pub struct Credentials<'a> {
    /// Its token, or nothing.
    pub token: &'a [u8],
    /// Its certificate, which TLS has checked.
    pub certificate: Option<&'a ClientCertificate>,
    /// For the audit log.
    pub origin: Origin,
}

/// What a front must know of a key's version to make a batch.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct KeyFacts {
    pub version: u32,
    pub key_type: KeyType,
    /// A symmetric key has none.
    pub public_key: Option<PublicKey>,
    pub derivation: Derivation,
    pub options: KeyOptions,
    pub purpose: Purpose,
    /// The bytes of a symmetric key, or 0.
    pub secret_len: usize,
}

impl From<Found> for KeyFacts {
    fn from(Found { key, version, options, purpose, .. }: Found) -> Self {
        let public_key = key.asymmetric().map(|key| key.public_key().clone());
        let derivation = key.symmetric().map_or(Derivation::None, |key| key.derivation());
        let secret_len = key.symmetric().map_or(0, |key| key.danger_secret_bytes().len());
        Self {
            version,
            key_type: key.key_type(),
            public_key,
            derivation,
            options,
            purpose,
            secret_len,
        }
    }
}

impl Service {
    /// The rights beside `read` that show a key's public half.
    pub(crate) const USES: [Right; 5] =
        [Right::Sign, Right::Verify, Right::Agree, Right::Encrypt, Right::Decrypt];

    /// Serves the keys of a store with an engine.
    pub fn new(engine: Engine, control: Control) -> Result<Self, Error> {
        let (metrics, stranger) = Default::default();
        Ok(Self { workers: Workers::new()?, engine: engine.into(), control, metrics, stranger })
    }

    /// Its engine.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Its hold on the store.
    pub fn control(&self) -> &Control {
        &self.control
    }

    /// Why it would refuse all work, if it would.
    pub fn readiness(&self) -> Result<(), Refusal> {
        self.state().check(Now::read())
    }

    /// Its metrics, in Prometheus's text format.
    pub fn metrics(&self) -> String {
        self.scrape().text()
    }

    pub(crate) fn scrape(&self) -> Scrape {
        let mut scrape = Scrape::new();
        self.metrics.report(&mut scrape, &self.engine, self.state());
        scrape
    }

    /// Finds out who is calling. It is ready at once unless the token is not known.
    pub async fn authenticate(&self, credentials: Credentials<'_>) -> Result<Caller, Refusal> {
        let (mut found, arrival) = (self.identify(credentials), clock::elapsed());
        if matches!(found, Ok(None)) {
            // Another node may have issued it a moment ago.
            self.look_for_stranger(arrival).await;
            found = self.identify(credentials);
        }
        let known = found.clone().ok().flatten();
        let why = match credentials.token.is_empty() {
            true => "no token stands for the client certificate",
            false => "the token is not valid",
        };
        found
            .and_then(|found| found.ok_or_else(|| Refusal::new(Code::Unauthenticated, why)))
            .and_then(|caller| caller.check(Now::read()).map(|()| caller))
            .inspect_err(|refusal| {
                self.refused((known.as_ref(), credentials.origin), "hello", refusal)
            })
    }

    /// A key's public half, for a caller that may read the key or use it in any way.
    pub async fn key(&self, caller: &Caller, name: &KeyName) -> Result<KeyInfo, Refusal> {
        self.public_key(caller, name).await.map(|(key, _)| key)
    }

    /// As [`key`](Self::key), with the key's purpose.
    pub(crate) async fn public_key(
        &self,
        caller: &Caller,
        name: &KeyName,
    ) -> Result<(KeyInfo, Purpose), Refusal> {
        let look_up = async {
            if Self::USES.iter().all(|right| caller.require(*right, Some(name.name())).is_err()) {
                caller.require(Right::Read, Some(name.name()))?;
            }
            let (found, now) = self.find(caller, name, Operation::PublicKey).await?;
            let Some(public_key) = found.key.asymmetric().map(|key| key.public_key().clone())
            else {
                let why = format!("the key {name:?} is symmetric, and has no public half");
                return Err(Refusal::new(Code::Unsupported, why));
            };
            if let Some(audit) = &self.state().audit {
                audit.check_room(caller)?;
                let key = Some((name.name(), found.version, found.number));
                audit.used(caller, now, [Use { operation: "pubkey", key, items: 1 }].into_iter());
            }
            Ok((KeyInfo::new(found.version, public_key, found.options), found.purpose))
        };
        look_up.await.inspect_err(|refusal| self.refused_to(caller, "pubkey", refusal))
    }

    /// What a front must know of a key to make a batch, if the caller may use it so. The batch is
    /// what gets recorded.
    pub async fn key_for(
        &self,
        caller: &Caller,
        name: &KeyName,
        operation: Operation,
    ) -> Result<KeyFacts, Refusal> {
        let look_up = async {
            authorize(caller, operation, &KeySet::One(name.clone()))?;
            self.find(caller, name, operation).await.map(|(found, _)| found.into())
        };
        look_up.await.inspect_err(|refusal| self.refused_to(caller, operation.name(), refusal))
    }

    /// How a key stands that has just refused a caller, if that has a right on it.
    pub(crate) fn key_state(&self, caller: &Caller, name: &str) -> Option<KeyState> {
        caller.token.tenant.keys.state(name).filter(|_| caller.has_any_right(name))
    }

    /// Meters and records work that needs no key, and that the front does itself. An item costs a
    /// unit, and so does each KiB.
    pub fn meter(
        &self,
        caller: &Caller,
        operation: &'static str,
        (items, bytes): (usize, usize),
    ) -> Result<(), Refusal> {
        let metered = self.admit(caller).and_then(|now| {
            let (audit, quota) = (self.state().audit.as_ref(), &caller.token.tenant.quota);
            audit.map_or(Ok(()), |audit| audit.check_room(caller))?;
            let cost = control::units(KeyType::Hmac, Operation::Mac, items, bytes);
            quota.take(cost, now).map(|_| quota.count(cost))?;
            if let Some(audit) = audit {
                audit.used(caller, now, [Use { operation, key: None, items }].into_iter());
            }
            Ok(())
        });
        metered.inspect_err(|refusal| self.refused_to(caller, operation, refusal))
    }

    /// Does an administrative act. Once it has begun, dropping the future does not stop it.
    pub async fn administer(&self, caller: &Caller, act: Act) -> Result<Answer, Refusal> {
        let (name, chore) = (control::name_of(&act), control::chore(caller, &act));
        let (state, own) = (self.state().clone(), caller.clone());
        let act = async {
            // Here too, so that the refusal is recorded even if the caller does not wait for it.
            let now = self.admit(caller)?;
            control::authorize(caller, &act)?;
            metering::charge(caller, metering::cost(&act), now)?;
            let exported = match &act {
                Act::ExportKey { name, .. } => Some(KeyName::new(name)),
                _ => None,
            };
            let answer =
                self.workers.run(caller, chore, move || state.administer(&own, act)).await?;
            // A connection whose replies lie unread may get here long after the act.
            match (&answer, exported) {
                (Answer::Exported(key), Some(name)) => {
                    self.find(caller, &name.with_version(key.version), Operation::PublicKey)
                        .await?;
                }
                (Answer::Backup(_), _) => caller.check_standing()?,
                _ => {}
            }
            Ok(answer)
        };
        act.await.inspect_err(|refusal| self.refused_to(caller, name, refusal))
    }

    /// Records a refusal that a front made itself.
    pub fn refused(
        &self,
        (caller, origin): (Option<&Caller>, impl Into<Origin>),
        request: &'static str,
        refusal: &Refusal,
    ) {
        self.metrics.refused(refusal.code);
        if let Some(audit) = &self.state().audit {
            audit.refused((caller, origin.into()), request, refusal);
        }
    }

    /// One open key of a tenant, or all, as the node last saw them. It needs no token and no store.
    pub(crate) fn open_keys(&self, tenant: &str, name: Option<&str>) -> Option<Arc<OpenSet>> {
        self.state().open_keys.find(tenant, name)
    }

    /// It rises after a token may have become invalid.
    pub(crate) fn withdrawals(&self) -> u64 {
        self.state().directory.withdrawals.load(std::sync::atomic::Ordering::Acquire)
    }

    /// Takes in the changes from before `arrival`. All who wait here share one look.
    async fn look_for_stranger(&self, arrival: Duration) {
        let _turn = self.stranger.lock().await;
        if self.state().is_reachable() && !self.state().has_seen(arrival) {
            tokio::time::sleep(STRANGERS).await;
            let state = self.state().clone();
            let _ = self.workers.run_for_stranger(move || Ok(state.catch_up(arrival)?)).await;
        }
    }

    fn refused_to(&self, caller: &Caller, request: &'static str, refusal: &Refusal) {
        self.refused((Some(caller), caller.origin), request, refusal);
    }

    fn state(&self) -> &Arc<State> {
        &self.control.state
    }

    /// Whether the caller is still valid, and the node fit to work.
    fn admit(&self, caller: &Caller) -> Result<Now, Refusal> {
        let now = Now::read();
        caller.check(now)?;
        self.state().check(now).map(|()| now)
    }

    fn identify(&self, credentials: Credentials<'_>) -> Result<Option<Caller>, Refusal> {
        let (Credentials { token, certificate, origin }, directory) =
            (credentials, &self.state().directory);
        let certificate = match certificate {
            _ if !token.is_empty() => return directory.find(token, None, origin),
            Some(certificate) => certificate,
            None => return Err(Refusal::new(Code::Unauthenticated, "a token is needed")),
        };
        let mut callers = Vec::new();
        for name in &certificate.names {
            callers.extend(directory.find(name.as_bytes(), Some(certificate.expires), origin)?);
        }
        callers.sort_by_key(|caller| caller.token.record.revoked);
        match callers.get(1).is_some_and(|second| !second.token.record.revoked) {
            true => Err(Refusal::new(
                Code::Unauthenticated,
                "the client certificate's names stand for more than one token",
            )),
            false => Ok(callers.into_iter().next()),
        }
    }

    async fn find(
        &self,
        caller: &Caller,
        name: &KeyName,
        operation: Operation,
    ) -> Result<(Found, Now), Refusal> {
        for _ in 0..LOADS {
            let now = self.admit(caller)?;
            match caller.token.tenant.keys.find(name, operation, now) {
                Ok(found) => return Ok((found, now)),
                Err(Miss::Refused(refusal)) => return Err(refusal),
                Err(Miss::Cold) => self.load(caller, vec![name.clone()], (operation, 0)).await?,
            }
        }
        Err(keeps_changing())
    }

    /// Readies keys for an operation on so many items.
    async fn load(
        &self,
        caller: &Caller,
        names: Vec<KeyName>,
        work: (Operation, usize),
    ) -> Result<(), Refusal> {
        let (state, tenant) = (self.state().clone(), caller.token.tenant.clone());
        if !state.is_reachable() {
            let why = match work {
                (Operation::Encrypt, 1..) => {
                    "the store is unavailable, and this node has not loaded the key, or has used up the \
                     encryptions that it reserved"
                }
                _ => "the store is unavailable, and this node has not loaded the key",
            };
            return Err(Refusal::new(Code::Unavailable, why));
        }
        let load = move || names.iter().try_for_each(|name| state.load_key(&tenant, name, work));
        self.workers.run(caller, Chore::Loading, load).await
    }
}

fn keeps_changing() -> Refusal {
    Refusal::new(Code::Busy, "busy: the keys changed each time that they were loaded")
}

fn authorize(
    caller: &Caller,
    operation: Operation,
    names: &KeySet<KeyName>,
) -> Result<(), Refusal> {
    let unsupported = |why: &str| Refusal::new(Code::Unsupported, why);
    if matches!(names, KeySet::PerItem(_)) && operation.uses_private_keys() {
        return Err(unsupported("a server takes no private key in a batch"));
    }
    let right = Right::of(operation).ok_or_else(|| unsupported("a server does not offer this"))?;
    match names.shared() {
        [] => caller.require(right, None),
        names => names.iter().try_for_each(|name| caller.require(right, Some(name.name()))),
    }
}
