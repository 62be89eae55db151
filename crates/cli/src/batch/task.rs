//! What is done to every row: the flags, and what they come to under the command's key.

use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use warpseal::jws::Verifier;
use warpseal::{CiphertextFormat, Ed25519Rule, Hash, Operation, Scheme, SignatureFormat};
use warpseal_core::{Named, Setting};

use super::encoding::{Choice, Encodings};
use super::fields::Mapping;
use super::rules::Rules;
use crate::flags::{self, Padding};
use crate::runner::{Runner, Target};

#[derive(Args, Clone)]
pub struct Flags {
    /// sign, verify, recover, agree, encrypt, decrypt, encapsulate, decapsulate, hmac, verify-hmac
    /// or pubkey
    operation: Operation,
    /// The scheme, such as ecdsa-p256; or jws, to verify a column of tokens
    #[arg(long)]
    scheme: SchemeChoice,
    /// The hash of every row; one that names another fails [default: the row's, else a stored key's
    /// own, else the scheme's usual one]
    #[arg(long)]
    hash: Option<Hash>,
    /// fixed, der, recoverable or eip2098 [default: write a stored key's own, else fixed; read fixed
    /// if it has that length, else der]
    #[arg(long, value_name = "FORMAT")]
    signature_format: Option<SignatureFormat>,
    /// c1c3c2, c1c2c3, either with bare- before it for no leading 04, or der [default: write
    /// c1c3c2; read that, bare or not, and der]
    #[arg(long, value_name = "FORMAT")]
    ciphertext_format: Option<CiphertextFormat>,
    /// The SM2 user id of every row, as text [default: the row's, else 1234567812345678]
    #[arg(long, value_name = "TEXT")]
    sm2_id: Option<String>,
    /// The context of ML-DSA, ed25519ph, ed25519ctx or a derived key for every row, as text
    /// [default: the row's]
    #[arg(long, value_name = "TEXT")]
    context: Option<String>,
    /// What a symmetric key binds every ciphertext to, as text [default: the row's, else none]
    #[arg(long, value_name = "TEXT")]
    associated_data: Option<String>,
    /// The label of rsa-oaep for every row, as text [default: the row's, else none]
    #[arg(long, value_name = "TEXT")]
    oaep_label: Option<String>,
    #[command(flatten)]
    padding: Padding,
    /// Derive nonces from key and input alone: for ECDSA, by RFC 6979
    #[arg(long)]
    deterministic: bool,
    /// Sign with the lower of s and n - s; or take the higher for invalid
    #[arg(long)]
    low_s: bool,
    /// strict, or cofactorless, which also accepts a key or an R of small order [default: strict]
    #[arg(long, value_name = "RULE")]
    ed25519_rule: Option<Ed25519Rule>,
    /// How bytes are written in the rows: hex, base64 or base58; or in one field, as in
    /// message=base64. May be repeated [default: hex]
    #[arg(long = "encoding", value_name = "[FIELD=]ENCODING")]
    encodings: Vec<Choice>,
    /// The name that a field has in the rows, as in digest=SHA256; with no name, it is not read.
    /// May be repeated
    #[arg(long = "column", value_name = "FIELD=NAME")]
    mappings: Vec<Mapping>,
    /// Put ' before each CSV cell that passes through and that a spreadsheet would take for a
    /// formula. A text that is so changed no longer matches its signature
    #[arg(long)]
    escape_formulas: bool,
}

/// What `--scheme` names.
#[derive(Clone, Copy)]
enum SchemeChoice {
    One(Scheme),
    /// Each token has the scheme of its key.
    Jws,
}

pub struct Task {
    pub operation: Operation,
    pub subject: Subject,
    pub encodings: Encodings,
    pub mappings: Vec<Mapping>,
    pub escape_formulas: bool,
    /// Whether the key is a server's, and so has versions.
    pub has_versions: bool,
}

/// What the rows hold.
pub enum Subject {
    Items(Rules),
    Tokens(Verifier),
}

impl Task {
    /// Opens the key, and refuses at once what would fail every row. A key on a server supplies its
    /// stored defaults.
    pub fn open(flags: &Flags, target: &Target, key: Option<&Path>) -> Result<(Runner, Self)> {
        let Flags { operation, escape_formulas, .. } = *flags;
        let (encodings, mappings) =
            (Encodings::new(&flags.encodings, &flags.mappings)?, flags.mappings.clone());
        let (subject, runner) = match flags.scheme {
            SchemeChoice::Jws => {
                flags.check_for_tokens(target)?;
                let runner = target.open(key)?;
                let needed = "jws needs --key: a JWK set, or a file with one key";
                (Subject::Tokens(runner.key_file().context(needed)?.verifier()?), runner)
            }
            SchemeChoice::One(scheme) => {
                let open =
                    if scheme.is_symmetric() { Target::open_symmetric } else { Target::open };
                let runner = open(target, key)?;
                (Subject::Items(flags.rules(scheme, encodings, &runner)?), runner)
            }
        };
        let has_versions = runner.key_version().is_some();
        let task = Self { operation, subject, encodings, mappings, escape_formulas, has_versions };
        task.check_mappings().map(|()| (runner, task))
    }

    /// There are none for tokens.
    pub fn rules(&self) -> Option<&Rules> {
        if let Subject::Items(rules) = &self.subject { Some(rules) } else { None }
    }
}

impl Flags {
    fn rules(&self, scheme: Scheme, encodings: Encodings, runner: &Runner) -> Result<Rules> {
        let (operation, caller) = (self.operation, Named { scheme: Some(scheme), ..self.named() });
        let policy =
            flags::policy((runner, operation), (caller, Named::default()), &self.contexts())?;
        if !scheme.is_symmetric() {
            check_key(operation, runner)?;
        }
        let associated_data = self.associated_data.clone();
        ensure!(
            associated_data.is_none() || scheme.is_symmetric() && operation.has_ciphertexts(),
            "--associated-data is for encrypting and decrypting with a symmetric key"
        );
        let has_versions = runner.key_version().is_some();
        let mapped = self.mappings.iter().filter(|it| !it.name.is_empty());
        let mapped = mapped.map(|it| it.field).collect();
        Ok(Rules { operation, scheme, policy, encodings, mapped, has_versions, associated_data })
    }

    fn check_for_tokens(&self, target: &Target) -> Result<()> {
        ensure!(self.operation == Operation::Verify, "jws has no operation but verify");
        ensure!(!target.has_server(), "jws takes no --server: --key is a file of public keys");
        let has_contexts = self.contexts().iter().any(|(_, text)| text.is_some())
            || self.associated_data.is_some();
        ensure!(
            self.named() == Named::default() && !has_contexts && self.encodings.is_empty(),
            "jws takes no --hash, --encoding or other setting of a scheme: the standard and each \
             token's key fix them"
        );
        Ok(())
    }

    fn named(&self) -> Named {
        Named {
            scheme: None,
            hash: self.hash,
            mgf1_hash: self.padding.mgf1_hash,
            salt_length: self.padding.salt_length,
            signature_format: self.signature_format,
            ciphertext_format: self.ciphertext_format,
            ed25519_rule: self.ed25519_rule,
            deterministic: self.deterministic,
            low_s: self.low_s,
            key_version: None,
        }
    }

    fn contexts(&self) -> [(Setting, &Option<String>); 3] {
        [
            (Setting::Sm2Id, &self.sm2_id),
            (Setting::Context, &self.context),
            (Setting::OaepLabel, &self.oaep_label),
        ]
    }
}

impl FromStr for SchemeChoice {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name.to_ascii_lowercase().as_str() {
            "jws" | "jwt" => Ok(Self::Jws),
            _ => name.parse().map(Self::One).map_err(|unknown| format!("{unknown}, jws")),
        }
    }
}

fn check_key(operation: Operation, runner: &Runner) -> Result<()> {
    let secret = operation.uses_private_keys();
    match runner.key() {
        Some(_) if operation == Operation::Recover => bail!("recover takes no --key"),
        Some(_) if secret && operation != Operation::PublicKey && !runner.has_private_key() => {
            bail!("--key is a public key, and {operation} needs the private one")
        }
        None if runner.is_remote() && secret => {
            bail!("private keys are not sent to a server: name one of its keys with --key")
        }
        _ => Ok(()),
    }
}
