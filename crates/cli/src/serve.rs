//! `serve`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use tokio::signal::unix::{SignalKind, signal};
use warpseal::{Config, Engine, KeyType, PrivateKey, Scheme};
use warpseal_server::{Keyring, Purpose, Server, Service, Settings, tls_config};
use warpseal_wire::Address;
use zeroize::Zeroizing;

use crate::keys::Passphrase;
use crate::runner::{BackendChoice, tokens};
use crate::{Outcome, files, say};

pub const USUAL_ADDRESS: &str = "127.0.0.1:7420";

const SHORTEST_TOKEN: usize = 16;

/// File descriptors that are not for connections, apart from each network thread's own.
const SPARE_FILES: usize = 128;

#[derive(Args)]
pub struct Serve {
    /// For trying it out: loopback only, with new keys in memory, named as in p256, p256-agree and sm2-decrypt
    #[arg(long)]
    dev: bool,
    /// The token of --dev [default: a random one, which is printed]
    #[arg(long, value_name = "TOKEN", requires = "dev")]
    dev_token: Option<String>,
    /// Where to listen: HOST:PORT, tls://HOST:PORT or unix:PATH; may be repeated
    #[arg(long, value_name = "ADDR", default_value = USUAL_ADDRESS)]
    listen: Vec<Address>,
    /// A key to sign or verify with; may be repeated. Without NAME=, the file's name less its extension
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
    #[arg(long, value_name = "FILE", required_unless_present = "dev")]
    token_file: Option<PathBuf>,
    #[command(flatten)]
    passphrase: Passphrase,
    /// The certificate chain of tls:// addresses, PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// That certificate's key, PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Allow plain TCP beyond loopback, which shows tokens to the network
    #[arg(long)]
    danger_allow_plaintext: bool,
    /// Keep this many ECDSA or SM2 nonces ready on a GPU, for small requests. Cloning the machine, as by a
    /// snapshot, then reveals the keys
    #[arg(long, value_name = "ENTRIES", default_value_t = 0)]
    danger_presign: usize,
    /// Verify every signature from a GPU before it leaves, not only a sample
    #[arg(long, conflicts_with = "danger_presign")]
    verify_signatures: bool,
    #[command(flatten)]
    backend: BackendChoice,
    /// The threads that serve connections [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// Also stop when standard input closes, so that a server never outlives its parent
    #[arg(long)]
    stop_with_stdin: bool,
}

impl Serve {
    pub fn run(self) -> Result<Outcome> {
        let (settings, (keyring, schemes)) = (self.settings()?, self.keyring()?);
        let file =
            self.token_file.as_deref().map(files::read_text).transpose()?.unwrap_or_default();
        let mut all: Vec<&str> = tokens(&file).collect();
        ensure!(
            all.iter().all(|token| token.len() >= SHORTEST_TOKEN),
            "a token in the token file is shorter than {SHORTEST_TOKEN} characters; `openssl rand -hex 32` makes a good one"
        );
        let made_up = (self.dev && self.dev_token.is_none() && all.is_empty())
            .then(random_token)
            .transpose()?;
        all.extend(self.dev_token.as_deref().or(made_up.as_deref().map(String::as_str)));

        // From here on, a signal waits for the server to be up, and then stops it in good order.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listen = |kind| runtime.block_on(async { signal(kind) });
        let (mut terminate, mut interrupt) =
            (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);

        let (keys, engine) = (keyring.schemes().count(), self.engine(&schemes)?);
        let server = Server::start(Service::new(engine, keyring, &all)?, settings)?;
        for address in server.addresses() {
            say!("listening {address}")?;
        }
        if let Some(token) = &made_up {
            say!("token {}", **token)?;
        }
        let gpus =
            server.service().engine().devices().into_iter().filter(|gpu| gpu.failure.is_none());
        let gpus: Vec<_> = gpus.map(|gpu| gpu.info.name).collect();
        tracing::info!("serving {keys} keys");
        say!(
            "ready {}",
            if gpus.is_empty() { "cpu".into() } else { format!("gpu {}", gpus.join(", ")) }
        )?;

        runtime.block_on(async {
            let stdin = || std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
                _ = async { tokio::task::spawn_blocking(stdin).await }, if self.stop_with_stdin => {}
            }
        });
        tracing::info!("stopping: finishing what was accepted, unless a second signal comes");
        let finished = runtime.block_on(async {
            tokio::select! {
                _ = tokio::task::spawn_blocking(|| drop(server)) => true,
                _ = terminate.recv() => false,
                _ = interrupt.recv() => false,
            }
        });
        runtime.shutdown_background();
        Ok(Outcome::of(finished))
    }

    fn settings(&self) -> Result<Settings> {
        let (usual, threads) = (Settings::default(), self.threads.unwrap_or(crate::cores()));
        let files = usize::try_from(crate::raise_file_limit()).unwrap_or(usize::MAX);
        let tls = match (&self.tls_cert, &self.tls_key) {
            (Some(chain), Some(key)) => {
                let is_tls = |address: &Address| matches!(address, Address::Tls(..));
                ensure!(
                    self.listen.iter().any(is_tls),
                    "--tls-cert is given, but no --listen address begins with tls://"
                );
                Some(tls_config(
                    files::read_text(chain)?.as_bytes(),
                    files::read_text(key)?.as_bytes(),
                )?)
            }
            _ => None,
        };
        Ok(Settings {
            listen: self.listen.clone(),
            tls,
            allow_plaintext: self.danger_allow_plaintext,
            loopback_only: self.dev,
            threads,
            connections: usual
                .connections
                .min(files.saturating_sub(SPARE_FILES + threads.saturating_mul(4)).max(16)),
            ..usual
        })
    }

    /// The keys, and the schemes to be ready for: those of the key files, or else P-256.
    fn keyring(&self) -> Result<(Keyring, HashSet<Scheme>)> {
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
            keyring.add(name, self.passphrase.read_key(path)?, *purpose)?;
        }
        let schemes =
            keyring.schemes().chain(named.is_empty().then_some(Scheme::EcdsaP256)).collect();
        // Larger RSA keys take seconds to make.
        let is_quick = |key_type: &&KeyType| !key_type.is_rsa() || **key_type == KeyType::Rsa2048;
        for key_type in KeyType::ALL.iter().filter(|_| self.dev).filter(is_quick) {
            for (name, purpose) in [
                (key_type.to_string(), Purpose::Sign),
                (format!("{key_type}-agree"), Purpose::Agree),
                (format!("{key_type}-decrypt"), Purpose::Decrypt),
            ] {
                if key_type.scheme_for(purpose.operation()).is_some()
                    && named.iter().all(|(other, ..)| *other != name)
                {
                    keyring.add(&name, PrivateKey::generate(*key_type)?.into(), purpose)?;
                }
            }
        }
        Ok((keyring, schemes))
    }

    /// An engine whose GPUs have passed the short self-test of `schemes`. Any other scheme passes it
    /// when a GPU first takes it, so that a card holds only the tables that are used.
    fn engine(&self, schemes: &HashSet<Scheme>) -> Result<Engine> {
        let mut config = Config::default()
            .backend(self.backend.backend)
            .verify_signatures(self.verify_signatures);
        for scheme in schemes.iter().filter(|scheme| scheme.can_presign()) {
            config = config.danger_presign(*scheme, self.danger_presign);
        }
        let engine = Engine::new(config)?;
        schemes.iter().try_for_each(|scheme| engine.prepare(*scheme))?;
        if let Some(why) = engine.why_no_gpu() {
            tracing::info!("running on the CPU: {why}");
            if self.danger_presign > 0 {
                tracing::warn!("presigning is off, since it needs a GPU");
            }
        }
        Ok(engine)
    }
}

pub fn random_token() -> Result<Zeroizing<String>> {
    let mut bytes = Zeroizing::new([0; 24]);
    warpseal_core::fill_random(&mut *bytes)?;
    Ok(Zeroizing::new(hex::encode(&bytes[..])))
}
