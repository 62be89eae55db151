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
    /// `signer` is asked only if a digest that covers the key must be made here.
    pub fn read(
        &mut self,
        task: &Task,
        row: &Row<'_>,
        context: Option<&[u8]>,
        signer: impl FnOnce() -> Result<PublicKey, String>,
    ) -> Result<Hashing, String> {
        let (scheme, text) = (task.scheme, |error: Error| error.to_string());
        let (hash, Self { bytes, given }) = (read_hash(task, row)?, self);
        let has_message = read_message(task, row, bytes)?;
        let whole = scheme.signs_whole_messages();
        let travels = |message: &[u8]| match whole {
            true => hash == Hash::None,
            false => hash != Hash::None && message.len() <= LONGEST_MESSAGE,
        };
        let digest_of = |message: &[u8]| {
            let hasher = match scheme.hashes_public_key() && !whole {
                true => scheme.hasher(hash, &signer()?, context),
                false => hash.hasher(),
            };
            let mut hasher = hasher.map_err(text)?;
            hasher.update(message);
            Ok::<_, String>(hasher.finish())
        };
        match (has_message, row.bytes(Field::Digest, task.encoding, given)?) {
            (false, false) => return Err("there is no message, text or digest".into()),
            (true, false) if travels(bytes) => return Ok(Hashing { hash, hashed: false }),
            (true, false) => given.set(&digest_of(bytes)?),
            (true, true) if hash == Hash::None && **bytes != **given => {
                return Err("message and digest differ, and the hash is none; give one".into());
            }
            (true, true) if hash == Hash::None => {}
            (true, true) => {
                if digest_of(bytes)? != **given {
                    return Err(format!(
                        "digest is not the {hash} hash of the message; give one of them"
                    ));
                }
            }
            (false, true) => {}
        }
        check_digest(hash, given)?;
        std::mem::swap(bytes, given);
        // Only the leftmost bytes count, and a longer digest need not travel.
        bytes.truncate(if whole { usize::MAX } else { LONGEST_MESSAGE });
        Ok(Hashing { hash, hashed: true })
    }
}

pub fn read_hash(task: &Task, row: &Row<'_>) -> Result<Hash, String> {
    let hash = match row.text(Field::Hash)? {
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

/// Reads SM2's user id, Ed25519's context or OAEP's label, and tells whether the scheme has one.
pub fn read_context(task: &Task, row: &Row<'_>, context: &mut Buffer) -> Result<bool, String> {
    let scheme = task.scheme;
    let (field, flag) = match scheme.algorithm() {
        Algorithm::Sm2 => (Field::Sm2Id, &task.sm2_id),
        Algorithm::Ed25519 => (Field::Context, &task.context),
        _ if scheme == Scheme::RsaOaep => (Field::OaepLabel, &task.oaep_label),
        _ => return Ok(false),
    };
    if !row.bytes(field, task.encoding, context)? {
        context.set(flag.as_ref().map_or(scheme.default_context(), String::as_bytes));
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
