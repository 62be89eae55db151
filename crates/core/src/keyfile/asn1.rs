//! Keys in DER.

use der::{Decode, Encode};
use pkcs8::{
    AlgorithmIdentifierRef, EncryptedPrivateKeyInfoRef, PrivateKeyInfoRef, SubjectPublicKeyInfoRef,
};
use x509_cert::certificate::{CertificateInner, Raw};

use super::refusals::{invalid, unsupported_oid};
use crate::catalog::FAMILIES;
use crate::{Error, Key, KeyType, PublicKey};

const MOST_SCRYPT_BYTES: u128 = 1 << 30;
const MOST_ITERATIONS: u32 = 20_000_000;

/// The key, or why it is refused; nothing if `der` is none of the known structures.
pub(super) fn read(der: &[u8], passphrase: Option<&[u8]>) -> Option<Result<Key, Error>> {
    if let Ok(info) = PrivateKeyInfoRef::from_der(der) {
        return Some(read_pkcs8(&info));
    }
    if let Some(parts) = split_public(der) {
        return Some(
            parts.and_then(|(key_type, raw)| Ok(PublicKey::from_bytes(key_type, raw)?.into())),
        );
    }
    if let Ok(info) = EncryptedPrivateKeyInfoRef::from_der(der) {
        return Some(decrypt(&info, passphrase));
    }
    if let Ok(certificate) = CertificateInner::<Raw>::from_der(der) {
        return read(&certificate.tbs_certificate().subject_public_key_info().to_der().ok()?, None);
    }
    FAMILIES.iter().find_map(|family| family.files.read_bare(der))
}

fn decrypt(info: &EncryptedPrivateKeyInfoRef<'_>, passphrase: Option<&[u8]>) -> Result<Key, Error> {
    let scheme = info.encryption_algorithm.pbes2().ok_or_else(|| {
        invalid("the key has PBES1 encryption; convert it with `openssl pkcs8 -topk8`")
    })?;
    // The library panics on a cost of zero.
    if scheme.kdf.scrypt().is_some_and(|scrypt| !scrypt.cost_parameter.is_power_of_two()) {
        return Err(invalid("the encrypted key is damaged: scrypt's cost is no power of two"));
    }
    let too_costly = match (scheme.kdf.scrypt(), scheme.kdf.pbkdf2()) {
        (Some(scrypt), _) => {
            let blocks = u128::from(scrypt.cost_parameter) * u128::from(scrypt.block_size);
            128 * blocks * u128::from(scrypt.parallelization) > MOST_SCRYPT_BYTES
        }
        (_, pbkdf2) => pbkdf2.is_some_and(|pbkdf2| pbkdf2.iteration_count > MOST_ITERATIONS),
    };
    if too_costly {
        return Err(invalid(
            "the key's passphrase hashing would take over 1 GiB or 20 million rounds",
        ));
    }
    let plain = info.decrypt(passphrase.ok_or(Error::PassphraseNeeded)?);
    let plain = plain.map_err(|_| Error::WrongPassphrase)?;
    read_pkcs8(&PrivateKeyInfoRef::from_der(plain.as_bytes()).map_err(|_| Error::WrongPassphrase)?)
}

fn read_pkcs8(info: &PrivateKeyInfoRef<'_>) -> Result<Key, Error> {
    let key_type = key_type(&info.algorithm)?;
    key_type.row().forms.read_pkcs8(key_type, info)
}

pub(super) fn split_public(der: &[u8]) -> Option<Result<(KeyType, &[u8]), Error>> {
    let info = SubjectPublicKeyInfoRef::from_der(der).ok()?;
    let raw = info.subject_public_key.as_bytes().unwrap_or_default();
    Some(key_type(&info.algorithm).map(|key_type| (key_type, raw)))
}

fn key_type(algorithm: &AlgorithmIdentifierRef<'_>) -> Result<KeyType, Error> {
    let found = FAMILIES.iter().find_map(|family| family.files.key_type(algorithm));
    found.unwrap_or_else(|| Err(unsupported_oid(algorithm.oid)))
}
