//! `keygen` and `pubkey`, and the reading of key files.

use std::io::IsTerminal;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::{Args, ValueEnum};
use warpseal::{Error, Key, KeyType, PrivateKey};
use zeroize::Zeroizing;

use crate::Outcome;
use crate::files::{self, Holds, Output};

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
    passphrase: Passphrase,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Pem,
    Der,
    Jwk,
    Hex,
}

#[derive(Args)]
pub struct Passphrase {
    /// A file whose first line opens an encrypted key [default: $WARPSEAL_PASSPHRASE, or a prompt]
    #[arg(long, value_name = "FILE")]
    passphrase_file: Option<PathBuf>,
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
        let key = self.passphrase.read_key(&self.key)?;
        let key = key.public_key();
        let bytes = match self.format {
            Format::Pem => key.to_pem().into_bytes(),
            Format::Der => key.to_der(),
            Format::Jwk => (key.to_jwk()? + "\n").into_bytes(),
            Format::Hex => (hex::encode(key.as_bytes()) + "\n").into_bytes(),
        };
        // Some keys in hex look like a master key, which is never replaced.
        let path = self.output.as_deref();
        if !path.is_some_and(|path| !files::is_standard(path) && files::holds(path, &bytes)) {
            Output::create(path, Holds::Public)?.put(&bytes)?;
        }
        Ok(Outcome::Done)
    }
}

impl Passphrase {
    /// Reads a key file, and asks for the passphrase only if it needs one.
    pub fn read_key(&self, path: &Path) -> Result<Key> {
        let file = files::read_small(path)?;
        let key = match Key::parse(&file) {
            Err(Error::PassphraseNeeded) => Key::parse_with_passphrase(&file, &self.get(path)?),
            parsed => parsed,
        };
        key.with_context(|| path.display().to_string())
    }

    fn get(&self, key: &Path) -> Result<Zeroizing<Vec<u8>>> {
        let key = key.display();
        Ok(Zeroizing::new(match (&self.passphrase_file, std::env::var_os("WARPSEAL_PASSPHRASE")) {
            (Some(file), _) => files::read_text(file)?.lines().next().unwrap_or_default().into(),
            (None, Some(passphrase)) => passphrase.into_vec(),
            (None, None) if std::io::stdin().is_terminal() => {
                rpassword::prompt_password(format!("Passphrase for {key}: "))?.into()
            }
            (None, None) => {
                bail!(
                    "{key} is encrypted: give its passphrase by --passphrase-file or WARPSEAL_PASSPHRASE"
                )
            }
        }))
    }
}
