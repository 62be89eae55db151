//! JSON Web Keys (RFC 7517, RFC 7518, RFC 8037).

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::refusals::invalid;
use crate::Error;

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
    #[serde(borrow)]
    keys: Option<Vec<Jwk<'a>>>,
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

/// The key, or why it is refused; nothing if the text holds no JSON object.
pub(super) fn find(text: &str) -> Option<Result<Jwk<'_>, Error>> {
    let json = &text[text.find('{').filter(|_| text.contains("\"kty\""))?..];
    Some(match serde_json::Deserializer::from_str(json).into_iter::<Jwk<'_>>().next()? {
        Ok(Jwk { keys: Some(mut set), .. }) if set.len() == 1 => Ok(set.remove(0)),
        Ok(Jwk { keys: Some(set), .. }) => {
            Err(invalid(format!("the JWK set holds {} keys; give only one", set.len())))
        }
        Ok(jwk) => Ok(jwk),
        // The library's own message could quote the secret.
        Err(error) => Err(invalid(format!("the JWK is malformed at line {}", error.line()))),
    })
}

pub(crate) fn field(name: &str, text: Option<&str>) -> Result<Zeroizing<Vec<u8>>, Error> {
    let text = text.ok_or_else(|| invalid(format!("the JWK has no {name:?}")))?;
    let bytes = URL_SAFE_NO_PAD.decode(text.trim_end_matches('='));
    bytes.map(Zeroizing::new).map_err(|_| invalid(format!("the JWK's {name:?} is not base64url")))
}

pub(crate) fn base64url(bytes: &[u8]) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}
