//! Keys. A value of these types is always valid, and cheap to clone.

use std::any::Any;
use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

use pkcs8::PrivateKeyInfoRef;
use zeroize::Zeroizing;

use crate::keyfile::PublicJwk;
use crate::resolve::Limits;
use crate::secrecy::declassify;
use crate::{Error, KeyType};

/// A private key with its public half. Its bytes are wiped when the last clone is dropped.
#[derive(Clone)]
pub struct PrivateKey(Arc<Private>);

/// A public key.
#[derive(Clone)]
pub struct PublicKey(Arc<Public>);

/// A key of either kind, as a key file holds it.
#[derive(Clone, Debug)]
pub enum Key {
    /// A private key.
    Private(PrivateKey),
    /// A public key.
    Public(PublicKey),
}

/// A type-erased cache, filled on first use by a higher layer.
pub(crate) type Prepared = OnceLock<Parsed>;

/// A family's own form of a key, where the raw bytes would be slow to use.
pub(crate) type Parsed = Box<dyn Any + Send + Sync>;

pub(crate) type Secret = Zeroizing<Vec<u8>>;

/// A family's form of a private key that is just more bytes, such as the expansion of a seed.
pub(crate) struct Expanded(pub Secret);

/// How a family makes, checks and writes the keys of one type.
pub(crate) trait KeyForms: Sync {
    fn generate(&self, key_type: KeyType) -> Result<PrivateKey, Error>;

    /// Validates a raw key.
    fn private(&self, key_type: KeyType, raw: &[u8]) -> Result<PrivateKey, Error>;
    fn public(&self, key_type: KeyType, raw: &[u8]) -> Result<PublicKey, Error>;

    /// The raw public key of a raw private one, if that is valid.
    fn derive_public(&self, key_type: KeyType, raw: &[u8]) -> Option<Vec<u8>> {
        Some(self.private(key_type, raw).ok()?.public_key().as_bytes().into())
    }

    /// Whether two raw public keys that differ are encodings of one key.
    fn is_same(&self, a: &[u8], b: &[u8]) -> bool;

    fn read_pkcs8(&self, key_type: KeyType, info: &PrivateKeyInfoRef<'_>) -> Result<Key, Error>;
    fn write_pkcs8(&self, key: &PrivateKey) -> der::Result<Secret>;
    fn write_public_info(&self, key: &PublicKey) -> der::Result<Vec<u8>>;
    fn write_jwk(&self, key: &PublicKey) -> Result<PublicJwk, Error>;
}

struct Private {
    secret: Secret,
    checksum: Zeroizing<u64>,
    public: PublicKey,
    parsed: Option<Parsed>,
    prepared: Prepared,
}

struct Public {
    key_type: KeyType,
    bytes: Vec<u8>,
    parsed: Option<Parsed>,
    prepared: Prepared,
    uses: AtomicU64,
    limits: OnceLock<Box<Limits>>,
}

impl PrivateKey {
    /// A new key from the operating system's randomness. One of RSA has e = 65537, and can take
    /// seconds.
    pub fn generate(key_type: KeyType) -> Result<Self, Error> {
        key_type.row().forms.generate(key_type)
    }

    /// A key from its raw form: a big-endian scalar of the curve's width, or for Ed25519 and X25519
    /// any 32 bytes. For RSA it is PKCS#8 or PKCS#1 DER, and checking it takes milliseconds. For
    /// ML-DSA and ML-KEM it is the seed, the standard's expanded key, or PKCS#8 DER.
    pub fn from_bytes(key_type: KeyType, secret: &[u8]) -> Result<Self, Error> {
        key_type.row().forms.private(key_type, secret)
    }

    pub(crate) fn from_valid(secret: Secret, public: PublicKey, parsed: Option<Parsed>) -> Self {
        let (checksum, prepared) = Default::default();
        let mut key = Private { secret, checksum, public, parsed, prepared };
        *key.checksum = key.checksum();
        Self(Arc::new(key))
    }

    /// Returns the key, or fails if the key file's `public` key does not belong to it.
    pub(crate) fn matching(self, public: Option<&[u8]>) -> Result<Key, Error> {
        match public.map(|raw| PublicKey::from_bytes(self.key_type(), raw)).transpose()? {
            Some(public) if public != *self.public_key() => Err(Error::InvalidKey(
                "the public key in the file does not belong to its private key".into(),
            )),
            _ => Ok(self.into()),
        }
    }

    /// Its kind.
    pub fn key_type(&self) -> KeyType {
        self.0.public.key_type()
    }

    /// Its public half.
    pub fn public_key(&self) -> &PublicKey {
        &self.0.public
    }

    /// The secret itself, as [`from_bytes`](Self::from_bytes) takes it.
    pub fn danger_secret_bytes(&self) -> &[u8] {
        &self.0.secret
    }

    /// Whether the secret, and any expansion of it, still has the bytes that it was made with.
    #[doc(hidden)]
    pub fn is_intact(&self) -> bool {
        // Only a fault in the host's memory makes them differ.
        *declassify(&mut (self.0.checksum() == *self.0.checksum))
    }

    #[inline]
    pub(crate) fn parsed<T: Any>(&self) -> Option<&T> {
        self.0.parsed.as_ref()?.downcast_ref()
    }

    /// The CPU tier's own form of this key, made on first use.
    #[doc(hidden)]
    pub fn prepared<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> Option<&T> {
        self.0.prepared.get_or_init(|| Box::new(make())).downcast_ref()
    }
}

impl PublicKey {
    /// A key from its raw form: a SEC 1 point, compressed or not, or the 32 bytes of Ed25519 or X25519.
    /// For RSA it is SubjectPublicKeyInfo or PKCS#1 DER, and for ML-DSA and ML-KEM the standard's
    /// bytes or SubjectPublicKeyInfo DER.
    pub fn from_bytes(key_type: KeyType, bytes: &[u8]) -> Result<Self, Error> {
        key_type.row().forms.public(key_type, bytes)
    }

    pub(crate) fn from_valid(key_type: KeyType, bytes: Vec<u8>, parsed: Option<Parsed>) -> Self {
        let (prepared, uses, limits) = Default::default();
        Self(Arc::new(Public { key_type, bytes, parsed, prepared, uses, limits }))
    }

    /// Its kind.
    pub fn key_type(&self) -> KeyType {
        self.0.key_type
    }

    /// Its raw form: an uncompressed SEC 1 point, the standard's bytes for Ed25519, X25519, ML-DSA
    /// and ML-KEM, or for RSA SubjectPublicKeyInfo DER.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0.bytes
    }

    #[inline]
    pub(crate) fn parsed<T: Any>(&self) -> Option<&T> {
        self.0.parsed.as_ref()?.downcast_ref()
    }

    /// The CPU tier's own form of this key, made on first use.
    #[doc(hidden)]
    pub fn prepared<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> Option<&T> {
        self.0.prepared.get_or_init(|| Box::new(make())).downcast_ref()
    }

    /// What its file restricts it to, and its private half with it.
    #[doc(hidden)]
    #[inline]
    pub fn limits(&self) -> Option<&Limits> {
        self.0.limits.get().map(Box::as_ref)
    }

    /// Only for a key that has just been read: its clones share the limits.
    pub(crate) fn restrict(&self, limits: Limits) -> Result<(), Error> {
        let twice = |_| Error::InvalidKey("the key has two sets of restrictions".into());
        self.0.limits.set(limits.into()).map_err(twice)
    }

    /// How often a GPU has used this key without keeping anything of it.
    #[doc(hidden)]
    pub fn uses(&self) -> &AtomicU64 {
        &self.0.uses
    }
}

impl Key {
    /// Whether both are clones of one key.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Private(own), Self::Private(other)) => Arc::ptr_eq(&own.0, &other.0),
            (Self::Public(own), Self::Public(other)) => Arc::ptr_eq(&own.0, &other.0),
            _ => false,
        }
    }

    /// Its kind.
    pub fn key_type(&self) -> KeyType {
        self.public_key().key_type()
    }

    /// The key itself, or its public half.
    pub fn public_key(&self) -> &PublicKey {
        match self {
            Self::Private(key) => key.public_key(),
            Self::Public(key) => key,
        }
    }

    /// The key, if it is private.
    pub fn private_key(&self) -> Option<&PrivateKey> {
        match self {
            Self::Private(key) => Some(key),
            Self::Public(_) => None,
        }
    }
}

impl From<PrivateKey> for Key {
    fn from(key: PrivateKey) -> Self {
        Self::Private(key)
    }
}

impl From<PublicKey> for Key {
    fn from(key: PublicKey) -> Self {
        Self::Public(key)
    }
}

impl PartialEq for PublicKey {
    fn eq(&self, other: &Self) -> bool {
        self.key_type() == other.key_type() && self.as_bytes() == other.as_bytes()
    }
}

impl Eq for PublicKey {}

impl std::hash::Hash for PublicKey {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.as_bytes().hash(state);
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PublicKey({}, ", self.key_type())?;
        self.as_bytes().iter().try_for_each(|byte| write!(f, "{byte:02x}"))?;
        f.write_str(")")
    }
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PrivateKey").field(self.public_key()).finish()
    }
}

impl Private {
    fn checksum(&self) -> u64 {
        let expanded = self.parsed.as_ref().and_then(|it| it.downcast_ref::<Expanded>());
        let mix =
            |sum: u64, word: u64| (sum ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
        [&self.secret].into_iter().chain(expanded.map(|it| &it.0)).fold(1, |sum, bytes| {
            let (words, rest) = bytes.as_chunks();
            let words = words.iter().map(|word| u64::from_ne_bytes(*word));
            words.chain(rest.iter().map(|byte| u64::from(*byte))).fold(sum, mix)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_flipped_bit_of_a_secret_shows() {
        let mut key = PrivateKey::generate(KeyType::P256).unwrap();
        for bit in 0..256 {
            for is_intact in [false, true] {
                Arc::get_mut(&mut key.0).unwrap().secret[bit / 8] ^= 1 << (bit % 8);
                assert_eq!(key.is_intact(), is_intact, "bit {bit}");
            }
        }
    }

    #[test]
    fn a_flipped_bit_of_an_expanded_key_fails_its_items() {
        let mut key = PrivateKey::generate(KeyType::MlDsa44).unwrap();
        let parsed = Arc::get_mut(&mut key.0).unwrap().parsed.as_mut().unwrap();
        parsed.downcast_mut::<Expanded>().unwrap().0[700] ^= 4;
        let (scheme, inputs) =
            (crate::Scheme::MlDsa44, crate::Inputs::messages(crate::Hash::None, vec![[1]]));
        let work = crate::Work::new(crate::Batch::sign(scheme, &key, inputs)).unwrap();
        let found = scheme.parameter_set().unwrap().private_key(&work, 0);
        assert_eq!(found.err(), Some(crate::Status::InvalidPrivateKey));
    }

    #[test]
    fn a_scalar_must_be_in_range_and_of_full_width() {
        let order = crate::weierstrass::P256.order;
        for bad in [&[0; 32][..], order, &[0xff; 32], &[1; 31], &[1; 33], &[]] {
            assert!(PrivateKey::from_bytes(KeyType::P256, bad).is_err());
        }
    }

    #[test]
    fn only_compressed_and_uncompressed_points_are_keys() {
        let key = PrivateKey::generate(KeyType::P256).unwrap();
        let point = key.public_key().as_bytes();
        let compressed = [&[2 + point[64] % 2], &point[1..33]].concat();
        assert_eq!(&PublicKey::from_bytes(KeyType::P256, &compressed).unwrap(), key.public_key());

        let hybrid = [&[6 + point[64] % 2], &point[1..]].concat();
        let compact = [&[5], &point[1..33]].concat();
        for bad in [&hybrid[..], &compact, &[0], &point[1..]] {
            assert!(PublicKey::from_bytes(KeyType::P256, bad).is_err());
        }
    }

    #[test]
    fn every_type_of_key_comes_back_from_its_own_files() {
        for key_type in KeyType::ALL.iter().filter(|it| !it.row().is_slow && !it.is_symmetric()) {
            let key = PrivateKey::generate(*key_type).unwrap();
            let read = PrivateKey::parse(key.to_pkcs8_pem().as_bytes()).unwrap();
            assert_eq!(read.danger_secret_bytes(), key.danger_secret_bytes());
            assert_eq!(read.public_key(), key.public_key());
            let files = key.public_key().to_jwk().into_iter().chain([key.public_key().to_pem()]);
            for file in files {
                assert_eq!(&PublicKey::parse(file.as_bytes()).unwrap(), key.public_key());
            }
        }
    }

    #[test]
    fn debug_output_has_no_secret() {
        let key = PrivateKey::from_bytes(KeyType::P256, &[0x5a; 32]).unwrap();
        let text = format!("{key:?}");
        assert!(!text.contains("5a5a5a") && !text.contains("90, 90"), "{text}");
    }
}
