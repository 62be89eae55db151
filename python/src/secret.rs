//! Bytes that are wiped after use.

use warpseal::Bytes;

/// Bytes that are wiped after their last use.
pub fn wiped(bytes: Vec<u8>) -> Bytes {
    Bytes::from_owner(zeroize::Zeroizing::new(bytes))
}
