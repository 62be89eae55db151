//! Where a command computes: in this process, or on a server.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use warpseal::{Backend, Batch, Config, Engine, Error, Key, KeyType, Keys, PublicKey};
use warpseal_client::{Address, KeyName, KeyOptions, Reply};

use crate::files;
use crate::keys::Passphrase;
use crate::remote::Remote;

/// Opening a GPU takes longer than the CPU needs for fewer items than this.
const WORTH_A_GPU: usize = 20_000;

/// How long a request is tried again while the server is busy or away.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Args)]
pub struct BackendChoice {
    /// Where to compute: auto, gpu or cpu. gpu never falls back
    #[arg(long, default_value = "auto")]
    pub backend: Backend,
}

#[derive(Args)]
#[command(next_help_heading = "Server")]
pub struct ServerChoice {
    /// The server: HOST:PORT, tls://HOST:PORT or unix:PATH. --key then names one of its keys
    #[arg(long, global = true, value_name = "ADDR")]
    pub server: Option<Address>,
    /// The token; other users can see a command's arguments, but not its environment
    #[arg(long, global = true, env = "WARPSEAL_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// A file whose first line is the token
    #[arg(long, global = true, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// PEM certificates to trust, in place of the system's
    #[arg(long, global = true, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// A PEM client certificate, which counts if there is no token
    #[arg(long, global = true, value_name = "FILE")]
    client_cert: Option<PathBuf>,
    /// Its key [default: in the same file]
    #[arg(long, global = true, value_name = "FILE")]
    client_key: Option<PathBuf>,
    /// Allow plain TCP to another machine, which shows the token to the network
    #[arg(long, global = true)]
    danger_allow_plaintext: bool,
}

#[derive(Args)]
pub struct Target {
    #[command(flatten)]
    backend: BackendChoice,
    #[command(flatten)]
    passphrase: Passphrase,
    #[command(flatten)]
    server: ServerChoice,
    /// The version of the server's key [default: the latest; to verify or decrypt, each that the key
    /// still allows]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    #[arg(requires = "server", requires = "key", help_heading = "Server")]
    key_version: Option<u32>,
}

/// Stands in a batch for the key that the command was given.
#[derive(Clone, Copy)]
pub struct TheKey;

impl From<TheKey> for Keys<TheKey> {
    fn from(key: TheKey) -> Self {
        Self::one(key)
    }
}

pub struct Runner {
    /// The command's key, or its public half if a server has it.
    key: Option<Key>,
    /// The defaults that a server has for it.
    pub defaults: KeyOptions,
    location: Location,
}

enum Location {
    Local { backend: Backend, cpu: LazyEngine, full: LazyEngine, items: Mutex<usize> },
    Remote(Box<Remote>),
}

type LazyEngine = OnceLock<Result<Engine, Error>>;

impl ServerChoice {
    pub fn config(&self, address: Address) -> Result<warpseal_client::Config> {
        let mut config = warpseal_client::Config::new(address)
            .danger_allow_plaintext(self.danger_allow_plaintext);
        config = match &self.token_file {
            Some(file) => config.token(tokens(&files::read_text(file)?).next().unwrap_or_default()),
            None => config.token(self.token.as_deref().unwrap_or_default().trim()),
        };
        match (&self.client_cert, &self.client_key) {
            (Some(file), key) => {
                let chain = files::read_text(file)?;
                let key = key.as_deref().map_or_else(|| Ok(chain.clone()), files::read_text)?;
                config = config.certificate(chain.as_bytes(), key.as_bytes());
            }
            (None, key) => ensure!(key.is_none(), "--client-key needs --client-cert"),
        }
        Ok(match &self.ca {
            Some(file) => config.trust(files::read_text(file)?.as_bytes()),
            None => config,
        })
    }

    /// Whether any flag is given that means nothing without a server.
    fn is_meant(&self) -> bool {
        let files = [&self.token_file, &self.ca, &self.client_cert, &self.client_key];
        self.danger_allow_plaintext || files.iter().any(|file| file.is_some())
    }
}

/// The tokens in a file: one a line, apart from blank lines and those that begin with `#`.
pub fn tokens(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
}

impl Target {
    /// Reads the key, or connects and looks it up.
    pub fn open(&self, key: Option<&Path>) -> Result<Runner> {
        let backend = self.backend.backend;
        let Some(address) = &self.server.server else {
            ensure!(!self.server.is_meant(), "a flag that is about a server needs --server");
            let key = key.map(|path| self.passphrase.read_key(path)).transpose()?;
            let full = OnceLock::new();
            if backend != Backend::Auto {
                full.get_or_init(|| Engine::new(Config::default().backend(backend)))
                    .as_ref()
                    .map_err(Error::clone)?;
            }
            return Ok(Runner {
                key,
                defaults: KeyOptions::default(),
                location: Location::Local { backend, cpu: OnceLock::new(), full, items: 0.into() },
            });
        };
        ensure!(backend == Backend::Auto, "with --server, the server chooses the backend");
        let config = self.server.config(address.clone())?.retry_for(PATIENCE);
        let name = key.map(|name| KeyName::new(name.to_string_lossy()));
        let name = name.map(|name| name.with_version(self.key_version.unwrap_or(0)));
        let remote = Remote::open(config, name)?;
        let key = remote.key().map(|info| info.public_key.clone().into());
        let defaults = remote.key().map(|info| info.options.clone()).unwrap_or_default();
        Ok(Runner { key, defaults, location: Location::Remote(remote.into()) })
    }
}

impl Runner {
    pub fn key(&self) -> Option<&Key> {
        self.key.as_ref()
    }

    pub fn key_type(&self) -> Option<KeyType> {
        self.key().map(Key::key_type)
    }

    pub fn remote(&self) -> Option<&Remote> {
        if let Location::Remote(remote) = &self.location { Some(remote) } else { None }
    }

    pub fn is_remote(&self) -> bool {
        self.remote().is_some()
    }

    /// The version of [`key`](Self::key), if a server has it.
    pub fn key_version(&self) -> Option<u32> {
        self.remote()?.key().map(|key| key.version)
    }

    /// The public halves that the command's key stands for, each with its version if it has one.
    pub fn public_keys(
        &self,
        version: Option<u32>,
    ) -> Result<Vec<(Option<u32>, PublicKey)>, String> {
        let Some(remote) = self.remote() else {
            return Ok(self.key.iter().map(|key| (None, key.public_key().clone())).collect());
        };
        Ok(remote.public_keys(version)?.into_iter().map(|(it, key)| (Some(it), key)).collect())
    }

    /// Whether the command's key can sign.
    pub fn has_private_key(&self) -> bool {
        self.key().is_some_and(|key| self.is_remote() || key.private_key().is_some())
    }

    /// `version` is that of a server's key, where the command leaves it open.
    pub fn run(&self, batch: Batch<TheKey>, version: Option<u32>) -> Result<Reply> {
        match &self.location {
            Location::Local { backend, cpu, full, items } => {
                let (len, (request, keys)) = (batch.len(), batch.into_parts());
                let keys =
                    keys.try_map(|_| self.key.clone().ok_or_else(|| anyhow!("no key was given")))?;
                let so_far = {
                    let mut items = items.lock().unwrap_or_else(PoisonError::into_inner);
                    *items += len;
                    *items
                };
                let (engine, backend) = match backend {
                    Backend::Auto if so_far < WORTH_A_GPU => (cpu, Backend::Cpu),
                    _ => (full, *backend),
                };
                let engine = engine.get_or_init(|| Engine::new(Config::default().backend(backend)));
                let engine = engine.as_ref().map_err(Error::clone)?;
                Ok(Reply::new(engine.run(Batch::from_parts(request, keys))?, Vec::new()))
            }
            Location::Remote(remote) => Ok(remote.run(batch, version)?),
        }
    }
}
