//! `serve`.

mod certificates;
mod keys;

use std::collections::HashSet;
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::Args;
use serde_json::json;
use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};
use warpseal::{Backend, Config, Engine, Scheme};
use warpseal_server::{Server, Service, Settings, TlsVersion};
use warpseal_wire::Address;
use warpseal_wire::admin::check_name;

use self::certificates::{Certificates, Files};
use self::keys::{Keys, Unstored};
use crate::config::{ConfigChoice, Url, Values};
use crate::key_file::Passphrase;
use crate::{Outcome, say};

pub const USUAL_ADDRESS: &str = "127.0.0.1:7420";

/// File descriptors that are not for connections, apart from each network thread's own.
const SPARE_FILES: usize = 416;

/// How often the files of TLS are looked at.
const WATCHING: Duration = Duration::from_secs(1);

/// Longer than the three seconds in which `deploy/haproxy.cfg` takes an unready node out.
const USUAL_PAUSE: Duration = Duration::from_secs(5);

#[derive(Args)]
#[command(after_help = "A flag counts before the environment, and that before the configuration.")]
pub struct Serve {
    #[command(flatten)]
    config: ConfigChoice,
    /// Where to listen: HOST:PORT, tls://HOST:PORT or unix:PATH; may be repeated [default: 127.0.0.1:7420]
    #[arg(long, value_name = "ADDR")]
    listen: Vec<Address>,
    /// Where to answer Vault's Transit API: HOST:PORT, https://HOST:PORT or unix:PATH; may be repeated
    #[arg(long, value_name = "ADDR")]
    http: Vec<Url>,
    /// Where to answer AWS KMS's API, as for --http; may be repeated
    #[arg(long, value_name = "ADDR")]
    aws_kms: Vec<Url>,
    /// Where to answer /livez, /readyz and /metrics
    #[arg(long, value_name = "HOST:PORT")]
    monitor: Option<String>,
    /// The certificate chain of tls:// addresses, PEM
    #[arg(long, value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// That certificate's key, PEM
    #[arg(long, value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// The authorities whose client certificates count, PEM
    #[arg(long, value_name = "FILE")]
    tls_client_ca: Option<PathBuf>,
    /// The oldest version of TLS to take: 1.2 or 1.3 [default: 1.3]
    #[arg(long, value_name = "VERSION")]
    tls_min_version: Option<TlsVersion>,
    /// Allow plain TCP beyond loopback, which shows tokens to the network
    #[arg(long)]
    danger_allow_plaintext: bool,
    /// Keep this many ECDSA or SM2 nonces ready on a GPU, for small requests. Cloning the machine, as by a
    /// snapshot, then reveals the keys [default: 0]
    #[arg(long, value_name = "ENTRIES")]
    danger_presign: Option<usize>,
    /// Verify every signature from a GPU in full, on top of the check that every result gets
    #[arg(long, conflicts_with = "danger_presign")]
    verify_signatures: bool,
    /// Where to compute: auto, gpu or cpu. gpu never falls back [default: auto]
    #[arg(long)]
    backend: Option<Backend>,
    /// The threads that serve connections [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// Also stop when standard input closes, so that a server never outlives its parent
    #[arg(long)]
    stop_with_stdin: bool,
    #[command(flatten)]
    unstored: Unstored,
    #[command(flatten)]
    passphrase: Passphrase,
}

struct Signals {
    runtime: Runtime,
    terminate: Signal,
    interrupt: Signal,
    hangup: Signal,
}

impl Serve {
    pub fn run(self) -> Result<Outcome> {
        let values = self.config.read()?;
        crate::log::start_as_configured(&values);
        if !warpseal_cpu::lock_process() && warpseal_cpu::may_swap() {
            tracing::warn!(
                "under `ulimit -l`, keys are locked in memory but their working copies can reach \
                 swap; make it unlimited"
            );
        }
        let backend = self.backend.or(values.settings.engine.backend.get()).unwrap_or_default();
        let (settings, mut certificates) = self.settings(&values, backend)?;
        // Without a monitor, no load balancer is likely to be looking.
        let usual_pause = settings.monitor.as_ref().map(|_| USUAL_PAUSE);
        let pause = values.settings.server.stop_pause.time().or(usual_pause).unwrap_or_default();
        let has_store = self.config.is_given()
            || values.settings.store.url.get().is_some() && !self.unstored.is_given();
        anyhow::ensure!(
            !has_store || self.config.is_given() || values.audit_folder().is_absolute(),
            "name the node's folder with --data, or give audit.dir as a full path; the audit log \
             must be found again at the next start"
        );
        let Keys { control, mut schemes, made_up } = match has_store {
            true => Keys { control: values.control()?, schemes: HashSet::new(), made_up: None },
            false => self.unstored.open(&self.passphrase)?,
        };
        schemes.extend(values.settings.engine.schemes.all());
        schemes.extend(schemes.is_empty().then_some(Scheme::EcdsaP256));

        // From here on, a signal waits for the server to be up, and then stops it in good order.
        let mut signals = Signals::catch()?;
        let engine = self.engine(&values, backend, &schemes)?;
        // If the log cannot be written, the server says so and is not ready until it can.
        let _ = control.record("node.start", json!({"release": env!("CARGO_PKG_VERSION")}));
        // So the store knows of the log even if the node is killed at once.
        control.anchor();
        let server = Server::start(Service::new(engine, control)?, settings)?;
        announce(&server, made_up.as_deref().map(String::as_str))?;

        let is_terminated = signals.wait(self.stop_with_stdin, |is_told| {
            certificates.iter_mut().for_each(|it| it.watch(server.service().control(), is_told));
        });
        Ok(Outcome::of(signals.unless_stopped(move || {
            if is_terminated && !pause.is_zero() {
                let time = humantime::format_duration(pause);
                tracing::info!(
                    "no longer ready; serving for {time} more, which is server.stop_pause"
                );
                server.begin_leaving();
                std::thread::sleep(pause);
            }
            tracing::info!("stopping: finishing what was accepted, unless a second signal comes");
            let _ = server.service().control().record("node.stop", json!({}));
            drop(server);
        })))
    }

    fn settings(
        &self,
        values: &Values,
        backend: Backend,
    ) -> Result<(Settings, Option<Certificates>)> {
        let usual = Settings::default();
        let threads =
            self.threads.or(values.settings.server.threads.count()).unwrap_or(crate::cores());
        let files = usize::try_from(crate::raise_file_limit()).unwrap_or(usize::MAX);
        // An eighth as many again may be open to show a token.
        let most_connections =
            (files.saturating_sub(SPARE_FILES + threads.saturating_mul(5)) / 9 * 8).max(16);
        let lists = [
            self.listen.clone(),
            values.settings.server.listen.all(),
            vec![USUAL_ADDRESS.parse()?],
        ];
        let listen = lists.into_iter().find(|list| !list.is_empty()).unwrap_or_default();

        let addresses = |flags: &[Url], setting: Vec<Url>| -> Vec<_> {
            let urls = if flags.is_empty() { setting } else { flags.into() };
            urls.into_iter().map(|Url(address)| address).collect()
        };
        let http = addresses(&self.http, values.settings.server.http.all());
        let aws_kms = addresses(&self.aws_kms, values.settings.server.aws_kms.all());
        let mounts: Vec<String> = values.settings.server.transit_mounts.all();
        for mount in &mounts {
            mount.split('/').try_for_each(|segment| check_name("mount", segment))?;
            let is_under = |other: &str| mount.starts_with(&format!("{other}/"));
            let is_reserved = ["sys", "auth"].iter().any(|it| mount == it || is_under(it));
            ensure!(!is_reserved, "{mount} cannot be a mount");
            ensure!(!mounts.iter().any(|it| is_under(it)), "the mount {mount} is inside another");
        }

        let path = |flag: &Option<PathBuf>, setting| flag.clone().or(values.path(setting));
        let client_ca = path(&self.tls_client_ca, &values.settings.tls.client_ca);
        let certificates = match (
            path(&self.tls_cert, &values.settings.tls.certificate),
            path(&self.tls_key, &values.settings.tls.key),
        ) {
            (Some(chain), Some(key)) => {
                ensure!(
                    listen
                        .iter()
                        .chain(&http)
                        .chain(&aws_kms)
                        .any(|address| matches!(address, Address::Tls(..))),
                    "a TLS certificate is given, but no address to listen on begins with tls://"
                );
                let oldest = self.tls_min_version.or(values.settings.tls.min_version.get());
                let oldest = oldest.unwrap_or_default();
                Some(Certificates::open(Files { chain, key, client_ca, oldest })?)
            }
            (None, None) if client_ca.is_none() => None,
            _ => {
                bail!("TLS needs both --tls-cert and --tls-key, or tls.certificate and tls.key")
            }
        };
        let idle_time = values.settings.server.idle_time.time().unwrap_or(usual.idle_time);
        ensure!(
            (1..=86_400).contains(&idle_time.as_secs()),
            "server.idle_time is from 1s to a day"
        );
        let settings = Settings {
            listen,
            http,
            aws_kms,
            transit_mounts: if mounts.is_empty() { usual.transit_mounts.clone() } else { mounts },
            tls: certificates.as_ref().map(|certificates| certificates.tls.clone()),
            allow_plaintext: self.danger_allow_plaintext
                | values.settings.server.danger_allow_plaintext.is_set(),
            loopback_only: self.unstored.dev,
            monitor: self.monitor.clone().or(values.settings.monitor.listen.get()),
            allow_remote_monitor: values.settings.monitor.allow_remote.is_set(),
            needs_gpu: backend == Backend::Gpu,
            threads,
            connections: values
                .settings
                .server
                .connections
                .count()
                .unwrap_or(usual.connections)
                .min(most_connections),
            memory: values.settings.server.memory_bytes.count().unwrap_or(usual.memory),
            idle_time,
            ..usual
        };
        Ok((settings, certificates))
    }

    /// An engine whose GPUs have passed the short self-test of `schemes`. Any other scheme passes it
    /// when a GPU first takes it, so that a card holds only the tables that are used.
    fn engine(
        &self,
        values: &Values,
        backend: Backend,
        schemes: &HashSet<Scheme>,
    ) -> Result<Engine> {
        let verifies = self.verify_signatures | values.settings.engine.verify_signatures.is_set();
        let presigned =
            self.danger_presign.or(values.settings.engine.danger_presign.get()).unwrap_or(0);
        ensure!(!verifies || presigned == 0, "a presigned signature cannot be verified first");
        let mut config = Config::default().backend(backend).verify_signatures(verifies);
        if let Some(time) = values.settings.engine.queue_time.time() {
            config = config.queue_time(time);
        }
        for scheme in schemes.iter().filter(|scheme| scheme.can_presign()) {
            config = config.danger_presign(*scheme, presigned);
        }
        let engine = Engine::new(config)?;
        schemes.iter().try_for_each(|scheme| engine.prepare(*scheme))?;
        if let Some(why) = engine.why_no_gpu() {
            tracing::info!("running on the CPU: {why}");
            if presigned > 0 {
                tracing::warn!("presigning is off, since it needs a GPU");
            }
        }
        Ok(engine)
    }
}

/// The lines that scripts wait for.
fn announce(server: &Server, token: Option<&str>) -> Result<()> {
    for address in server.addresses() {
        tracing::info!(%address, "listening");
        say!("listening {address}")?;
    }
    for address in server.http_addresses() {
        say!("transit {}", Url(address.clone()))?;
    }
    for address in server.aws_kms_addresses() {
        say!("aws-kms {}", Url(address.clone()))?;
    }
    if let Some(address) = server.monitor_address() {
        say!("monitoring http://{address}")?;
    }
    if let Some(token) = token {
        say!("token {token}")?;
    }
    let gpus = server.service().engine().devices().into_iter().filter(|gpu| gpu.failure.is_none());
    let gpus: Vec<_> = gpus.map(|gpu| gpu.info.name).collect();
    let tier = if gpus.is_empty() { "cpu".into() } else { format!("gpu {}", gpus.join(", ")) };
    Ok(say!("ready {tier}")?)
}

impl Signals {
    fn catch() -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let catch = |kind| runtime.block_on(async { signal(kind) });
        // A limit on file sizes is then an error of the write, like a full disk.
        drop(catch(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?);
        let (terminate, interrupt) =
            (catch(SignalKind::terminate())?, catch(SignalKind::interrupt())?);
        Ok(Self { terminate, interrupt, hangup: catch(SignalKind::hangup())?, runtime })
    }

    /// Returns when the server is to stop, with true if that is for SIGTERM. `watch` is called now and
    /// then, and with true on SIGHUP.
    fn wait(&mut self, stop_with_stdin: bool, mut watch: impl FnMut(bool)) -> bool {
        self.runtime.block_on(async {
            let stdin = || std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
            let mut closed = pin!(async { tokio::task::spawn_blocking(stdin).await });
            loop {
                tokio::select! {
                    _ = self.terminate.recv() => break true,
                    _ = self.interrupt.recv() => break false,
                    _ = &mut closed, if stop_with_stdin => break false,
                    _ = self.hangup.recv() => watch(true),
                    () = tokio::time::sleep(WATCHING) => watch(false),
                }
            }
        })
    }

    /// Returns whether `work` finished before another signal to stop came.
    fn unless_stopped(mut self, work: impl FnOnce() + Send + 'static) -> bool {
        let finished = self.runtime.block_on(async {
            tokio::select! {
                _ = tokio::task::spawn_blocking(work) => true,
                _ = self.terminate.recv() => false,
                _ = self.interrupt.recv() => false,
            }
        });
        self.runtime.shutdown_background();
        finished
    }
}
