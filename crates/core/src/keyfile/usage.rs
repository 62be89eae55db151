//! What a JWK says that its key is for (RFC 7517, section 4), as [`Limits`].

use serde::{Deserialize, Serialize};

use super::jwk::PublicJwk;
use super::refusals::invalid;
use super::text::unescape;
use crate::resolve::{Limits, Salt};
use crate::{Error, Hash, Key, KeyType, Operation, PublicKey, Scheme};

/// PEM has no place for a usage. Between Warpseal's own parts, a line above the block carries it.
pub(super) const HEADING: &str = "Warpseal-Key-Usage: ";

/// The names of encryption, which no scheme's row has (RFC 7518, and those that WebCrypto adds).
const OAEP: [(&str, Hash); 4] = [
    ("RSA-OAEP", Hash::Sha1),
    ("RSA-OAEP-256", Hash::Sha256),
    ("RSA-OAEP-384", Hash::Sha384),
    ("RSA-OAEP-512", Hash::Sha512),
];

/// Names that also state the curve (RFC 9864), and the older ones that they narrow.
const FULL_NAMES: [(&str, &str); 4] =
    [("Ed25519", "EdDSA"), ("ESP256", "ES256"), ("ESP384", "ES384"), ("ESP512", "ES512")];

/// The `key_ops` of a private key, each with that of its public half.
const OPPOSITES: [(&str, &str); 3] =
    [("sign", "verify"), ("decrypt", "encrypt"), ("unwrapKey", "wrapKey")];

/// A JWK's `alg`, `use` and `key_ops`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) alg: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    r#use: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key_ops: Option<Vec<String>>,
}

impl Usage {
    /// Restricts a key that has just been read, and of which there is no clone yet.
    pub fn restrict(&self, key: Key) -> Result<Key, Error> {
        if *self == Self::default() {
            return Ok(key);
        }
        let source = self.to_json();
        if self.with_opposites().to_json().len() > 512 {
            return Err(invalid("the JWK's alg, use and key_ops are longer than 512 bytes"));
        }
        let usage = if key.private_key().is_some() { self.with_opposites() } else { self.clone() };
        let of_alg = self.alg.as_ref().map_or(Some(Limits::default()), |it| of(it, key.key_type()));
        let is_denied = |it: &Operation| of_alg.is_none() || !usage.allows(*it);
        let denied = Operation::ALL.iter().copied().filter(is_denied).collect();
        let source = format!("its JWK's {}", &source[1..source.len() - 1]);
        let limits = Limits { source, usage: Some(usage), denied, ..of_alg.unwrap_or_default() };
        key.public_key().restrict(limits).map(|()| key)
    }

    /// What to write beside the other members of a public key's JWK.
    pub(super) fn of_public(key: &PublicKey, jwk: &PublicJwk) -> Self {
        let Some(limits) = key.limits() else { return Self::default() };
        let Some(mut usage) = limits.usage.clone() else {
            // These are the limits of RSASSA-PSS, which an `alg` has only for the usual parameters.
            let is_usual = |hash: Hash| {
                let salt = hash.digest_len().map(|len| Salt::AtLeast(len as u16));
                (limits.hash, limits.mgf1_hash, limits.salt) == (Some(hash), Some(hash), salt)
            };
            let mut names = limits.scheme.iter().flat_map(|scheme| scheme.row().jose);
            let alg = names.find(|(_, hash)| is_usual(*hash)).map(|(name, _)| String::from(*name));
            return Self { alg, r#use: Some("sig".into()), key_ops: None };
        };
        usage.alg.take_if(|_| matches!(jwk, PublicJwk::Akp { .. }));
        if let Some(all) = &mut usage.key_ops {
            all.retain(|it| OPPOSITES.iter().all(|(private, _)| it != private));
        }
        usage
    }

    /// WebCrypto lists only `sign` or `decrypt` for a private key, whose public half does the opposite.
    fn with_opposites(&self) -> Self {
        let mut usage = self.clone();
        for (own, opposite) in OPPOSITES {
            let lacks = |all: &&mut Vec<String>| {
                all.iter().any(|it| it == own) && all.iter().all(|it| it != opposite)
            };
            usage.key_ops.iter_mut().filter(lacks).for_each(|all| all.push(opposite.into()));
        }
        usage
    }

    /// By `use` and `key_ops`.
    pub(super) fn allows(&self, operation: Operation) -> bool {
        let (signs, needs_secret) = (operation.has_signatures(), operation.uses_private_keys());
        let covers = |listed: &String| match &**listed {
            "sign" => signs && needs_secret,
            "verify" => signs && !needs_secret,
            "decrypt" | "unwrapKey" => !signs && needs_secret,
            "encrypt" | "wrapKey" => !signs && !needs_secret,
            "deriveKey" | "deriveBits" => !signs && !operation.has_ciphertexts(),
            _ => false,
        };
        self.r#use.as_ref().is_none_or(|it| it == if signs { "sig" } else { "enc" })
            && self.key_ops.as_ref().is_none_or(|all| all.iter().any(covers))
    }

    pub(super) fn to_json(&self) -> String {
        serde_json::to_string(self).expect("strings can be encoded")
    }

    /// That of a text that has the [`HEADING`], perhaps below a comment or in a JSON string.
    pub(super) fn above(text: &str) -> Result<Self, Error> {
        let Some((_, rest)) = text.split_once(HEADING) else { return Ok(Self::default()) };
        let read = |json: &str| serde_json::Deserializer::from_str(json).into_iter().next()?.ok();
        let usage = read(rest).or_else(|| read(&unescape(rest)));
        usage.ok_or_else(|| invalid("the line that restricts the key is damaged"))
    }
}

/// What an `alg` restricts such a key to. Nothing if no scheme of the key has that name.
fn of(alg: &str, key_type: KeyType) -> Option<Limits> {
    if alg.starts_with("ECDH-") {
        let scheme = Some(key_type.scheme_for(Operation::Agree)?);
        return Some(Limits { scheme, ..Limits::default() });
    }
    let alg = FULL_NAMES.iter().find(|(full, _)| *full == alg).map_or(alg, |(_, older)| older);
    let find = |scheme: &Scheme| {
        let row = scheme.row();
        let names =
            if row.has_masks && scheme.offers(Operation::Encrypt) { &OAEP } else { row.jose };
        let (_, hash) = *names.iter().find(|(name, _)| *name == alg && scheme.takes(key_type))?;
        Some(Limits {
            scheme: Some(*scheme),
            hash: Some(hash).filter(|hash| *hash != Hash::None),
            mgf1_hash: row.has_masks.then_some(hash),
            salt: hash.digest_len().filter(|_| row.has_salt).map(|len| Salt::Exactly(len as u16)),
            ..Limits::default()
        })
    };
    // ML-KEM's `alg` only names the key's type.
    let is_type = || alg.eq_ignore_ascii_case(key_type.row().title).then(Limits::default);
    Scheme::ALL.iter().find_map(find).or_else(is_type)
}
