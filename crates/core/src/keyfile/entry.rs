//! The keys of a file that may hold several.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::refusals::invalid;
use super::text;
use crate::{Error, Key};

/// One key of a file, with what the file says about it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KeyEntry {
    /// The key.
    pub key: Key,
    /// A JWK's `kid`.
    pub id: Option<String>,
    /// A JWK's `alg`.
    pub algorithm: Option<String>,
    /// False if a JWK's `use` or `key_ops` rules out verifying.
    pub may_verify: bool,
}

#[derive(Default, Deserialize)]
struct Members<'a> {
    kid: Option<String>,
    alg: Option<String>,
    r#use: Option<String>,
    key_ops: Option<Vec<String>>,
    #[serde(borrow)]
    keys: Option<Vec<&'a RawValue>>,
}

impl Key {
    /// Reads every key of a JWK set, or the one key of any other key file. Keys of unsupported
    /// types in a set are passed over, as RFC 7517 asks.
    pub fn parse_all(file: &[u8]) -> Result<Vec<KeyEntry>, Error> {
        let text = text::decode(file);
        let members: Members<'_> = serde_json::from_str(&text).unwrap_or_default();
        let Some(set) = &members.keys else { return Ok(vec![entry(Self::parse(file)?, members)]) };
        let read = |jwk: &&RawValue| {
            let key = Self::parse(jwk.get().as_bytes()).ok()?;
            Some(entry(key, serde_json::from_str(jwk.get()).ok()?))
        };
        let entries: Vec<_> = set.iter().filter_map(read).collect();
        match entries.is_empty() {
            true => Err(invalid("the JWK set holds no key that can be used")),
            false => Ok(entries),
        }
    }
}

fn entry(key: Key, members: Members<'_>) -> KeyEntry {
    let may_verify = members.r#use.is_none_or(|it| it == "sig")
        && members.key_ops.is_none_or(|all| all.iter().any(|it| it == "verify" || it == "sign"));
    KeyEntry { key, id: members.kid, algorithm: members.alg, may_verify }
}
