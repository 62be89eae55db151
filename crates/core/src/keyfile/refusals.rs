//! Why a file, or a raw key, is refused.

use der::asn1::ObjectIdentifier;

use crate::{Error, KeyType};

/// Algorithms and curves that are recognised only to say what a refused key is.
const OTHERS: &[(&str, &str)] = &[
    ("1.2.840.113549.1.1.10", "RSA-PSS"),
    ("1.2.840.10040.4.1", "DSA"),
    ("1.3.101.111", "X448"),
    ("1.3.101.113", "Ed448"),
];

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::InvalidKey(message.into())
}

pub(crate) fn no_point(key_type: KeyType) -> Error {
    invalid(format!("the public key is not a point of the curve {key_type}"))
}

/// Why something that was not recognised is no key.
pub(crate) fn unreadable(der: &[u8]) -> Error {
    invalid(match der.first() {
        Some(0x30) if str::from_utf8(der).is_err() => {
            "the key is damaged, or in a form that is not read (explicit curve parameters, \
             PKCS#12, an old cipher); `openssl pkey -ec_param_enc named_curve` rewrites most"
        }
        _ => "no key found: expected PEM, DER or a JWK",
    })
}

pub(crate) fn unsupported(name: &str) -> Error {
    let known: Vec<_> = KeyType::ALL.iter().map(|key_type| key_type.name()).collect();
    Error::Unsupported(format!(
        "{name:.40} keys are not supported; supported: {}",
        known.join(", ")
    ))
}

pub(crate) fn unsupported_oid(oid: ObjectIdentifier) -> Error {
    let dotted = oid.to_string();
    unsupported(OTHERS.iter().find(|(other, _)| *other == dotted).map_or(&dotted, |(_, name)| name))
}
