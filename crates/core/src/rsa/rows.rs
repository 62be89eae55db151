//! The family's key types and schemes.

use super::forms::Keys;
use super::work::Numbers;
use crate::row::{Algorithm, Context, Cost, Family, FamilyRows, KeyRow, Nonces, SchemeRow};
use crate::{Hash, KeyType, LONGEST_STRING, Operation, Scheme, Setting};

const KEYS: &[KeyRow] = &[
    key(KeyType::Rsa2048, "rsa-2048", Some(2048), (100, 4)),
    key(KeyType::Rsa3072, "rsa-3072", Some(3072), (350, 8)),
    key(KeyType::Rsa4096, "rsa-4096", Some(4096), (800, 16)),
    key(KeyType::Rsa, "rsa", None, (800, 16)),
];

const SCHEMES: &[SchemeRow] = &[
    SchemeRow {
        nonces: Nonces::Either,
        jose: &[("RS256", Hash::Sha256), ("RS384", Hash::Sha384), ("RS512", Hash::Sha512)],
        why_no_encryption: Some(
            "whether PKCS#1 v1.5 padding was valid tells an attacker enough to decrypt and sign \
             with the key (Bleichenbacher); use rsa-oaep",
        ),
        ..scheme(Scheme::RsaPkcs1)
    },
    SchemeRow {
        has_salt: true,
        has_masks: true,
        jose: &[("PS256", Hash::Sha256), ("PS384", Hash::Sha384), ("PS512", Hash::Sha512)],
        ..scheme(Scheme::RsaPss)
    },
    SchemeRow {
        operations: &[Operation::Encrypt, Operation::Decrypt, Operation::PublicKey],
        has_masks: true,
        context: Some(Context {
            setting: Setting::OaepLabel,
            lengths: (0, LONGEST_STRING),
            default: &[],
            assumed: Some("the label was taken to be empty"),
            fails_alone: false,
        }),
        ..scheme(Scheme::RsaOaep)
    },
];

pub(crate) const ROWS: FamilyRows = FamilyRows { keys: KEYS, schemes: SCHEMES, files: &Keys };

impl KeyType {
    /// Whether it is an RSA key, of whatever size.
    pub const fn is_rsa(self) -> bool {
        matches!(self.row().family, Family::Rsa)
    }
}

const fn key(
    key_type: KeyType,
    title: &'static str,
    bits: Option<usize>,
    (private, public): (u64, u64),
) -> KeyRow {
    KeyRow {
        key_type,
        family: Family::Rsa,
        title,
        any_size: KeyType::Rsa,
        bits,
        curve: None,
        cost: Cost { sign: private, private, public },
        is_slow: true,
        is_bulky: false,
        forms: &Keys,
        layout: &Numbers,
    }
}

const fn scheme(scheme: Scheme) -> SchemeRow {
    use Hash::{Sha1, Sha3_224, Sha3_256, Sha3_384, Sha3_512, Sha224, Sha256, Sha384, Sha512};
    let hashes = &[Sha1, Sha224, Sha256, Sha384, Sha512, Sha3_224, Sha3_256, Sha3_384, Sha3_512];
    SchemeRow::signing(scheme, Algorithm::Rsa, KeyType::Rsa, (Sha256, hashes))
}
