//! The family's keys in PKCS#1, PKCS#8 and JWK files. A raw key is DER too.

use der::asn1::UintRef;
use der::{Decode, Encode};
use pkcs1::{RsaPrivateKeyRef, RsaPublicKeyRef};
use pkcs8::{AlgorithmIdentifierRef, PrivateKeyInfoRef};
use zeroize::Zeroizing;

use super::key::{self, OID, Private, Public};
use crate::key::{KeyForms, Secret};
use crate::keyfile::{Jwk, KeyFiles, PublicJwk, base64url, field, refusals};
use crate::{Error, Key, KeyType, MAX_WIDTH, PrivateKey, PublicKey};

pub(super) struct Keys;

impl PrivateKey {
    /// Its numbers, if it is an RSA key.
    #[doc(hidden)]
    #[inline]
    pub fn rsa(&self) -> Option<&Private> {
        self.parsed()
    }
}

impl PublicKey {
    /// Its numbers, if it is an RSA key.
    #[doc(hidden)]
    #[inline]
    pub fn rsa(&self) -> Option<&Public> {
        self.parsed()
    }
}

impl KeyForms for Keys {
    fn generate(&self, key_type: KeyType) -> Result<PrivateKey, Error> {
        self.private(key_type, &key::generate(key_type)?)
    }

    fn private(&self, key_type: KeyType, raw: &[u8]) -> Result<PrivateKey, Error> {
        let (numbers, secret, public) = key::read_private(raw)?;
        Ok(PrivateKey::from_valid(secret, self.public(key_type, &public)?, Some(Box::new(numbers))))
    }

    fn public(&self, key_type: KeyType, raw: &[u8]) -> Result<PublicKey, Error> {
        let (numbers, der) = key::read_public(raw)?;
        if !key_type.covers(numbers.key_type()) {
            let bits = numbers.bits();
            return Err(refusals::invalid(format!("a key of {bits} bits is not {key_type}")));
        }
        Ok(PublicKey::from_valid(numbers.key_type(), der, Some(Box::new(numbers))))
    }

    fn is_same(&self, a: &[u8], b: &[u8]) -> bool {
        key::unwrapped(a) == key::unwrapped(b)
    }

    fn read_pkcs8(&self, key_type: KeyType, info: &PrivateKeyInfoRef<'_>) -> Result<Key, Error> {
        self.private(key_type, info.private_key.as_bytes()).map(Key::from)
    }

    fn write_pkcs8(&self, key: &PrivateKey) -> der::Result<Secret> {
        Ok(Zeroizing::new(key.danger_secret_bytes().into()))
    }

    fn write_public_info(&self, key: &PublicKey) -> der::Result<Vec<u8>> {
        Ok(key.as_bytes().into())
    }

    fn write_jwk(&self, key: &PublicKey) -> Result<PublicJwk, Error> {
        let key = key.rsa().ok_or_else(|| refusals::invalid("it is no RSA key"))?;
        let e = &key.exponent().to_be_bytes()[key.exponent().leading_zeros() as usize / 8..];
        Ok(PublicJwk::Rsa { n: base64url(key.modulus()), e: base64url(e) })
    }
}

impl KeyFiles for Keys {
    fn key_type(&self, algorithm: &AlgorithmIdentifierRef<'_>) -> Option<Result<KeyType, Error>> {
        (algorithm.oid == OID).then_some(Ok(KeyType::Rsa))
    }

    fn read_bare(&self, der: &[u8]) -> Option<Result<Key, Error>> {
        if RsaPrivateKeyRef::from_der(der).is_ok() {
            return Some(self.private(KeyType::Rsa, der).map(Key::from));
        }
        // An ECDSA signature is two integers too, but the first is short.
        RsaPublicKeyRef::from_der(der).ok().filter(|it| it.modulus.as_bytes().len() > MAX_WIDTH)?;
        Some(self.public(KeyType::Rsa, der).map(Key::from))
    }

    fn read_jwk(&self, jwk: &Jwk<'_>) -> Option<Result<Key, Error>> {
        (jwk.kty == Some("RSA")).then(|| from_jwk(jwk))
    }
}

/// PKCS#1 is a sequence of the same integers.
fn from_jwk(jwk: &Jwk<'_>) -> Result<Key, Error> {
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
    let der =
        der.map_err(|_| refusals::invalid("the JWK has a number that is empty or too long"))?;
    Ok(match d {
        Some(_) => PrivateKey::from_bytes(KeyType::Rsa, &der)?.into(),
        None => PublicKey::from_bytes(KeyType::Rsa, &der)?.into(),
    })
}
