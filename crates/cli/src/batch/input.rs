//! What a row signs or verifies: its message or its digest.

use warpseal::{Hash, Operation, PublicKey, Scheme};
use warpseal_core::sm2;

use super::Task;
use super::row::Row;

/// A longer message is hashed here, so that any chunk of rows fits a server's frame.
const LONGEST_MESSAGE: usize = 1024;

pub struct Input {
    pub hash: Hash,
    pub hashed: bool,
    pub bytes: Vec<u8>,
    /// For SM2's messages.
    pub user_id: Option<Vec<u8>>,
}

impl Input {
    /// `signer` is asked only if a digest that covers the key must be made here.
    pub fn read(
        task: &Task,
        row: &Row<'_>,
        signer: impl FnOnce() -> Result<PublicKey, String>,
    ) -> Result<Self, String> {
        let (scheme, text) = (task.scheme, |error: warpseal::Error| error.to_string());
        let (hash, user_id) = (read_hash(task, row)?, read_user_id(task, row)?);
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
                true => scheme.hasher(hash, &signer()?, user_id.as_deref()),
                false => hash.hasher(),
            };
            let mut hasher = hasher.map_err(text)?;
            hasher.update(message);
            Ok::<_, String>(hasher.finish())
        };
        let digest = match (message, row.bytes("digest", task.encoding)?) {
            (None, None) => return Err("there is no message, text or digest".into()),
            (Some(bytes), None) if travels(&bytes) => {
                return Ok(Self { hash, hashed: false, bytes, user_id });
            }
            (Some(message), None) => digest_of(&message)?,
            (Some(message), Some(digest)) if hash == Hash::None => match whole && message != digest
            {
                true => return Err("message and digest differ; give one".into()),
                false => digest,
            },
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
        Self::of_digest(hash, digest, whole)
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
                Ok(Self { hash, hashed: true, bytes, user_id: None })
            }
        }
    }
}

fn read_hash(task: &Task, row: &Row<'_>) -> Result<Hash, String> {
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

fn read_user_id(task: &Task, row: &Row<'_>) -> Result<Option<Vec<u8>>, String> {
    if task.scheme != Scheme::Sm2 {
        return Ok(None);
    }
    let usual = || task.sm2_id.as_ref().map_or(sm2::DEFAULT_ID, String::as_bytes).to_vec();
    let id = row.bytes("sm2_id", task.encoding)?.unwrap_or_else(usual);
    match id.len() {
        ..=sm2::LONGEST_ID => Ok(Some(id)),
        _ => Err(format!("sm2_id has more than {} bytes", sm2::LONGEST_ID)),
    }
}
