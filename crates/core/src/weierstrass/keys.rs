//! The family's keys: a scalar and a SEC 1 point, in SEC 1, PKCS#8 and JWK files.

use der::asn1::{AnyRef, BitStringRef, ObjectIdentifier, OctetStringRef};
use der::{Decode, Encode, Sequence};
use pkcs8::{AlgorithmIdentifierRef, PrivateKeyInfoRef, SubjectPublicKeyInfoRef};
use sec1::EcPrivateKey;
use zeroize::Zeroizing;

use super::explicit::Parameters;
use crate::curves::Curve;
use crate::key::{KeyForms, Secret};
use crate::keyfile::{Jwk, KeyFiles, PublicJwk, base64url, field, refusals, to_width};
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

/// SEC 1's private key. The `sec1` crate's own type takes only a curve's name.
#[derive(Sequence)]
struct Stored<'a> {
    version: u8,
    scalar: &'a OctetStringRef,
    #[asn1(context_specific = "0", optional = "true")]
    curve: Option<AnyRef<'a>>,
    #[asn1(context_specific = "1", optional = "true")]
    public: Option<BitStringRef<'a>>,
}

impl<'a> Stored<'a> {
    fn parse(der: &'a [u8]) -> Option<Self> {
        Self::from_der(der).ok().filter(|key| key.version == 1)
    }

    fn read(&self, found: (KeyType, &Curve)) -> Result<Key, Error> {
        let public = self.public.map(|bits| bits.as_bytes().unwrap_or_default());
        private_key(found, self.scalar.as_bytes(), public)
    }
}

/// Whether a key file's parameters name this curve, or spell it out.
fn stand_for(parameters: AnyRef<'_>, curve: &Curve) -> bool {
    parameters.decode_as() == Ok(curve.oid)
        || parameters.decode_as::<Parameters<'_>>().is_ok_and(|it| it.describe(curve))
}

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
        let key = Stored::parse(der).ok_or_else(|| refusals::unreadable(der))?;
        if key.curve.is_some_and(|inner| !stand_for(inner, self.curve)) {
            return Err(refusals::invalid("the key states two different curves"));
        }
        key.read((key_type, self.curve))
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

    fn named(&self, parameters: Option<AnyRef<'_>>) -> Result<(KeyType, &'static Curve), Error> {
        let parameters = parameters.filter(|it| !it.is_null());
        let parameters = parameters.ok_or_else(|| refusals::invalid("the key states no curve"))?;
        let found = self.on(|curve| stand_for(parameters, curve)).next();
        found.ok_or_else(|| match parameters.decode_as() {
            Ok(oid) => refusals::unsupported_oid(oid),
            Err(_) => Error::Unsupported(
                "the key's explicit parameters are not those of a supported curve".into(),
            ),
        })
    }
}

impl KeyFiles for Files {
    fn key_type(&self, algorithm: &AlgorithmIdentifierRef<'_>) -> Option<Result<KeyType, Error>> {
        let usual = || self.named(algorithm.parameters);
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
        let key = Stored::parse(der)?;
        Some(self.named(key.curve).and_then(|found| key.read(found)))
    }

    fn read_jwk(&self, jwk: &Jwk<'_>) -> Option<Result<Key, Error>> {
        let mut types = self.on(|curve| jwk.kty == Some("EC") && jwk.crv == Some(curve.jwk_name));
        types.next().map(|found| from_jwk(found, jwk))
    }
}

fn from_jwk((key_type, curve): (KeyType, &Curve), jwk: &Jwk<'_>) -> Result<Key, Error> {
    let mut point = vec![4];
    for (name, coordinate) in [("x", jwk.x), ("y", jwk.y)] {
        let bytes = to_width(&field(name, coordinate)?, curve.width);
        if bytes.len() != curve.width {
            return Err(refusals::no_point(key_type));
        }
        point.extend_from_slice(&bytes);
    }
    match jwk.d {
        Some(_) => private_key((key_type, curve), &field("d", jwk.d)?, Some(&point)),
        None => Ok(PublicKey::from_bytes(key_type, &point)?.into()),
    }
}

fn private_key(
    (key_type, &Curve { width, .. }): (KeyType, &Curve),
    scalar: &[u8],
    public: Option<&[u8]>,
) -> Result<Key, Error> {
    PrivateKey::from_bytes(key_type, &to_width(scalar, width))?.matching(public)
}
