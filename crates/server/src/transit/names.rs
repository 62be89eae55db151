//! Vault's names for key types, paddings and options.

use warpseal::{Hash, KeyType, Operation, SaltLength, Scheme};
use warpseal_wire::admin::Purpose;

use super::json::Object;

/// A key type, and the purpose that its name implies.
pub(super) fn key_type(name: &str) -> Result<(KeyType, Option<Purpose>), String> {
    if ["aes", "chacha", "xchacha", "hmac", "managed"].iter().any(|start| name.starts_with(start)) {
        return Err(format!("Warpseal has no symmetric keys; an RSA key encrypts. {}", known()));
    }
    match (name.parse::<KeyType>(), name.parse::<Scheme>()) {
        (Ok(key_type), _) => Ok((key_type, None)),
        (_, Ok(scheme)) if name.starts_with("ec") => {
            Ok((scheme.key_type(), scheme.offers(Operation::Agree).then_some(Purpose::Agree)))
        }
        _ => Err(format!("this type of key is not offered. {}", known())),
    }
}

pub(super) fn known() -> String {
    let usual = KeyType::ALL.iter().filter(|it| **it != KeyType::Rsa);
    let names: Vec<_> = usual.map(|key_type| type_name(*key_type, Purpose::Sign)).collect();
    format!("The types are {}, and ecdh-CURVE", names.join(", "))
}

pub(super) fn type_name(key_type: KeyType, purpose: Purpose) -> String {
    let operation = if purpose == Purpose::Agree { Operation::Agree } else { Operation::Sign };
    match key_type.name().strip_prefix("rsa") {
        Some("") => "rsa".into(),
        Some(bits) => format!("rsa-{bits}"),
        None => key_type.scheme_for(operation).map_or(key_type.name(), Scheme::name).into(),
    }
}

/// What Vault calls the key of one version.
pub(super) fn curve_name(key_type: KeyType) -> String {
    match key_type {
        KeyType::P224 => "P-224".into(),
        KeyType::P256 => "P-256".into(),
        KeyType::P384 => "P-384".into(),
        _ if key_type.is_rsa() => type_name(key_type, Purpose::Sign),
        _ => key_type.to_string(),
    }
}

/// The scheme that `signature_algorithm` names. As in Vault, other keys ignore RSA's paddings.
pub(super) fn scheme(body: &Object<'_>, key_type: KeyType) -> Result<Option<Scheme>, String> {
    let scheme = match body.word("signature_algorithm")?.as_deref() {
        None => return Ok(None),
        Some("pss" | "pkcs1v15") if !key_type.is_rsa() => return Ok(None),
        Some("pss") => Some(Scheme::RsaPss),
        Some("pkcs1v15") => Some(Scheme::RsaPkcs1),
        Some(name) => name.parse().ok(),
    };
    let fitting = scheme.filter(|it: &Scheme| it.takes(key_type) && it.offers(Operation::Sign));
    fitting.map(Some).ok_or_else(|| format!("a {key_type} key has no such signature_algorithm"))
}

pub(super) fn hash(name: &str) -> Result<Hash, String> {
    name.parse().map_err(|_| {
        "the hash is not sha1, sha2-224, sha2-256, sha2-384, sha2-512, sm3 or none".into()
    })
}

/// Nothing for `auto`.
pub(super) fn salt_length(word: &str) -> Result<Option<SaltLength>, String> {
    match word {
        "auto" | "0" => Ok(None),
        "-1" => Ok(Some(SaltLength::Digest)),
        _ => word
            .parse()
            .map(Some)
            .map_err(|_| "salt_length is not auto, hash or a number of bytes".into()),
    }
}
