//! Stores, nodes, PostgreSQL and HAProxy as real processes on loopback. Each dies with its test.

pub mod kills;
pub mod raw;
pub mod services;
pub mod usage;

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use warpseal_client::{Batch, Client, Config, Hash, Inputs, KeyName, PublicKey, Scheme};

/// A folder in which commands run, with a store's own folder at `data` and the user's at `home`.
pub struct Site {
    folder: tempfile::TempDir,
    pub token: String,
    pub environment: Vec<(&'static str, String)>,
    /// Of its nodes.
    pub backend: &'static str,
    /// A command that its nodes are run by.
    pub wrapper: Vec<&'static str>,
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

/// `warpseal serve`. It stops in good order when this is dropped.
pub struct Node {
    pub child: Child,
    pub address: String,
    pub monitor: String,
    pub config: Config,
}

impl Site {
    pub fn empty() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (token, environment, wrapper) = Default::default();
        Self { folder, token, environment, backend: "cpu", wrapper }
    }

    pub fn new(init_flags: &str) -> Self {
        Self::empty().initialised(init_flags)
    }

    /// Its master key is `data/master.key`, unless the flags name another.
    pub fn initialised(mut self, flags: &str) -> Self {
        let key =
            if flags.contains("--master-key") { "" } else { "--master-key file:data/master.key" };
        let first = self.run(&format!("init data --json {key} {flags}")).json();
        self.token = first["token"].as_str().unwrap().into();
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    pub fn text(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command<'a>(
        &self,
        program: &str,
        arguments: impl IntoIterator<Item = &'a str>,
    ) -> Command {
        let mut command = Command::new(program);
        let is_read =
            |name: &str| ["WARPSEAL_", "PG", "XDG_"].iter().any(|it| name.starts_with(it));
        for (name, _) in std::env::vars().filter(|(name, _)| is_read(name)) {
            command.env_remove(name);
        }
        command.env("HOME", self.path("home"));
        command.args(arguments).current_dir(&self.folder).stdin(Stdio::null());
        command.env("WARPSEAL_TOKEN", &self.token).envs(self.environment.clone());
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        Ran::of(self.command(&program(), arguments.split_whitespace()))
    }

    /// Runs a command on the store itself.
    pub fn local(&self, arguments: &str) -> Ran {
        self.run(&format!("{arguments} --data data"))
    }

    #[track_caller]
    pub fn openssl(&self, arguments: &str) -> String {
        Ran::of(self.command("openssl", arguments.split_whitespace())).ok()
    }

    pub fn serve(&self) -> Node {
        self.serve_with("--listen 127.0.0.1:0 --monitor 127.0.0.1:0")
    }

    /// Its log goes to `server.log`.
    pub fn serve_with(&self, flags: &str) -> Node {
        let backend = self.backend;
        let arguments = format!("serve --data data --backend {backend} --stop-with-stdin {flags}");
        let program = program();
        let mut words =
            self.wrapper.iter().copied().chain([&*program]).chain(arguments.split_whitespace());
        let mut command = self.command(words.next().unwrap(), words);
        let log = File::options().append(true).create(true).open(self.path("server.log")).unwrap();
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut is_listening = false;
        let mut is_further = |line: &String| {
            line.starts_with("transit ")
                || line.starts_with("listening ") && std::mem::replace(&mut is_listening, true)
        };
        let mut lines = lines.filter(|line| !line.as_ref().is_ok_and(&mut is_further));
        let mut after = |word: &str| -> String {
            let line =
                lines.next().unwrap_or_else(|| panic!("{}", self.text("server.log"))).unwrap();
            line.strip_prefix(word).unwrap().into()
        };
        let (address, monitor, _) =
            (after("listening "), after("monitoring http://"), after("ready"));
        let config = Config::new(address.parse().unwrap()).token(&self.token);
        Node { child, address, monitor, config: config.retry_for(Duration::ZERO) }
    }

    /// Writes a new self-signed certificate to `tls.crt` and `tls.key`, and returns it.
    pub fn renew_certificate(&self) -> String {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        self.write("tls.crt", made.cert.pem());
        self.write("tls.key", made.signing_key.serialize_pem());
        made.cert.pem()
    }
}

impl Ran {
    pub fn of(mut command: Command) -> Self {
        let output = command
            .output()
            .unwrap_or_else(|why| panic!("{command:?}: {why}; `make test` installs it"));
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code().unwrap(),
            out: text(&output.stdout),
            err: text(&output.stderr),
        }
    }

    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{self:?}");
        self.out
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    #[track_caller]
    pub fn refused(self, cause: &str) -> String {
        assert!(self.code == 2 && self.err.contains(cause), "no {cause:?} in {self:?}");
        self.err
    }
}

impl Node {
    pub fn client(&self) -> Client {
        Client::connect(&self.config).unwrap()
    }

    /// As `kill -9` does.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    /// The status and the body that its monitor gives.
    pub fn get(&self, path: &str) -> (u16, String) {
        get(&self.monitor, path)
    }

    #[track_caller]
    pub fn metric(&self, name: &str) -> f64 {
        let (all, start) = (self.get("/metrics").1, format!("warpseal_{name} "));
        all.lines().find_map(|line| line.strip_prefix(&start)).expect(name).parse().unwrap()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.child.wait().unwrap();
    }
}

/// The command of this build, unless `WARPSEAL_BINARY` names another.
/// The status and the body.
pub fn get(address: &str, path: &str) -> (u16, String) {
    let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
    let request = format!("GET {path} HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n");
    stream.write_all(request.as_bytes()).unwrap();
    stream.read_to_string(&mut reply).unwrap();
    (reply[9..12].parse().unwrap(), reply.split_once("\r\n\r\n").unwrap().1.into())
}

pub fn program() -> String {
    let named = std::env::var("WARPSEAL_BINARY").map(|it| std::path::absolute(it).unwrap());
    named.map_or(env!("CARGO_BIN_EXE_warpseal").into(), |it| it.display().to_string())
}

/// Has a key sign, and a library that the server does not use check that against `public_key`.
#[track_caller]
pub fn check_signs(client: &mut Client, key: &KeyName, public_key: &PublicKey) {
    let inputs =
        Inputs::digests(Hash::Sha256, vec![[fastrand::u8(..); 32], [fastrand::u8(..); 32]]);
    let reply = client.run(&Batch::sign(Scheme::EcdsaP256, key, inputs.clone()));
    let signatures = reply.unwrap_or_else(|why| panic!("{key:?}: {why}")).results.values().clone();
    let check = warpseal::Batch::verify(Scheme::EcdsaP256, public_key, inputs, signatures);
    let work = warpseal_core::Work::new(check).unwrap();
    let is_valid =
        |item| warpseal_cpu::confirm_independently(&work, item, warpseal::Status::Ok, &[]);
    assert!(is_valid(0) && is_valid(1), "{key:?} is another key");
}

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}
