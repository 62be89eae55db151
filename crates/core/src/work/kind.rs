//! What batches must have in common to share a launch.

use crate::row::{LowS, Nonces};
use crate::{Hash, Operation, Scheme};

/// A GPU hashes messages of up to this many bytes, with user ids no longer. The host hashes others.
pub(crate) const LONGEST_SHORT_MESSAGE: usize = 1024;

/// The longest message or text that a GPU takes whole. One thread hashes it, so a longer one would
/// hold up the launch.
pub const LONGEST_STRING: usize = 64 << 10;

/// The values of [`Kind::max_len`] grow fourfold from here, so that there are few kinds. It holds
/// any digest.
const LEAST_MAX_LEN: usize = 64;

/// What batches must have in common to share a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    /// The scheme.
    pub scheme: Scheme,
    /// The operation.
    pub operation: Operation,
    /// The hash that a launch applies: to messages, and in EC-KCDSA to a point. In RSA it is that
    /// of the padding.
    pub hash: Option<Hash>,
    /// The hash of the padding's masks.
    pub mask_hash: Option<Hash>,
    /// The hash that derives nonces, where they are not random.
    pub nonce_hash: Option<Hash>,
    /// No message, text or user id in a launch is longer. Zero where it takes only digests.
    pub max_len: usize,
    /// The size of the keys, where the scheme takes several, or else zero. Sizes that no kernel
    /// takes are rounded up, so that there are few kinds.
    pub key_bits: u16,
    /// Whether the keys have a form that no kernel takes.
    pub unusual_keys: bool,
    /// Whether s must be low.
    pub low_s: bool,
    /// Whether signatures have a recovery id.
    pub recoverable: bool,
    /// Whether Ed25519 accepts keys and points of small order.
    pub cofactorless: bool,
    /// Whether the items bring private keys whose public halves are hashed.
    pub derives_keys: bool,
    /// Whether every key has a table on the GPU.
    pub known_keys: bool,
}

impl Kind {
    /// The plain form of an operation.
    pub fn new(scheme: Scheme, operation: Operation) -> Self {
        let (row, signs) = (scheme.row(), operation == Operation::Sign);
        scheme.key_type().row().layout.plain(Self {
            scheme,
            operation,
            hash: None,
            mask_hash: None,
            nonce_hash: match row.nonces {
                Nonces::Derived(hash) if signs => Some(hash),
                _ => None,
            },
            max_len: 0,
            key_bits: 0,
            unusual_keys: false,
            low_s: signs && row.low_s == LowS::Always,
            recoverable: operation == Operation::Recover,
            cofactorless: false,
            derives_keys: false,
            known_keys: false,
        })
    }

    /// The plain form of its operation, with keys of the same size.
    pub fn plain(self) -> Self {
        let Self { key_bits, unusual_keys, .. } = self;
        Self { key_bits, unusual_keys, ..Self::new(self.scheme, self.operation) }
    }

    /// Whether it takes a GPU some hundred times as long as others, as RSA's private operation does.
    #[inline]
    pub fn is_slow(&self) -> bool {
        self.scheme.key_type().row().is_slow
            && matches!(self.operation, Operation::Sign | Operation::Decrypt)
    }

    /// Whether its launches are long, so that quick kinds must be able to overtake it.
    #[inline]
    pub fn yields(&self) -> bool {
        self.is_slow() || self.scheme.key_type().row().is_bulky
    }

    /// The least [`max_len`](Self::max_len) that holds a string of this length.
    pub(crate) fn max_len_for(longest: usize) -> usize {
        let mut all = std::iter::successors(Some(LEAST_MAX_LEN), |len| len.checked_mul(4));
        all.find(|len| *len >= longest).unwrap_or(usize::MAX)
    }

    /// Whether a launch makes the digests of messages.
    pub fn makes_digests(&self) -> bool {
        self.max_len > 0 && self.hash.is_some()
    }

    /// Whether a launch takes contexts or user ids.
    pub fn has_contexts(&self) -> bool {
        self.hashes_public_key() && self.scheme.has_context(self.operation)
    }

    /// Whether a launch hashes the signer's public key.
    pub fn hashes_public_key(&self) -> bool {
        self.max_len > 0 && self.operation.has_signatures() && self.scheme.hashes_public_key()
    }

    /// The most bytes that a tier writes for an item, beside those of its plaintext.
    pub fn longest_value(self) -> usize {
        self.scheme.key_type().row().layout.longest_value(self)
    }

    /// Whether the same item gives another value each time.
    pub fn is_randomized(&self) -> bool {
        match self.operation {
            Operation::Encrypt | Operation::Encapsulate => true,
            Operation::Sign => self.scheme.key_type().row().layout.signs_at_random(*self),
            _ => false,
        }
    }

    /// Whether its values must be wiped.
    pub fn has_secret_values(&self) -> bool {
        self.operation.has_secret_values()
    }
}
