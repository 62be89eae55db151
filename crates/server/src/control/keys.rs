//! The keys that a node has loaded for one tenant.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, PoisonError};

use crossbeam_utils::sync::{ShardedLock, ShardedLockReadGuard, ShardedLockWriteGuard};
use warpseal::{Derivation, Operation, SecretKey};
use warpseal_core::AnyKey;
use warpseal_cpu::Locked;
use warpseal_store::{KeyRecord, Labels, Store, StoredVersion};
use warpseal_wire::admin::{KeyOptions, Purpose, check_name};
use warpseal_wire::{Code, KeyName, Refusal};

use super::allowance::Allowance;
use crate::clock::Now;

/// Its fields rarely change, so they share their cache line with nothing else.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct KeyCache {
    /// Sharded, since every request of every thread reads it.
    slots: ShardedLock<Slots>,
    losses: AtomicU64,
}

type Slots = HashMap<Box<str>, Slot>;

/// A slot is made before the store is read, and a change of the key removes it. So what was read
/// may go in only if the slot still has the same number.
struct Slot {
    number: u64,
    policy: Option<KeyRecord>,
    identity: u64,
    versions: Vec<Loaded>,
    /// The second of uptime in which it was last used.
    used: AtomicU64,
}

struct Loaded {
    version: u32,
    key: AnyKey,
    /// A public key has none.
    hmac_key: Option<SecretKey>,
    /// Only a key that encrypts with random nonces has one.
    allowance: Option<Arc<Allowance>>,
    _locked: [Locked; 2],
}

/// A key that may be used as was asked.
pub(crate) struct Found {
    /// To make or check HMACs, it is the version's HMAC key.
    pub key: AnyKey,
    /// What each item must be taken from, if the request encrypts with random nonces.
    pub allowance: Option<Arc<Allowance>>,
    pub version: u32,
    /// The oldest version that the request may use: below `version` only if it names none, and
    /// verifies or decrypts.
    pub oldest: u32,
    /// Whether the request must name a version, and does not. Decapsulating under the wrong one does
    /// not fail, but gives another secret.
    pub is_in_doubt: bool,
    pub number: u64,
    /// The same whenever this key is loaded, and another for a later key of its name.
    pub identity: u64,
    pub options: KeyOptions,
    pub purpose: Purpose,
    /// Whether the request signs, and each signature must be in the audit log before it is released.
    pub needs_evidence: bool,
}

/// What a front needs to say in its own words why a key refused.
pub(crate) struct KeyState {
    pub purpose: Purpose,
    pub is_disabled: bool,
    pub is_pending_deletion: bool,
}

pub(crate) enum Miss {
    /// Only the store can tell.
    Cold,
    Refused(Refusal),
}

impl From<Refusal> for Miss {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl KeyCache {
    fn read(&self) -> ShardedLockReadGuard<'_, Slots> {
        self.slots.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> ShardedLockWriteGuard<'_, Slots> {
        self.slots.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn find(&self, name: &KeyName, operation: Operation, now: Now) -> Result<Found, Miss> {
        let slots = self.read();
        let Some(Slot { number, policy: Some(policy), identity, versions, used }) =
            slots.get(name.name())
        else {
            return Err(check_name("key", name.name())
                .map_or_else(|_| unknown(name).into(), |()| Miss::Cold));
        };
        // Another node may have made that version a moment ago.
        if name.version() > policy.latest {
            return Err(Miss::Cold);
        }
        let version = usable_version(policy, name, operation, now)?;
        let index =
            versions.binary_search_by_key(&version, |it| it.version).map_err(|_| Miss::Cold)?;
        if used.load(Relaxed) != now.elapsed.as_secs() {
            used.store(now.elapsed.as_secs(), Relaxed);
        }
        let (loaded, options) = (&versions[index], policy.options.clone());
        let key = match &loaded.hmac_key {
            Some(hmac_key) if operation.has_macs() => hmac_key.clone().into(),
            _ => loaded.key.clone(),
        };
        let allowance = loaded.allowance.as_ref().filter(|_| operation == Operation::Encrypt);
        let tries_all = name.version() == 0 && operation.tries_versions();
        let oldest = if tries_all { policy.min_version.max(policy.oldest) } else { version };
        let is_in_doubt = name.version() == 0 && operation == Operation::Decapsulate && version > 1;
        Ok(Found {
            key,
            allowance: allowance.cloned(),
            version,
            oldest,
            is_in_doubt,
            number: *number,
            identity: *identity,
            options,
            purpose: policy.purpose,
            needs_evidence: policy.upkeep.evidence && operation == Operation::Sign,
        })
    }

    /// Reads a key from the store, unless it is loaded. It blocks.
    pub fn load(
        &self,
        (store, tenant): (&Store, &str),
        key: &KeyName,
        operation: Operation,
    ) -> Result<(), Refusal> {
        let (name, now) = (key.name(), Now::read());
        match self.find(key, operation, now) {
            Ok(_) => return Ok(()),
            Err(Miss::Refused(refusal)) => return Err(refusal),
            Err(Miss::Cold) => {}
        }
        let used = now.elapsed.as_secs().into();
        let empty =
            Slot { number: next_number(), policy: None, identity: 0, versions: Vec::new(), used };
        let number = self.write().entry(name.into()).or_insert(empty).number;
        let read = store.read(|it| {
            let policy = it.key(tenant, name)?.ok_or_else(|| unknown(key))?;
            // They may be far larger than the key, and no use of it needs them.
            let policy = KeyRecord { labels: Labels::default(), ..policy };
            let versions = usable_version(&policy, key, operation, now).and_then(|version| {
                // The next to sign is loaded too, since the store may be down when its time comes.
                let next = policy.waiting.iter().map(|it| it.0).find(|next| next - 1 == version);
                let read = |number| Ok((number, it.version((tenant, name, &policy), number)?));
                [version].into_iter().chain(next).map(read).collect::<Result<Vec<_>, Refusal>>()
            });
            Ok::<_, Refusal>((policy, versions))
        });
        let load = |stored: Vec<(u32, StoredVersion)>| -> Result<Vec<_>, Refusal> {
            stored.iter().map(|(version, stored)| Loaded::new(*version, stored)).collect()
        };
        let read = read.map(|(policy, versions)| (policy, versions.and_then(load)));

        let mut slots = self.write();
        let Some(slot) = slots.get_mut(name).filter(|slot| slot.number == number) else {
            return read.and_then(|(_, versions)| versions.map(drop));
        };
        let (policy, versions) = match read {
            Ok(read) => read,
            Err(refusal) if slot.policy.is_some() => return Err(refusal),
            Err(refusal) => {
                slots.remove(name);
                return Err(refusal);
            }
        };
        if slot.policy.replace(policy.clone()).is_some_and(|before| before.id != policy.id) {
            slot.versions.clear();
            self.count_loss(true);
        }
        slot.identity = identity_of(&policy);
        for loaded in versions? {
            if let Err(index) = slot.versions.binary_search_by_key(&loaded.version, |it| it.version)
            {
                slot.versions.reserve_exact(1);
                slot.versions.insert(index, loaded);
            }
        }
        Ok(())
    }

    /// Whether it has read a key of that name from the store.
    pub fn has(&self, name: &str) -> bool {
        self.read().get(name).is_some_and(|slot| slot.policy.is_some())
    }

    /// That of a key which it has read from the store.
    pub fn state(&self, name: &str) -> Option<KeyState> {
        self.read().get(name)?.policy.as_ref().map(|policy| KeyState {
            purpose: policy.purpose,
            is_disabled: policy.disabled,
            is_pending_deletion: policy.deletion.is_some(),
        })
    }

    pub fn len(&self) -> usize {
        self.read().len()
    }

    pub(super) fn forget(&self, name: &str) {
        let gone = self.write().remove(name);
        self.count_loss(gone.is_some());
    }

    /// It rises after any key has left the cache, or a token's grants have changed. While it stays, all that was found is still usable.
    pub fn losses(&self) -> u64 {
        self.losses.load(Acquire)
    }

    pub(super) fn count_loss(&self, is_loss: bool) {
        if is_loss {
            self.losses.fetch_add(1, Release);
        }
    }

    pub(super) fn clear(&self) {
        let slots = std::mem::take(&mut *self.write());
        self.count_loss(!slots.is_empty());
    }

    /// For each key, what orders it by its last use.
    pub(super) fn ages(&self) -> Vec<(u64, u64)> {
        self.read().values().map(Slot::age).collect()
    }

    pub(super) fn evict(&self, newest: (u64, u64)) {
        // They are wiped once the lock is free again.
        let gone: Vec<_> = self.write().extract_if(|_, slot| slot.age() <= newest).collect();
        self.count_loss(!gone.is_empty());
    }
}

impl Loaded {
    fn new(version: u32, stored: &StoredVersion) -> Result<Self, Refusal> {
        let (key, hmac_key) = (stored.key()?, stored.hmac_key()?);
        let has_random_nonces = key.symmetric().is_some_and(|key| {
            key.key_type().scheme_for(Operation::Encrypt).is_some()
                && key.derivation() != Derivation::Convergent
        });
        let hmac_secret = hmac_key.as_ref().map_or(&[][..], SecretKey::danger_secret_bytes);
        let _locked = [key.danger_secret_bytes(), hmac_secret].map(Locked::new);
        Ok(Self {
            version,
            key,
            hmac_key,
            allowance: has_random_nonces.then(Arc::default),
            _locked,
        })
    }
}

/// As [`Found::identity`].
pub(super) fn identity_of(policy: &KeyRecord) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(&policy.id)
}

impl Slot {
    fn age(&self) -> (u64, u64) {
        (self.used.load(Relaxed), self.number)
    }
}

/// The version that `name` stands for, if the key's policy lets it be used so.
pub(super) fn usable_version(
    policy: &KeyRecord,
    name: &KeyName,
    operation: Operation,
    now: Now,
) -> Result<u32, Refusal> {
    // By another node's clock, a version that still waits here may have begun to sign.
    let version = match name.version() {
        0 if operation.tries_versions() => policy.latest,
        _ => existing_version(policy, name, now)?,
    };
    let why = if policy.deletion.is_some() {
        "is pending deletion".into()
    } else if policy.disabled {
        "is disabled".into()
    } else if version < policy.min_version {
        format!("is retired: the oldest in use is {}", policy.min_version)
    } else if version < policy.min_signing_version
        && matches!(
            operation,
            Operation::Sign
                | Operation::Encrypt
                | Operation::Agree
                | Operation::Encapsulate
                | Operation::Mac
        )
    {
        match (policy.min_signing_version > policy.latest, policy.derivation) {
            (true, Derivation::Convergent) => format!(
                "only verifies and decrypts, since an imported convergent key could repeat a \
                 nonce: rotate it, or if it has never encrypted with associated data, lower its \
                 min_signing_version (Transit's min_encryption_version) to {}",
                policy.latest
            ),
            (true, _) => "only verifies and decrypts until it has a later version".into(),
            (false, _) => format!(
                "only verifies and decrypts: the oldest that may {operation} is {}",
                policy.min_signing_version
            ),
        }
    } else if operation.has_macs() && !policy.private {
        "is public, and has no HMAC key".into()
    } else if !policy.purpose.allows(operation) {
        format!("may only {}", policy.purpose)
    } else {
        return Ok(version);
    };
    Err(Refusal::new(Code::Forbidden, format!("the key {name:?} {why}")))
}

pub(super) fn existing_version(
    policy: &KeyRecord,
    name: &KeyName,
    now: Now,
) -> Result<u32, Refusal> {
    match name.version() {
        0 => Ok(policy.current_version(now.seconds())),
        version if (policy.oldest..=policy.latest).contains(&version) => Ok(version),
        _ => Err(unknown(name)),
    }
}

pub(crate) fn unknown(name: &KeyName) -> Refusal {
    Refusal::new(Code::UnknownKey, format!("there is no key {name:?}"))
}

/// A number that nothing else in this process has.
pub(super) fn next_number() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Relaxed) + 1
}
