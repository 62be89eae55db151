//! `key`.

use std::fmt::Write as _;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use serde_json::json;
use warpseal::{Hash, KeyType, Scheme, SignatureFormat};
use warpseal_client::{
    Admin, Der, KeyDescription, KeyName, KeyOptions, KeyUpdate, KeyVersion, NewKey, Purpose,
};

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
        #[command(flatten)]
        policy: Policy,
    },
    /// Store the key of a file. A public key or a certificate's can only verify or encrypt
    Import {
        name: String,
        #[arg(value_name = "KEYFILE")]
        file: PathBuf,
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
    /// Add a version, which becomes the one that is used
    Rotate {
        name: String,
        /// Import the version, rather than generate it
        #[arg(long, value_name = "KEYFILE")]
        import: Option<PathBuf>,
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
    /// Write the private half of a key that was created exportable
    Export {
        #[command(flatten)]
        key: Version,
        /// The new file: PKCS#8 PEM, mode 0600, never overwritten; or - for standard output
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
    /// The version [default: the latest]
    #[arg(long = "version", id = "key_version", value_name = "VERSION")]
    version: Option<u32>,
}

#[derive(Args)]
struct Policy {
    /// What it is for, for good: sign, agree, decrypt, or for RSA sign-and-decrypt [default: sign, if it can]
    #[arg(long)]
    purpose: Option<Purpose>,
    /// Allow `key export`. This cannot be added later
    #[arg(long)]
    exportable: bool,
    #[command(flatten)]
    options: Options,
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
            Self::Create { name, key_type, policy } => {
                admin.create_key(policy.onto(NewKey::generate(name, key_type)))?
            }
            Self::Import { name, file, policy, choice } => {
                let key = choice.read_key(&file, policy.options.scheme)?;
                admin.create_key(policy.onto(NewKey::import(name, &key)))?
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
            Self::Rotate { name, import, choice } => {
                let key = import.map(|file| choice.read_key(&file, None)).transpose()?;
                admin.rotate_key(&name, key.as_ref())?
            }
            Self::Disable { name } => admin.update_key(disable(name, true))?,
            Self::Enable { name } => admin.update_key(disable(name, false))?,
            Self::Update {
                name,
                deletable,
                min_version,
                min_signing_version,
                no_options,
                options,
            } => {
                let mut update = KeyUpdate::new(name);
                (update.deletable, update.min_version) = (deletable, min_version);
                update.min_signing_version = min_signing_version;
                update.options = options.given().or(no_options.then(KeyOptions::default));
                admin.update_key(update)?
            }
            Self::Trim { name, below } => admin.trim_key(&name, below)?,
            Self::Delete { name } => {
                admin.delete_key(&name)?;
                return access.done(&format!("deleted the key {name}"));
            }
            Self::Export { key, output } => {
                let output = Output::create(Some(&output), Holds::Key)?;
                output.put(admin.export_key(key.name())?.key_file.expose().as_bytes())?;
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
        let due = self.version.filter(|version| *version > 0).unwrap_or(key.latest_version);
        let version = key.versions.into_iter().find(|it| it.version == due);
        version.with_context(|| format!("there is no key {:?}", self.name()))
    }
}

impl Policy {
    fn onto(self, mut key: NewKey) -> NewKey {
        (key.purpose, key.exportable) = (self.purpose, self.exportable);
        key.options = self.options.given();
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
        (!key.private).then_some("public only"),
        key.exportable.then_some("exportable"),
        key.deletable.then_some("deletable"),
        key.disabled.then_some("DISABLED"),
    ];
    names.into_iter().flatten().for_each(|name| _ = write!(text, ", {name}"));
    for KeyVersion { version, created, imported, certificates, .. } in &key.versions {
        let origin = if *imported { "imported" } else { "generated" };
        let _ = write!(text, "\n  version {version}: {origin} {}", date(*created));
        text += if certificates.is_empty() { "" } else { ", with a certificate" };
        text += if *version < key.min_version { ", retired" } else { "" };
    }
    text
}

fn certificate_pem(Der(bytes): &Der) -> String {
    let pem = der::pem::encode_string("CERTIFICATE", der::pem::LineEnding::LF, bytes);
    pem.expect("the label is valid").trim_end().into()
}
