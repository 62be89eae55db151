//! The keys of a file that may hold several.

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
            key,
        }
    }

    pub(super) fn in_set(self) -> Self {
        Self { is_in_set: true, ..self }
    }
}

pub(super) fn alone(key: Result<Key, Error>) -> Found {
    Ok(vec![KeyEntry::new(key?, None)])
}

/// Passes over the keys that cannot be read. If none can, the first one's reason is the file's.
pub(super) fn readable(
    what: &str,
    all: impl IntoIterator<Item = Result<KeyEntry, Error>>,
) -> Found {
    let (mut entries, mut failure) = (Vec::new(), None);
    for entry in all {
        match entry {
            Ok(entry) => entries.push(entry),
            Err(error) => _ = failure.get_or_insert(error),
        }
    }
    match entries.is_empty() {
        true => Err(failure.unwrap_or_else(|| invalid(format!("{what} holds no key")))),
        false => Ok(entries),
    }
}
