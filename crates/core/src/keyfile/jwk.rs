//! JSON Web Keys (RFC 7517, RFC 7518, RFC 8037).

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use der::Encode;
use der::asn1::UintRef;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::{asn1, invalid};
use crate::{Curve, Error, Key, KeyType, PrivateKey, PublicKey};

/// The fields borrow from the text, which its owner wipes.
#[derive(Deserialize)]
struct Jwk<'a> {
    kty: Option<&'a str>,
    crv: Option<&'a str>,
    x: Option<&'a str>,
    y: Option<&'a str>,
    d: Option<&'a str>,
    n: Option<&'a str>,
    e: Option<&'a str>,
    p: Option<&'a str>,
    q: Option<&'a str>,
    dp: Option<&'a str>,
    dq: Option<&'a str>,
    qi: Option<&'a str>,
    #[serde(borrow)]
    keys: Option<Vec<Jwk<'a>>>,
}

#[derive(Serialize)]
#[serde(tag = "kty", rename_all = "UPPERCASE")]
enum PublicJwk {
    Ec { crv: &'static str, x: String, y: String },
    Okp { crv: &'static str, x: String },
    Rsa { n: String, e: String },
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
    if jwk.kty == Some("RSA") {
        return to_rsa_key(jwk);
    }
    let name = jwk.crv.or(jwk.kty).unwrap_or("unnamed");
    let known = KeyType::on_curves().find(|key_type| Curve::of(*key_type).jwk_name == name);
    let key_type =
        known.filter(|it| jwk.kty == Some(kty(*it))).ok_or_else(|| asn1::unsupported(name))?;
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

/// PKCS#1 is a sequence of the same integers.
fn to_rsa_key(jwk: &Jwk<'_>) -> Result<Key, Error> {
    let Jwk { n, e, d, p, q, dp, dq, qi, .. } = *jwk;
    let version = ("", Some("AA"));
    let all = [
        version,
        ("n", n),
        ("e", e),
        ("d", d),
        ("p", p),
        ("q", q),
        ("dp", dp),
        ("dq", dq),
        ("qi", qi),
    ];
    let wanted = if d.is_some() { &all[..] } else { &all[1..3] };
    let numbers = wanted.iter().map(|(name, text)| field(name, *text));
    let numbers = numbers.collect::<Result<Vec<_>, _>>()?;
    let integers: der::Result<Vec<_>> = numbers.iter().map(|bytes| UintRef::new(bytes)).collect();
    let der = integers.and_then(|integers| integers.to_der()).map(Zeroizing::new);
    let der = der.map_err(|_| invalid("the JWK has a number that is empty or too long"))?;
    Ok(match d {
        Some(_) => PrivateKey::from_bytes(KeyType::Rsa, &der)?.into(),
        None => PublicKey::from_bytes(KeyType::Rsa, &der)?.into(),
    })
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
    let text = |bytes: &[u8]| URL_SAFE_NO_PAD.encode(bytes);
    let jwk = if let Some(key) = key.rsa() {
        let e = &key.exponent().to_be_bytes()[key.exponent().leading_zeros() as usize / 8..];
        PublicJwk::Rsa { n: text(key.modulus()), e: text(e) }
    } else if Curve::of(key.key_type()).is_weierstrass() {
        let (x, y) = key.as_bytes()[1..].split_at(key.as_bytes().len() / 2);
        PublicJwk::Ec { crv: Curve::of(key.key_type()).jwk_name, x: text(x), y: text(y) }
    } else {
        PublicJwk::Okp { crv: Curve::of(key.key_type()).jwk_name, x: text(key.as_bytes()) }
    };
    serde_json::to_string(&jwk).map_err(|error| invalid(error.to_string()))
}
