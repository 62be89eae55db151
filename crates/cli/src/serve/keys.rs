//! A server without a store: its keys and tokens come from files, or are made up.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use warpseal::{KeyType, PrivateKey, Scheme};
use warpseal_server::{Control, Keyring, Purpose};
use zeroize::Zeroizing;

use crate::files;
use crate::key_file::Passphrase;
use crate::runner::tokens;

const SHORTEST_TOKEN: usize = 16;

#[derive(Args)]
#[command(next_help_heading = "Without a store")]
#[group(conflicts_with_all = ["data", "config"])]
pub struct Unstored {
    /// For trying it out: loopback only, with new keys in memory, named as in p256, p256-agree and sm2-decrypt
    #[arg(long)]
    pub dev: bool,
    /// The token of --dev [default: a random one, which is printed]
    #[arg(long, value_name = "TOKEN", requires = "dev")]
    dev_token: Option<String>,
    /// A key to sign or verify with, or one of ML-KEM; may be repeated. Without NAME=, the file's name less its extension
    #[arg(long = "key", value_name = "[NAME=]FILE")]
    keys: Vec<String>,
    /// A key for key agreement alone, named as with --key; may be repeated
    #[arg(long = "agree-key", value_name = "[NAME=]FILE")]
    agree_keys: Vec<String>,
    /// A key for decryption alone, named as with --key; may be repeated
    #[arg(long = "decrypt-key", value_name = "[NAME=]FILE")]
    decrypt_keys: Vec<String>,
    /// Serve every file of this folder as a key, named as with --key
    #[arg(long, value_name = "DIR")]
    key_dir: Option<PathBuf>,
    /// The tokens that may use the keys, one a line, of 16 characters or more
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
}

pub struct Keys {
    pub control: Control,
    /// Those of the key files.
    pub schemes: HashSet<Scheme>,
    /// A token that nobody knows yet.
    pub made_up: Option<Zeroizing<String>>,
}

impl Unstored {
    pub fn is_given(&self) -> bool {
        let has_keys = [&self.keys, &self.agree_keys, &self.decrypt_keys].map(|it| !it.is_empty());
        self.dev || has_keys.contains(&true) || self.key_dir.is_some() || self.token_file.is_some()
    }

    pub fn open(&self, passphrase: &Passphrase) -> Result<Keys> {
        ensure!(
            self.dev || self.token_file.is_some(),
            "a server needs --data DIR, or WARPSEAL_STORE_URL, or --dev, or keys and a --token-file"
        );
        let (keyring, schemes) = self.keyring(passphrase)?;
        let file =
            self.token_file.as_deref().map(files::read_text).transpose()?.unwrap_or_default();
        let mut all: Vec<&str> = tokens(&file).collect();
        ensure!(
            all.iter().all(|token| token.len() >= SHORTEST_TOKEN),
            "a token in the token file is shorter than {SHORTEST_TOKEN} characters; `openssl rand -hex 32` makes a good one"
        );
        let made_up = (self.dev && self.dev_token.is_none() && all.is_empty())
            .then(|| warpseal_store::random_hex::<24>().map(Zeroizing::new))
            .transpose()?;
        all.extend(self.dev_token.as_deref().or(made_up.as_deref().map(String::as_str)));
        Ok(Keys { control: keyring.into_control(&all, self.dev)?, schemes, made_up })
    }

    fn keyring(&self, passphrase: &Passphrase) -> Result<(Keyring, HashSet<Scheme>)> {
        let stem =
            |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let mut named: Vec<(String, PathBuf, Purpose)> = Vec::new();
        for (arguments, purpose) in [
            (&self.keys, Purpose::Sign),
            (&self.agree_keys, Purpose::Agree),
            (&self.decrypt_keys, Purpose::Decrypt),
        ] {
            named.extend(arguments.iter().map(|argument| match argument.split_once('=') {
                Some((name, file)) => (name.into(), file.into(), purpose),
                None => (stem(argument.as_ref()), argument.into(), purpose),
            }));
        }
        if let Some(folder) = &self.key_dir {
            for entry in
                folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))?
            {
                let path = entry?.path();
                if path.is_file() && !stem(&path).starts_with('.') {
                    named.push((stem(&path), path, Purpose::Sign));
                }
            }
        }

        let mut keyring = Keyring::default();
        for (name, path, purpose) in &named {
            let key = passphrase.read_key(path)?;
            let is_kem = *purpose != Purpose::Agree && Purpose::Decapsulate.suits(key.key_type());
            keyring.add(name, key, if is_kem { Purpose::Decapsulate } else { *purpose })?;
        }
        let schemes = keyring.schemes().collect();
        // A larger RSA key takes seconds to make, and `warpseal key create` does that on demand.
        let is_quick = |key_type: &&KeyType| {
            self.dev && key_type.smallest() == **key_type && !key_type.is_symmetric()
        };
        for key_type in KeyType::ALL.iter().filter(is_quick) {
            for (name, purpose) in [
                (key_type.to_string(), Purpose::Sign),
                (key_type.to_string(), Purpose::Decapsulate),
                (format!("{key_type}-agree"), Purpose::Agree),
                (format!("{key_type}-decrypt"), Purpose::Decrypt),
            ] {
                if purpose.suits(*key_type) && named.iter().all(|(other, ..)| *other != name) {
                    keyring.add(&name, PrivateKey::generate(*key_type)?.into(), purpose)?;
                }
            }
        }
        Ok((keyring, schemes))
    }
}
