//! The hashes with which key files derive keys from passphrases.

use der::asn1::ObjectIdentifier;
use hmac::digest::{Digest, FixedOutputReset};
use hmac::{EagerHash, Hmac, KeyInit, Mac};
use pkcs12::kdf::Pkcs12KeyType;

use crate::Error;
use crate::key::Secret;

/// Takes the passphrase, the salt, what the key is for, the rounds and the key's length.
type Pkcs12Kdf = fn(&[u8], &[u8], Pkcs12KeyType, i32, usize) -> der::Result<Vec<u8>>;

pub(super) struct FileHash {
    /// Its own identifier, then those of HMAC with it.
    oids: &'static [&'static str],
    pub len: usize,
    /// The hash of these parts, one after the other.
    pub digest: fn(&[&[u8]]) -> Secret,
    /// Takes the key, the message and the tag.
    pub is_hmac: fn(&[u8], &[u8], &[u8]) -> bool,
    /// Takes the passphrase, the salt, the rounds and the key to fill.
    pub pbkdf2: fn(&[u8], &[u8], u32, &mut [u8]),
    pub pkcs12_kdf: Pkcs12Kdf,
}

pub(super) const MD5: FileHash =
    hash::<md5::Md5>(16, &["1.2.840.113549.2.5", "1.2.840.113549.2.6"]);
pub(super) const SHA1: FileHash = hash::<sha1::Sha1>(20, &["1.3.14.3.2.26", "1.2.840.113549.2.7"]);
pub(super) const SHA256: FileHash =
    hash::<sha2::Sha256>(32, &["2.16.840.1.101.3.4.2.1", "1.2.840.113549.2.9"]);

const ALL: &[FileHash] = &[
    MD5,
    SHA1,
    SHA256,
    hash::<sha2::Sha224>(28, &["2.16.840.1.101.3.4.2.4", "1.2.840.113549.2.8"]),
    hash::<sha2::Sha384>(48, &["2.16.840.1.101.3.4.2.2", "1.2.840.113549.2.10"]),
    hash::<sha2::Sha512>(64, &["2.16.840.1.101.3.4.2.3", "1.2.840.113549.2.11"]),
    hash::<sha2::Sha512_224>(28, &["2.16.840.1.101.3.4.2.5", "1.2.840.113549.2.12"]),
    hash::<sha2::Sha512_256>(32, &["2.16.840.1.101.3.4.2.6", "1.2.840.113549.2.13"]),
    // GmSSL and OpenSSL give HMAC-SM3 different identifiers.
    hash::<sm3::Sm3>(
        32,
        &["1.2.156.10197.1.401", "1.2.156.10197.1.401.2", "1.2.156.10197.1.401.3.1"],
    ),
];

/// The hash that has this identifier, or whose HMAC has.
pub(super) fn find(oid: ObjectIdentifier) -> Result<&'static FileHash, Error> {
    let dotted = oid.to_string();
    ALL.iter().find(|hash| hash.oids.contains(&&*dotted)).ok_or_else(|| {
        Error::Unsupported(format!(
            "the hash of the key's passphrase ({dotted}) is not supported; SHA-1, SHA-2, SM3 and \
             MD5 are"
        ))
    })
}

const fn hash<D: EagerHash + Digest + FixedOutputReset>(
    len: usize,
    oids: &'static [&'static str],
) -> FileHash {
    FileHash {
        oids,
        len,
        digest: |parts| {
            Secret::new(parts.iter().fold(D::new(), D::chain_update).finalize().to_vec())
        },
        is_hmac: |key, message, tag| {
            let hmac = <Hmac<D> as KeyInit>::new_from_slice(key);
            hmac.is_ok_and(|hmac| hmac.chain_update(message).verify_slice(tag).is_ok())
        },
        pbkdf2: pbkdf2::pbkdf2_hmac::<D>,
        pkcs12_kdf: pkcs12::kdf::derive_key::<D>,
    }
}
