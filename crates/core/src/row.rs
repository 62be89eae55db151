//! What a family says of each of its schemes and key types. Code outside the family's folder reads
//! these rows, and names no scheme.

use crate::curves::Curve;
use crate::key::{KeyForms, Prepared};
use crate::keyfile::KeyFiles;
use crate::work::Layout;
use crate::{Hash, Hasher, KeyType, Operation, Scheme, Setting};

/// Schemes that share their mathematics. Each has a folder of this name in every layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Family {
    Weierstrass,
    Curve25519,
    Rsa,
    Lattice,
    Symmetric,
}

/// The equations of a scheme, whatever its curve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Algorithm {
    Ecdsa,
    Ecdh,
    Sm2,
    Eckcdsa,
    Bip340,
    Ed25519,
    X25519,
    Rsa,
    MlDsa,
    MlKem,
    Aead,
    Hmac,
}

pub(crate) struct FamilyRows {
    pub keys: &'static [KeyRow],
    pub schemes: &'static [SchemeRow],
    pub files: &'static dyn KeyFiles,
}

/// The facts of a key type.
pub struct KeyRow {
    pub(crate) key_type: KeyType,
    /// Its family.
    pub family: Family,
    /// Its name in prose, and in Vault.
    pub title: &'static str,
    /// The type that stands for this one and all its other sizes, or else this one.
    pub any_size: KeyType,
    /// The size of its keys in bits, if the type fixes that.
    pub bits: Option<usize>,
    /// The curve that its keys lie on.
    pub curve: Option<&'static Curve>,
    /// What its operations cost of a tenant's quota.
    pub cost: Cost,
    /// Whether a private operation takes a GPU some hundred times as long as a public one.
    pub is_slow: bool,
    /// Whether every item moves kilobytes, so that a full launch takes a millisecond or more.
    pub is_bulky: bool,
    pub(crate) forms: &'static dyn KeyForms,
    pub(crate) layout: &'static dyn Layout,
}

/// Quota units for one item. A unit is a P-256 signature on a GPU. The figures are part of what a
/// quota means, and docs/operations.md repeats them.
#[derive(Clone, Copy)]
pub struct Cost {
    /// A signature.
    pub sign: u64,
    /// Any other use of a private key.
    pub private: u64,
    /// A use of a public key.
    pub public: u64,
}

/// The facts of a scheme.
pub struct SchemeRow {
    pub(crate) scheme: Scheme,
    pub(crate) algorithm: Algorithm,
    pub(crate) key_type: KeyType,
    pub(crate) operations: &'static [Operation],
    pub(crate) default_hash: Hash,
    /// The hashes that its inputs, or its padding, may name.
    pub hashes: &'static [Hash],
    /// What its signatures are made of.
    pub input: Input,
    /// Hashes what comes before the message in a digest, which depends on the signer's key.
    pub(crate) prefix: Option<fn(&mut Hasher, &Signer<'_>)>,
    /// The bytes that it binds beside the message.
    pub context: Option<Context>,
    /// Where its nonces come from.
    pub nonces: Nonces,
    pub(crate) can_presign: bool,
    /// Whether s and n - s are both valid.
    pub low_s: LowS,
    /// Whether its signatures can be DER.
    pub has_der: bool,
    /// Whether a raw public key is an x alone, and a whole point counts by its x.
    pub has_x_only_keys: bool,
    /// Whether its padding has a salt.
    pub has_salt: bool,
    /// Whether its padding is masked by MGF1.
    pub has_masks: bool,
    /// Whether its ciphertexts have several layouts.
    pub has_ciphertext_formats: bool,
    /// Whether verification has a choice of rules.
    pub has_rules: bool,
    /// Its `alg` in JOSE under each hash, the usual one first (RFC 7518, 8037, 8812 and 9864).
    pub jose: &'static [(&'static str, Hash)],
    /// Why it does not encrypt, where users would expect it to.
    pub(crate) why_no_encryption: Option<&'static str>,
}

/// What a scheme signs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Input {
    /// A digest. One that is longer than the curve's order keeps its leftmost bits.
    Digest,
    /// As `Digest`, keeping the rightmost bits.
    DigestEnd,
    /// A string of any length: the message itself, or for Ed25519ph its whole digest. If the scheme
    /// has a prefix, its own hash of that and the message may stand in.
    String,
}

/// The rule for a scheme's context, user id or label.
#[derive(Clone, Copy)]
pub struct Context {
    /// The name that it goes by.
    pub setting: Setting,
    /// Its fewest and its most bytes. If the most is zero, fronts read the field only to refuse it.
    pub lengths: (usize, usize),
    /// The context of an item that has none of its own.
    pub default: &'static [u8],
    /// The message that tells a user that the default was used.
    pub assumed: Option<&'static str>,
    /// Whether an item whose context is too long fails alone, rather than its batch.
    pub fails_alone: bool,
}

/// Where a scheme's nonces come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Nonces {
    /// From the operating system.
    Random,
    /// From the operating system, or on request from key and input alone.
    Either,
    /// Always from key and input, by this hash.
    Derived(Hash),
}

/// Which of s and n - s a scheme gives, where both are valid.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LowS {
    /// Only one is valid.
    NoChoice,
    /// The lower, on request.
    Optional,
    /// Always the lower.
    Always,
}

/// What a digest's prefix is made from.
pub(crate) struct Signer<'a> {
    pub hash: Hash,
    /// Uncompressed.
    pub public_key: &'a [u8],
    pub context: &'a [u8],
    /// Caches the hash state that depends only on the context, if a whole batch shares one.
    pub cache: Option<&'a Prepared>,
}

impl Cost {
    pub(crate) const USUAL: Self = Self { sign: 1, private: 6, public: 6 };

    /// The cost of one item of this operation.
    pub fn of(self, operation: Operation) -> u64 {
        match operation {
            Operation::Sign => self.sign,
            _ if operation.uses_private_keys() => self.private,
            _ => self.public,
        }
    }
}

impl SchemeRow {
    /// A scheme that signs digests with random nonces, and has no options.
    pub(crate) const fn signing(
        scheme: Scheme,
        algorithm: Algorithm,
        key_type: KeyType,
        (default_hash, hashes): (Hash, &'static [Hash]),
    ) -> Self {
        Self {
            scheme,
            algorithm,
            key_type,
            operations: &[Operation::Sign, Operation::Verify, Operation::PublicKey],
            default_hash,
            hashes,
            input: Input::Digest,
            prefix: None,
            context: None,
            nonces: Nonces::Random,
            can_presign: false,
            low_s: LowS::NoChoice,
            has_der: false,
            has_x_only_keys: false,
            has_salt: false,
            has_masks: false,
            has_ciphertext_formats: false,
            has_rules: false,
            jose: &[],
            why_no_encryption: None,
        }
    }

    /// A scheme that agrees on secrets.
    pub(crate) const fn agreeing(scheme: Scheme, algorithm: Algorithm, key_type: KeyType) -> Self {
        Self {
            operations: &[Operation::Agree, Operation::PublicKey],
            ..Self::signing(scheme, algorithm, key_type, (Hash::None, &[Hash::None]))
        }
    }
}
