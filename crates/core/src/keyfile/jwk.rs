//! JSON Web Keys (RFC 7517, RFC 7518, RFC 8037).

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use zeroize::Zeroizing;

use super::entry::{Found, KeyEntry, readable};
use super::refusals::{invalid, unsupported};
use super::text;
use super::usage::Usage;
use crate::Error;
use crate::catalog::FAMILIES;

/// The fields borrow from the text, which its owner wipes.
#[derive(Deserialize)]
pub(crate) struct Jwk<'a> {
    pub kty: Option<&'a str>,
    pub crv: Option<&'a str>,
    pub x: Option<&'a str>,
    pub y: Option<&'a str>,
    pub d: Option<&'a str>,
    pub n: Option<&'a str>,
    pub e: Option<&'a str>,
    pub p: Option<&'a str>,
    pub q: Option<&'a str>,
    pub dp: Option<&'a str>,
    pub dq: Option<&'a str>,
    pub qi: Option<&'a str>,
    pub alg: Option<&'a str>,
    #[serde(rename = "pub")]
    pub public: Option<&'a str>,
    #[serde(rename = "priv")]
    pub private: Option<&'a str>,
    kid: Option<String>,
    #[serde(borrow)]
    keys: Option<Vec<&'a RawValue>>,
}

#[derive(Serialize)]
#[serde(tag = "kty", rename_all = "UPPERCASE")]
pub(crate) enum PublicJwk {
    Ec {
        crv: &'static str,
        x: String,
        y: String,
    },
    Okp {
        crv: &'static str,
        x: String,
    },
    Rsa {
        n: String,
        e: String,
    },
    Akp {
        alg: &'static str,
        #[serde(rename = "pub")]
        public: String,
    },
}

/// A JWK, a set of them, or a plain array. Nothing if the text has none.
pub(super) fn read(text: &str) -> Option<Found> {
    let object = text.find('{').filter(|_| text.contains("\"kty\""))?;
    let start = text[..object].trim_end().strip_suffix('[').map_or(object, str::len);
    let json = serde_json::Deserializer::from_str(&text[start..]).into_iter().next()?;
    let read = |json: &RawValue| {
        let set = match start == object {
            true => match parse::<Jwk<'_>>(json)? {
                Jwk { keys: Some(set), .. } => set,
                Jwk { kty: Some(_), .. } => return Ok(Some(vec![entry(json)?])),
                _ => return Ok(None),
            },
            false => parse(json)?,
        };
        readable("the JWK set", set.into_iter().map(|it| Ok(entry(it)?.in_set()))).map(Some)
    };
    json.map_err(malformed).and_then(read).transpose()
}

fn entry(json: &RawValue) -> Result<KeyEntry, Error> {
    let (jwk, usage): (Jwk<'_>, Usage) = (parse(json)?, parse(json)?);
    let key = FAMILIES.iter().find_map(|family| family.files.read_jwk(&jwk));
    let key = key.unwrap_or_else(|| Err(unsupported(jwk.crv.or(jwk.kty).unwrap_or("unnamed"))))?;
    Ok(KeyEntry::new(usage.restrict(key)?, jwk.kid))
}

fn parse<'a, T: Deserialize<'a>>(json: &'a RawValue) -> Result<T, Error> {
    serde_json::from_str(json.get()).map_err(malformed)
}

/// The library's own message could quote the secret.
fn malformed(error: serde_json::Error) -> Error {
    invalid(format!("the JWK is malformed at line {}", error.line()))
}

pub(crate) fn field(name: &str, text: Option<&str>) -> Result<Zeroizing<Vec<u8>>, Error> {
    let text = text.ok_or_else(|| invalid(format!("the JWK has no {name:?}")))?;
    text::base64(text).ok_or_else(|| invalid(format!("the JWK's {name:?} is not base64url")))
}

pub(crate) fn base64url(bytes: &[u8]) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}
