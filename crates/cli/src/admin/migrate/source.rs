//! A key as Vault has it, with its secrets.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::Value;
use warpseal::{Derivation, Key, KeyType, PrivateKey, Scheme, SecretKey};
use warpseal_client::{Purpose, Secret};
use warpseal_core::AnyKey;
use zeroize::Zeroizing;

use super::wrapping::WrappingKey;
use crate::vault::Vault;

/// How keys come out of Vault.
pub struct Export<'a> {
    /// Without one, they come in the clear.
    pub wrapping_key: Option<&'a WrappingKey<'a>>,
    /// Vault wraps no HMAC key but that of the type `hmac`.
    pub with_hmac_keys: bool,
}

/// What `keys/NAME` answers.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Policy {
    #[serde(rename = "type")]
    type_name: String,
    derived: bool,
    convergent_encryption: bool,
    kdf: String,
    pub exportable: bool,
    pub deletion_allowed: bool,
    pub latest_version: u32,
    pub min_available_version: u32,
    pub min_decryption_version: u32,
    pub min_encryption_version: u32,
    pub auto_rotate_period: u64,
    /// By version: a time, or an object with the public half.
    keys: BTreeMap<u32, Value>,
}

pub struct Source {
    pub name: String,
    pub policy: Policy,
    pub key_type: KeyType,
    pub derivation: Derivation,
    /// Those that are not retired, in order. There is at least one.
    pub versions: Vec<Version>,
}

pub struct Version {
    pub number: u32,
    pub key: AnyKey,
    /// Nothing, if it was left in Vault.
    pub hmac_key: Option<SecretKey>,
    /// PEM, or empty.
    pub certificates: String,
}

#[derive(Deserialize)]
struct Exported {
    keys: BTreeMap<u32, Secret>,
}

impl Exported {
    fn of(&self, version: u32) -> Result<&str> {
        self.keys.get(&version).map(Secret::expose).context("Vault does not export it")
    }
}

impl Source {
    pub fn read(vault: &Vault, name: &str, how: &Export<'_>) -> Result<Self> {
        warpseal_wire::admin::check_name("key", name)?;
        let policy: Policy = vault.read(&format!("keys/{name}"))?;
        let type_name = &policy.type_name;
        let key_type = type_name.parse().or_else(|_| type_name.parse().map(Scheme::key_type));
        let key_type =
            key_type.ok().with_context(|| format!("the type {type_name:?} is not offered"))?;
        let derivation = match (policy.derived, policy.convergent_encryption) {
            (false, _) => Derivation::None,
            (true, false) => Derivation::Derived,
            (true, true) => Derivation::Convergent,
        };
        derivation.check(key_type)?;
        ensure!(
            !policy.derived || policy.kdf == "hkdf_sha256",
            "it derives by {:?}, and only hkdf_sha256 is offered",
            policy.kdf
        );
        ensure!(
            policy.exportable,
            "Vault will not export it; `vault write MOUNT/keys/{name}/config exportable=true` \
             allows that, for good"
        );

        let export = |kind| vault.read::<Exported>(&format!("export/{kind}/{name}"));
        let secrets = match (how.wrapping_key, purpose(key_type)) {
            (Some(key), _) => vault
                .read(&format!("byok-export/{}/{name}", key.name))
                .context("Vault will not export it wrapped; see --plaintext-export")?,
            (None, Purpose::Hmac) => export("hmac-key")?,
            (None, Purpose::Decrypt) => export("encryption-key")?,
            (None, _) => export("signing-key")?,
        };
        let is_own_hmac_key = key_type == KeyType::Hmac;
        let hmac_keys = (how.with_hmac_keys && !is_own_hmac_key).then(|| export("hmac-key"));
        let hmac_keys = hmac_keys.transpose().context(
            "Vault will not export its HMAC keys, which it never wraps; allow that, or give \
             --without-hmac-keys if no HMAC of it matters",
        )?;
        let version = |number: u32| {
            let secret = secrets.of(number)?;
            let key = match how.wrapping_key {
                Some(key) => from_bytes(&key.unwrap(secret)?, key_type)?,
                None => from_text(secret, key_type)?,
            };
            ensure!(key.key_type() == key_type, "Vault exports a {} key", key.key_type());
            let hmac_key = match &hmac_keys {
                Some(keys) => Some(SecretKey::from_base64(KeyType::Hmac, keys.of(number)?)?),
                None => key.symmetric().filter(|_| is_own_hmac_key).cloned(),
            };
            let key = match key {
                AnyKey::Symmetric(key) => key.with_derivation(derivation)?.into(),
                asymmetric => asymmetric,
            };
            let chain = policy.keys.get(&number).and_then(|it| it["certificate_chain"].as_str());
            Ok(Version { number, key, hmac_key, certificates: chain.unwrap_or_default().into() })
        };
        let numbers = policy.min_decryption_version.max(1)..=policy.latest_version;
        let versions = numbers.map(|it| version(it).with_context(|| format!("version {it}")));
        let versions = versions.collect::<Result<Vec<_>>>()?;
        ensure!(!versions.is_empty(), "it has no version in use");
        Ok(Self { name: name.into(), policy, key_type, derivation, versions })
    }

    /// The public half that Vault shows for a version: PEM, or raw in Base64.
    pub fn public_key(&self, version: u32) -> Option<&str> {
        self.policy.keys.get(&version)?["public_key"].as_str()
    }
}

/// All that Vault lets a key of this type do.
pub fn purpose(key_type: KeyType) -> Purpose {
    Some(Purpose::SignAndDecrypt)
        .filter(|it| it.suits(key_type))
        .unwrap_or(Purpose::usual(key_type))
}

/// Names a version in a message.
pub fn of(version: &Version) -> String {
    format!("version {}", version.number)
}

/// Consecutive numbers, in words.
pub fn versions(numbers: &[u32]) -> String {
    match numbers {
        [first, .., last] if first != last => format!("versions {first} to {last}"),
        [one, ..] => format!("version {one}"),
        [] => "nothing".into(),
    }
}

/// A key that came in the clear: PEM, or raw in Base64.
fn from_text(text: &str, key_type: KeyType) -> Result<AnyKey> {
    Ok(if key_type.is_symmetric() {
        SecretKey::from_base64(key_type, text)?.into()
    } else if let Ok(raw) = BASE64_STANDARD.decode(text).map(Zeroizing::new) {
        // Ed25519's seed is followed by its public key.
        let len = if key_type == KeyType::Ed25519 { raw.len().min(32) } else { raw.len() };
        Key::from(PrivateKey::from_bytes(key_type, &raw[..len])?).into()
    } else {
        Key::from(PrivateKey::parse(text.as_bytes())?).into()
    })
}

/// A key that came wrapped: PKCS#8, or a symmetric key's bytes.
fn from_bytes(bytes: &[u8], key_type: KeyType) -> Result<AnyKey> {
    Ok(match key_type.is_symmetric() {
        true => SecretKey::from_bytes(key_type, bytes)?.into(),
        false => Key::from(PrivateKey::parse(bytes)?).into(),
    })
}
