//! Public keys that a request brings.

use warpseal::{KeyType, PublicKey, Scheme};

use super::json::{self, Object};

/// A caller's public key, given as SubjectPublicKeyInfo in PEM or Base64, or raw. Whether it is valid
/// is for the engine to say, once the work has been metered.
pub(super) struct GivenKey {
    /// `None` for a raw key, which does not state its type.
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
            && scheme.is_same_key(&self.bytes, raw)
    }
}
