//! The six parameter sets.

use der::asn1::ObjectIdentifier;

use super::native::{self, Native};
use crate::{KeyType, Scheme};

/// The bytes of ML-DSA's mu, and of its hash of a public key.
pub const MU_LEN: usize = 64;

/// The bytes of a shared secret, and of the randomness of one operation.
pub const SECRET_LEN: usize = 32;

/// One parameter set. Lengths are in bytes.
pub struct ParameterSet {
    pub(super) key_type: KeyType,
    /// Its name in the standard and in JOSE.
    pub(super) title: &'static str,
    pub(super) oid: ObjectIdentifier,
    pub(super) native: Native,
    /// The rows of its matrix.
    pub rows: usize,
    /// The columns of its matrix.
    pub columns: usize,
    /// Of the seed from which a key follows.
    pub seed_len: usize,
    /// Of a public key.
    pub public_len: usize,
    /// Of a private key as the standard lays it out.
    pub expanded_len: usize,
    /// Of a signature or a ciphertext.
    pub value_len: usize,
}

macro_rules! set {
    ($name:ident, $title:literal, $arc:literal, ($rows:literal, $columns:literal), $lengths:expr) => {{
        let [seed_len, public_len, expanded_len, value_len] = $lengths;
        ParameterSet {
            key_type: KeyType::$name,
            title: $title,
            oid: ObjectIdentifier::new_unwrap(concat!("2.16.840.1.101.3.4.", $arc)),
            native: native::$name::NATIVE,
            rows: $rows,
            columns: $columns,
            seed_len,
            public_len,
            expanded_len,
            value_len,
        }
    }};
}

pub(super) static SETS: [ParameterSet; 6] = [
    set!(MlDsa44, "ML-DSA-44", "3.17", (4, 4), [32, 1312, 2560, 2420]),
    set!(MlDsa65, "ML-DSA-65", "3.18", (6, 5), [32, 1952, 4032, 3309]),
    set!(MlDsa87, "ML-DSA-87", "3.19", (8, 7), [32, 2592, 4896, 4627]),
    set!(MlKem512, "ML-KEM-512", "4.1", (2, 2), [64, 800, 1632, 768]),
    set!(MlKem768, "ML-KEM-768", "4.2", (3, 3), [64, 1184, 2400, 1088]),
    set!(MlKem1024, "ML-KEM-1024", "4.3", (4, 4), [64, 1568, 3168, 1568]),
];

impl Scheme {
    /// Its parameters, if it is of this family.
    #[doc(hidden)]
    #[inline]
    pub fn parameter_set(self) -> Option<&'static ParameterSet> {
        SETS.iter().find(|set| set.key_type == self.key_type())
    }
}

impl ParameterSet {
    /// Whether it is of ML-DSA, and not of ML-KEM.
    pub fn signs(&self) -> bool {
        matches!(self.native, Native::Dsa { .. })
    }
}
