//! Why a file, or a raw key, is refused.

use der::asn1::ObjectIdentifier;

use crate::{Error, KeyType};

/// Algorithms and curves that are recognised only to say what a refused key is.
const OTHERS: &[(&str, &str)] =
    &[("1.2.840.10040.4.1", "DSA"), ("1.3.101.111", "X448"), ("1.3.101.113", "Ed448")];

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::InvalidKey(message.into())
}

pub(crate) fn no_point(key_type: KeyType) -> Error {
    invalid(format!("the public key is not a point of the curve {key_type}"))
}

/// Why something that was not recognised is no key.
pub(crate) fn unreadable(file: &[u8]) -> Error {
    invalid(match file {
        [0x30, 0x80, ..] => "the file is BER with indefinite lengths, and only DER is read",
        [0x30, ..] if str::from_utf8(file).is_err() => {
            "the DER is damaged or cut short, or holds no key"
        }
        [0xfe, 0xed, 0xfe, 0xed, ..] | [0xce, 0xce, 0xce, 0xce, ..] => {
            "Java's own keystores are not read; convert it with `keytool -importkeystore \
             -srckeystore FILE -destkeystore NEW -deststoretype pkcs12`"
        }
        _ => "no key found: expected PEM, DER, PKCS#12, a JWK, an OpenSSH key or a wallet's file",
    })
}

pub(crate) fn unsupported(name: &str) -> Error {
    let known = KeyType::ALL.iter().filter(|key_type| !key_type.is_symmetric());
    let known: Vec<_> = known.map(|key_type| key_type.name()).collect();
    Error::Unsupported(format!(
        "{name:.40} keys are not supported; supported: {}",
        known.join(", ")
    ))
}

pub(crate) fn unsupported_oid(oid: ObjectIdentifier) -> Error {
    let dotted = oid.to_string();
    unsupported(OTHERS.iter().find(|(other, _)| *other == dotted).map_or(&dotted, |(_, name)| name))
}
