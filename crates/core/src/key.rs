//! Keys. A value of these types is always valid, and cheap to clone.

use std::any::Any;
use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

use sha3::{Digest, Keccak256};
use zeroize::Zeroizing;

use crate::{Curve, Error, KeyType, rsa};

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

type Prepared = OnceLock<Box<dyn Any + Send + Sync>>;

struct Private {
    secret: Zeroizing<Vec<u8>>,
    public: PublicKey,
    rsa: Option<Box<rsa::Private>>,
    prepared: Prepared,
}

struct Public {
    key_type: KeyType,
    bytes: Vec<u8>,
    rsa: Option<Box<rsa::Public>>,
    prepared: Prepared,
    uses: AtomicU64,
}

impl PrivateKey {
    /// A new key from the operating system's randomness. One of RSA has e = 65537, and can take
    /// seconds.
    pub fn generate(key_type: KeyType) -> Result<Self, Error> {
        if key_type.is_rsa() {
            return Self::from_bytes(key_type, &rsa::generate(key_type)?);
        }
        let mut secret = Zeroizing::new(vec![0; Curve::of(key_type).width]);
        loop {
            fill_random(&mut secret)?;
            if let Ok(key) = Self::from_bytes(key_type, &secret) {
                return Ok(key);
            }
        }
    }

    /// A key from its raw form: a big-endian scalar of the curve's width, or for Ed25519 and X25519
    /// any 32 bytes. For RSA it is PKCS#8 or PKCS#1 DER, and checking it takes milliseconds.
    pub fn from_bytes(key_type: KeyType, secret: &[u8]) -> Result<Self, Error> {
        if key_type.is_rsa() {
            let (private, secret, public) = rsa::read_private(secret)?;
            let (public, rsa) = (PublicKey::from_bytes(key_type, &public)?, Some(private.into()));
            return Ok(Self(Arc::new(Private { secret, public, rsa, prepared: Prepared::new() })));
        }
        let curve = Curve::of(key_type);
        let point = key_type.derive_public(secret).ok_or_else(|| {
            let range =
                if curve.is_weierstrass() { ", above zero and below the order" } else { "" };
            Error::InvalidKey(format!(
                "a private key of {key_type} has {} bytes{range}",
                curve.width
            ))
        })?;
        Ok(Self(Arc::new(Private {
            secret: Zeroizing::new(secret.to_vec()),
            public: PublicKey::from_valid(key_type, point, None),
            rsa: None,
            prepared: Prepared::new(),
        })))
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

    #[doc(hidden)]
    pub fn rsa(&self) -> Option<&rsa::Private> {
        self.0.rsa.as_deref()
    }

    /// The CPU tier's own form of this key, made on first use.
    #[doc(hidden)]
    pub fn prepared<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> Option<&T> {
        self.0.prepared.get_or_init(|| Box::new(make())).downcast_ref()
    }
}

impl PublicKey {
    /// A key from its raw form: a SEC 1 point, compressed or not, or the 32 bytes of Ed25519 or X25519.
    /// For RSA it is SubjectPublicKeyInfo or PKCS#1 DER.
    pub fn from_bytes(key_type: KeyType, bytes: &[u8]) -> Result<Self, Error> {
        if key_type.is_rsa() {
            let (key, der) = rsa::read_public(bytes)?;
            if ![KeyType::Rsa, key.key_type()].contains(&key_type) {
                let bits = key.bits();
                return Err(Error::InvalidKey(format!("a key of {bits} bits is not {key_type}")));
            }
            return Ok(Self::from_valid(key.key_type(), der, Some(key.into())));
        }
        let point = Curve::of(key_type).decompress(bytes).ok_or_else(|| {
            Error::InvalidKey(format!("the public key is not a point of the curve {key_type}"))
        })?;
        Ok(Self::from_valid(key_type, point, None))
    }

    fn from_valid(key_type: KeyType, bytes: Vec<u8>, rsa: Option<Box<rsa::Public>>) -> Self {
        Self(Arc::new(Public { key_type, bytes, rsa, prepared: Prepared::new(), uses: 0.into() }))
    }

    /// Its kind.
    pub fn key_type(&self) -> KeyType {
        self.0.key_type
    }

    /// Its raw form: an uncompressed SEC 1 point, the 32 bytes of Ed25519 or X25519, or for RSA
    /// SubjectPublicKeyInfo DER.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0.bytes
    }

    #[doc(hidden)]
    pub fn rsa(&self) -> Option<&rsa::Public> {
        self.0.rsa.as_deref()
    }

    /// The CPU tier's own form of this key, made on first use.
    #[doc(hidden)]
    pub fn prepared<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> Option<&T> {
        self.0.prepared.get_or_init(|| Box::new(make())).downcast_ref()
    }

    /// How many signatures a GPU has checked with this key and without a table.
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

/// The Ethereum address of an uncompressed secp256k1 point, as [`Batch::recover`](crate::Batch::recover)
/// gives it. Anything of another shape has none; the point is not validated.
pub fn ethereum_address(public_key: &[u8]) -> Option<[u8; 20]> {
    let coordinates = public_key.strip_prefix(&[4]).filter(|rest| rest.len() == 64)?;
    Keccak256::digest(coordinates).last_chunk().copied()
}

/// An Ethereum address as it is written: `0x`, then hex with the capitals of EIP-55.
pub fn ethereum_checksum(address: &[u8; 20]) -> [u8; 42] {
    let nibble = |bytes: &[u8], index: usize| bytes[index / 2] >> (4 - index % 2 * 4) & 15;
    let digits: [u8; 40] =
        std::array::from_fn(|index| b"0123456789abcdef"[usize::from(nibble(address, index))]);
    let hash = Keccak256::digest(digits);
    std::array::from_fn(|place| match place.checked_sub(2) {
        None => b"0x"[place],
        Some(index) if nibble(&hash, index) >= 8 => digits[index].to_ascii_uppercase(),
        Some(index) => digits[index],
    })
}

/// Fills `bytes` from the operating system's randomness.
pub fn fill_random(bytes: &mut [u8]) -> Result<(), Error> {
    getrandom::fill(bytes)
        .map_err(|cause| Error::System(format!("the system gave no randomness: {cause}")))?;
    #[cfg(feature = "testing")]
    crate::secrecy::memcheck::mark_random(bytes);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scalar_must_be_in_range_and_of_full_width() {
        let order = Curve::of(KeyType::P256).order;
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
    fn debug_output_has_no_secret() {
        let key = PrivateKey::from_bytes(KeyType::P256, &[0x5a; 32]).unwrap();
        let text = format!("{key:?}");
        assert!(!text.contains("5a5a5a") && !text.contains("90, 90"), "{text}");
    }
}
