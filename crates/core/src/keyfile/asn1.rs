//! Keys in DER.

use der::asn1::{AnyRef, ObjectIdentifier};
use der::{Decode, Reader, Sequence, SliceReader};
use pkcs8::{AlgorithmIdentifierRef, PrivateKeyInfoRef, SubjectPublicKeyInfoRef};

use super::certificates;
use super::encryption::{EncryptedKey, Encryption};
use super::entry::{Found, alone};
use super::passphrase::Passphrase;
use super::pkcs12::Pfx;
use super::refusals::unsupported_oid;
use crate::catalog::FAMILIES;
use crate::{Error, Key, KeyType, PublicKey};

/// A value behind the identifier of its kind, as PKCS#7 and PKCS#12 wrap their parts.
#[derive(Sequence)]
pub(super) struct ContentInfo<'a> {
    pub kind: ObjectIdentifier,
    #[asn1(context_specific = "0", tag_mode = "EXPLICIT")]
    pub value: AnyRef<'a>,
}

/// Nothing if `der` is none of the known structures.
pub(super) fn read(der: &[u8], passphrase: &Passphrase<'_>) -> Option<Found> {
    if let Some(key) = read_public(der).or_else(|| read_private(der, passphrase)) {
        return Some(alone(key));
    }
    certificates::read(der).or_else(|| Some(Pfx::from_der(der).ok()?.read(passphrase)))
}

pub(super) fn read_public(der: &[u8]) -> Option<Result<Key, Error>> {
    let parts = split_public(der)?;
    Some(parts.and_then(|(key_type, raw)| Ok(PublicKey::from_bytes(key_type, raw)?.into())))
}

/// As [`read_plain`], and encrypted PKCS#8.
pub(super) fn read_private(der: &[u8], passphrase: &Passphrase<'_>) -> Option<Result<Key, Error>> {
    let Ok(EncryptedKey { algorithm, ciphertext }) = EncryptedKey::from_der(der) else {
        return read_plain(der);
    };
    let decrypt = |it: Encryption<'_>| it.decrypt(ciphertext.as_bytes(), passphrase);
    Some(Encryption::new(algorithm).and_then(decrypt).and_then(|der| read_decrypted(&der)))
}

/// A wrong passphrase now and then gives a valid padding, but never a key.
pub(super) fn read_decrypted(der: &[u8]) -> Result<Key, Error> {
    read_plain(der).unwrap_or(Err(Error::WrongPassphrase))
}

/// PKCS#8, or a structure of one family's own.
fn read_plain(der: &[u8]) -> Option<Result<Key, Error>> {
    let Ok(info) = PrivateKeyInfoRef::from_der(der) else {
        return FAMILIES.iter().find_map(|family| family.files.read_bare(der));
    };
    Some(key_type(&info.algorithm).and_then(|it| it.row().forms.read_pkcs8(it, &info)))
}

pub(super) fn split_public(der: &[u8]) -> Option<Result<(KeyType, &[u8]), Error>> {
    let info = SubjectPublicKeyInfoRef::from_der(der).ok()?;
    let is_whole = FAMILIES.iter().any(|family| family.files.restricts(&info.algorithm));
    let raw = if is_whole { der } else { info.subject_public_key.as_bytes().unwrap_or_default() };
    Some(key_type(&info.algorithm).map(|key_type| (key_type, raw)))
}

fn key_type(algorithm: &AlgorithmIdentifierRef<'_>) -> Result<KeyType, Error> {
    let found = FAMILIES.iter().find_map(|family| family.files.key_type(algorithm));
    found.unwrap_or_else(|| Err(unsupported_oid(algorithm.oid)))
}

/// The parts of a constructed value, whatever its tag, in the order in which they stand.
pub(super) fn items(any: AnyRef<'_>) -> der::Result<Vec<AnyRef<'_>>> {
    let mut reader = SliceReader::new(any.value())?;
    std::iter::from_fn(|| (!reader.is_finished()).then(|| reader.decode())).collect()
}
