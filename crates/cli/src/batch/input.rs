//! What a row signs or verifies: its message or its digest.

use warpseal::{Error, Hash, Operation, PublicKey, Scheme};
use warpseal_core::Algorithm;

use super::Task;
use super::row::Row;

/// A longer message is hashed here, where the scheme allows, and need not travel.
const LONGEST_MESSAGE: usize = 1024;

pub struct Input {
    pub hash: Hash,
    pub hashed: bool,
    pub bytes: Vec<u8>,
    /// The user id of SM2's messages, or the context of Ed25519's variants.
    pub context: Option<Vec<u8>>,
}

impl Input {
    /// `signer` is asked only if a digest that covers the key must be made here.
    pub fn read(
        task: &Task,
        row: &Row<'_>,
        signer: impl FnOnce() -> Result<PublicKey, String>,
    ) -> Result<Self, String> {
        let (scheme, text) = (task.scheme, |error: Error| error.to_string());
        let (hash, context) = (read_hash(task, row)?, read_context(task, row)?);
        let message = match (row.bytes("message", task.encoding)?, row.text("text")?) {
            (Some(message), Some(text)) if message != text.as_bytes() => {
                return Err("message and text differ; give one".into());
            }
            (message, text) => message.or(text.map(|text| text.into_owned().into_bytes())),
        };
        let whole = scheme.signs_whole_messages();
        let travels = |message: &[u8]| match whole {
            true => hash == Hash::None,
            false => hash != Hash::None && message.len() <= LONGEST_MESSAGE,
        };
        let digest_of = |message: &[u8]| {
            let hasher = match scheme.hashes_public_key() && !whole {
                true => scheme.hasher(hash, &signer()?, context.as_deref()),
                false => hash.hasher(),
            };
            let mut hasher = hasher.map_err(text)?;
            hasher.update(message);
            Ok::<_, String>(hasher.finish())
        };
        let digest = match (message, row.bytes("digest", task.encoding)?) {
            (None, None) => return Err("there is no message, text or digest".into()),
            (Some(bytes), None) if travels(&bytes) => {
                return Ok(Self { hash, hashed: false, bytes, context });
            }
            (Some(message), None) => digest_of(&message)?,
            (Some(message), Some(digest)) if hash == Hash::None && message != digest => {
                return Err("message and digest differ, and the hash is none; give one".into());
            }
            (Some(_), Some(digest)) if hash == Hash::None => digest,
            (Some(message), Some(digest)) => match digest_of(&message)? == digest {
                true => digest,
                false => {
                    return Err(format!(
                        "digest is not the {hash} hash of the message; give one of them"
                    ));
                }
            },
            (None, Some(digest)) => digest,
        };
        Ok(Self { context: context.filter(|_| whole), ..Self::of_digest(hash, digest, whole)? })
    }

    fn of_digest(hash: Hash, mut bytes: Vec<u8>, whole: bool) -> Result<Self, String> {
        match hash.digest_len() {
            Some(len) if len != bytes.len() => Err(format!(
                "digest has {} bytes, but a {hash} digest has {len}; name its hash",
                bytes.len()
            )),
            _ if bytes.is_empty() => Err("digest is empty".into()),
            _ => {
                // Only the leftmost bytes count, and a longer digest need not travel.
                bytes.truncate(if whole { usize::MAX } else { LONGEST_MESSAGE });
                Ok(Self { hash, hashed: true, bytes, context: None })
            }
        }
    }
}

pub fn read_hash(task: &Task, row: &Row<'_>) -> Result<Hash, String> {
    let hash = match row.text("hash")? {
        Some(name) => name.parse(),
        None => Ok(task.hash.unwrap_or(task.scheme.default_hash())),
    };
    match hash.and_then(|hash| task.scheme.check_hash(hash, true).map(|()| hash)) {
        Ok(Hash::Sha1) if task.operation == Operation::Sign => {
            Err("sha1 is broken, and offered only to verify".into())
        }
        checked => checked.map_err(|error| error.to_string()),
    }
}

pub fn read_context(task: &Task, row: &Row<'_>) -> Result<Option<Vec<u8>>, String> {
    let scheme = task.scheme;
    let (name, flag) = match scheme.algorithm() {
        Algorithm::Sm2 => ("sm2_id", &task.sm2_id),
        Algorithm::Ed25519 => ("context", &task.context),
        _ if scheme == Scheme::RsaOaep => ("oaep_label", &task.oaep_label),
        _ => return Ok(None),
    };
    let usual = || flag.as_ref().map_or(scheme.default_context(), String::as_bytes).to_vec();
    let context = row.bytes(name, task.encoding)?.unwrap_or_else(usual);
    match scheme.check_context(context.len()) {
        Ok(()) => Ok(Some(context)),
        Err(_) if context.is_empty() && !scheme.has_contexts() => Ok(None),
        Err(Error::InvalidBatch(why)) => Err(why),
        Err(other) => Err(other.to_string()),
    }
}
