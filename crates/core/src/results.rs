//! What a batch gives back: a status and a value for each item, in order.

use std::fmt;
use std::ops::Range;

use bytes::Bytes;

use crate::Column;
use crate::names::named_enum;

/// What became of one item. Where several failures apply, the first in this order is given:
/// the input, peer or ciphertext, the signature's encoding, the key, the signature. In RSA the key
/// comes first, since it sets the lengths of the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u8)]
pub enum Status {
    /// Done. A signature that was checked is valid.
    Ok = 0,
    /// The signature is well formed, and wrong.
    InvalidSignature = 1,
    /// The signature is not in the stated format.
    MalformedSignature = 2,
    /// The public key is not a point of the curve, or no valid key of its scheme.
    InvalidPublicKey = 3,
    /// The private key is out of range, of the wrong length, or inconsistent.
    InvalidPrivateKey = 4,
    /// The digest's length does not match its hash.
    InvalidDigest = 5,
    /// The deadline passed before the item was started.
    Expired = 6,
    /// The ciphertext is malformed, damaged, or for another key. Nothing tells which.
    InvalidCiphertext = 7,
    /// The scheme takes no message of this length.
    InvalidMessage = 8,
    /// The key leaves no room for a PSS salt of this length.
    SaltTooLong = 9,
    /// The item's context is too long.
    ContextTooLong = 10,
    /// The key is derived, and the item has no context.
    ContextNeeded = 11,
    /// The key is not derived, so it would not bind the item's context.
    ContextNotTaken = 12,
    /// The key is convergent, and cannot safely encrypt with associated data.
    AssociatedDataNotTaken = 13,
    /// The key has made as many ciphertexts as random nonces allow.
    KeyExhausted = 14,
    /// The item is not a point of the curve, or is infinity where that will not do.
    InvalidPoint = 16,
    /// The scalar is not below the order, or is of the wrong length.
    InvalidScalar = 17,
    /// The field element is not below the prime, or is of the wrong length.
    InvalidFieldElement = 18,
    /// Zero has no inverse.
    NotInvertible = 19,
    /// The peer's confirmation of a key exchange is wrong.
    ConfirmationFailed = 20,
    /// It failed for a reason that this release has no name for.
    Failed = 254,
}

impl Status {
    /// Its number in the native protocol.
    pub const fn code(self) -> u8 {
        self as u8
    }

    /// The status that has this number. An unknown one is [`Failed`](Self::Failed).
    pub const fn from_code(code: u8) -> Self {
        match code {
            0 => Self::Ok,
            1 => Self::InvalidSignature,
            2 => Self::MalformedSignature,
            3 => Self::InvalidPublicKey,
            4 => Self::InvalidPrivateKey,
            5 => Self::InvalidDigest,
            6 => Self::Expired,
            7 => Self::InvalidCiphertext,
            8 => Self::InvalidMessage,
            9 => Self::SaltTooLong,
            10 => Self::ContextTooLong,
            11 => Self::ContextNeeded,
            12 => Self::ContextNotTaken,
            13 => Self::AssociatedDataNotTaken,
            14 => Self::KeyExhausted,
            16 => Self::InvalidPoint,
            17 => Self::InvalidScalar,
            18 => Self::InvalidFieldElement,
            19 => Self::NotInvertible,
            20 => Self::ConfirmationFailed,
            _ => Self::Failed,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ok => "ok",
            Self::InvalidSignature => "the signature is invalid",
            Self::MalformedSignature => "the signature is not in the expected format",
            Self::InvalidPublicKey => "the public key is not a point of the curve, or not valid",
            Self::InvalidPrivateKey => {
                "the private key is out of range, of the wrong length or inconsistent"
            }
            Self::InvalidDigest => "the digest's length does not match its hash",
            Self::Expired => "the deadline passed",
            Self::InvalidCiphertext => "the ciphertext is malformed, damaged or for another key",
            Self::InvalidMessage => "the scheme takes no message of this length",
            Self::SaltTooLong => "the salt is too long for the key and the hash",
            Self::ContextTooLong => "the context is longer than 255 bytes",
            Self::ContextNeeded => "the key is derived, and needs a context",
            Self::ContextNotTaken => {
                "the key does not bind a context, so any other would do as well; leave context \
                 out, or use a derived key"
            }
            Self::AssociatedDataNotTaken => {
                "a convergent key takes no associated_data, which would repeat a nonce; put it in \
                 the context"
            }
            Self::KeyExhausted => "the key has encrypted as often as is safe; use a new one",
            Self::InvalidPoint => "the point is invalid",
            Self::InvalidScalar => "the scalar is out of range or of the wrong length",
            Self::InvalidFieldElement => "the field element is out of range or of the wrong length",
            Self::NotInvertible => "zero has no inverse",
            Self::ConfirmationFailed => "the peer's confirmation is wrong",
            Self::Failed => "the item failed",
        })
    }
}

impl std::error::Error for Status {}

named_enum! {
    /// Where a batch was computed.
    Tier: u8, "tier" {
        /// On the CPU, wholly or in part.
        Cpu = 1, "cpu";
        /// On a GPU.
        Gpu = 2, "gpu";
        /// Finished on the CPU, from nonces computed ahead of time.
        Presigned = 3, "presigned";
    }
}

/// A status and a value for each item of a batch, in order.
#[derive(Clone)]
pub struct Results {
    statuses: Bytes,
    values: Column,
    tier: Tier,
}

impl Results {
    #[doc(hidden)]
    pub fn new(statuses: Bytes, values: Column, tier: Tier) -> Self {
        assert_eq!(statuses.len(), values.len());
        Self { statuses, values, tier }
    }

    /// Some of the items, in memory of their own that is not wiped.
    #[doc(hidden)]
    pub fn copy_of(&self, items: Range<usize>) -> Self {
        let values = match self.values.width() {
            Some(width) => {
                let bytes = Bytes::copy_from_slice(self.values.span(items.clone()));
                Column::uniform(items.len(), width, bytes)
            }
            None => items.clone().map(|index| self.values.item(index)).collect(),
        };
        Self::new(Bytes::copy_from_slice(&self.statuses[items]), values, self.tier)
    }

    /// The number of items.
    pub fn len(&self) -> usize {
        self.statuses.len()
    }

    /// Whether there are no items.
    pub fn is_empty(&self) -> bool {
        self.statuses.is_empty()
    }

    /// Whether every item is done, and every signature that was checked is valid.
    pub fn all_ok(&self) -> bool {
        self.statuses.iter().fold(0, |any, code| any | code) == 0
    }

    /// An item's value, or why it has none. A valid signature's value is empty.
    ///
    /// # Panics
    /// If there is no such item, as with a slice.
    pub fn item(&self, index: usize) -> Result<&[u8], Status> {
        match Status::from_code(self.statuses[index]) {
            Status::Ok => Ok(self.values.item(index)),
            failure => Err(failure),
        }
    }

    /// Each [`item`](Self::item) in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Result<&[u8], Status>> {
        (0..self.len()).map(|index| self.item(index))
    }

    /// The status of each item.
    pub fn statuses(&self) -> impl ExactSizeIterator<Item = Status> {
        self.statuses.iter().copied().map(Status::from_code)
    }

    /// The [code](Status::code) of each item's status.
    pub fn status_codes(&self) -> &[u8] {
        &self.statuses
    }

    /// All values. A failed item's value is zeros, or empty for DER signatures, plaintexts,
    /// ciphertexts and invalid RSA keys.
    pub fn values(&self) -> &Column {
        &self.values
    }

    /// Where the batch was computed.
    pub fn tier(&self) -> Tier {
        self.tier
    }
}

impl fmt::Debug for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let failed = self.statuses().filter(|status| *status != Status::Ok).count();
        write!(f, "Results({} items, {failed} failed, {})", self.len(), self.tier)
    }
}
