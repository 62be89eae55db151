//! Symmetric keys.

use std::any::Any;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use zeroize::Zeroizing;

use crate::key::{Prepared, Secret};
use crate::names::named_enum;
use crate::{Error, Key, KeyType, Operation, Status, fill_random};

/// The most encryptions with random nonces under one key. It is half of what NIST SP 800-38D
/// allows, since a key that was imported or restored has a past that nobody counted.
pub const MOST_ENCRYPTIONS: u64 = 1 << 31;

/// The lengths of HMAC keys in bytes, as in Vault.
const HMAC_LENGTHS: RangeInclusive<usize> = 32..=512;

named_enum! {
    /// Whether a key encrypts by itself, or gives a key of its own to each context.
    #[derive(Default)]
    Derivation: u8, "derivation" {
        /// The key itself encrypts, and takes no context.
        #[default]
        None = 0, "none";
        /// HKDF-SHA-256 makes a key from each item's context.
        Derived = 1, "derived";
        /// As `Derived`, and the nonce is an HMAC of the plaintext. So equal plaintexts have equal
        /// ciphertexts in one context, and whoever sees those can tell.
        Convergent = 2, "convergent";
    }
}

/// A symmetric key. It is always valid, cheap to clone, and wiped when the last clone is dropped.
///
/// It and its clones make at most 2^31 ciphertexts with random nonces. That count ends with the
/// process; a server keeps one in its store.
#[derive(Clone)]
pub struct SecretKey(Arc<Inner>);

struct Inner {
    key_type: KeyType,
    derivation: Derivation,
    secret: Secret,
    encryptions: AtomicU64,
    prepared: Prepared,
}

/// A key of any family, as a store holds it.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum AnyKey {
    Asymmetric(Key),
    Symmetric(SecretKey),
}

impl SecretKey {
    /// A new key from the operating system's randomness. One for HMAC has 32 bytes.
    pub fn generate(key_type: KeyType) -> Result<Self, Error> {
        Self::generate_with_len(key_type, *lengths(key_type)?.start())
    }

    /// As [`generate`](Self::generate), with a length in bytes: for HMAC, from 32 to 512.
    pub fn generate_with_len(key_type: KeyType, len: usize) -> Result<Self, Error> {
        check_len(key_type, len)?;
        let mut secret = Zeroizing::new(vec![0; len]);
        fill_random(&mut secret)?;
        Self::from_bytes(key_type, &secret)
    }

    /// A key from its bytes.
    pub fn from_bytes(key_type: KeyType, secret: &[u8]) -> Result<Self, Error> {
        check_len(key_type, secret.len())?;
        Ok(Self::from_valid(key_type, Derivation::None, secret))
    }

    /// A key from its bytes in Base64, as Vault exports them. White space is passed over.
    pub fn from_base64(key_type: KeyType, text: &str) -> Result<Self, Error> {
        let mut letters = Zeroizing::new(Vec::with_capacity(text.len()));
        letters.extend(text.bytes().filter(|letter| !letter.is_ascii_whitespace()));
        let mut secret = Zeroizing::new(Vec::with_capacity(letters.len() + 3));
        BASE64_STANDARD.decode_vec(&*letters, &mut secret).map_err(|_| {
            Error::InvalidKey(format!("a key of type {key_type} is written as Base64 of its bytes"))
        })?;
        Self::from_bytes(key_type, &secret)
    }

    /// The same bytes as a key that derives so. Only a key that encrypts can.
    pub fn with_derivation(self, derivation: Derivation) -> Result<Self, Error> {
        derivation.check(self.key_type())?;
        Ok(match derivation == self.derivation() {
            true => self,
            false => Self::from_valid(self.key_type(), derivation, &self.0.secret),
        })
    }

    fn from_valid(key_type: KeyType, derivation: Derivation, secret: &[u8]) -> Self {
        let (secret, (encryptions, prepared)) = (secret.to_vec().into(), Default::default());
        Self(Arc::new(Inner { key_type, derivation, secret, encryptions, prepared }))
    }

    /// Its kind.
    pub fn key_type(&self) -> KeyType {
        self.0.key_type
    }

    /// Whether it derives a key for each context.
    pub fn derivation(&self) -> Derivation {
        self.0.derivation
    }

    /// The secret itself.
    pub fn danger_secret_bytes(&self) -> &[u8] {
        &self.0.secret
    }

    /// The secret in Base64.
    pub fn to_base64(&self) -> Zeroizing<String> {
        BASE64_STANDARD.encode(&*self.0.secret).into()
    }

    /// Counts encryptions, unless they would be more than [`MOST_ENCRYPTIONS`] in all.
    #[doc(hidden)]
    pub fn count_encryptions(&self, count: u64) -> Result<(), Status> {
        let add = |done: u64| done.checked_add(count).filter(|sum| *sum <= MOST_ENCRYPTIONS);
        let counted = self.0.encryptions.fetch_update(Relaxed, Relaxed, add);
        counted.map(drop).map_err(|_| Status::KeyExhausted)
    }

    /// The CPU tier's own form of this key, made on first use.
    #[doc(hidden)]
    pub fn prepared<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> Option<&T> {
        self.0.prepared.get_or_init(|| Box::new(make())).downcast_ref()
    }
}

impl Derivation {
    /// Fails unless keys of this type can derive so.
    #[doc(hidden)]
    pub fn check(self, key_type: KeyType) -> Result<(), Error> {
        let can = key_type.is_symmetric() && key_type.scheme_for(Operation::Encrypt).is_some();
        match self == Self::None || can {
            true => Ok(()),
            false => Err(Error::Unsupported(format!(
                "{key_type} keys cannot be {self}; symmetric keys that encrypt can"
            ))),
        }
    }

    /// Whether a key that derives so can do this with an item's context and associated data.
    #[doc(hidden)]
    pub fn check_item(
        self,
        operation: Operation,
        context: &[u8],
        associated_data: &[u8],
    ) -> Result<(), Status> {
        match self {
            Self::None if !context.is_empty() => Err(Status::ContextNotTaken),
            Self::Derived | Self::Convergent if context.is_empty() => Err(Status::ContextNeeded),
            // The nonce does not cover it, and two tags under one nonce give away the key that
            // authenticates. What Vault has encrypted so still decrypts.
            Self::Convergent if operation == Operation::Encrypt && !associated_data.is_empty() => {
                Err(Status::AssociatedDataNotTaken)
            }
            _ => Ok(()),
        }
    }
}

impl AnyKey {
    /// Its kind.
    pub fn key_type(&self) -> KeyType {
        match self {
            Self::Asymmetric(key) => key.key_type(),
            Self::Symmetric(key) => key.key_type(),
        }
    }

    /// The key, if it has a public half.
    pub fn asymmetric(&self) -> Option<&Key> {
        match self {
            Self::Asymmetric(key) => Some(key),
            Self::Symmetric(_) => None,
        }
    }

    /// The key, if it is symmetric.
    pub fn symmetric(&self) -> Option<&SecretKey> {
        match self {
            Self::Asymmetric(_) => None,
            Self::Symmetric(key) => Some(key),
        }
    }

    /// Its raw secret, which is empty for a public key.
    pub fn danger_secret_bytes(&self) -> &[u8] {
        match self {
            Self::Asymmetric(Key::Private(key)) => key.danger_secret_bytes(),
            Self::Asymmetric(Key::Public(_)) => &[],
            Self::Symmetric(key) => key.danger_secret_bytes(),
        }
    }
}

impl From<Key> for AnyKey {
    fn from(key: Key) -> Self {
        Self::Asymmetric(key)
    }
}

impl From<SecretKey> for AnyKey {
    fn from(key: SecretKey) -> Self {
        Self::Symmetric(key)
    }
}

impl fmt::Debug for SecretKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SecretKey({}, derivation {})", self.key_type(), self.derivation())
    }
}

fn lengths(key_type: KeyType) -> Result<RangeInclusive<usize>, Error> {
    match (key_type.is_symmetric(), key_type.row().bits) {
        (true, Some(bits)) => Ok(bits / 8..=bits / 8),
        (true, None) => Ok(HMAC_LENGTHS),
        (false, _) => Err(Error::InvalidKey(format!("{key_type} keys are not symmetric"))),
    }
}

fn check_len(key_type: KeyType, len: usize) -> Result<(), Error> {
    let due = match lengths(key_type)?.into_inner() {
        (least, most) if (least..=most).contains(&len) => return Ok(()),
        (least, most) if least == most => least.to_string(),
        (least, most) => format!("{least} to {most}"),
    };
    Err(Error::InvalidKey(format!("a key of type {key_type} has {due} bytes, not {len}")))
}
