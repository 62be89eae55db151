//! What is said of a stored key.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use warpseal_core::{
    Derivation, Error, Hash, Key, KeyType, Operation, PublicKey, Scheme, SecretKey, SignatureFormat,
};

use super::{Der, Secret, Upkeep, UpkeepChange, by_name};

/// The most versions that a key has at a time. With that it fits a part of a backup, and its
/// description a reply.
pub const MOST_VERSIONS: u32 = 1024;

/// What a key is held for. It is set at creation and never changes: a key that both signed and
/// agreed would let whoever may do one learn about the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Purpose {
    /// Signing, and verifying.
    Sign,
    /// Key agreement.
    Agree,
    /// Decrypting, and encrypting.
    Decrypt,
    /// Both `Sign` and `Decrypt`, which only an RSA key may be.
    SignAndDecrypt,
    /// Decapsulating, and encapsulating.
    Decapsulate,
    /// Making and checking HMACs, and nothing else. A key of any other purpose does those too, under
    /// a separate HMAC key that each of its versions has.
    Hmac,
}

/// How a signing key is used unless a request says otherwise.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct KeyOptions {
    /// The scheme, in place of its type's usual one.
    #[serde(with = "by_name::option", skip_serializing_if = "Option::is_none")]
    pub scheme: Option<Scheme>,
    /// The hash, in place of the scheme's usual one.
    #[serde(with = "by_name::option", skip_serializing_if = "Option::is_none")]
    pub hash: Option<Hash>,
    /// The format of signatures.
    #[serde(with = "by_name::option", skip_serializing_if = "Option::is_none")]
    pub signature_format: Option<SignatureFormat>,
    /// Whether it always signs deterministically.
    pub deterministic: bool,
    /// Whether its ECDSA signatures always have a low s.
    pub low_s: bool,
}

/// A key to be made, or imported.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewKey {
    /// Its name within the tenant.
    pub name: String,
    /// What to generate; or what the imported key must be.
    #[serde(default, with = "by_name::option")]
    pub key_type: Option<KeyType>,
    /// The text of an unencrypted key file to import. For a symmetric type, the key in Base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_file: Option<Secret>,
    /// The default is to sign, or for a type that cannot, what it can.
    pub purpose: Option<Purpose>,
    /// Whether its private half may ever leave the server.
    #[serde(default)]
    pub exportable: bool,
    /// Its default options.
    #[serde(default, deserialize_with = "strictly")]
    pub options: Option<KeyOptions>,
    /// Its id in PKCS#11, in hex and of up to 64 bytes, if that is not to be its name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object_id: Option<String>,
    /// Whether it derives a key for each context. This never changes.
    #[serde(default, with = "by_name", skip_serializing_if = "is_default")]
    pub derivation: Derivation,
    /// The length in bytes of an HMAC key to generate, if not 32.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_size: Option<u32>,
    /// The number of an imported key's first version, if not 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<u32>,
    /// That version's HMAC key in Base64, in place of a new one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hmac_key: Option<Secret>,
    /// As [`NewVersion::held_back`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub held_back: bool,
    /// Its rotation, publishing and evidence.
    #[serde(default, skip_serializing_if = "is_default")]
    pub upkeep: UpkeepChange,
    /// A note for people, of up to 8,192 characters.
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: String,
    /// Up to 50 names with values, for people and their tools. They give and take no rights.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags: BTreeMap<String, String>,
}

/// A version to be made, or imported.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewVersion {
    /// The key.
    pub name: String,
    /// As [`NewKey::key_file`].
    pub key_file: Option<Secret>,
    /// The number that the version must get. It is refused unless that follows the latest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<u32>,
    /// As [`NewKey::hmac_key`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hmac_key: Option<Secret>,
    /// Has an imported version and those before it only verify and decrypt, until the key gets
    /// another version or a lower `min_signing_version`. A convergent key is always imported so.
    #[serde(default, skip_serializing_if = "is_default")]
    pub held_back: bool,
}

/// Changes to a key. What is `None` stays as it is.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct KeyUpdate {
    /// The key.
    pub name: String,
    /// Whether every use of it is refused.
    pub disabled: Option<bool>,
    /// Whether it may be deleted.
    pub deletable: Option<bool>,
    /// The oldest version that may be used.
    pub min_version: Option<u32>,
    /// The oldest that may also sign, encrypt or agree; or 0 for no further limit.
    pub min_signing_version: Option<u32>,
    /// Its default options, as a whole.
    #[serde(default, deserialize_with = "strictly")]
    pub options: Option<KeyOptions>,
    /// Its rotation, publishing and evidence.
    #[serde(default, skip_serializing_if = "is_default")]
    pub upkeep: UpkeepChange,
    /// As [`NewKey::object_id`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object_id: Option<String>,
    /// As [`NewKey::description`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The tags to set, and with `None` those to remove. The others stay.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags: BTreeMap<String, Option<String>>,
}

/// All that a server tells of a key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KeyDescription {
    /// Its name.
    pub name: String,
    /// Its kind.
    #[serde(with = "by_name")]
    pub key_type: KeyType,
    /// What it is held for.
    pub purpose: Purpose,
    /// Whether the server has its private half, or it is symmetric.
    pub private: bool,
    /// Whether that may be exported.
    pub exportable: bool,
    /// Whether every use of it is refused.
    pub disabled: bool,
    /// Whether it may be deleted.
    pub deletable: bool,
    /// The version that is used unless one is named. Later ones may be published already.
    pub latest_version: u32,
    /// The oldest version that may be used.
    pub min_version: u32,
    /// The oldest that may also sign, encrypt or agree, unless this is 0.
    pub min_signing_version: u32,
    /// Its id in PKCS#11, in hex, unless that is its name.
    pub object_id: Option<String>,
    /// Its default options.
    pub options: KeyOptions,
    /// The versions that have not been trimmed, oldest first. In the reply to a change, only the
    /// one that it concerns. A symmetric key has `secret_versions` in their place.
    pub versions: Vec<KeyVersion>,
    /// As `versions`, of a symmetric key.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secret_versions: Vec<SecretVersion>,
    /// Whether it derives a key for each context.
    #[serde(default, with = "by_name", skip_serializing_if = "is_default")]
    pub derivation: Derivation,
    /// Its rotation, publishing and evidence.
    #[serde(default, skip_serializing_if = "is_default")]
    pub upkeep: Upkeep,
    /// A note for people.
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: String,
    /// As [`NewKey::tags`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags: BTreeMap<String, String>,
    /// The second at which it will be deleted, if that is scheduled. It is disabled until then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deletion_date: Option<u64>,
}

/// One version of a symmetric key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SecretVersion {
    /// Counted from 1.
    pub version: u32,
    /// When it was made, in seconds since 1970.
    pub created: u64,
    /// Whether it came from outside.
    pub imported: bool,
    /// Its length in bytes.
    pub key_size: u32,
    /// How many encryptions with random nonces all nodes have reserved. They have done no more.
    pub encryptions: u64,
}

/// One version of a key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KeyVersion {
    /// Counted from 1.
    pub version: u32,
    /// When it was made, in seconds since 1970.
    pub created: u64,
    /// Whether it came from outside.
    pub imported: bool,
    /// Its public half, which travels as PEM.
    #[serde(with = "pem")]
    pub public_key: PublicKey,
    /// Its certificate and that one's issuers, if they were attached.
    pub certificates: Vec<Der>,
    /// While it is only published: the second from which it signs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signs_from: Option<u64>,
}

/// The private half of a key's version.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ExportedKey {
    /// The version.
    pub version: u32,
    /// Unencrypted PKCS#8 PEM, or a symmetric key in Base64.
    pub key_file: Secret,
    /// The version's HMAC key in Base64, from a server that has those.
    #[serde(default)]
    pub hmac_key: Option<Secret>,
}

impl From<&KeyOptions> for warpseal_core::Named {
    fn from(options: &KeyOptions) -> Self {
        let KeyOptions { scheme, hash, signature_format, deterministic, low_s, .. } = *options;
        Self { scheme, hash, signature_format, deterministic, low_s, ..Self::default() }
    }
}

impl Purpose {
    const NAMES: [(Self, &str); 6] = [
        (Self::Sign, "sign"),
        (Self::Agree, "agree"),
        (Self::Decrypt, "decrypt"),
        (Self::SignAndDecrypt, "sign-and-decrypt"),
        (Self::Decapsulate, "decapsulate"),
        (Self::Hmac, "hmac"),
    ];

    /// The purpose of a key for which none is named.
    pub fn usual(key_type: KeyType) -> Self {
        [Self::Agree, Self::Decapsulate, Self::Decrypt, Self::Hmac]
            .into_iter()
            .find(|it| it.suits(key_type) && !Self::Sign.suits(key_type))
            .unwrap_or(Self::Sign)
    }

    /// What it lets the private half do.
    pub fn operations(self) -> &'static [Operation] {
        match self {
            Self::Sign => &[Operation::Sign],
            Self::Agree => &[Operation::Agree],
            Self::Decrypt => &[Operation::Decrypt],
            Self::SignAndDecrypt => &[Operation::Sign, Operation::Decrypt],
            Self::Decapsulate => &[Operation::Decapsulate],
            Self::Hmac => &[Operation::Mac],
        }
    }

    /// Whether a key that is held for it may be used so.
    pub fn allows(self, operation: Operation) -> bool {
        self.operations().contains(&match operation {
            Operation::PublicKey | Operation::Mac | Operation::VerifyMac => return true,
            Operation::Verify => Operation::Sign,
            Operation::Encrypt => Operation::Decrypt,
            Operation::Encapsulate => Operation::Decapsulate,
            other => other,
        })
    }

    /// Whether a key of this type can be held for it.
    pub fn suits(self, key_type: KeyType) -> bool {
        let schemes = self.operations().iter().map(|operation| key_type.scheme_for(*operation));
        let schemes: Option<Vec<_>> = schemes.collect();
        // A key has two purposes only where each has a padding of its own, as in RSA.
        schemes.is_some_and(|schemes| schemes.windows(2).all(|two| two[0] != two[1]))
    }
}

impl fmt::Display for Purpose {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::NAMES[*self as usize].1)
    }
}

impl FromStr for Purpose {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let found = Self::NAMES.iter().find(|(_, name)| name.eq_ignore_ascii_case(text));
        let known = || Self::NAMES.map(|(_, name)| name).join(", ");
        found.map(|(it, _)| *it).ok_or_else(|| Error::Unsupported(format!("known: {}", known())))
    }
}

impl NewKey {
    /// A key for the server to generate.
    pub fn generate(name: impl Into<String>, key_type: KeyType) -> Self {
        let (key_file, purpose, exportable, options, object_id) = Default::default();
        let (derivation, key_size, version, hmac_key, held_back) = Default::default();
        Self {
            name: name.into(),
            key_type: Some(key_type),
            key_file,
            purpose,
            exportable,
            options,
            object_id,
            derivation,
            key_size,
            version,
            hmac_key,
            held_back,
            upkeep: UpkeepChange::default(),
            description: String::new(),
            tags: BTreeMap::new(),
        }
    }

    /// A key to import. A public one can only verify or encrypt.
    pub fn import(name: impl Into<String>, key: &Key) -> Self {
        Self { key_file: Some(key.into()), ..Self::generate(name, key.key_type()) }
    }

    /// A symmetric key to import, which derives as `key` does.
    pub fn import_secret(name: impl Into<String>, key: &SecretKey) -> Self {
        let (key_file, derivation) = (Some(key.into()), key.derivation());
        Self { key_file, derivation, ..Self::generate(name, key.key_type()) }
    }
}

impl NewVersion {
    /// The next version of a key: that of `key_file`, or else a generated one.
    pub fn new(name: impl Into<String>, key_file: Option<Secret>) -> Self {
        Self { name: name.into(), key_file, version: None, hmac_key: None, held_back: false }
    }
}

/// The key in Base64.
impl From<&SecretKey> for Secret {
    fn from(key: &SecretKey) -> Self {
        key.to_base64().into()
    }
}

impl From<&warpseal_core::AnyKey> for Secret {
    fn from(key: &warpseal_core::AnyKey) -> Self {
        match key {
            warpseal_core::AnyKey::Asymmetric(key) => key.into(),
            warpseal_core::AnyKey::Symmetric(key) => key.into(),
        }
    }
}

/// The key as PEM, with its restrictions.
impl From<&Key> for Secret {
    fn from(key: &Key) -> Self {
        key.danger_to_file().into()
    }
}

impl KeyUpdate {
    /// No change to the key of this name.
    pub fn new(name: impl Into<String>) -> Self {
        let (disabled, deletable, min_version, min_signing_version, options) = Default::default();
        let (name, (upkeep, description, tags)) = (name.into(), Default::default());
        Self {
            name,
            disabled,
            deletable,
            min_version,
            min_signing_version,
            options,
            upkeep,
            object_id: None,
            description,
            tags,
        }
    }
}

impl KeyDescription {
    /// A key with no version yet.
    #[doc(hidden)]
    pub fn new(name: String, key_type: KeyType, purpose: Purpose) -> Self {
        Self {
            name,
            key_type,
            purpose,
            private: false,
            exportable: false,
            disabled: false,
            deletable: false,
            latest_version: 0,
            min_version: 0,
            min_signing_version: 0,
            object_id: None,
            options: KeyOptions::default(),
            versions: Vec::new(),
            secret_versions: Vec::new(),
            derivation: Derivation::None,
            upkeep: Upkeep::default(),
            description: String::new(),
            tags: BTreeMap::new(),
            deletion_date: None,
        }
    }

    /// The numbers of its `versions`, or of its `secret_versions`.
    pub fn version_numbers(&self) -> impl DoubleEndedIterator<Item = u32> {
        let secret = self.secret_versions.iter().map(|it| it.version);
        self.versions.iter().map(|it| it.version).chain(secret)
    }
}

impl SecretVersion {
    #[doc(hidden)]
    pub fn new(version: u32, created: u64, imported: bool, key_size: u32) -> Self {
        Self { version, created, imported, key_size, encryptions: 0 }
    }
}

impl KeyVersion {
    #[doc(hidden)]
    pub fn new(version: u32, created: u64, imported: bool, public_key: PublicKey) -> Self {
        Self { version, created, imported, public_key, certificates: Vec::new(), signs_from: None }
    }
}

impl ExportedKey {
    #[doc(hidden)]
    pub fn new(version: u32, key_file: Secret, hmac_key: Option<Secret>) -> Self {
        Self { version, key_file, hmac_key }
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Options in a request, where one that is not known must not pass for obeyed.
fn strictly<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<KeyOptions>, D::Error> {
    #[derive(Default, Deserialize)]
    #[serde(default, deny_unknown_fields)]
    struct Strict {
        #[serde(with = "by_name::option")]
        scheme: Option<Scheme>,
        #[serde(with = "by_name::option")]
        hash: Option<Hash>,
        #[serde(with = "by_name::option")]
        signature_format: Option<SignatureFormat>,
        deterministic: bool,
        low_s: bool,
    }
    Ok(Option::deserialize(from)?.map(
        |Strict { scheme, hash, signature_format, deterministic, low_s }| KeyOptions {
            scheme,
            hash,
            signature_format,
            deterministic,
            low_s,
        },
    ))
}

mod pem {
    use serde::de::Error as _;
    use serde::{Deserialize, Deserializer, Serializer};
    use warpseal_core::PublicKey;

    pub fn serialize<S: Serializer>(key: &PublicKey, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&key.to_pem())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<PublicKey, D::Error> {
        PublicKey::parse(String::deserialize(from)?.as_bytes()).map_err(D::Error::custom)
    }
}
