//! Why a row failed, in more words than its status has.

use warpseal::{PrivateKey, PublicKey, Scheme, Status};

/// `key` is the row's own, or empty.
pub fn explain(scheme: Scheme, key: &[u8], status: Status) -> String {
    // Without a curve, a raw key can be wrong in many ways.
    let (key_type, row) = (scheme.key_type(), scheme.row());
    let cause = match status {
        Status::InvalidPublicKey if row.has_rules => Some(
            "the public key is not a point of the curve, or has a small order, as zeros do".into(),
        ),
        _ if scheme.curve().is_some() => None,
        Status::InvalidPrivateKey => {
            PrivateKey::from_bytes(key_type, key).err().map(|why| format!("private_key: {why}"))
        }
        Status::InvalidPublicKey => {
            PublicKey::from_bytes(key_type, key).err().map(|why| format!("public_key: {why}"))
        }
        _ => None,
    };
    cause.unwrap_or_else(|| scheme.explain(status))
}
