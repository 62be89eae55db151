//! Public keys that a request brings.

use warpseal::{KeyType, PublicKey, Scheme};

use super::json::{self, Object};

/// The bytes of SubjectPublicKeyInfo before the PKCS#1 key, for every supported size of RSA.
const RSA_HEADER_LEN: usize = 24;

/// A caller's public key, given as SubjectPublicKeyInfo in PEM or Base64, or raw. Whether it is valid
/// is for the engine to say, once the work has been metered.
pub(super) struct GivenKey {
    /// Unless it came raw.
    pub key_type: Option<KeyType>,
    pub bytes: Vec<u8>,
}

impl GivenKey {
    pub fn read(object: &Object<'_>, name: &str) -> Result<Option<Self>, String> {
        let Some(text) = object.word(name)? else { return Ok(None) };
        let pem = text.trim().strip_prefix("-----BEGIN PUBLIC KEY-----");
        let body = pem.and_then(|rest| rest.strip_suffix("-----END PUBLIC KEY-----"));
        if body.is_none() && text.contains("-----") {
            return Err(format!("{name} is PEM, but not one PUBLIC KEY"));
        }
        let bytes = json::decode(name, body.unwrap_or(&text))?;
        Ok(Some(
            match PublicKey::split_der(&bytes)
                .transpose()
                .map_err(|why| format!("{name}: {why}"))?
            {
                Some((key_type, raw)) => Self { key_type: Some(key_type), bytes: raw.into() },
                None => Self { key_type: None, bytes },
            },
        ))
    }

    /// Whether it is this raw key of the scheme.
    pub fn is(&self, scheme: Scheme, raw: &[u8]) -> bool {
        self.key_type.is_none_or(|key_type| scheme.takes(key_type))
            && is_same_key(scheme, &self.bytes, raw)
    }
}

/// Whether two raw keys are one, perhaps in two encodings. It does no arithmetic, which would not
/// be metered.
pub(super) fn is_same_key(scheme: Scheme, a: &[u8], b: &[u8]) -> bool {
    match if a.len() <= b.len() { (a, b) } else { (b, a) } {
        _ if a == b => true,
        _ if scheme == Scheme::Bip340 => x_of(a).is_some_and(|x| Some(x) == x_of(b)),
        (pkcs1, info) if scheme.is_rsa() => info.get(RSA_HEADER_LEN..) == Some(pkcs1),
        ([tag, x @ ..], [4, both @ ..]) if both.len() == 2 * x.len() => {
            both.starts_with(x) && both.last().is_some_and(|y| 2 + y % 2 == *tag)
        }
        _ => false,
    }
}

/// A key of BIP-340 counts by its x.
fn x_of(key: &[u8]) -> Option<&[u8]> {
    match (key.len(), key) {
        (32, x) => Some(x),
        (33, [2 | 3, rest @ ..]) | (65, [4, rest @ ..]) => Some(&rest[..32]),
        _ => None,
    }
}
