//! JSON Web Keys (RFC 7517, RFC 7518, RFC 8037).

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use zeroize::Zeroizing;

use super::entry::{Found, KeyEntry, UnreadKey, readable};
use super::refusals::{invalid, unsupported};
use super::text;
use super::usage::Usage;
use crate::Error;
use crate::catalog::FAMILIES;

const KTY: &str = "\"kty\"";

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

/// What can be known of a JWK whose other members are damaged.
#[derive(Deserialize)]
struct Named {
    kid: serde_json::Value,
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

/// A JWK, a set or a plain array of them, or several of those in a row. Nothing if the text has none.
pub(super) fn read(text: &str) -> Option<Found> {
    let last = text.rfind(KTY)?;
    let (mut all, mut is_set, mut at) = (Vec::new(), false, 0);
    while let Some(start) = next_value(&text[at..]).map(|it| at + it).filter(|it| *it < last) {
        let json = serde_json::Deserializer::from_str(&text[start..]).into_iter().next()?;
        let members = json.map_err(malformed).and_then(|json: &RawValue| {
            at = start + json.get().len();
            members(json)
        });
        match members {
            Ok((members, is_list)) => {
                is_set |= is_list;
                all.extend(members);
            }
            Err(why) => return Some(Err(why)),
        }
    }
    let is_in_set = is_set || all.len() > 1;
    let read = |json| match entry(json) {
        Ok(entry) => Ok(KeyEntry { is_in_set, is_jwk: true, ..entry }),
        Err(why) => Err(UnreadKey { id: kid(json), why }),
    };
    (is_set || !all.is_empty()).then(|| readable("the JWK set", all.into_iter().map(read)))
}

/// Where the next object, or array of objects, begins. Other braces may be those of a comment.
fn next_value(text: &str) -> Option<usize> {
    let mut braces = text.match_indices('{').map(|(at, _)| at);
    let object = braces.find(|at| text[at + 1..].trim_start().starts_with('"'))?;
    Some(text[..object].trim_end().strip_suffix('[').map_or(object, str::len))
}

/// The JWKs of one value, and whether it is a list of them. An HTTP header may be JSON with none.
fn members(json: &RawValue) -> Result<(Vec<&RawValue>, bool), Error> {
    if !json.get().contains(KTY) {
        return Ok((Vec::new(), false));
    } else if json.get().starts_with('[') {
        return Ok((parse(json)?, true));
    }
    match parse::<Jwk<'_>>(json)? {
        Jwk { keys: Some(set), .. } => Ok((set, true)),
        Jwk { kty: Some(_), .. } => Ok((vec![json], false)),
        _ => Err(invalid("the JWK or JWK set is inside other JSON; take it out")),
    }
}

fn kid(json: &RawValue) -> Option<String> {
    let Named { kid } = parse(json).ok()?;
    kid.as_str().map(String::from).or_else(|| kid.as_number().map(ToString::to_string))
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
    invalid(match error.is_data() {
        true => "the JWK is malformed: a member is there twice, or has the wrong type".into(),
        false => format!("the JWK is malformed at line {}", error.line()),
    })
}

pub(crate) fn field(name: &str, text: Option<&str>) -> Result<Zeroizing<Vec<u8>>, Error> {
    let text = text.ok_or_else(|| invalid(format!("the JWK has no {name:?}")))?;
    text::base64(text).ok_or_else(|| invalid(format!("the JWK's {name:?} is not base64url")))
}

pub(crate) fn base64url(bytes: &[u8]) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}
