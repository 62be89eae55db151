//! The ciphertext of a symmetric key, and what it is bound to. Both are stored formats.
//!
//! A blob is a header and then the service's own ciphertext. The header is `WSK1`, the key's version
//! in four bytes, the length of its name in one, that name, and four bytes of SHA-256 of all that.
//! Those only tell a damaged blob from one whose key is gone; the cipher authenticates the header.

use std::fmt;

use aws_lc_rs::digest::{SHA256, digest};
use serde::de::{Deserializer as _, MapAccess, Visitor};
use warpseal_wire::KeyName;
use warpseal_wire::admin::check_name;

use super::failure::Failure;
use crate::http::json::Object;

const MAGIC: &[u8] = b"WSK1";
const CHECK_LEN: usize = 4;

/// The pairs of an `EncryptionContext`, sorted by name. No context is the same as an empty one.
#[derive(Default, PartialEq)]
pub(super) struct Context(Vec<(String, String)>);

/// `key` has its version, and a valid name.
pub(super) fn header(key: &KeyName) -> Vec<u8> {
    let name = key.name().as_bytes();
    let mut header = [MAGIC, &key.version().to_be_bytes(), &[name.len() as u8], name].concat();
    header.extend_from_slice(&digest(&SHA256, &header).as_ref()[..CHECK_LEN]);
    header
}

/// The key at its version, and the service's ciphertext.
pub(super) fn split(blob: &[u8]) -> Option<(KeyName, &[u8])> {
    let (version, rest) = blob.strip_prefix(MAGIC)?.split_first_chunk()?;
    let (len, rest) = rest.split_first()?;
    let name = str::from_utf8(rest.get(..usize::from(*len))?).ok()?;
    // Version 0 would have the service try them all.
    let version = Some(u32::from_be_bytes(*version)).filter(|version| *version > 0)?;
    let key = KeyName::new(check_name("key", name).ok().map(|()| name)?).with_version(version);
    let ciphertext = blob.strip_prefix(&header(&key)[..]).filter(|rest| !rest.is_empty())?;
    Some((key, ciphertext))
}

impl Context {
    pub fn read(body: &Object<'_>, member: &str) -> Result<Self, Failure> {
        let Some(raw) = body.raw(member)? else { return Ok(Self::default()) };
        let pairs = serde_json::Deserializer::from_str(raw).deserialize_map(Pairs);
        let mut pairs = pairs.map_err(|_| format!("{member} is not an object of strings"))?;
        pairs.sort();
        match pairs.windows(2).any(|two| two[0].0 == two[1].0) {
            true => Err(format!("{member} has a name twice").into()),
            false => Ok(Self(pairs)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The header, and each name and value behind its length. No two contexts give the same bytes.
    pub fn binding(&self, key: &KeyName) -> Vec<u8> {
        let mut bytes = header(key);
        for text in self.0.iter().flat_map(|(name, value)| [name, value]) {
            bytes.extend((text.len() as u32).to_be_bytes());
            bytes.extend_from_slice(text.as_bytes());
        }
        bytes
    }
}

/// Unlike a map, it keeps a name that comes twice.
struct Pairs;

impl<'a> Visitor<'a> for Pairs {
    type Value = Vec<(String, String)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
