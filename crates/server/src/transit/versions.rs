//! Which version of the path's key each item uses.

use warpseal::{Keys, Operation, PublicKey};
use warpseal_wire::{Code, KeyName};

use super::call::Call;
use super::failure::Failure;
use super::items::Items;
use super::json::{self, Object};
use crate::service::KeyFacts;

/// The limit on refused versions in one request, since each may cost a store lookup.
const MOST_REFUSED_VERSIONS: usize = 16;

/// The request's `key_version`. An item may name one where the request does not, or repeat it.
#[derive(Clone, Copy)]
pub(super) struct Requested(Option<u32>);

/// Bytes that came as `vault:vN:` and Base64.
pub(super) struct Versioned {
    pub version: u32,
    pub bytes: Vec<u8>,
}

/// The versions that the caller may use, in ascending order. Every item that has not failed has one.
pub(super) struct Versions(Vec<Version>);

pub(super) struct Version {
    number: u32,
    /// The number as results write it.
    pub digits: String,
    public_key: Option<PublicKey>,
}

impl Requested {
    pub fn read(object: &Object<'_>) -> Result<Self, String> {
        Ok(Self(object.number("key_version")?.filter(|version| *version > 0)))
    }

    /// 0 stands for the latest.
    pub fn or_latest(self) -> u32 {
        self.0.unwrap_or(0)
    }

    /// The version that the item or the request names.
    pub fn of(self, item: &Object<'_>) -> Result<Option<u32>, String> {
        match (Self::read(item)?.0, self.0) {
            (Some(own), Some(common)) if own != common => {
                Err(format!("the item's key_version is {own}, and the request's is {common}"))
            }
            (own, common) => Ok(own.or(common)),
        }
    }

    /// Reads a signature or a ciphertext, whose prefix must agree with any `key_version`, and may
    /// be left out beside one.
    pub fn versioned(self, item: &Object<'_>, name: &str) -> Result<Versioned, String> {
        Versioned::read(item, name, self.of(item)?)
    }
}

impl Versioned {
    /// Reads a ciphertext whose prefix alone names its version.
    pub fn prefixed(item: &Object<'_>, name: &str) -> Result<Self, String> {
        Self::read(item, name, None)
    }

    fn read(item: &Object<'_>, name: &str, named: Option<u32>) -> Result<Self, String> {
        let text = item.word(name)?.ok_or_else(|| format!("there is no {name}"))?;
        let (prefix, rest) = split_prefix(&text);
        let version = match (prefix, named) {
            (Some(found), Some(due)) if found != due => {
                return Err(format!("{name} is of version {found}, and key_version is {due}"));
            }
            (Some(version), _) | (None, Some(version)) => version,
            (None, None) => return Err(format!("{name} does not begin with vault:vN:")),
        };
        Ok(Self { version, bytes: json::decode(name, rest)? })
    }

    /// For a key that the caller brings, which has no versions. Any prefix is dropped.
    pub fn under_given_key(item: &Object<'_>, name: &str) -> Result<Self, String> {
        let text = item.word(name)?.ok_or_else(|| format!("there is no {name}"))?;
        Ok(Self { version: 0, bytes: json::decode(name, split_prefix(&text).1)? })
    }
}

fn split_prefix(text: &str) -> (Option<u32>, &str) {
    let parts = text.strip_prefix("vault:v").and_then(|rest| rest.split_once(':'));
    match parts.map(|(version, rest)| (version.parse(), rest)) {
        Some((Ok(version @ 1..), rest)) => (Some(version), rest),
        _ => (None, text),
    }
}

impl Versions {
    /// Looks up each version that an item names, other than `known`. Items whose version is refused
    /// fail.
    pub async fn find<T>(
        call: &Call<'_>,
        (operation, known): (Operation, KeyFacts),
        items: &mut Items<'_, T>,
        version_of: impl Fn(&T) -> u32,
    ) -> Result<Self, Failure> {
        let (mut found, mut refused) = (Self(vec![known.into()]), Vec::<(u32, String)>::new());
        for item in items.all_mut() {
            let Ok(version) = item.as_ref().map(&version_of) else { continue };
            let Err(ordinal) = found.search(version) else { continue };
            if let Some((_, why)) = refused.iter().find(|(known, _)| *known == version) {
                *item = Err(why.clone());
            } else if refused.len() == MOST_REFUSED_VERSIONS {
                *item = Err("earlier items name too many versions that are refused".into());
            } else {
                match call.key(version, operation).await {
                    Ok(key) => found.0.insert(ordinal, key.into()),
                    Err(it) if matches!(it.refusal.code, Code::UnknownKey | Code::Forbidden) => {
                        *item = Err(it.refusal.message.clone());
                        refused.push((version, it.refusal.message));
                    }
                    Err(failure) => return Err(failure),
                }
            }
        }
        Ok(found)
    }

    /// The version of an item that has not failed.
    pub fn get(&self, version: u32) -> &Version {
        &self.0[self.index(version)]
    }

    /// The keys of a batch whose items have these versions. Every version is explicit, never 0, so
    /// the service tries no other.
    pub fn keys(
        &self,
        call: &Call<'_>,
        versions: impl Iterator<Item = u32> + Clone,
    ) -> Keys<KeyName> {
        let mut others = versions.clone();
        // Only a batch with one key can be merged with those of other connections.
        if let Some(first) = others.next().filter(|first| others.all(|other| other == *first)) {
            return Keys::one(call.key_name(first));
        }
        self.indexed(call, versions)
    }

    /// As [`keys`](Self::keys), with an index for each item, which also says how many there are.
    pub fn indexed(&self, call: &Call<'_>, versions: impl Iterator<Item = u32>) -> Keys<KeyName> {
        let indices = Vec::from_iter(versions.map(|version| self.index(version) as u32));
        Keys::indexed(self.0.iter().map(|version| call.key_name(version.number)), indices)
    }

    fn index(&self, version: u32) -> usize {
        self.search(version).expect("an item whose version was not found has failed")
    }

    fn search(&self, version: u32) -> Result<usize, usize> {
        self.0.binary_search_by_key(&version, |known| known.number)
    }
}

impl Version {
    /// Its raw public key, which is empty for a symmetric key.
    pub fn public_key(&self) -> &[u8] {
        self.public_key.as_ref().map_or(&[], PublicKey::as_bytes)
    }
}

impl From<KeyFacts> for Version {
    fn from(KeyFacts { version, public_key, .. }: KeyFacts) -> Self {
        Self { number: version, digits: version.to_string(), public_key }
    }
}
