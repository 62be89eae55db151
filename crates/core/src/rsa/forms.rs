//! The family's keys in PKCS#1, PKCS#8 and JWK files. A raw key is DER too.

use der::{Decode, Encode};
use pkcs1::{RsaPrivateKeyRef, RsaPublicKeyRef};
use pkcs8::{AlgorithmIdentifierRef, PrivateKeyInfoRef};
use zeroize::Zeroizing;

use super::key::{self, OID, Private, Public};
use super::{numbers, pss};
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
        let algorithm = Some(key::unwrapped(&der).0).filter(|it| self.restricts(it));
        let limits = algorithm.map(|it| pss::limits(it.parameters, numbers.bits())).transpose()?;
        let key = PublicKey::from_valid(numbers.key_type(), der, Some(Box::new(numbers)));
        limits.into_iter().try_for_each(|limits| key.restrict(limits))?;
        Ok(key)
    }

    fn is_same(&self, a: &[u8], b: &[u8]) -> bool {
        key::unwrapped(a).1 == key::unwrapped(b).1
    }

    fn read_pkcs8(&self, key_type: KeyType, info: &PrivateKeyInfoRef<'_>) -> Result<Key, Error> {
        let der = info.to_der().map_err(|_| refusals::invalid("the RSA key is too long"))?;
        self.private(key_type, &Zeroizing::new(der)).map(Key::from)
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
        [OID, pss::OID].contains(&algorithm.oid).then_some(Ok(KeyType::Rsa))
    }

    fn restricts(&self, algorithm: &AlgorithmIdentifierRef<'_>) -> bool {
        algorithm.oid == pss::OID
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

/// RFC 7518 lets a private key leave out all but n, e and d.
fn from_jwk(jwk: &Jwk<'_>) -> Result<Key, Error> {
    let (n, e) = (field("n", jwk.n)?, field("e", jwk.e)?);
    let optional = |(name, text): (_, Option<_>)| text.map(|_| field(name, text)).transpose();
    let Some(d) = optional(("d", jwk.d))? else { return numbers::public_from_numbers(&n, &e) };
    let [p, q, dp, dq, qi] =
        [("p", jwk.p), ("q", jwk.q), ("dp", jwk.dp), ("dq", jwk.dq), ("qi", jwk.qi)].map(optional);
    match (p?, q?, dp?, dq?, qi?) {
        (Some(p), Some(q), Some(dp), Some(dq), Some(qi)) => {
            numbers::private_from_all([&n, &e, &d, &p, &q, &dp, &dq, &qi])
        }
        (Some(p), Some(q), ..) => numbers::private_from_numbers([&n, &e, &d], Some([&p, &q])),
        _ => numbers::private_from_numbers([&n, &e, &d], None),
    }
}
