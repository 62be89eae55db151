//! The family's keys: a scalar and a SEC 1 point, in SEC 1, PKCS#8 and JWK files.

use der::asn1::{AnyRef, BitStringRef, ObjectIdentifier, OctetStringRef};
use der::{Decode, Encode};
use pkcs8::{AlgorithmIdentifierRef, PrivateKeyInfoRef, SubjectPublicKeyInfoRef};
use sec1::EcPrivateKey;
use zeroize::Zeroizing;

use crate::curves::Curve;
use crate::key::{KeyForms, Secret};
use crate::keyfile::{Jwk, KeyFiles, PublicJwk, base64url, field, refusals};
use crate::row::KeyRow;
use crate::{Error, Key, KeyType, PrivateKey, PublicKey};

const EC_PUBLIC_KEY: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.2.1");
const ECKCDSA: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.0.14888.3.0.5");

/// The keys of one type.
pub(super) struct Keys {
    pub curve: &'static Curve,
    /// For EC-KCDSA the public key of d is G / d, and key files name that algorithm.
    is_eckcdsa: bool,
}

/// Recognises key files of these types. Of those on one curve, the usual one comes first.
pub(super) struct Files(pub &'static [KeyRow]);

impl Keys {
    pub const fn on(curve: &'static Curve) -> Self {
        Self { curve, is_eckcdsa: false }
    }

    pub const fn eckcdsa(curve: &'static Curve) -> Self {
        Self { curve, is_eckcdsa: true }
    }

    fn algorithm(&self) -> AlgorithmIdentifierRef<'static> {
        let oid = if self.is_eckcdsa { ECKCDSA } else { EC_PUBLIC_KEY };
        AlgorithmIdentifierRef { oid, parameters: Some(AnyRef::from(&self.curve.oid)) }
    }
}

impl KeyForms for Keys {
    fn generate(&self, key_type: KeyType) -> Result<PrivateKey, Error> {
        let mut secret = Zeroizing::new(vec![0; self.curve.width]);
        loop {
            self.curve.draw(&mut secret)?;
            if let Ok(key) = self.private(key_type, &secret) {
                return Ok(key);
            }
        }
    }

    fn private(&self, key_type: KeyType, raw: &[u8]) -> Result<PrivateKey, Error> {
        let point = self.derive_public(key_type, raw).ok_or_else(|| {
            Error::InvalidKey(format!(
                "a private key of {key_type} has {} bytes, above zero and below the order",
                self.curve.width
            ))
        })?;
        let public = PublicKey::from_valid(key_type, point, None);
        Ok(PrivateKey::from_valid(raw.to_vec().into(), public, None))
    }

    fn public(&self, key_type: KeyType, raw: &[u8]) -> Result<PublicKey, Error> {
        let point = self.curve.decompress(raw).ok_or_else(|| refusals::no_point(key_type))?;
        Ok(PublicKey::from_valid(key_type, point, None))
    }

    fn derive_public(&self, _: KeyType, raw: &[u8]) -> Option<Vec<u8>> {
        match self.is_eckcdsa {
            true => self.curve.multiply_base(&self.curve.invert(raw)?),
            false => self.curve.multiply_base(raw),
        }
    }

    fn is_same(&self, a: &[u8], b: &[u8]) -> bool {
        let width = self.curve.width;
        match if a.len() <= b.len() { (a, b) } else { (b, a) } {
            ([tag, x @ ..], [4, both @ ..]) if x.len() == width && both.len() == 2 * width => {
                both.starts_with(x) && *tag == 2 + both[2 * width - 1] % 2
            }
            _ => false,
        }
    }

    fn read_pkcs8(&self, key_type: KeyType, info: &PrivateKeyInfoRef<'_>) -> Result<Key, Error> {
        let der = info.private_key.as_bytes();
        let key = EcPrivateKey::from_der(der).map_err(|_| refusals::unreadable(der))?;
        private_key((key_type, self.curve), key.private_key, key.public_key)
    }

    fn write_pkcs8(&self, key: &PrivateKey) -> der::Result<Secret> {
        let inner = EcPrivateKey {
            private_key: key.danger_secret_bytes(),
            parameters: None,
            public_key: Some(key.public_key().as_bytes()),
        };
        let inner = Zeroizing::new(inner.to_der()?);
        PrivateKeyInfoRef::new(self.algorithm(), OctetStringRef::new(&inner)?)
            .to_der()
            .map(Zeroizing::new)
    }

    fn write_public_info(&self, key: &PublicKey) -> der::Result<Vec<u8>> {
        let subject_public_key = BitStringRef::from_bytes(key.as_bytes())?;
        SubjectPublicKeyInfoRef { algorithm: self.algorithm(), subject_public_key }.to_der()
    }

    fn write_jwk(&self, key: &PublicKey) -> Result<PublicJwk, Error> {
        if self.is_eckcdsa {
            return Err(Error::Unsupported("an EC-KCDSA key has no JWK".into()));
        }
        let (x, y) = key.as_bytes()[1..].split_at(self.curve.width);
        Ok(PublicJwk::Ec { crv: self.curve.jwk_name, x: base64url(x), y: base64url(y) })
    }
}

impl Files {
    /// The types on the curves that `fit`, the usual one first.
    fn on(&self, fit: impl Fn(&Curve) -> bool) -> impl Iterator<Item = (KeyType, &'static Curve)> {
        let all = self.0.iter().filter_map(|row| Some((row.key_type, row.curve?)));
        all.filter(move |(_, curve)| fit(curve))
    }

    fn named(&self, oid: Option<ObjectIdentifier>) -> Result<(KeyType, &'static Curve), Error> {
        let why = "the key does not name its curve; use `openssl pkey -ec_param_enc named_curve`";
        let oid = oid.ok_or_else(|| refusals::invalid(why))?;
        self.on(|curve| curve.oid == oid).next().ok_or_else(|| refusals::unsupported_oid(oid))
    }
}

impl KeyFiles for Files {
    fn key_type(&self, algorithm: &AlgorithmIdentifierRef<'_>) -> Option<Result<KeyType, Error>> {
        let usual = || self.named(algorithm.parameters_oid().ok());
        match algorithm.oid {
            EC_PUBLIC_KEY => Some(usual().map(|(key_type, _)| key_type)),
            ECKCDSA => Some(usual().and_then(|(usual, curve)| {
                let other = self.on(|it| it.oid == curve.oid).nth(1).map(|(key_type, _)| key_type);
                other.ok_or_else(|| refusals::unsupported(&format!("eckcdsa-{usual}")))
            })),
            _ => None,
        }
    }

    fn read_bare(&self, der: &[u8]) -> Option<Result<Key, Error>> {
        let key = EcPrivateKey::from_der(der).ok()?;
        let found = self.named(key.parameters.and_then(|parameters| parameters.named_curve()));
        Some(found.and_then(|found| private_key(found, key.private_key, key.public_key)))
    }

    fn read_jwk(&self, jwk: &Jwk<'_>) -> Option<Result<Key, Error>> {
        let mut types = self.on(|curve| jwk.kty == Some("EC") && jwk.crv == Some(curve.jwk_name));
        types.next().map(|found| from_jwk(found, jwk))
    }
}

fn from_jwk((key_type, curve): (KeyType, &Curve), jwk: &Jwk<'_>) -> Result<Key, Error> {
    let mut point = vec![4];
    for (name, coordinate) in [("x", jwk.x), ("y", jwk.y)] {
        let bytes = field(name, coordinate)?;
        point.resize(point.len() + curve.width.saturating_sub(bytes.len()), 0);
        point.extend_from_slice(&bytes);
    }
    match jwk.d {
        Some(_) => private_key((key_type, curve), &field("d", jwk.d)?, Some(&point)),
        None => Ok(PublicKey::from_bytes(key_type, &point)?.into()),
    }
}

/// Some writers drop a scalar's leading zeros, and some add one.
fn private_key(
    (key_type, &Curve { width, .. }): (KeyType, &Curve),
    scalar: &[u8],
    public: Option<&[u8]>,
) -> Result<Key, Error> {
    let scalar = scalar.strip_prefix(&[0]).filter(|_| scalar.len() > width).unwrap_or(scalar);
    let mut padded = Zeroizing::new(Vec::with_capacity(width.max(scalar.len())));
    padded.resize(width.saturating_sub(scalar.len()), 0);
    padded.extend_from_slice(scalar);
    PrivateKey::from_bytes(key_type, &padded)?.matching(public)
}
