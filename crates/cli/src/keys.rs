//! `keygen` and `pubkey`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};
use warpseal::{KeyType, Operation, PrivateKey, PublicKey};

use crate::files::{self, Holds, Output};
use crate::key_file::KeyChoice;
use crate::{Outcome, note};

#[derive(Args)]
pub struct Keygen {
    /// The kind of key, such as p256
    #[arg(value_name = "KEYTYPE")]
    key_type: KeyType,
    /// The new file: PKCS#8 PEM, mode 0600. An existing one is never overwritten
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

#[derive(Args)]
pub struct Pubkey {
    /// A private key, a public key or a certificate
    #[arg(value_name = "KEYFILE")]
    key: PathBuf,
    /// How to write it; hex is the raw key
    #[arg(long, value_enum, ignore_case = true, default_value = "pem")]
    format: Format,
    /// Where to write it [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    choice: KeyChoice,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Pem,
    Der,
    Jwk,
    Hex,
}

impl Keygen {
    pub fn run(self) -> Result<Outcome> {
        let output = Output::create(Some(&self.output), Holds::Key)?;
        output.put(PrivateKey::generate(self.key_type)?.to_pkcs8_pem().as_bytes())?;
        Ok(Outcome::Done)
    }
}

impl Pubkey {
    pub fn run(self) -> Result<Outcome> {
        let key = self.choice.read_key(&self.key, None)?;
        let key = key.public_key();
        let bytes = match self.format {
            Format::Pem => key.to_pem().into_bytes(),
            Format::Der => key.to_der(),
            Format::Jwk => (key.to_jwk()? + "\n").into_bytes(),
            Format::Hex => (hex::encode(key.as_bytes()) + "\n").into_bytes(),
        };
        if let Some(limits) = key.limits() {
            let is_kept = match self.format {
                Format::Jwk => PublicKey::parse(&bytes)?.limits().is_some_and(|written| {
                    written.defaults(Operation::Verify) == limits.defaults(Operation::Verify)
                }),
                _ => limits.usage.is_none(),
            };
            if !is_kept {
                let other = if limits.usage.is_some() { "jwk" } else { "pem" };
                note!("this format loses restrictions of the key; --format {other} keeps them");
            }
        }
        // Some keys in hex look like a master key, which is never replaced.
        let path = self.output.as_deref();
        if !path.is_some_and(|path| !files::is_standard(path) && files::holds(path, &bytes)) {
            Output::create(path, Holds::Public)?.put(&bytes)?;
        }
        Ok(Outcome::Done)
    }
}
