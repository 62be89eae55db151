//! JSON Web Keys (RFC 7517, RFC 7518, RFC 8037).

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::{asn1, invalid};
use crate::{Curve, Error, Key, KeyType, PrivateKey, PublicKey};

/// The fields borrow from the text, which its owner wipes.
#[derive(Default, Deserialize, Serialize)]
struct Jwk<'a> {
    kty: Option<&'a str>,
    crv: Option<&'a str>,
    x: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    y: Option<&'a str>,
    #[serde(skip_serializing)]
    d: Option<&'a str>,
    #[serde(skip_serializing, borrow)]
    keys: Option<Vec<Jwk<'a>>>,
}

/// The key, or why it is refused; nothing if the text holds no JSON object.
pub(super) fn read(text: &str) -> Option<Result<Key, Error>> {
    let json = &text[text.find('{').filter(|_| text.contains("\"kty\""))?..];
    Some(match serde_json::Deserializer::from_str(json).into_iter::<Jwk<'_>>().next()? {
        Ok(Jwk { keys: Some(set), .. }) if set.len() == 1 => to_key(&set[0]),
        Ok(Jwk { keys: Some(set), .. }) => {
            Err(invalid(format!("the JWK set holds {} keys; give only one", set.len())))
        }
        Ok(jwk) => to_key(&jwk),
        // The library's own message could quote the secret.
        Err(error) => Err(invalid(format!("the JWK is malformed at line {}", error.line()))),
    })
}

fn to_key(jwk: &Jwk<'_>) -> Result<Key, Error> {
    let name = jwk.crv.or(jwk.kty).unwrap_or("unnamed");
    let known = KeyType::ALL.iter().find(|key_type| Curve::of(**key_type).jwk_name == name);
    let key_type =
        *known.filter(|it| jwk.kty == Some(kty(**it))).ok_or_else(|| asn1::unsupported(name))?;
    if !Curve::of(key_type).is_weierstrass() {
        let public = field("x", jwk.x)?;
        return match jwk.d {
            Some(_) => asn1::matching(
                PrivateKey::from_bytes(key_type, &field("d", jwk.d)?)?,
                Some(&public),
            ),
            None => Ok(PublicKey::from_bytes(key_type, &public)?.into()),
        };
    }

    let mut point = vec![4];
    for (name, coordinate) in [("x", jwk.x), ("y", jwk.y)] {
        let bytes = field(name, coordinate)?;
        point.resize(point.len() + Curve::of(key_type).width.saturating_sub(bytes.len()), 0);
        point.extend_from_slice(&bytes);
    }
    match jwk.d {
        Some(_) => asn1::private_key(key_type, &field("d", jwk.d)?, Some(&point)),
        None => Ok(PublicKey::from_bytes(key_type, &point)?.into()),
    }
}

fn kty(key_type: KeyType) -> &'static str {
    if Curve::of(key_type).is_weierstrass() { "EC" } else { "OKP" }
}

fn field(name: &str, text: Option<&str>) -> Result<Zeroizing<Vec<u8>>, Error> {
    let text = text.ok_or_else(|| invalid(format!("the JWK has no {name:?}")))?;
    let bytes = URL_SAFE_NO_PAD.decode(text.trim_end_matches('='));
    bytes.map(Zeroizing::new).map_err(|_| invalid(format!("the JWK's {name:?} is not base64url")))
}

pub(super) fn write(key: &PublicKey) -> Result<String, Error> {
    if key.key_type().is_eckcdsa() {
        return Err(Error::Unsupported("an EC-KCDSA key has no JWK".into()));
    }
    let curve = Curve::of(key.key_type());
    let (x, y) = key.as_bytes()[usize::from(curve.is_weierstrass())..].split_at(curve.width);
    let (x, y) = (URL_SAFE_NO_PAD.encode(x), URL_SAFE_NO_PAD.encode(y));
    let jwk = Jwk {
        kty: Some(kty(key.key_type())),
        crv: Some(curve.jwk_name),
        x: Some(&x),
        y: curve.is_weierstrass().then_some(&y),
        ..Jwk::default()
    };
    serde_json::to_string(&jwk).map_err(|error| invalid(error.to_string()))
}
