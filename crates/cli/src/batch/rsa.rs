//! What rows of RSA have that others lack.

use warpseal::{Hash, KeyType, Operation, PrivateKey, PublicKey, SaltLength, Scheme, Status};

use super::Task;
use super::fields::Field;
use super::input::read_hash;
use super::row::Row;
use crate::padding::{Padding, has_masks};

/// The settings that rows must share to be in one batch.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Settings {
    pub padding: Padding,
    pub oaep_hash: Option<Hash>,
}

impl Settings {
    pub fn read(task: &Task, row: &Row<'_>) -> Result<Self, String> {
        let (scheme, mut padding) = (task.scheme, task.padding);
        if !has_masks(scheme) || task.operation == Operation::PublicKey {
            return Ok(Self::default());
        }
        if let Some(length) = row.word(Field::SaltLength)?.filter(|_| scheme == Scheme::RsaPss) {
            let length = length.parse().map_err(|why| format!("salt_length: {why}"))?;
            let digest_len = read_hash(task, row)?.digest_len().unwrap_or_default() as u16;
            let in_bytes =
                |it| if it == SaltLength::Digest { SaltLength::Bytes(digest_len) } else { it };
            if in_bytes(*padding.salt_length.get_or_insert(length)) != in_bytes(length) {
                return Err(Field::SaltLength.contradicts_flag());
            }
        }
        if let Some(name) = row.text(Field::Mgf1Hash)? {
            let hash = name.parse().and_then(|hash| scheme.check_hash(hash, true).map(|()| hash));
            let hash = hash.map_err(|why| format!("mgf1_hash: {why}"))?;
            if *padding.mgf1_hash.get_or_insert(hash) != hash {
                return Err(Field::Mgf1Hash.contradicts_flag());
            }
        }
        if task.operation == Operation::Sign && padding.mgf1_hash == Some(Hash::Sha1) {
            return Err("sha1 is broken, and offered only to verify".into());
        }
        let oaep_hash = (scheme == Scheme::RsaOaep).then(|| read_hash(task, row)).transpose()?;
        Ok(Self { padding, oaep_hash })
    }
}

/// Why an item with this key of its own failed, in more words than its status has.
pub fn explain(key: &[u8], status: Status) -> String {
    let cause = match status {
        Status::InvalidPrivateKey => {
            PrivateKey::from_bytes(KeyType::Rsa, key).err().map(|why| format!("private_key: {why}"))
        }
        Status::InvalidPublicKey => {
            PublicKey::from_bytes(KeyType::Rsa, key).err().map(|why| format!("public_key: {why}"))
        }
        Status::MalformedSignature => Some("signature is not as long as the key's modulus".into()),
        Status::InvalidMessage => Some("plaintext is too long for the key and the hash".into()),
        _ => None,
    };
    cause.unwrap_or_else(|| status.to_string())
}
