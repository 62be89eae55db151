//! Where a command computes: in this process, or on a server.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use clap::Args;
use warpseal::{
    Backend, Batch, Config, Engine, Error, Key, Keys, Operation, PublicKey, Results, Scheme,
    Status, Tier,
};
use warpseal_client::{Address, KeyName, KeyOptions, Reply};

use crate::files;
use crate::key_file::{Chosen, KeyChoice, KeyFile};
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
    choice: KeyChoice,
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
    /// The command's key file, until [`choose_keys`](Self::choose_keys) says what is needed of it.
    file: Option<KeyFile>,
    /// The command's key, or its public half if a server has it. The keys of a set are numbered
    /// from 1, as a server's versions are.
    keys: OnceLock<Vec<Chosen>>,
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
    pub fn has_server(&self) -> bool {
        self.server.server.is_some()
    }

    /// Connects, for a symmetric scheme.
    pub fn open_symmetric(&self, key: Option<&Path>) -> Result<Runner> {
        let (Some(key), true) = (key, self.has_server()) else {
            bail!("a server holds symmetric keys: give --server, and a key's name as --key");
        };
        let name = KeyName::new(key.to_string_lossy());
        warpseal_wire::admin::check_name("key", name.name())?;
        let mut runner = self.open(None)?;
        if let Location::Remote(remote) = runner.location {
            let remote = remote.with_secret(name.with_version(self.key_version.unwrap_or(0)));
            runner.location = Location::Remote(remote.into());
        }
        Ok(runner)
    }

    /// Reads the key, or connects and looks it up.
    pub fn open(&self, key: Option<&Path>) -> Result<Runner> {
        let backend = self.backend.backend;
        ensure!(
            !self.choice.is_meant() || key.is_some() && self.server.server.is_none(),
            "--key-id, --key-type and --key-half are about the file of --key"
        );
        let Some(address) = &self.server.server else {
            ensure!(!self.server.is_meant(), "a flag that is about a server needs --server");
            let file = key.map(|path| self.choice.open(path)).transpose()?;
            let full = OnceLock::new();
            if backend != Backend::Auto {
                full.get_or_init(|| Engine::new(Config::default().backend(backend)))
                    .as_ref()
                    .map_err(Error::clone)?;
            }
            return Ok(Runner {
                file,
                keys: OnceLock::new(),
                defaults: KeyOptions::default(),
                location: Location::Local { backend, cpu: OnceLock::new(), full, items: 0.into() },
            });
        };
        ensure!(backend == Backend::Auto, "with --server, the server chooses the backend");
        let config = self.server.config(address.clone())?.retry_for(PATIENCE);
        let name = key.map(|name| KeyName::new(name.to_string_lossy()));
        let name = name.map(|name| name.with_version(self.key_version.unwrap_or(0)));
        let remote = Remote::open(config, name)?;
        let key = remote.key().map(|info| Key::from(info.public_key.clone()).into());
        let keys = Vec::from_iter(key).into();
        let defaults = remote.key().map(|info| info.options.clone()).unwrap_or_default();
        Ok(Runner { file: None, keys, defaults, location: Location::Remote(remote.into()) })
    }
}

impl Runner {
    /// Takes from the key file the key for this operation, or to verify each key of a set that
    /// `check` accepts. Making a policy does this, and comes before any other use of the key.
    pub fn choose_keys(
        &self,
        (operation, scheme): (Operation, Option<Scheme>),
        check: impl Fn(&PublicKey) -> Result<()>,
    ) -> Result<&[Chosen]> {
        if let (Some(file), None) = (&self.file, self.keys.get()) {
            let chosen = file.choose(Some(operation), scheme, check)?;
            self.keys.get_or_init(|| chosen);
        }
        Ok(self.keys())
    }

    pub fn key_file(&self) -> Option<&KeyFile> {
        self.file.as_ref()
    }

    pub fn keys(&self) -> &[Chosen] {
        self.keys.get().map_or(&[], Vec::as_slice)
    }

    pub fn has_key_set(&self) -> bool {
        self.keys().len() > 1
    }

    /// The command's key, or the first of a set.
    pub fn key(&self) -> Option<&Key> {
        self.keys().first().map(|chosen| &chosen.key)
    }

    /// The key of a set that has this number, or else all keys.
    fn numbered(&self, number: Option<u32>) -> impl Iterator<Item = (Option<u32>, &Key)> {
        let all =
            (1..).zip(self.keys()).map(|(own, it)| (self.has_key_set().then_some(own), &it.key));
        all.filter(move |(own, _)| own.is_none() || number.is_none() || *own == number)
    }

    pub fn remote(&self) -> Option<&Remote> {
        if let Location::Remote(remote) = &self.location { Some(remote) } else { None }
    }

    pub fn is_remote(&self) -> bool {
        self.remote().is_some()
    }

    /// The version of [`key`](Self::key), if a server has it. For a symmetric key, 0 is the latest.
    pub fn key_version(&self) -> Option<u32> {
        let remote = self.remote()?;
        remote.key().map(|key| key.version).or(remote.secret().map(KeyName::version))
    }

    /// The public halves that the command's key stands for, each with its version if it has one.
    pub fn public_keys(
        &self,
        version: Option<u32>,
    ) -> Result<Vec<(Option<u32>, PublicKey)>, String> {
        let Some(remote) = self.remote() else {
            return Ok(self
                .numbered(version)
                .map(|(it, key)| (it, key.public_key().clone()))
                .collect());
        };
        Ok(remote.public_keys(version)?.into_iter().map(|(it, key)| (Some(it), key)).collect())
    }

    /// Whether the command's key can sign.
    pub fn has_private_key(&self) -> bool {
        self.key().is_some_and(|key| self.is_remote() || key.private_key().is_some())
    }

    /// `version` is that of a server's key, where the command leaves it open, or the number of one
    /// key of a set.
    pub fn run(&self, batch: Batch<TheKey>, version: Option<u32>) -> Result<Reply> {
        if let Location::Remote(remote) = &self.location {
            return Ok(remote.run(batch, version)?);
        }
        let (len, (request, keys)) = (batch.len(), batch.into_parts());
        let engine = self.engine(len)?;
        let under = |key: Option<&Key>| {
            let keys = keys.try_map(|_| key.cloned().ok_or_else(|| anyhow!("no key was given")));
            keys.map(|keys| Batch::from_parts(request.clone(), keys))
        };
        let results = match self.has_key_set() {
            true => {
                let batches = self.numbered(version).map(|(_, key)| under(Some(key)));
                verify_under_any(engine, len, batches.collect::<Result<_>>()?)?
            }
            false => engine.run(under(self.key())?)?,
        };
        Ok(Reply::new(results, Vec::new()))
    }

    /// Runs a batch that has its keys at hand, which a server cannot.
    pub fn run_here(&self, batch: Batch) -> Result<Results> {
        Ok(self.engine(batch.len())?.run(batch)?)
    }

    /// The engine for the next `len` items.
    fn engine(&self, len: usize) -> Result<&Engine> {
        let Location::Local { backend, cpu, full, items } = &self.location else {
            bail!("keys from a file are not sent to a server");
        };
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
        Ok(engine.as_ref().map_err(Error::clone)?)
    }
}

/// Runs the same verification under each key of a set. An item is valid if one key says so, and
/// malformed only if all do. A key whose restrictions forbid the batch says nothing.
fn verify_under_any(engine: &Engine, len: usize, batches: Vec<Batch>) -> Result<Results> {
    let (ok, invalid) = (Status::Ok.code(), Status::InvalidSignature.code());
    let (mut best, mut tier) = (None::<Vec<u8>>, Tier::Cpu);
    for batch in batches.into_iter().filter(|batch| batch.check().is_ok()) {
        let results = engine.run(batch)?;
        let best = best.get_or_insert_with(|| results.status_codes().into());
        for (best, own) in best.iter_mut().zip(results.status_codes()) {
            if *best != ok && [ok, invalid].contains(own) {
                *best = *own;
            }
        }
        tier = results.tier();
        if best.iter().all(|code| *code == ok) {
            break;
        }
    }
    let statuses = best.unwrap_or_else(|| vec![invalid; len]);
    Ok(Results::new(statuses.into(), std::iter::repeat_n([], len).collect(), tier))
}
