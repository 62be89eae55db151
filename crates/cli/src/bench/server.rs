//! The rows that load a server, which runs as a second process, over loopback. It has a store, a
//! quota that counts every request and refuses none, and its audit log.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use warpseal::{KeyType, Operation, Scheme};
use warpseal_client::{Address, Client, Config, NewKey, NewToken};

use super::http::{self, Api};
use super::kms::AccessKey;
use super::{Row, Wrong, echo};
use crate::load::{self, Report, Shape};
use crate::note;

const SCHEME: Scheme = Scheme::EcdsaP256;
const KEYS: usize = 165;
const PRESIGNED: usize = 1 << 21;
const QUOTA: u64 = 1_000_000_000;

/// The connections among which `--rate` shares its requests.
const SCHEDULED_CONNECTIONS: usize = 64;

pub struct ServerRow {
    pub name: String,
    pub shape: Shape,
    way: Way,
    setup: Setup,
}

/// What a row needs of its server.
#[derive(Clone, Copy, PartialEq)]
struct Setup {
    presign: bool,
    /// The server has the other cores.
    load_threads: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Plain,
    Tls,
    /// Plain, while another tenant saturates the server with RSA-4096.
    BesideRsa,
    /// Plain, and then against a bare echo.
    BesideEcho,
    Transit,
    Kms,
    /// Plain, at one of the rates of `--rate`.
    Scheduled,
}

/// Rows in turn share a server, if they need the same one.
pub struct Servers {
    running: Option<Running>,
    verify_signatures: bool,
}

struct Running {
    child: Child,
    setup: Setup,
    plain: Config,
    tls: Config,
    operator: Config,
    transit: http::Target,
    kms: http::Target,
    gpus: Option<String>,
    /// Removed after the server has stopped.
    _folder: tempfile::TempDir,
}

pub fn rows(duration: Duration) -> Vec<ServerRow> {
    use Operation::{Sign, Verify};
    // A CPU would take seconds over what keeps a GPU busy for milliseconds.
    let (bulk, deep) = if warpseal::devices().is_ok() { (32, 8) } else { (2, 2) };
    let row = |name, operation, items, connections, in_flight, keys| {
        let mut row = ServerRow::new(name, operation, keys, duration);
        row.way = if items == 4096 { Way::Tls } else { Way::Plain };
        row.shape = Shape { items, connections, in_flight, ..row.shape };
        row
    };
    let mut beside =
        ServerRow { way: Way::BesideRsa, ..row("sign-beside-rsa", Sign, 1000, 4, 1, 1) };
    beside.shape.rate = Some(if warpseal::devices().is_ok() { 1000.0 } else { 5.0 });
    let transit = |name, items, connections| ServerRow {
        way: Way::Transit,
        ..row(name, Sign, items, connections, 1, 1)
    };
    vec![
        row("sign-bulk", Sign, 4096, bulk, deep, 1),
        row("verify-bulk", Verify, 4096, bulk / 2, deep, 0),
        row("sign-lone", Sign, 1, 1, 1, 1),
        row("verify-lone", Verify, 1, 1, 1, 0),
        transit("transit-single", 1, 16 * bulk),
        transit("transit-batch", 100, 8 * bulk),
        ServerRow { way: Way::Kms, ..transit("kms-single", 1, 16 * bulk) },
        beside,
        row("verify-1x24000", Verify, 1, 24_000, 1, 0).of_small_requests(false),
        row("sign-22x165", Sign, 22, 165, 1, KEYS).of_small_requests(false),
        row("sign-22x165-presigned", Sign, 22, 165, 1, KEYS).of_small_requests(true),
    ]
}

/// The rows of `--rate`, which sets their items and rates.
pub fn scheduled_rows(duration: Duration) -> Vec<ServerRow> {
    let rows = [("sign-at-rate", Operation::Sign, 1), ("verify-at-rate", Operation::Verify, 0)];
    let row = |(name, operation, keys)| {
        let mut row = ServerRow::new(name, operation, keys, duration);
        row.way = Way::Scheduled;
        row.shape.connections = SCHEDULED_CONNECTIONS;
        row.shape.warm_up /= 2;
        row
    };
    rows.map(row).into()
}

impl Setup {
    fn server_threads(self) -> usize {
        (crate::cores() - self.load_threads).max(1)
    }
}

impl Servers {
    pub fn new(verify_signatures: bool) -> Self {
        Self { running: None, verify_signatures }
    }

    fn get(&mut self, setup: Setup) -> Result<&Running> {
        let server = match self.running.take().filter(|server| server.setup == setup) {
            Some(server) => server,
            None => Running::start(setup, self.verify_signatures)?,
        };
        Ok(self.running.insert(server))
    }
}

impl ServerRow {
    /// One item at a time, on one connection.
    fn new(name: &str, operation: Operation, keys: usize, duration: Duration) -> Self {
        let setup = Setup { presign: false, load_threads: crate::cores().div_ceil(2) };
        let shape = Shape {
            operation,
            scheme: SCHEME,
            keys: (0..keys).map(|key| format!("key-{key}")).collect(),
            items: 1,
            connections: 1,
            in_flight: 1,
            rate: None,
            duration,
            warm_up: Duration::from_millis(500).min(duration),
            threads: Some(setup.load_threads),
        };
        Self { name: format!("server/{name}"), shape, way: Way::Plain, setup }
    }

    /// A small request costs the server more than the load, so it gets five eighths of the cores.
    fn of_small_requests(mut self, presign: bool) -> Self {
        self.setup = Setup { presign, load_threads: (3 * crate::cores()).div_ceil(8) };
        self.shape.threads = Some(self.setup.load_threads);
        Self { way: Way::BesideEcho, ..self }
    }

    pub fn measure(&self, servers: &mut Servers) -> Result<Row> {
        let presign = self.setup.presign && !servers.verify_signatures;
        let server = servers.get(Setup { presign, ..self.setup })?;
        let report = match self.way {
            Way::Plain | Way::Scheduled | Way::BesideEcho => {
                load::measure(&self.shape, &server.plain)?
            }
            Way::Tls => load::measure(&self.shape, &server.tls)?,
            Way::BesideRsa => self.measure_beside_rsa(server)?,
            Way::Transit => http::measure(&self.shape, &server.transit)?,
            Way::Kms => http::measure(&self.shape, &server.kms)?,
        };
        ensure!(
            report.wrong == 0,
            Wrong(format!("{} replies were wrong or missing", report.wrong))
        );
        let Shape { items, rate, duration, warm_up, .. } = self.shape;
        let rate = rate.filter(|_| self.way == Way::Scheduled);
        let scheduled = rate.map(|rate| (rate * (duration + warm_up).as_secs_f64()).ceil());
        let on_gpu = report.gpu_items + report.presigned_items;
        // Replies over HTTP name no tier.
        let placed = Some(on_gpu + report.cpu_items).filter(|items| *items > 0);
        let latency = |microseconds| (report.ops_per_s > 0.0).then_some(microseconds);
        let echo = || echo::measure(&self.shape, self.setup.server_threads());
        let echo = (self.way == Way::BesideEcho).then(echo).transpose()?;
        Ok(Row {
            of_echo: echo.map(|items_per_s| report.ops_per_s / items_per_s),
            batch: items,
            rate,
            ops_per_s: report.ops_per_s,
            checked: report.checked,
            p50_us: latency(report.p50_us),
            p99_us: latency(report.p99_us),
            refused_share: scheduled.map(|all| (report.busy + report.unsent) as f64 / all),
            gpu_share: placed.map(|all| on_gpu as f64 / all as f64),
            ..Row::new(&self.name, server.gpus.clone())
        })
    }

    fn measure_beside_rsa(&self, server: &Running) -> Result<Report> {
        const MARGIN: Duration = Duration::from_secs(1);
        let (token, _) = add_tenant(&server.operator, "rsa", (1, KeyType::Rsa4096))?;
        let config = server.plain.clone().token(token);
        // That keeps a card busy for a quarter of a second.
        let items = if server.gpus.is_some() { 2048 } else { 4 };
        let (scheme, duration) =
            (Scheme::RsaPkcs1, self.shape.duration + self.shape.warm_up + MARGIN);
        let flood = Shape {
            scheme,
            items,
            in_flight: 6,
            rate: None,
            duration,
            warm_up: MARGIN,
            threads: Some(1),
            ..self.shape.clone()
        };
        let (flood, report) = std::thread::scope(|scope| {
            let flood = scope.spawn(|| load::measure(&flood, &config));
            std::thread::sleep(MARGIN);
            let report = load::measure(&self.shape, &server.plain);
            (flood.join().ok().context("the load of RSA failed"), report)
        });
        let (flood, mut report) = (flood??, report?);
        note!("{}: the other tenant got {:.0} signatures a second", self.name, flood.ops_per_s);
        // A request that was put off has no latency, and must not flatter the rest.
        report.wrong += flood.wrong + report.busy + report.unsent;
        Ok(report)
    }
}

impl Running {
    fn start(setup: Setup, verify_signatures: bool) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text);
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()])?;
        write("cert", &identity.cert.pem())?;
        write("cert-key", &identity.signing_key.serialize_pem())?;
        let command = |arguments: &str| -> Result<Command> {
            let mut command = Command::new(std::env::current_exe()?);
            command.args(arguments.split_whitespace()).current_dir(&folder);
            // They could point it at a real store.
            for (name, _) in std::env::vars_os() {
                if name.as_encoded_bytes().starts_with(b"WARPSEAL_") {
                    command.env_remove(name);
                }
            }
            command.env("WARPSEAL_LOG", "error");
            Ok(command)
        };
        let init = command("init data --master-key file:master.key")?.output()?;
        ensure!(init.status.success(), "{}", String::from_utf8_lossy(&init.stderr));
        let operator = String::from_utf8(init.stdout)?;

        let signing = match verify_signatures {
            true => "--verify-signatures".into(),
            false => format!("--danger-presign {}", if setup.presign { PRESIGNED } else { 0 }),
        };
        let arguments = format!(
            "serve --stop-with-stdin --data data --tls-cert cert --tls-key cert-key \
             --listen 127.0.0.1:0 --listen tls://127.0.0.1:0 --http 127.0.0.1:0 \
             --aws-kms 127.0.0.1:0 --threads {} {signing}",
            setup.server_threads(),
        );
        let mut child =
            command(&arguments)?.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;

        let mut lines =
            BufReader::new(child.stdout.take().context("the server has no output")?).lines();
        let mut after = |word: &str| -> Result<String> {
            let line = lines.next().context("the server did not start")??;
            Ok(line.strip_prefix(word).with_context(|| format!("the server said {line:?}"))?.into())
        };
        let mut config = || anyhow::Ok(Config::new(after("listening ")?.parse::<Address>()?));
        let (plain, tls) = (config()?, config()?.trust(identity.cert.pem()));
        let address = after("transit http://")?.parse()?;
        let kms_address = after("aws-kms http://")?.parse()?;
        let gpus = after("ready ")?.strip_prefix("gpu ").map(String::from);
        let operator = plain.clone().token(operator.trim());
        let (token, access_key) = add_tenant(&operator, "load", (KEYS, SCHEME.key_type()))?;
        let (plain, tls) = (plain.token(&token), tls.token(&token));
        let key = Client::connect(&plain)?.key("key-0")?.public_key;
        let kms =
            http::Target { address: kms_address, api: Api::Kms(access_key), key: key.clone() };
        let transit = http::Target { address, api: Api::Transit(token), key };
        Ok(Self { child, setup, plain, tls, operator, transit, kms, gpus, _folder: folder })
    }
}

/// Adds a tenant with a quota and with keys named as in `key-0`. Returns its token, and that
/// token's access key.
fn add_tenant(
    operator: &Config,
    name: &str,
    (keys, key_type): (usize, KeyType),
) -> Result<(String, AccessKey)> {
    let mut client = Client::connect(operator)?;
    client.admin().create_tenant(name, Some(QUOTA))?;
    let mut new = NewToken::new(name, ["use,create:key-*".parse()?]);
    new.aws = true;
    let issued = client.admin().create_token(new)?;
    let access_key = issued.description.access_key_id.zip(issued.secret_access_key);
    let (id, secret) = access_key.context("no access key was issued")?;
    let token = issued.token.context("no token was issued")?.expose().to_owned();
    let mut client = Client::connect(&operator.clone().token(&token))?;
    for key in 0..keys {
        client.admin().create_key(NewKey::generate(format!("key-{key}"), key_type))?;
    }
    Ok((token, AccessKey { id, secret: secret.expose().into() }))
}

impl Drop for Running {
    /// Waiting closes its standard input, which stops it.
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}
