//! Tenants and tokens as a node knows them, and the proof of who is calling.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::{Mutex, RwLock};
use tokio::sync::Semaphore;
use warpseal::Operation;
use warpseal_store::{News, TokenRecord};
use warpseal_wire::admin::{Grant, Quoted, Right, check_name};
use warpseal_wire::{Code, Refusal};

use super::aliases::AliasCache;
use super::keys::KeyCache;
use super::keys::next_number;
use super::quota::Quota;
use super::secrets::{Presented, hash, token_id, token_record};
use crate::clock::Now;
use crate::origin::Origin;

/// How many workers of one chore a tenant may occupy.
const TURNS: usize = 2;

pub(crate) struct Directory {
    /// One that is deleted stays, and refuses its tokens.
    tenants: RwLock<HashMap<Arc<str>, Arc<Tenant>>>,
    /// By id. How long a look-up takes can only tell about a hash, which gives no token away.
    tokens: RwLock<HashMap<String, Result<Arc<Token>, Refusal>>>,
    /// How many of those each role has, by its id: in all, and for each subject.
    logins: Mutex<HashMap<(String, Option<String>), usize>>,
    share_per_token: bool,
    /// It rises after a token or a tenant may have lost its standing.
    pub withdrawals: AtomicU64,
}

pub(crate) struct Tenant {
    pub name: Arc<str>,
    number: u64,
    /// Whether `obstacle` is empty, for requests to read without a lock.
    is_open: AtomicBool,
    obstacle: RwLock<Option<Refusal>>,
    pub quota: Quota,
    pub keys: KeyCache,
    pub aliases: AliasCache,
    /// For each chore of workers.
    pub turns: [Arc<Semaphore>; 4],
}

pub(crate) struct Token {
    pub id: Arc<str>,
    pub number: u64,
    pub tenant: Arc<Tenant>,
    /// As it was first seen. Its grants and its end may have changed since.
    pub record: TokenRecord,
    expires: AtomicU64,
    /// Whether `revised_grants` count, for requests to read without a lock.
    is_revised: AtomicBool,
    revised_grants: RwLock<Vec<Grant>>,
    /// Whether it was revoked, or the store no longer has it.
    withdrawn: AtomicBool,
}

/// The proof that a valid token was presented. Every request demands it, and checks it again.
#[derive(Clone)]
pub struct Caller {
    pub(crate) token: Arc<Token>,
    pub(crate) origin: Origin,
    /// The end of the certificate that stands for the token, if one does.
    certificate_end: u64,
    share: u64,
    /// Whether the right to rewrap stands in for those to decrypt and encrypt.
    is_rewrapping: bool,
}

impl Directory {
    pub fn new(share_per_token: bool) -> Self {
        let (tenants, tokens, logins, withdrawals) = Default::default();
        Self { tenants, tokens, logins, share_per_token, withdrawals }
    }

    /// The caller that a secret or a certificate's name stands for, valid or not.
    pub fn find(
        &self,
        presented: &[u8],
        certificate_end: Option<u64>,
        origin: Origin,
    ) -> Result<Option<Caller>, Refusal> {
        let kind = certificate_end.map_or(Presented::Token, |_| Presented::CertificateName);
        let hash = hash(presented, kind);
        let token = self.tokens.read().get(&hash[..TokenRecord::ID_DIGITS]).cloned().transpose()?;
        let token = token.filter(|token| token.record.hash == hash);
        Ok(token.map(|token| self.caller(token, certificate_end, origin)))
    }

    /// The token that an access key's id names, whether or not it has such a key. The id is no
    /// secret, so this proves nothing.
    pub fn find_unproven(&self, access_key_id: &str) -> Result<Option<Arc<Token>>, Refusal> {
        let Some(id) = token_id(access_key_id) else { return Ok(None) };
        self.tokens.read().get(str::from_utf8(&id).unwrap_or_default()).cloned().transpose()
    }

    /// For whoever has proved to hold `token`.
    pub fn caller(
        &self,
        token: Arc<Token>,
        certificate_end: Option<u64>,
        origin: Origin,
    ) -> Caller {
        Caller {
            certificate_end: certificate_end.unwrap_or(u64::MAX),
            share: if self.share_per_token { token.number } else { token.tenant.number },
            is_rewrapping: false,
            origin,
            token,
        }
    }

    /// An operator with every right in a tenant, which need not exist.
    pub fn local_caller(&self, tenant: &str) -> Result<Caller, Refusal> {
        check_name("tenant", tenant)?;
        let allow = vec!["all".parse()?];
        let record = TokenRecord { allow, operator: true, ..token_record(&[], false).1 };
        let tenant = Tenant::new(tenant.into());
        tenant.set(None);
        let token = Token::new("local", tenant, record);
        Ok(Caller {
            share: token.tenant.number,
            token,
            origin: Origin::default(),
            certificate_end: u64::MAX,
            is_rewrapping: false,
        })
    }

    pub fn tenants(&self) -> Vec<Arc<Tenant>> {
        self.tenants.read().values().cloned().collect()
    }

    /// The tokens that `is_wanted` picks, unless they are revoked or their tenant is closed.
    pub fn standing_tokens(&self, is_wanted: impl Fn(&Token) -> bool) -> Vec<Arc<Token>> {
        let tokens = self.tokens.read();
        let standing = tokens.values().flatten().filter(|token| !token.record.revoked);
        let standing = standing.filter(|token| token.tenant.is_open.load(Relaxed));
        standing.filter(|token| is_wanted(token)).cloned().collect()
    }

    /// Takes in changes. Returns the faults of the rows that cannot be believed.
    pub fn apply(&self, news: News) -> Vec<warpseal_store::Error> {
        let News { afresh, mut tenants, mut tokens, keys, aliases, .. } = news;
        if afresh {
            let named: HashSet<_> = tenants.iter().map(|(name, _)| name.clone()).collect();
            for tenant in self.tenants() {
                tenant.keys.clear();
                tenant.aliases.forget(None);
                if !named.contains(&*tenant.name) {
                    tenants.push((tenant.name.to_string(), Ok(None)));
                }
            }
            let named: HashSet<_> = tokens.iter().map(|(id, _)| id.clone()).collect();
            let known = self.tokens.read();
            tokens.extend(
                known.keys().filter(|id| !named.contains(*id)).map(|id| (id.clone(), Ok(None))),
            );
        }
        for (tenant, name) in keys {
            self.tenant(&tenant).keys.forget(&name);
        }
        for (tenant, name) in aliases {
            self.tenant(&tenant).aliases.forget(Some(&name));
        }
        let (mut faults, mut may_withdraw) = (Vec::new(), !tenants.is_empty());
        for (name, record) in tenants {
            let tenant = self.tenant(&name);
            if let Ok(Some(record)) = &record {
                tenant.quota.set(record.quota);
            }
            faults.extend(record.clone().err());
            tenant.set(match record {
                Ok(Some(record)) => {
                    record.disabled.then(|| unauthenticated("the tenant is disabled"))
                }
                Ok(None) => Some(no_tenant()),
                Err(fault) => Some(fault.into()),
            });
        }
        for (id, record) in tokens {
            faults.extend(record.clone().err());
            let token = record.map_err(Refusal::from).transpose().map(|record| {
                record.map(|(tenant, record)| Token::new(&id, self.tenant(&tenant), record))
            });
            may_withdraw |= self.replace(id, token);
        }
        self.withdrawals.fetch_add(may_withdraw.into(), Release);
        faults
    }

    /// Unloads the keys that were used longest ago, if there are more than `most`.
    pub fn evict(&self, most: usize) {
        let tenants = self.tenants();
        let loaded: usize = tenants.iter().map(|tenant| tenant.keys.len()).sum();
        if loaded > most {
            let mut ages: Vec<_> = tenants.iter().flat_map(|tenant| tenant.keys.ages()).collect();
            let surplus = ages.len().saturating_sub(most - most / 8);
            if let Some(last) = surplus.checked_sub(1) {
                let newest = *ages.select_nth_unstable(last).1;
                tenants.iter().for_each(|tenant| tenant.keys.evict(newest));
            }
        }
    }

    pub fn tenant(&self, name: &str) -> Arc<Tenant> {
        let mut tenants = self.tenants.write();
        tenants.entry(name.into()).or_insert_with_key(|name| Tenant::new(name.clone())).clone()
    }

    /// How many tokens a role, or one of its subjects, has that have not been cleared away.
    pub fn logins(&self, role_id: &str, subject: Option<&str>) -> usize {
        self.logins
            .lock()
            .get(&(role_id.into(), subject.map(String::from)))
            .copied()
            .unwrap_or_default()
    }

    /// The ids of the tokens that can be cleared away.
    pub fn stale_tokens(&self, now: u64) -> Vec<String> {
        let tokens = self.tokens.read();
        let stale = tokens.values().flatten().filter(|token| {
            let TokenRecord { login, revoked, .. } = &token.record;
            TokenRecord::is_stale_if(login.is_some(), *revoked, token.expires.load(Relaxed), now)
        });
        stale.map(|token| token.id.to_string()).collect()
    }

    /// Returns whether a token has lost its standing.
    fn replace(&self, id: String, new: Option<Result<Arc<Token>, Refusal>>) -> bool {
        let mut tokens = self.tokens.write();
        if let (Some(Ok(old)), Some(Ok(new))) = (tokens.get(&id), &new)
            && old.take_terms(new)
        {
            return false;
        }
        let mut logins = self.logins.lock();
        let counts = |token: &Token| {
            let login = token.record.login.as_ref();
            let keys = login.map(|it| {
                [None, Some(it.subject.clone())].map(|subject| (it.role_id.clone(), subject))
            });
            keys.into_iter().flatten()
        };
        for key in new.iter().flatten().flat_map(|token| counts(token)) {
            *logins.entry(key).or_default() += 1;
        }
        let old = match new {
            Some(new) => tokens.insert(id, new),
            None => tokens.remove(&id),
        };
        let Some(Ok(old)) = old else { return false };
        for key in counts(&old) {
            if let Some(count @ 2..) = logins.remove(&key) {
                logins.insert(key, count - 1);
            }
        }
        old.withdrawn.store(true, Relaxed);
        true
    }
}

impl Tenant {
    /// Closed, until its row has been read.
    fn new(name: Arc<str>) -> Arc<Self> {
        Arc::new(Self {
            name,
            number: next_number(),
            is_open: false.into(),
            obstacle: Some(no_tenant()).into(),
            quota: Quota::default(),
            keys: KeyCache::default(),
            aliases: AliasCache::default(),
            turns: std::array::from_fn(|_| Arc::new(Semaphore::new(TURNS))),
        })
    }

    /// Whether it exists, and is not disabled.
    pub fn check_open(&self) -> Result<(), Refusal> {
        match self.is_open.load(Relaxed) {
            true => Ok(()),
            false => self.obstacle.read().clone().map_or(Ok(()), Err),
        }
    }

    fn set(&self, obstacle: Option<Refusal>) {
        let is_open = obstacle.is_none();
        *self.obstacle.write() = obstacle;
        self.is_open.store(is_open, Relaxed);
    }
}

impl Token {
    fn new(id: &str, tenant: Arc<Tenant>, record: TokenRecord) -> Arc<Self> {
        Arc::new(Self {
            id: id.into(),
            number: next_number(),
            expires: record.expires.unwrap_or(u64::MAX).into(),
            is_revised: false.into(),
            revised_grants: RwLock::default(),
            withdrawn: record.revoked.into(),
            tenant,
            record,
        })
    }

    /// When it expires, as things stand.
    pub fn expires(&self) -> Option<u64> {
        Some(self.expires.load(Relaxed)).filter(|end| *end != u64::MAX)
    }

    /// Takes the grants and the end of `new`, so that its connections go on, if that is the same token.
    fn take_terms(&self, new: &Self) -> bool {
        fn identity(token: &Token) -> impl PartialEq {
            let it = &token.record;
            (&token.tenant.name, &it.hash, it.issue(), it.operator, it.reviewer, it.revoked)
        }
        if identity(self) != identity(new) {
            return false;
        }
        self.expires.store(new.expires.load(Relaxed), Relaxed);
        if self.with_grants(|grants| grants != new.record.allow) {
            self.revised_grants.write().clone_from(&new.record.allow);
            self.is_revised.store(true, Release);
            // Batches that were accepted then confirm their keys, and their rights with them.
            self.tenant.keys.count_loss(true);
        }
        true
    }

    pub fn with_grants<T>(&self, then: impl FnOnce(&[Grant]) -> T) -> T {
        match self.is_revised.load(Acquire) {
            true => then(&self.revised_grants.read()),
            false => then(&self.record.allow),
        }
    }
}

impl Caller {
    /// Callers with the same number share one fair part of the server.
    pub fn share(&self) -> u64 {
        self.share
    }

    /// Whether it may administer tenants, tokens and backups.
    pub fn is_operator(&self) -> bool {
        self.token.record.operator
    }

    /// Whether it is still valid.
    pub(crate) fn check(&self, now: Now) -> Result<(), Refusal> {
        let expires = self.token.expires.load(Relaxed).min(self.certificate_end);
        if now.seconds() >= expires && !self.token.withdrawn.load(Relaxed) {
            let why = "the token, or the certificate that stands for it, has expired";
            return Err(unauthenticated(why));
        }
        self.check_standing()
    }

    /// Whether its token has not been revoked, nor its tenant disabled.
    pub(crate) fn check_standing(&self) -> Result<(), Refusal> {
        match self.token.withdrawn.load(Relaxed) {
            true => Err(unauthenticated("the token was revoked")),
            false => self.token.tenant.check_open(),
        }
    }

    /// The same caller, for a front that decrypts only to encrypt again and shows no plaintext.
    pub(crate) fn rewrapping(&self) -> Self {
        Self { is_rewrapping: true, ..self.clone() }
    }

    /// What the audit log calls its use of a key.
    pub(crate) fn name_of(&self, operation: Operation) -> &'static str {
        match operation {
            Operation::Decrypt if self.is_rewrapping => "rewrap.decrypt",
            Operation::Encrypt if self.is_rewrapping => "rewrap.encrypt",
            other => other.name(),
        }
    }

    pub(crate) fn grants(&self, right: Right) -> Vec<Grant> {
        self.token.with_grants(|all| all.iter().filter(|it| it.gives(right)).cloned().collect())
    }

    /// Whether any of its grants is about this key. If none is, it must not learn the key's name.
    pub(crate) fn has_any_right(&self, key: &str) -> bool {
        self.token.with_grants(|all| all.iter().any(|grant| grant.covers(key)))
    }

    /// Refuses without a look at whether there is such a key. With no name, any key will do.
    pub(crate) fn require(&self, right: Right, key: Option<&str>) -> Result<(), Refusal> {
        let covers = |grant: &Grant| key.is_none_or(|name| grant.covers(name));
        let has = |right| {
            self.token.with_grants(|all| all.iter().any(|it| it.gives(right) && covers(it)))
        };
        let right = match right {
            Right::Encrypt | Right::Decrypt if self.is_rewrapping => Right::Rewrap,
            other => other,
        };
        if has(right) || right == Right::Rewrap && has(Right::Encrypt) && has(Right::Decrypt) {
            return Ok(());
        }
        let on = key.map(|name| format!(" on {}", Quoted(name)));
        let why = format!("the token lacks the right {right}{}", on.unwrap_or_default());
        Err(Refusal::new(Code::Forbidden, why))
    }
}

fn unauthenticated(why: &str) -> Refusal {
    Refusal::new(Code::Unauthenticated, why)
}

fn no_tenant() -> Refusal {
    unauthenticated("the token's tenant does not exist")
}
