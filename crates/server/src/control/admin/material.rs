//! The secrets of a new version: read from an act, or generated.

use warpseal::{Derivation, Key, KeyType, PrivateKey, SecretKey};
use warpseal_core::AnyKey;
use warpseal_store::is_same_secret;
use warpseal_wire::Refusal;
use warpseal_wire::admin::Secret;

use super::invalid;

/// Reads a key to import. Only its type tells that a text is a symmetric key.
pub(super) fn parse(file: &Secret, due: Option<KeyType>) -> Result<AnyKey, Refusal> {
    let key = match due.filter(|due| due.is_symmetric()) {
        Some(key_type) => SecretKey::from_base64(key_type, file.expose()).map(AnyKey::from),
        None => Key::parse(file.expose().as_bytes()).map(AnyKey::from),
    };
    key.map_err(|why| invalid(why.to_string()))
}

/// `size` is in bytes, and only for a symmetric key.
pub(super) fn generate(key_type: KeyType, size: Option<usize>) -> Result<AnyKey, Refusal> {
    Ok(match (key_type.is_symmetric(), size) {
        (true, Some(size)) => SecretKey::generate_with_len(key_type, size)?.into(),
        (true, None) => SecretKey::generate(key_type)?.into(),
        (false, _) => Key::from(PrivateKey::generate(key_type)?).into(),
    })
}

pub(super) fn deriving(key: AnyKey, derivation: Derivation) -> Result<AnyKey, Refusal> {
    derivation.check(key.key_type())?;
    Ok(match key {
        AnyKey::Symmetric(key) => key.with_derivation(derivation)?.into(),
        asymmetric => asymmetric,
    })
}

/// The HMAC key that comes with an imported key.
pub(super) fn hmac_key(
    given: Option<Secret>,
    imported: Option<&AnyKey>,
) -> Result<Option<SecretKey>, Refusal> {
    let Some(text) = given else { return Ok(None) };
    let hmac_key = SecretKey::from_base64(KeyType::Hmac, text.expose())?;
    let is_other = |key: &AnyKey| {
        !warpseal_cpu::are_equal(key.danger_secret_bytes(), hmac_key.danger_secret_bytes())
    };
    Err(invalid(match imported {
        None => "an HMAC key is given only with a key to import",
        Some(AnyKey::Asymmetric(Key::Public(_))) => "a public key has no HMAC key",
        Some(key) if key.key_type() == KeyType::Hmac && is_other(key) => {
            "a key of the type hmac has no other HMAC key than itself"
        }
        Some(key)
            if key.key_type() != KeyType::Hmac
                && is_same_secret(key.danger_secret_bytes(), hmac_key.danger_secret_bytes()) =>
        {
            "the HMAC key is the key itself, and one secret must not serve two algorithms"
        }
        Some(_) => return Ok(Some(hmac_key)),
    }))
}
