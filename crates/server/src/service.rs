//! What every front shares: who is calling, which keys there are, and the engine.

use std::collections::HashMap;

use aws_lc_rs::digest::{SHA256, digest};
use warpseal::{Batch, Engine, Key, Operation, Pending, Scheme};
use warpseal_core::{Curve, KeySet};
use warpseal_wire::{Code, KeyInfo, KeyName, Refusal};

use crate::Error;

/// Keys from files have no history.
const ONLY_VERSION: u32 = 1;

const LONGEST_TOKEN: usize = 1024;
const LONGEST_NAME: usize = 128;

/// The one thing that a key is held for. A key that both signed and agreed would let whoever may
/// do one learn about the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Signing, and verifying.
    Sign,
    /// Key agreement.
    Agree,
    /// Decrypting, and encrypting.
    Decrypt,
}

impl Purpose {
    /// The operation that it is named after.
    pub fn operation(self) -> Operation {
        match self {
            Self::Sign => Operation::Sign,
            Self::Agree => Operation::Agree,
            Self::Decrypt => Operation::Decrypt,
        }
    }

    fn allows(self, operation: Operation) -> bool {
        match operation {
            Operation::PublicKey => true,
            Operation::Verify => self == Self::Sign,
            Operation::Encrypt => self == Self::Decrypt,
            _ => operation == self.operation(),
        }
    }
}

/// Keys by name.
#[derive(Default)]
pub struct Keyring {
    by_name: HashMap<String, (Key, Purpose)>,
    /// So that no key gains a second purpose under another name. A SEC 1 point counts by its x,
    /// since its negative agrees on the same secrets.
    purposes: HashMap<Vec<u8>, Purpose>,
}

impl Keyring {
    /// Adds a key. A public one can only verify or encrypt.
    pub fn add(&mut self, name: &str, key: Key, purpose: Purpose) -> Result<(), Error> {
        let allowed = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
        if name.is_empty() || name.len() > LONGEST_NAME || !name.chars().all(allowed) {
            let rule =
                format!("1 to {LONGEST_NAME} letters, digits, dots, hyphens and underscores");
            return Err(Error(format!("the key name {name:?} is not {rule}")));
        }
        if self.by_name.contains_key(name) {
            return Err(Error(format!("two keys are named {name:?}")));
        }
        let (key_type, operation) = (key.key_type(), purpose.operation());
        if key_type.scheme_for(operation).is_none() {
            return Err(Error(format!(
                "{name:?} is a {key_type} key, and no scheme lets it {operation}"
            )));
        }
        let point = key.public_key().as_bytes();
        let x = match key.public_key().rsa() {
            Some(key) => key.modulus(),
            None => point.get(1..=Curve::of(key_type).width).unwrap_or(point),
        };
        if *self.purposes.entry(x.into()).or_insert(purpose) != purpose {
            return Err(Error(format!(
                "{name:?} is already held for another purpose, and a key has one"
            )));
        }
        self.by_name.insert(name.into(), (key, purpose));
        Ok(())
    }

    /// The usual scheme of each key.
    pub fn schemes(&self) -> impl Iterator<Item = Scheme> {
        self.by_name
            .values()
            .filter_map(|(key, purpose)| key.key_type().scheme_for(purpose.operation()))
    }

    /// The key, if the operation serves its purpose.
    fn usable(&self, name: &KeyName, operation: Operation) -> Result<Key, Refusal> {
        let (key, purpose) = self.get(name)?;
        let refuse = || {
            Refusal::new(
                Code::Forbidden,
                format!("the key {name:?} may only {}", purpose.operation()),
            )
        };
        purpose.allows(operation).then(|| key.clone()).ok_or_else(refuse)
    }

    fn get(&self, key: &KeyName) -> Result<&(Key, Purpose), Refusal> {
        let found = self.by_name.get(key.name()).filter(|_| key.version() <= ONLY_VERSION);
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
        Ok(KeyInfo::new(ONLY_VERSION, self.keyring.get(key)?.0.public_key().clone()))
    }

    /// `alone` says that the calling thread has nothing else of this caller's to do.
    pub(crate) fn submit(
        &self,
        caller: Caller,
        batch: Batch<KeyName>,
        alone: bool,
    ) -> Result<Accepted, Refusal> {
        let (request, names) = batch.into_parts();
        if matches!(names, KeySet::PerItem(_)) && request.operation.uses_private_keys() {
            return Err(Refusal::new(
                Code::Unsupported,
                "a server takes no private key in a batch",
            ));
        }
        let keys = names.try_map(|name| self.keyring.usable(name, request.operation))?;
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
