//! What a row signs or verifies: its message or its digest.

use warpseal::{Error, Hash, Operation, PublicKey, Scheme};
use warpseal_core::Algorithm;

use super::Task;
use super::buffer::Buffer;
use super::fields::Field;
use super::row::Row;

/// A longer message is hashed here, where the scheme allows, and need not travel.
const LONGEST_MESSAGE: usize = 1024;

#[derive(Default)]
pub struct Input {
    pub bytes: Buffer,
    /// The digest that the row gives.
    given: Buffer,
}

/// What the bytes of an input are.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Hashing {
    pub hash: Hash,
    pub hashed: bool,
}

impl Input {
    /// `signers` gives the keys that the row may be under. It is asked only if a digest that covers
    /// the key must be made here.
    pub fn read(
        &mut self,
        task: &Task,
        row: &Row<'_>,
        context: Option<&[u8]>,
        signers: impl FnOnce() -> Result<Vec<PublicKey>, String>,
    ) -> Result<Hashing, String> {
        let (scheme, text) = (task.scheme, |error: Error| error.to_string());
        let (hash, Self { bytes, given }) = (read_hash(task, row)?, self);
        let has_message = read_message(task, row, bytes)?;
        let has_digest = row.bytes(Field::Digest, task.encoding, given)?;
        let whole = scheme.signs_whole_messages();
        let lacks_hash =
            task.operation == Operation::Recover && task.hash.is_none() && !row.has(Field::Hash);
        let as_message = Ok(Hashing { hash, hashed: false });
        match (has_message, has_digest) {
            (false, false) => return Err("there is no message, text or digest".into()),
            (false, true) if task.sm2_id.is_some() => {
                return Err("--sm2-id goes with a message; a digest covers some id already".into());
            }
            (false, true) => {}
            (true, false) if lacks_hash => return Err(Scheme::hash_to_recover("--hash ")),
            // A signature covers only the start of a digest, so a message must never pass for one.
            (true, _) if hash == Hash::None && !whole => {
                return Err("a message needs a hash other than none".into());
            }
            (true, true) if hash == Hash::None && **bytes != **given => {
                return Err("message and digest differ, and the hash is none; give one".into());
            }
            (true, _) if hash == Hash::None => return as_message,
            (true, false) if !whole && bytes.len() <= LONGEST_MESSAGE => return as_message,
            (true, _) => {
                let hashers: Result<Vec<_>, _> = match scheme.hashes_public_key() && !whole {
                    true => {
                        signers()?.iter().map(|key| scheme.hasher(hash, key, context)).collect()
                    }
                    false => hash.hasher().map(|hasher| vec![hasher]),
                };
                let hashers = hashers.map_err(text)?;
                // Under several versions of a key, the server makes the digest for each.
                let travels = hashers.len() > 1;
                let mut digests = hashers.into_iter().map(|mut hasher| {
                    hasher.update(bytes);
                    hasher.finish()
                });
                if has_digest && !digests.any(|digest| digest == **given) {
                    return Err(match lacks_hash {
                        true => Scheme::hash_to_recover("--hash "),
                        false => format!(
                            "digest is not the {hash} hash of the message; give one of them"
                        ),
                    });
                } else if travels {
                    return as_message;
                } else if !has_digest {
                    given.set(&digests.next().unwrap_or_default());
                }
            }
        }
        check_digest(hash, given)?;
        std::mem::swap(bytes, given);
        // Only the leftmost bytes count, and a longer digest need not travel.
        bytes.truncate(if whole { usize::MAX } else { LONGEST_MESSAGE });
        Ok(Hashing { hash, hashed: true })
    }
}

/// A row may choose its hash only where no flag did, and never one that lets signatures be forged.
pub fn read_hash(task: &Task, row: &Row<'_>) -> Result<Hash, String> {
    let (usual, text) = (task.usual_hash(), |error: Error| error.to_string());
    let hash = row.text(Field::Hash)?.map_or(Ok(usual), |name| name.parse()).map_err(text)?;
    task.scheme.check_hash(hash, true).map_err(text)?;
    match hash {
        Hash::Sha1 if task.operation == Operation::Sign => {
            Err("sha1 is broken, and offered only to verify".into())
        }
        _ if hash == usual => Ok(hash),
        _ if task.hash.is_some() => Err(format!("hash is {hash}, but --hash is {usual}")),
        _ if task.operation.has_signatures() && !task.scheme.data_may_choose(hash) => {
            Err(format!("a row cannot choose the hash {hash}; it counts only with --hash {hash}"))
        }
        _ => Ok(hash),
    }
}

/// The field of SM2's user id, Ed25519's context or OAEP's label, and the flag of the same name.
pub fn context_field(task: &Task) -> Option<(Field, Option<&str>)> {
    match task.scheme.algorithm() {
        Algorithm::Sm2 => Some((Field::Sm2Id, task.sm2_id.as_deref())),
        Algorithm::Ed25519 => Some((Field::Context, task.context.as_deref())),
        _ if task.scheme == Scheme::RsaOaep => Some((Field::OaepLabel, task.oaep_label.as_deref())),
        _ => None,
    }
}

/// Reads that field, and tells whether the scheme has one.
pub fn read_context(task: &Task, row: &Row<'_>, context: &mut Buffer) -> Result<bool, String> {
    let scheme = task.scheme;
    let Some((field, flag)) = context_field(task) else { return Ok(false) };
    match (row.bytes(field, task.encoding, context)?, flag.map(str::as_bytes)) {
        (true, Some(flag)) if **context != *flag => return Err(field.contradicts_flag()),
        (true, _) => {}
        (false, flag) => context.set(flag.unwrap_or(scheme.default_context())),
    }
    if context.is_empty() && scheme == Scheme::Ed25519 {
        return Ok(false);
    }
    match scheme.check_context(context.len()) {
        Ok(()) => Ok(true),
        Err(Error::InvalidBatch(why)) => Err(why),
        Err(other) => Err(other.to_string()),
    }
}

/// Tells whether there is one.
fn read_message(task: &Task, row: &Row<'_>, message: &mut Buffer) -> Result<bool, String> {
    match (row.bytes(Field::Message, task.encoding, message)?, row.text(Field::Text)?) {
        (true, Some(text)) if **message != *text.as_bytes() => {
            Err("message and text differ; give one".into())
        }
        (false, Some(text)) => {
            message.set(text.as_bytes());
            Ok(true)
        }
        (has_message, _) => Ok(has_message),
    }
}

fn check_digest(hash: Hash, digest: &[u8]) -> Result<(), String> {
    match hash.digest_len() {
        Some(len) if len != digest.len() => Err(format!(
            "digest has {} bytes, but a {hash} digest has {len}; name its hash",
            digest.len()
        )),
        _ if digest.is_empty() => Err("digest is empty".into()),
        _ => Ok(()),
    }
}
