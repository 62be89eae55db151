//! What a token's header asks for.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use super::rejection::Rejection;
use crate::{Hash, Scheme};

/// As it is written in the token. A chain of certificates in `x5c` fits.
const LONGEST: usize = 64 << 10;

/// A member that is there twice is refused, since another parser might take the other.
#[derive(Deserialize)]
pub(super) struct Header {
    pub alg: String,
    pub kid: Option<String>,
    #[serde(default, deserialize_with = "is_present")]
    crit: bool,
    /// RFC 7797's switch for a payload that is not encoded.
    b64: Option<bool>,
}

impl Header {
    pub fn parse(encoded: &[u8]) -> Result<Self, Rejection> {
        if encoded.len() > LONGEST {
            return Err(Rejection::LongHeader);
        }
        let json = URL_SAFE_NO_PAD.decode(encoded).map_err(|_| Rejection::Malformed)?;
        // serde would also take an array for a struct.
        let object = str::from_utf8(&json).ok().filter(|json| json.trim_start().starts_with('{'));
        match object.and_then(|json| serde_json::from_str::<Self>(json).ok()) {
            None => Err(Rejection::MalformedHeader),
            Some(header) if header.crit || header.b64 == Some(false) => Err(Rejection::Extension),
            Some(header) => Ok(header),
        }
    }

    /// The scheme and the hash that its `alg` stands for.
    pub fn algorithm(&self) -> Result<(Scheme, Hash), Rejection> {
        let of_scheme = |scheme: &Scheme| {
            let found = scheme.row().jose.iter().find(|(name, _)| *name == self.alg);
            found.map(|(_, hash)| (*scheme, *hash))
        };
        Scheme::ALL.iter().find_map(of_scheme).ok_or(match &self.alg[..] {
            name if name.eq_ignore_ascii_case("none") => Rejection::Unsigned,
            "HS256" | "HS384" | "HS512" => Rejection::Hmac,
            _ => Rejection::UnknownAlgorithm,
        })
    }
}

fn is_present<'de, D: Deserializer<'de>>(value: D) -> Result<bool, D::Error> {
    IgnoredAny::deserialize(value).map(|_| true)
}
