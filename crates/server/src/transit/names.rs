//! Vault's names for key types, paddings and options.

use warpseal::{Hash, KeyType, Operation, SaltLength, Scheme};
use warpseal_wire::admin::{KeyOptions, Purpose};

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

/// The scheme that `signature_algorithm` names. Vault's clients send RSA's paddings with any key, and
/// for the others those name none.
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

/// The scheme in which a key signs unless a request names one.
pub(super) fn usual_scheme(key_type: KeyType, defaults: &KeyOptions) -> Option<Scheme> {
    // Vault's default is PSS, which cannot be deterministic.
    let pss = (key_type.is_rsa() && !defaults.deterministic).then_some(Scheme::RsaPss);
    defaults.scheme.or(pss).or_else(|| key_type.scheme_for(Operation::Sign))
}

/// The `alg` of a key that signs in this scheme, and the hash that it stands for (RFC 7518, 8037
/// and 8812). Only RSA has a choice of hashes.
pub(super) fn jws_algorithm(scheme: Scheme, defaults: &KeyOptions) -> Option<(&'static str, Hash)> {
    Some(match (scheme, defaults.hash) {
        (Scheme::EcdsaP256, _) => ("ES256", Hash::Sha256),
        (Scheme::EcdsaP384, _) => ("ES384", Hash::Sha384),
        (Scheme::EcdsaSecp256k1, _) => ("ES256K", Hash::Sha256),
        (Scheme::Ed25519, _) => ("EdDSA", Hash::None),
        (Scheme::RsaPss, Some(Hash::Sha512)) => ("PS512", Hash::Sha512),
        (Scheme::RsaPss, Some(Hash::Sha384)) => ("PS384", Hash::Sha384),
        (Scheme::RsaPss, _) => ("PS256", Hash::Sha256),
        (Scheme::RsaPkcs1, Some(Hash::Sha512)) => ("RS512", Hash::Sha512),
        (Scheme::RsaPkcs1, Some(Hash::Sha384)) => ("RS384", Hash::Sha384),
        (Scheme::RsaPkcs1, _) => ("RS256", Hash::Sha256),
        _ => return None,
    })
}

pub(super) fn hash(name: &str) -> Result<Hash, String> {
    name.parse().map_err(|_| {
        let known = Vec::from_iter(Hash::ALL.iter().copied().map(hash_name));
        format!("the hash is not one of {}", known.join(", "))
    })
}

/// The hash that a member names.
pub(super) fn hash_in(object: &Object<'_>, member: &str) -> Result<Option<Hash>, String> {
    object.word(member)?.map(|name| hash(&name)).transpose()
}

pub(super) fn hash_name(hash: Hash) -> String {
    match hash {
        Hash::Sha224 | Hash::Sha256 | Hash::Sha384 | Hash::Sha512 => {
            hash.name().replace("sha", "sha2-")
        }
        _ => hash.name().into(),
    }
}

/// Nothing for `auto`.
pub(super) fn salt_length(word: &str) -> Result<Option<SaltLength>, String> {
    match &*word.to_ascii_lowercase() {
        "auto" | "0" => Ok(None),
        "-1" => Ok(Some(SaltLength::Digest)),
        _ => word
            .parse()
            .map(Some)
            .map_err(|_| "salt_length is not auto, hash or a number of bytes".into()),
    }
}
