//! Vault's names for key types, paddings and options.

use warpseal::{Derivation, Hash, KeyType, Operation, SaltLength, Scheme};
use warpseal_core::{Named, Sources};
use warpseal_wire::admin::{KeyOptions, Purpose};

use super::json::Object;

/// OpenBao's `hash_algorithm` for an input that is ML-DSA's mu.
pub(super) const MU: &str = "mldsa-mu";

/// The `type` of a body, and the purpose that it implies. Vault gives a lattice key's size apart.
pub(super) fn key_type_in(body: &Object<'_>) -> Result<Option<(KeyType, Option<Purpose>)>, String> {
    let Some(name) = body.word("type")? else { return Ok(None) };
    let sizes = KeyType::ALL.iter().filter(|it| it.row().is_bulky);
    let sizes: Vec<_> =
        sizes.filter_map(|it| it.name().strip_prefix(&*name)?.strip_prefix('-')).collect();
    let found = match body.word("parameter_set")? {
        Some(size) if sizes.contains(&&*size) => {
            return key_type(&format!("{name}-{size}")).map(Some);
        }
        _ if !sizes.is_empty() => {
            return Err(format!("{name} needs a parameter_set: {}", sizes.join(", ")));
        }
        size => (key_type(&name)?, size),
    };
    match found {
        ((key_type, _), Some(size)) if parameter_set(key_type) != Some(&size) => {
            Err(format!("a {key_type} key has no such parameter_set"))
        }
        (found, _) => Ok(Some(found)),
    }
}

pub(super) fn parameter_set(key_type: KeyType) -> Option<&'static str> {
    key_type.name().rsplit('-').next().filter(|_| key_type.row().is_bulky)
}

fn key_type(name: &str) -> Result<(KeyType, Option<Purpose>), String> {
    match (name.parse::<KeyType>(), name.parse::<Scheme>()) {
        (Ok(key_type), _) => Ok((key_type, None)),
        (_, Ok(scheme)) if name.starts_with("ec") => {
            Ok((scheme.key_type(), scheme.offers(Operation::Agree).then_some(Purpose::Agree)))
        }
        _ => Err(format!("this type of key is not offered. {}", known())),
    }
}

/// What Vault's two flags stand for.
pub(super) fn derivation(derived: bool, convergent: bool) -> Result<Derivation, String> {
    match (derived, convergent) {
        (false, false) => Ok(Derivation::None),
        (true, false) => Ok(Derivation::Derived),
        (true, true) => Ok(Derivation::Convergent),
        (false, true) => Err("convergent_encryption needs a derived key, and so a context".into()),
    }
}

fn known() -> String {
    let usual = KeyType::ALL.iter().filter(|it| it.row().bits.is_some() || it.is_symmetric());
    let names: Vec<_> = usual.map(|key_type| type_name(*key_type, Purpose::Sign)).collect();
    format!("The types are {}, and ecdh-CURVE", names.join(", "))
}

pub(super) fn type_name(key_type: KeyType, purpose: Purpose) -> String {
    if key_type.row().is_bulky {
        return key_type.name().replacen('-', "", 1);
    }
    let operation = if purpose == Purpose::Agree { Operation::Agree } else { Operation::Sign };
    let scheme = key_type.scheme_for(operation).filter(|_| key_type.curve().is_some());
    scheme.map_or(key_type.row().title, Scheme::name).into()
}

/// The scheme that `signature_algorithm` names. Vault's clients send RSA's paddings with any key, and
/// for the others those name none.
pub(super) fn scheme(body: &Object<'_>, key_type: KeyType) -> Result<Option<Scheme>, String> {
    let scheme = match body.word("signature_algorithm")?.as_deref() {
        None => return Ok(None),
        Some("pss" | "pkcs1v15") if !Scheme::RsaPss.takes(key_type) => return Ok(None),
        Some("pss") => Some(Scheme::RsaPss),
        Some("pkcs1v15") => Some(Scheme::RsaPkcs1),
        Some(name) => name.parse().ok(),
    };
    let fitting = scheme.filter(|it: &Scheme| it.takes(key_type) && it.offers(Operation::Sign));
    fitting.map(Some).ok_or_else(|| format!("a {key_type} key has no such signature_algorithm"))
}

/// Vault's name for the padding of a scheme that has one.
pub(super) fn padding_name(scheme: Scheme) -> Option<&'static str> {
    match scheme {
        Scheme::RsaPss => Some("pss"),
        Scheme::RsaPkcs1 => Some("pkcs1v15"),
        _ => None,
    }
}

/// What decides how a key signs, unless a request names more. Vault's default padding is PSS, which
/// cannot be deterministic.
pub(super) fn sources(options: &KeyOptions) -> Sources {
    let pss = Some(Scheme::RsaPss).filter(|_| !options.deterministic);
    let front = Named { scheme: pss, ..Named::default() };
    Sources { key: options.into(), front, ..Sources::default() }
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
