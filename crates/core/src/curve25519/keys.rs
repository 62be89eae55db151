//! The family's keys: 32 bytes each, in the files of RFC 8410 and RFC 8037.

use der::asn1::{BitStringRef, OctetStringRef};
use der::{Decode, Encode, Sequence};
use pkcs8::{AlgorithmIdentifierRef, PrivateKeyInfoRef, SubjectPublicKeyInfoRef};
use zeroize::Zeroizing;

use crate::curves::Curve;
use crate::key::{KeyForms, Secret};
use crate::keyfile::{Jwk, KeyFiles, PublicJwk, base64url, field, refusals};
use crate::row::KeyRow;
use crate::{Error, Key, KeyType, PrivateKey, PublicKey};

/// The keys of one type.
pub(super) struct Keys {
    pub curve: &'static Curve,
    /// The public key of a private one of the right length.
    pub derive: fn(&[u8]) -> Option<Vec<u8>>,
}

/// Recognises key files of these types.
pub(super) struct Files(pub &'static [KeyRow]);

/// PKCS#8 as ring wrote it before 0.17, with the public key's tag explicit instead of implicit.
#[derive(Sequence)]
struct RingKey<'a> {
    version: u8,
    algorithm: AlgorithmIdentifierRef<'a>,
    private_key: &'a OctetStringRef,
    #[asn1(context_specific = "1", tag_mode = "EXPLICIT")]
    public_key: BitStringRef<'a>,
}

impl Keys {
    fn algorithm(&self) -> AlgorithmIdentifierRef<'static> {
        AlgorithmIdentifierRef { oid: self.curve.oid, parameters: None }
    }
}

impl KeyForms for Keys {
    fn generate(&self, key_type: KeyType) -> Result<PrivateKey, Error> {
        let mut secret = Zeroizing::new(vec![0; self.curve.width]);
        self.curve.draw(&mut secret)?;
        self.private(key_type, &secret)
    }

    fn private(&self, key_type: KeyType, raw: &[u8]) -> Result<PrivateKey, Error> {
        let wrong_length =
            || refusals::invalid(format!("a private key of {key_type} has 32 bytes"));
        let public = (self.derive)(raw).ok_or_else(wrong_length)?;
        let public = PublicKey::from_valid(key_type, public, None);
        Ok(PrivateKey::from_valid(raw.to_vec().into(), public, None))
    }

    fn public(&self, key_type: KeyType, raw: &[u8]) -> Result<PublicKey, Error> {
        let point = self.curve.decompress(raw).ok_or_else(|| refusals::no_point(key_type))?;
        Ok(PublicKey::from_valid(key_type, point, None))
    }

    fn derive_public(&self, _: KeyType, raw: &[u8]) -> Option<Vec<u8>> {
        (self.derive)(raw)
    }

    fn is_same(&self, _: &[u8], _: &[u8]) -> bool {
        false
    }

    fn read_pkcs8(&self, key_type: KeyType, info: &PrivateKeyInfoRef<'_>) -> Result<Key, Error> {
        let der = info.private_key.as_bytes();
        let secret = <&OctetStringRef>::from_der(der).map_err(|_| refusals::unreadable(der))?;
        let public = info.public_key.map(|bits| bits.as_bytes().unwrap_or_default());
        self.private(key_type, secret.as_bytes())?.matching(public)
    }

    fn write_pkcs8(&self, key: &PrivateKey) -> der::Result<Secret> {
        let inner = Zeroizing::new(OctetStringRef::new(key.danger_secret_bytes())?.to_der()?);
        PrivateKeyInfoRef::new(self.algorithm(), OctetStringRef::new(&inner)?)
            .to_der()
            .map(Zeroizing::new)
    }

    fn write_public_info(&self, key: &PublicKey) -> der::Result<Vec<u8>> {
        let subject_public_key = BitStringRef::from_bytes(key.as_bytes())?;
        SubjectPublicKeyInfoRef { algorithm: self.algorithm(), subject_public_key }.to_der()
    }

    fn write_jwk(&self, key: &PublicKey) -> Result<PublicJwk, Error> {
        Ok(PublicJwk::Okp { crv: self.curve.jwk_name, x: base64url(key.as_bytes()) })
    }
}

impl Files {
    fn find(&self, fits: impl Fn(&Curve) -> bool) -> Option<KeyType> {
        self.0.iter().find(|row| row.curve.is_some_and(&fits)).map(|row| row.key_type)
    }
}

impl KeyFiles for Files {
    fn key_type(&self, algorithm: &AlgorithmIdentifierRef<'_>) -> Option<Result<KeyType, Error>> {
        let key_type = self.find(|curve| curve.oid == algorithm.oid)?;
        let why = || format!("the {key_type} key has parameters, which RFC 8410 forbids");
        Some(algorithm.parameters.map_or(Ok(key_type), |_| Err(refusals::invalid(why()))))
    }

    fn read_bare(&self, der: &[u8]) -> Option<Result<Key, Error>> {
        let key = RingKey::from_der(der).ok().filter(|key| key.version == 1)?;
        let mut info = PrivateKeyInfoRef::new(key.algorithm, key.private_key);
        info.public_key = Some(key.public_key);
        Some(self.key_type(&key.algorithm)?.and_then(|it| it.row().forms.read_pkcs8(it, &info)))
    }

    fn read_jwk(&self, jwk: &Jwk<'_>) -> Option<Result<Key, Error>> {
        let key_type = self.find(|it| jwk.kty == Some("OKP") && jwk.crv == Some(it.jwk_name))?;
        Some(field("x", jwk.x).and_then(|public| match jwk.d {
            Some(_) => {
                PrivateKey::from_bytes(key_type, &field("d", jwk.d)?)?.matching(Some(&public))
            }
            None => Ok(PublicKey::from_bytes(key_type, &public)?.into()),
        }))
    }
}
