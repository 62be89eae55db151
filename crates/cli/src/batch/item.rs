//! What a row asks for, read from its fields.

use warpseal::{Hash, Key, Operation};
use warpseal_core::Curve;
use zeroize::Zeroizing;

use super::Task;
use super::row::Row;
use crate::signatures::{fixed_len, guess_format};

/// A longer message is hashed here, so that any chunk of rows fits a server's frame.
const LONGEST_MESSAGE: usize = 1024;

#[derive(Default)]
pub struct Item {
    pub input: Option<Input>,
    /// In the fixed format.
    pub signature: Vec<u8>,
    /// Raw.
    pub peer: Zeroizing<Vec<u8>>,
    /// Raw; empty if the command has a key.
    pub key: Zeroizing<Vec<u8>>,
}

pub struct Input {
    pub hash: Hash,
    pub hashed: bool,
    pub bytes: Vec<u8>,
}

impl Item {
    pub fn read(task: &Task, row: &Row<'_>, needs_key: bool) -> Result<Self, String> {
        let mut item = Self::default();
        if task.operation == Operation::Agree {
            item.peer = read_key(task, row, "peer_public_key")?;
        } else if task.operation != Operation::PublicKey {
            item.input = Some(read_input(task, row)?);
        }
        if task.operation == Operation::Verify {
            item.signature = read_signature(task, row)?;
        }
        if needs_key {
            let name =
                if task.operation == Operation::Verify { "public_key" } else { "private_key" };
            item.key = read_key(task, row, name)?;
        }
        Ok(item)
    }
}

fn read_input(task: &Task, row: &Row<'_>) -> Result<Input, String> {
    let hash = match row.text("hash")? {
        Some(name) => name.parse().map_err(|error: warpseal::Error| error.to_string())?,
        None => task.hash.unwrap_or(task.scheme.default_hash()),
    };
    if hash == Hash::Sha1 && task.operation == Operation::Sign {
        return Err("sha1 is broken, and offered only to verify".into());
    }
    let message = match (row.bytes("message", task.encoding)?, row.text("text")?) {
        (Some(message), Some(text)) if message != text.as_bytes() => {
            return Err("message and text differ; give one".into());
        }
        (message, text) => message.or(text.map(|text| text.into_owned().into_bytes())),
    };
    let hash_of = |message: &[u8]| hash.digest(message).map_err(|error| error.to_string());
    let digest = match (message, row.bytes("digest", task.encoding)?) {
        (None, None) => return Err("there is no message, text or digest".into()),
        (Some(bytes), None) if bytes.len() <= LONGEST_MESSAGE && hash != Hash::None => {
            return Ok(Input { hash, hashed: false, bytes });
        }
        (Some(message), None) => hash_of(&message)?,
        (Some(message), Some(digest)) if hash != Hash::None && hash_of(&message)? != digest => {
            return Err(format!("digest is not the {hash} hash of the message; give one of them"));
        }
        (_, Some(digest)) => digest,
    };
    match hash.digest_len() {
        Some(len) if len != digest.len() => Err(format!(
            "digest has {} bytes, but a {hash} digest has {len}; name its hash",
            digest.len()
        )),
        _ if digest.is_empty() => Err("digest is empty".into()),
        // Only the leftmost bytes count, and a longer digest need not travel.
        _ => Ok(Input {
            hash,
            hashed: true,
            bytes: digest[..digest.len().min(LONGEST_MESSAGE)].into(),
        }),
    }
}

fn read_signature(task: &Task, row: &Row<'_>) -> Result<Vec<u8>, String> {
    let signature = row.bytes("signature", task.encoding)?.ok_or("there is no signature")?;
    let format = task.signature_format.unwrap_or(guess_format(task.scheme, &signature));
    let mut fixed = vec![0; fixed_len(task.scheme)];
    match (format.decode(&signature, &mut fixed), task.signature_format) {
        (Ok(()), _) => Ok(fixed),
        (Err(_), Some(format)) => Err(format!("signature is not in the {format} format")),
        (Err(_), None) => {
            Err(format!("signature is neither {} bytes long nor strict DER", fixed.len()))
        }
    }
}

/// Whether a raw key is valid is for the engine to say.
fn read_key(task: &Task, row: &Row<'_>, name: &str) -> Result<Zeroizing<Vec<u8>>, String> {
    let (key_type, private) = (task.scheme.key_type(), name == "private_key");
    let key = row.bytes(name, task.encoding)?.ok_or_else(|| format!("there is no {name}"))?;
    let (key, curve) = (Zeroizing::new(key), Curve::of(key_type));
    match private {
        true if key.len() == curve.width => return Ok(key),
        false if curve.is_point_encoding(&key) => return Ok(key),
        _ if key.first() == Some(&0x30) && key.len() > curve.width => {}
        true => return Err(format!("{name} has {} bytes, not {}", key.len(), curve.width)),
        false => {
            return Err(format!(
                "{name} is neither a SEC 1 point of {key_type} nor SubjectPublicKeyInfo DER"
            ));
        }
    }
    match Key::parse(&key).map_err(|error| format!("{name}: {error}"))? {
        other if other.key_type() != key_type => {
            Err(format!("{name} is a {} key", other.key_type()))
        }
        Key::Private(key) if private => Ok(Zeroizing::new(key.danger_secret_bytes().into())),
        Key::Public(key) if !private => Ok(Zeroizing::new(key.as_bytes().into())),
        _ => Err(format!("{name} holds the other half of a key")),
    }
}
