//! The keys of a file that may hold several.

use std::sync::Arc;

use super::refusals::invalid;
use crate::{Error, Key, Operation};

/// One key of a file, with what the file says about it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KeyEntry {
    /// The key. It keeps the restrictions that its file states.
    pub key: Key,
    /// A JWK's `kid`, an alias in PKCS#12, an OpenSSH comment, or a certificate's subject.
    pub id: Option<String>,
    /// A JWK's `alg`.
    pub algorithm: Option<String>,
    /// False if a JWK's `use` or `key_ops` rules out verifying.
    pub may_verify: bool,
    /// Whether its file is a list of signers who count alike: a JWK set, or lines of OpenSSH keys.
    /// A bundle of certificates is none, since it may hold their issuers too.
    pub is_in_set: bool,
    /// The keys of the same file that cannot be read.
    pub unread: Arc<[UnreadKey]>,
    /// Whether it was a JWK, whose `id` is a `kid`.
    pub(crate) is_jwk: bool,
    /// Whether it is only the first of several PEM blocks of its kind.
    pub(crate) is_first_block: bool,
}

/// A key that was passed over.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct UnreadKey {
    /// Its `kid`, if it has one.
    pub id: Option<String>,
    /// Why it cannot be read.
    pub why: Error,
}

/// The keys of a file, of which there is at least one, or why it is refused.
pub(super) type Found = Result<Vec<KeyEntry>, Error>;

impl KeyEntry {
    pub(super) fn new(key: Key, id: Option<String>) -> Self {
        let limits = key.public_key().limits();
        let usage = limits.and_then(|it| it.usage.as_ref());
        Self {
            id: id.filter(|id| !id.is_empty()),
            algorithm: usage.and_then(|it| it.alg.clone()),
            may_verify: usage.is_none_or(|it| it.allows(Operation::Verify)),
            is_in_set: false,
            unread: Arc::default(),
            is_jwk: false,
            is_first_block: false,
            key,
        }
    }

    pub(super) fn in_set(self) -> Self {
        Self { is_in_set: true, ..self }
    }

    /// Fails if the file may have meant a key that cannot be read. Only a set lists keys that are
    /// alike: what is left of a bundle may be the key of an issuer.
    #[doc(hidden)]
    pub fn check_unrivalled(&self) -> Result<(), Error> {
        match self.unread.first().filter(|_| !self.is_in_set) {
            Some(other) => {
                Err(invalid(format!("one of the file's keys cannot be read: {}", other.why)))
            }
            None => Ok(()),
        }
    }
}

impl From<Key> for KeyEntry {
    fn from(key: Key) -> Self {
        Self::new(key, None)
    }
}

impl From<Error> for UnreadKey {
    fn from(why: Error) -> Self {
        Self { id: None, why }
    }
}

pub(super) fn alone(key: Result<Key, Error>) -> Found {
    Ok(vec![key?.into()])
}

/// Passes over the keys that cannot be read. If none can, the first one's reason is the file's.
pub(super) fn readable(
    what: &str,
    all: impl IntoIterator<Item = Result<KeyEntry, impl Into<UnreadKey>>>,
) -> Found {
    let (mut entries, mut unread) = (Vec::new(), Vec::new());
    for entry in all {
        match entry {
            Ok(entry) => entries.push(entry),
            Err(failure) => unread.push(failure.into()),
        }
    }
    let unread: Arc<[UnreadKey]> = unread.into();
    entries.iter_mut().for_each(|entry| entry.unread = unread.clone());
    match (entries.is_empty(), unread.first()) {
        (false, _) => Ok(entries),
        (true, Some(first)) => Err(first.why.clone()),
        (true, None) => Err(invalid(format!("{what} holds no key"))),
    }
}
