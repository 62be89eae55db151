//! What is done to every row: the flags, and what they come to under the command's key.

use anyhow::{Result, bail};
use clap::Args;
use warpseal::{CiphertextFormat, Ed25519Rule, Hash, Operation, Scheme, SignatureFormat};
use warpseal_core::{Named, Policy, Setting};

use super::encoding::Encoding;
use super::fields::Mapping;
use crate::flags::{self, Padding};
use crate::runner::Runner;

#[derive(Args, Clone)]
pub struct Flags {
    /// sign, verify, recover, agree, encrypt, decrypt, encapsulate, decapsulate or pubkey
    operation: Operation,
    /// The scheme, such as ecdsa-p256
    #[arg(long)]
    scheme: Scheme,
    /// The hash of every row; one that names another fails [default: the row's, else a stored key's
    /// own, else the scheme's usual one]
    #[arg(long)]
    hash: Option<Hash>,
    /// fixed or der [default: write a stored key's own, else fixed; read fixed if it has that length, else der]
    #[arg(long, value_name = "FORMAT")]
    signature_format: Option<SignatureFormat>,
    /// c1c3c2, c1c2c3, either with bare- before it for no leading 04, or der [default: write
    /// c1c3c2; read that, bare or not, and der]
    #[arg(long, value_name = "FORMAT")]
    ciphertext_format: Option<CiphertextFormat>,
    /// The SM2 user id of every row, as text [default: the row's, else 1234567812345678]
    #[arg(long, value_name = "TEXT")]
    sm2_id: Option<String>,
    /// The context of ML-DSA, ed25519ph or ed25519ctx for every row, as text [default: the row's]
    #[arg(long, value_name = "TEXT")]
    context: Option<String>,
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
    /// How bytes are written in the rows
    #[arg(long, value_enum, ignore_case = true, default_value = "hex")]
    encoding: Encoding,
    /// The name that a field has in the rows, as in digest=SHA256; with no name, it is not read.
    /// May be repeated
    #[arg(long = "column", value_name = "FIELD=NAME")]
    mappings: Vec<Mapping>,
    /// Put ' before each CSV cell that passes through and that a spreadsheet would take for a
    /// formula. A text that is so changed no longer matches its signature
    #[arg(long)]
    escape_formulas: bool,
}

pub struct Task {
    pub operation: Operation,
    pub scheme: Scheme,
    pub policy: Policy,
    pub encoding: Encoding,
    pub mappings: Vec<Mapping>,
    pub escape_formulas: bool,
    /// Whether the key is a server's, and so has versions.
    pub has_versions: bool,
}

impl Task {
    /// Refuses at once what would fail every row.
    pub fn new(flags: &Flags, runner: &Runner) -> Result<Self> {
        let Flags { operation, scheme, encoding, escape_formulas, .. } = *flags;
        let caller = Named {
            scheme: Some(scheme),
            hash: flags.hash,
            mgf1_hash: flags.padding.mgf1_hash,
            salt_length: flags.padding.salt_length,
            signature_format: flags.signature_format,
            ciphertext_format: flags.ciphertext_format,
            ed25519_rule: flags.ed25519_rule,
            deterministic: flags.deterministic,
            low_s: flags.low_s,
            key_version: None,
        };
        let contexts = [
            (Setting::Sm2Id, &flags.sm2_id),
            (Setting::Context, &flags.context),
            (Setting::OaepLabel, &flags.oaep_label),
        ];
        let policy = flags::policy((runner, operation), (caller, Named::default()), &contexts)?;
        check_key(operation, runner)?;
        let (mappings, has_versions) = (flags.mappings.clone(), runner.key_version().is_some());
        let task =
            Self { operation, scheme, policy, encoding, mappings, escape_formulas, has_versions };
        task.check_mappings().map(|()| task)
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
