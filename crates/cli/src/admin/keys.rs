//! `key`.

use std::fmt::Write as _;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use serde_json::json;
use warpseal::{Derivation, Hash, KeyType, Scheme, SecretKey, SignatureFormat};
use warpseal_client::{
    Admin, Der, KeyDescription, KeyName, KeyOptions, KeyUpdate, KeyVersion, NewKey, NewVersion,
    Purpose, Secret, SecretVersion,
};

use super::upkeep::{self, UpkeepFlags};
use super::{Access, Listing, date};
use crate::files::{self, Holds, Output};
use crate::key_file::KeyChoice;
use crate::{Outcome, say};

#[derive(Args)]
pub struct Keys {
    #[command(subcommand)]
    act: Act,
    /// With --data, whose keys [default: default]
    #[arg(long, global = true, value_name = "NAME")]
    tenant: Option<String>,
    #[command(flatten)]
    access: Access,
}

#[derive(Subcommand)]
enum Act {
    /// Have the server generate a key
    Create {
        name: String,
        /// The kind of key
        #[arg(long = "type", value_name = "KEYTYPE", default_value = "p256")]
        key_type: KeyType,
        /// The bytes of an hmac key, from 32 to 512 [default: 32]
        #[arg(long, value_name = "BYTES")]
        key_size: Option<u32>,
        #[command(flatten)]
        policy: Policy,
    },
    /// Store the key of a file. A public key or a certificate's can only verify or encrypt. A
    /// symmetric key needs --key-type, and is in Base64
    Import {
        name: String,
        #[arg(value_name = "KEYFILE")]
        file: PathBuf,
        #[command(flatten)]
        origin: Origin,
        #[command(flatten)]
        policy: Policy,
        #[command(flatten)]
        choice: KeyChoice,
    },
    /// Print the names of the keys
    List(Listing),
    /// Print a key's settings and versions
    Show { name: String },
    /// Print a key's public half, as PEM
    Public(Version),
    /// Add a version, which is used at once or after the key's --publish-ahead
    Rotate {
        name: String,
        /// Import the version, rather than generate it
        #[arg(long, value_name = "KEYFILE")]
        import: Option<PathBuf>,
        #[command(flatten)]
        origin: Origin,
        #[command(flatten)]
        choice: KeyChoice,
    },
    /// Refuse every use of a key
    Disable { name: String },
    /// Allow its use again
    Enable { name: String },
    /// Change a key's settings. Its purpose and exportability never change
    Update {
        name: String,
        /// Whether it may be deleted
        #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
        deletable: Option<bool>,
        /// Retire the versions below this one, or bring them back
        #[arg(long, value_name = "VERSION")]
        min_version: Option<u32>,
        /// Have the versions below this one only verify and decrypt; 0 lifts that
        #[arg(long, value_name = "VERSION")]
        min_signing_version: Option<u32>,
        /// Drop its default options. Giving any replaces all of them
        #[arg(long, conflicts_with = "Options")]
        no_options: bool,
        #[command(flatten)]
        options: Options,
        #[command(flatten)]
        upkeep: UpkeepFlags,
    },
    /// Destroy a key's retired versions
    Trim {
        name: String,
        /// The oldest version to keep
        #[arg(long, value_name = "VERSION")]
        below: u32,
    },
    /// Destroy a key, once `key update NAME --deletable` has allowed it
    Delete { name: String },
    /// Keep a key whose deletion was scheduled. It stays disabled
    CancelDeletion { name: String },
    /// Write the secret of a key that was created exportable
    Export {
        #[command(flatten)]
        key: Version,
        /// Write the version's HMAC key instead
        #[arg(long)]
        hmac_key: bool,
        /// The new file: PKCS#8 PEM or for a symmetric key Base64, mode 0600, never overwritten; or - for standard output
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
    },
    /// Attach a certificate and its issuers to a key, or print those that it has
    Certificate {
        #[command(flatten)]
        key: Version,
        /// The certificates to attach: PEM with the key's own first, or DER
        file: Option<PathBuf>,
    },
}

#[derive(Args)]
struct Version {
    name: String,
    /// The version [default: the one that is used]
    #[arg(long = "version", id = "key_version", value_name = "VERSION")]
    version: Option<u32>,
}

/// What an imported version had where it came from.
#[derive(Args)]
struct Origin {
    /// The number that the version is to have: any for a key's first, and else the next
    #[arg(long = "version", id = "key_version", value_name = "VERSION")]
    version: Option<u32>,
    /// The version's HMAC key, in Base64 [default: a new one]
    #[arg(long, value_name = "FILE")]
    hmac_key: Option<PathBuf>,
}

#[derive(Args)]
struct Policy {
    /// What it is for, for good: sign, agree, decrypt, or for RSA sign-and-decrypt [default: sign, if it can]
    #[arg(long)]
    purpose: Option<Purpose>,
    /// Allow `key export`. This cannot be added later
    #[arg(long)]
    exportable: bool,
    /// For a symmetric key that encrypts: derive a key from each context, for good
    #[arg(long)]
    derived: bool,
    /// As --derived, and equal plaintexts get equal ciphertexts in one context
    #[arg(long)]
    convergent: bool,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    upkeep: UpkeepFlags,
}

#[derive(Args)]
struct Options {
    /// The scheme to sign in by default
    #[arg(long)]
    scheme: Option<Scheme>,
    /// The hash to sign with by default
    #[arg(long)]
    hash: Option<Hash>,
    /// The format to sign in by default: fixed, der or recoverable
    #[arg(long, value_name = "FORMAT")]
    signature_format: Option<SignatureFormat>,
    /// Always derive nonces from key and input alone
    #[arg(long)]
    deterministic: bool,
    /// Always sign with the lower of s and n - s
    #[arg(long)]
    low_s: bool,
}

impl Keys {
    pub fn run(self) -> Result<Outcome> {
        self.access.run(self.tenant.as_deref(), |admin| self.act.run(admin, &self.access))
    }
}

impl Act {
    fn run(self, admin: &mut Admin, access: &Access) -> Result<Outcome> {
        let disable = |name, disabled| {
            let mut update = KeyUpdate::new(name);
            update.disabled = Some(disabled);
            update
        };
        let key = match self {
            Self::Create { name, key_type, key_size, policy } => {
                let mut new = policy.onto(NewKey::generate(name, key_type));
                new.key_size = key_size;
                admin.create_key(new)?
            }
            Self::Import { name, file, origin, policy, choice } => {
                let mut new = match choice.key_type().filter(|it| it.is_symmetric()) {
                    Some(key_type) => NewKey::import_secret(name, &read_secret(&file, key_type)?),
                    None => NewKey::import(name, &choice.read_key(&file, policy.options.scheme)?),
                };
                (new.version, new.hmac_key) = (origin.version, origin.hmac_key()?);
                admin.create_key(policy.onto(new))?
            }
            Self::List(listing) => {
                let show = |name: String| access.show(&json!({"name": name}), |_| name.clone());
                return listing.each(|paging| admin.list_keys(paging), show);
            }
            Self::Show { name } => admin.describe_key(&name)?,
            Self::Public(key) => {
                let pem = |it: &KeyVersion| it.public_key.to_pem().trim_end().into();
                return access.show(&key.describe(admin)?, pem);
            }
            Self::Rotate { name, import, origin, choice } => {
                let read = |file: PathBuf| {
                    // The token need not have the right to read the key.
                    let key_type = choice
                        .key_type()
                        .or_else(|| admin.describe_key(&name).ok().map(|key| key.key_type));
                    anyhow::Ok(match key_type.filter(|it| it.is_symmetric()) {
                        Some(key_type) => Secret::from(&read_secret(&file, key_type)?),
                        None => Secret::from(&choice.read_key(&file, None)?),
                    })
                };
                let mut new = NewVersion::new(&name, import.map(read).transpose()?);
                (new.version, new.hmac_key) = (origin.version, origin.hmac_key()?);
                admin.add_version(new)?
            }
            Self::Disable { name } => admin.update_key(disable(name, true))?,
            Self::CancelDeletion { name } => admin.cancel_deletion(&name)?,
            Self::Enable { name } => admin.update_key(disable(name, false))?,
            Self::Update {
                name,
                deletable,
                min_version,
                min_signing_version,
                no_options,
                options,
                upkeep,
            } => {
                let mut update = KeyUpdate::new(name);
                (update.deletable, update.min_version) = (deletable, min_version);
                update.min_signing_version = min_signing_version;
                update.options = options.given().or(no_options.then(KeyOptions::default));
                update.upkeep = upkeep.into();
                admin.update_key(update)?
            }
            Self::Trim { name, below } => admin.trim_key(&name, below)?,
            Self::Delete { name } => {
                admin.delete_key(&name)?;
                return access.done(&format!("deleted the key {name}"));
            }
            Self::Export { key, hmac_key, output } => {
                let output = Output::create(Some(&output), Holds::Key)?;
                let exported = admin.export_key(key.name())?;
                let secret = if hmac_key { exported.hmac_key } else { Some(exported.key_file) };
                output.put(secret.context("the server has no HMAC keys")?.expose().as_bytes())?;
                return Ok(Outcome::Done);
            }
            Self::Certificate { key, file: Some(path) } => {
                let file = files::read_small(&path)?;
                let mut text = zeroize::Zeroizing::new(Vec::with_capacity(2 * file.len()));
                std::io::copy(&mut warpseal_core::text::as_utf8(&file[..]), &mut *text)?;
                admin.certify_key(key.name(), &text)?
            }
            Self::Certificate { key, file: None } => {
                let chain = key.describe(admin)?.certificates;
                ensure!(!chain.is_empty(), "the key {:?} has no certificate", key.name());
                chain.iter().try_for_each(|der| say!("{}", certificate_pem(der)))?;
                return Ok(Outcome::Done);
            }
        };
        access.show(&key, summary)
    }
}

impl Version {
    fn name(&self) -> KeyName {
        KeyName::new(&self.name).with_version(self.version.unwrap_or(0))
    }

    fn describe(&self, admin: &mut Admin) -> Result<KeyVersion> {
        let key = admin.describe_key(&self.name)?;
        ensure!(
            !key.key_type.is_symmetric(),
            "the key {:?} is symmetric, and has no public half",
            self.name()
        );
        let due = self.version.filter(|version| *version > 0).unwrap_or(key.latest_version);
        let version = key.versions.into_iter().find(|it| it.version == due);
        version.with_context(|| format!("there is no key {:?}", self.name()))
    }
}

impl Origin {
    fn hmac_key(&self) -> Result<Option<Secret>> {
        let read = |path| read_secret(path, KeyType::Hmac).map(|key| Secret::from(&key));
        self.hmac_key.as_deref().map(read).transpose()
    }
}

/// A symmetric key in Base64. Hex is valid Base64 too, and would pass for another key.
fn read_secret(path: &Path, key_type: KeyType) -> Result<SecretKey> {
    let text = files::read_text(path)?;
    let is_hex = text.bytes().all(|it| it.is_ascii_hexdigit() || it.is_ascii_whitespace());
    ensure!(
        !is_hex || text.trim().is_empty(),
        "{}: the key must be in Base64, and this looks like hex; `xxd -r -p | base64` converts it",
        path.display()
    );
    SecretKey::from_base64(key_type, &text).with_context(|| path.display().to_string())
}

impl Policy {
    fn onto(self, mut key: NewKey) -> NewKey {
        (key.purpose, key.exportable) = (self.purpose, self.exportable);
        key.derivation = match (self.derived, self.convergent) {
            (_, true) => Derivation::Convergent,
            (true, _) => Derivation::Derived,
            _ => Derivation::None,
        };
        (key.options, key.upkeep) = (self.options.given(), self.upkeep.into());
        key
    }
}

impl Options {
    fn given(self) -> Option<KeyOptions> {
        let mut options = KeyOptions::default();
        (options.scheme, options.hash) = (self.scheme, self.hash);
        options.signature_format = self.signature_format;
        (options.deterministic, options.low_s) = (self.deterministic, self.low_s);
        Some(options).filter(|options| *options != KeyOptions::default())
    }
}

fn summary(key: &KeyDescription) -> String {
    let KeyDescription { name, key_type, purpose, options, .. } = key;
    let mut text = format!("{name}: {key_type}, to {purpose}");
    let names = [
        options.scheme.map(Scheme::name),
        options.hash.map(Hash::name),
        options.signature_format.map(SignatureFormat::name),
        options.deterministic.then_some("deterministic"),
        options.low_s.then_some("low s"),
        (key.derivation != Derivation::None).then_some(key.derivation.name()),
        (!key.private).then_some("public only"),
        key.exportable.then_some("exportable"),
        key.deletable.then_some("deletable"),
        key.disabled.then_some("DISABLED"),
    ];
    names.into_iter().flatten().for_each(|name| _ = write!(text, ", {name}"));
    text.extend(key.deletion_date.map(|second| format!(", TO BE DELETED {}", date(second))));
    upkeep::phrases(key.upkeep).for_each(|phrase| _ = write!(text, ", {phrase}"));
    for KeyVersion { version, created, imported, certificates, signs_from, .. } in &key.versions {
        let origin = if *imported { "imported" } else { "generated" };
        let _ = write!(text, "\n  version {version}: {origin} {}", date(*created));
        text += if certificates.is_empty() { "" } else { ", with a certificate" };
        text.extend(signs_from.map(|second| format!(", signs from {}", date(second))));
        text += if *version < key.min_version { ", retired" } else { "" };
    }
    for SecretVersion { version, created, imported, encryptions, .. } in &key.secret_versions {
        let origin = if *imported { "imported" } else { "generated" };
        let _ = write!(text, "\n  version {version}: {origin} {}", date(*created));
        if *encryptions > 0 {
            let _ = write!(text, ", up to {encryptions} encryptions");
        }
        text += if *version < key.min_version { ", retired" } else { "" };
    }
    if key.min_signing_version > key.latest_version {
        text += "\n  It only verifies and decrypts, until `key rotate`, or a lower --min-signing-version";
    }
    text
}

fn certificate_pem(Der(bytes): &Der) -> String {
    let pem = der::pem::encode_string("CERTIFICATE", der::pem::LineEnding::LF, bytes);
    pem.expect("the label is valid").trim_end().into()
}
