//! What every front shares: who is calling, which keys there are, and the engine.

use std::collections::HashMap;

use aws_lc_rs::digest::{SHA256, digest};
use warpseal::{Batch, Engine, Key, Operation, Pending};
use warpseal_core::KeySet;
use warpseal_wire::{Code, KeyInfo, KeyName, Refusal};

use crate::Error;

/// Keys from files have no history.
const ONLY_VERSION: u32 = 1;

const LONGEST_TOKEN: usize = 1024;
const LONGEST_NAME: usize = 128;

/// Keys by name.
#[derive(Default)]
pub struct Keyring(HashMap<String, Key>);

impl Keyring {
    /// Adds a key. A public one can only verify.
    pub fn add(&mut self, name: &str, key: Key) -> Result<(), Error> {
        let allowed = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
        if name.is_empty() || name.len() > LONGEST_NAME || !name.chars().all(allowed) {
            let rule =
                format!("1 to {LONGEST_NAME} letters, digits, dots, hyphens and underscores");
            return Err(Error(format!("the key name {name:?} is not {rule}")));
        }
        if self.0.contains_key(name) {
            return Err(Error(format!("two keys are named {name:?}")));
        }
        self.0.insert(name.into(), key);
        Ok(())
    }

    /// The keys, in no order.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = &Key> {
        self.0.values()
    }

    fn get(&self, key: &KeyName) -> Result<&Key, Refusal> {
        let found = self.0.get(key.name()).filter(|_| key.version() <= ONLY_VERSION);
        found.ok_or_else(|| Refusal::new(Code::UnknownKey, format!("there is no key {key:?}")))
    }
}

/// Authenticates callers and runs their requests.
pub struct Service {
    engine: Engine,
    keyring: Keyring,
    /// By SHA-256. How long a look-up takes can only tell about a hash, which gives no token away.
    tenants: HashMap<[u8; 32], u64>,
    tenant_count: usize,
}

/// The proof that a connection has presented a valid token. Every request demands it.
#[derive(Clone, Copy)]
pub(crate) struct Caller {
    /// Counted from 0.
    tenant: u64,
}

impl Caller {
    pub fn tenant(self) -> usize {
        self.tenant as usize
    }
}

/// A batch that the engine has taken.
pub(crate) struct Accepted {
    pub pending: Pending,
    pub key_versions: Vec<u32>,
}

impl Service {
    /// Each token may use every key, and has a fair share of the engine to itself.
    pub fn new(engine: Engine, keyring: Keyring, tokens: &[&str]) -> Result<Self, Error> {
        if tokens.is_empty() {
            return Err(Error("a server needs at least one token".into()));
        }
        if tokens.iter().any(|token| !(1..=LONGEST_TOKEN).contains(&token.len())) {
            return Err(Error(format!("a token has 1 to {LONGEST_TOKEN} bytes")));
        }
        let tenants = tokens.iter().map(|token| hash(token.as_bytes())).zip(0..).collect();
        Ok(Self { engine, keyring, tenants, tenant_count: tokens.len() })
    }

    /// Its engine.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    pub(crate) fn tenant_count(&self) -> usize {
        self.tenant_count
    }

    pub(crate) fn authenticate(&self, token: &[u8]) -> Result<Caller, Refusal> {
        match self.tenants.get(&hash(token)) {
            Some(&tenant) => Ok(Caller { tenant }),
            None if token.is_empty() => {
                Err(Refusal::new(Code::Unauthenticated, "a token is needed"))
            }
            None => Err(Refusal::new(Code::Unauthenticated, "the token is not valid")),
        }
    }

    pub(crate) fn key(&self, _: Caller, key: &KeyName) -> Result<KeyInfo, Refusal> {
        Ok(KeyInfo::new(ONLY_VERSION, self.keyring.get(key)?.public_key().clone()))
    }

    /// `alone` says that the calling thread has nothing else of this caller's to do.
    pub(crate) fn submit(
        &self,
        caller: Caller,
        batch: Batch<KeyName>,
        alone: bool,
    ) -> Result<Accepted, Refusal> {
        let (request, names) = batch.into_parts();
        if matches!(names, KeySet::PerItem(_)) && request.operation != Operation::Verify {
            return Err(Refusal::new(
                Code::Unsupported,
                "a server takes no private key in a batch",
            ));
        }
        let keys = names.try_map(|name| self.keyring.get(name).cloned())?;
        let key_versions = vec![ONLY_VERSION; keys.shared().len()];
        let batch = Batch::from_parts(request, keys).tenant(caller.tenant);
        let pending =
            if alone { self.engine.submit_eagerly(batch) } else { self.engine.submit(batch) };
        Ok(Accepted { pending: pending?, key_versions })
    }
}

fn hash(token: &[u8]) -> [u8; 32] {
    digest(&SHA256, token).as_ref().try_into().expect("SHA-256 has 32 bytes")
}
