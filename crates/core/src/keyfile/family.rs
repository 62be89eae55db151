//! What a family must tell the reader of key files.

use pkcs8::AlgorithmIdentifierRef;

use super::jwk::Jwk;
use crate::{Error, Key, KeyType};

/// Each method gives nothing for a file that is not of this family.
pub(crate) trait KeyFiles: Sync {
    /// The type that PKCS#8 or SubjectPublicKeyInfo names.
    fn key_type(&self, algorithm: &AlgorithmIdentifierRef<'_>) -> Option<Result<KeyType, Error>>;

    /// A key in a structure that only this family has, such as SEC 1's or PKCS#1's.
    fn read_bare(&self, _der: &[u8]) -> Option<Result<Key, Error>> {
        None
    }

    /// Whether this identifier restricts the key, so that the raw key must keep it.
    fn restricts(&self, _algorithm: &AlgorithmIdentifierRef<'_>) -> bool {
        false
    }

    fn read_jwk(&self, jwk: &Jwk<'_>) -> Option<Result<Key, Error>>;
}
