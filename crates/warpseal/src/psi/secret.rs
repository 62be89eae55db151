//! What a requester keeps between its two steps.

use std::fmt;

use warpseal_core::{Column, Error, KeyType, PrivateKey};
use zeroize::Zeroizing;

use super::message::{Kind, Run};
use crate::recycle;

/// What a requester keeps until the response comes: its key for this run, and its items.
pub struct Secret {
    /// Gone once it is used.
    pub(super) key: Option<PrivateKey>,
    pub(super) run: Run,
    /// For each point of the request, the index of its item.
    pub(super) origins: Vec<u32>,
    pub(super) items: Column,
}

impl Secret {
    /// Its bytes, to be kept from everyone else and deleted after use. They hold the whole set.
    pub fn danger_to_bytes(&self) -> Result<Zeroizing<Vec<u8>>, Error> {
        let origins: Vec<_> = self.origins.iter().map(|index| index.to_le_bytes()).collect();
        let lengths = self.items.iter().map(|item| (item.len() as u64).to_le_bytes());
        let (key, lengths) = (self.key()?.danger_secret_bytes(), lengths.collect::<Vec<_>>());
        let parts = [key, origins.as_flattened(), lengths.as_flattened(), self.items.as_bytes()];
        Ok(Kind::Secret.seal(&self.run, &parts).into())
    }

    /// Takes back what [`danger_to_bytes`](Self::danger_to_bytes) gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let (kind, (run, [key, origins, lengths, items])) =
            (Kind::Secret, Kind::Secret.open(bytes)?);
        let key = PrivateKey::from_bytes(KeyType::P256, key).map_err(|_| kind.malformed())?;
        let lengths = kind.items(lengths)?.iter().map(|len| u64::from_le_bytes(*len) as usize);
        let items = Column::variable(lengths, recycle::secret(items.into()))
            .map_err(|_| kind.malformed())?;
        let origins: Vec<_> =
            kind.items(origins)?.iter().copied().map(u32::from_le_bytes).collect();
        if origins.iter().any(|index| *index as usize >= items.len()) {
            return Err(kind.malformed());
        }
        Ok(Self { key: Some(key), run, origins, items })
    }

    /// How many distinct items the request has.
    pub fn size(&self) -> usize {
        self.origins.len()
    }

    pub(super) fn key(&self) -> Result<&PrivateKey, Error> {
        let used = || Error::InvalidExchange("the secret is used up; make a new request".into());
        self.key.as_ref().ok_or_else(used)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secret").field("size", &self.size()).finish_non_exhaustive()
    }
}
