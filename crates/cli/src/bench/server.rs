//! The rows that load a server, which runs as a second process, over loopback. It has a store, a
//! quota that counts every request and refuses none, and its audit log.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use warpseal::{Operation, Scheme};
use warpseal_client::{Address, Client, Config, NewKey, NewToken};

use super::{Row, Wrong, hardware};
use crate::load::{self, Shape};

const SCHEME: Scheme = Scheme::EcdsaP256;
const KEYS: usize = 165;
const PRESIGNED: usize = 1 << 21;
const QUOTA: u64 = 1_000_000_000;

pub struct ServerRow {
    pub name: String,
    pub shape: Shape,
    tls: bool,
    presign: bool,
}

/// Rows in turn share a server, if they need the same one.
#[derive(Default)]
pub struct Servers(Option<Running>);

struct Running {
    child: Child,
    presign: bool,
    plain: Config,
    tls: Config,
    gpus: Option<String>,
    /// Removed after the server has stopped.
    _folder: tempfile::TempDir,
}

pub fn rows(duration: Duration) -> Vec<ServerRow> {
    use Operation::{Sign, Verify};
    // A CPU would take seconds over what keeps a GPU busy for milliseconds.
    let (bulk, deep) = if warpseal::devices().is_ok() { (32, 8) } else { (2, 2) };
    let row = |name, operation, items, connections, in_flight, keys| ServerRow {
        name: format!("server/{name}"),
        tls: items == 4096,
        presign: keys == KEYS,
        shape: Shape {
            operation,
            scheme: SCHEME,
            keys: (0..keys).map(|key| format!("key-{key}")).collect(),
            items,
            connections,
            in_flight,
            rate: None,
            duration,
            warm_up: Duration::from_millis(500).min(duration),
            threads: None,
        },
    };
    vec![
        row("sign-bulk", Sign, 4096, bulk, deep, 1),
        row("verify-bulk", Verify, 4096, bulk / 2, deep, 0),
        row("verify-1x24000", Verify, 1, 24_000, 1, 0),
        row("sign-lone", Sign, 1, 1, 1, 1),
        row("verify-lone", Verify, 1, 1, 1, 0),
        row("sign-22x165", Sign, 22, 165, 1, KEYS),
    ]
}

impl ServerRow {
    pub fn measure(&self, servers: &mut Servers) -> Result<Row> {
        let server = match servers.0.take().filter(|server| server.presign == self.presign) {
            Some(server) => server,
            None => Running::start(self.presign)?,
        };
        let server = servers.0.insert(server);
        let report =
            load::measure(&self.shape, if self.tls { &server.tls } else { &server.plain })?;
        ensure!(
            report.wrong == 0,
            Wrong(format!("{} replies were wrong or missing", report.wrong))
        );
        let (backend, device) = hardware(server.gpus.clone());
        Ok(Row {
            name: self.name.clone(),
            backend,
            device,
            batch: self.shape.items,
            ops_per_s: report.ops_per_s,
            kernel_ops_per_s: None,
            checked: report.checked,
            p50_us: Some(report.p50_us),
            p99_us: Some(report.p99_us),
        })
    }
}

impl Running {
    fn start(presign: bool) -> Result<Self> {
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
        let init = command("init data")?.output()?;
        ensure!(init.status.success(), "{}", String::from_utf8_lossy(&init.stderr));
        let operator = String::from_utf8(init.stdout)?;

        // The load takes the other half of the cores.
        let arguments = format!(
            "serve --stop-with-stdin --data data --tls-cert cert --tls-key cert-key \
             --listen 127.0.0.1:0 --listen tls://127.0.0.1:0 --threads {} --danger-presign {}",
            crate::cores().div_ceil(2),
            if presign { PRESIGNED } else { 0 },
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
        let gpus = after("ready ")?.strip_prefix("gpu ").map(String::from);
        let token = add_tenant(&plain.clone().token(operator.trim()), "load", KEYS)?;
        let (plain, tls) = (plain.token(&token), tls.token(&token));
        Ok(Self { child, presign, plain, tls, gpus, _folder: folder })
    }
}

/// Adds a tenant with a quota and with keys named as in `key-0`. Returns its token.
fn add_tenant(operator: &Config, name: &str, keys: usize) -> Result<String> {
    let mut client = Client::connect(operator)?;
    client.admin().create_tenant(name, Some(QUOTA))?;
    let issued = client.admin().create_token(NewToken::new(name, ["use,create:key-*".parse()?]))?;
    let token = issued.token.context("no token was issued")?.expose().to_owned();
    let mut client = Client::connect(&operator.clone().token(&token))?;
    for key in 0..keys {
        client.admin().create_key(NewKey::generate(format!("key-{key}"), SCHEME.key_type()))?;
    }
    Ok(token)
}

impl Drop for Running {
    /// Waiting closes its standard input, which stops it.
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}
