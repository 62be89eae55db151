//! Debian's PostgreSQL, PgBouncer and HAProxy.

use std::fs::{File, Permissions};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, geteuid, kill_process};

use super::{Node, Ran, wait_until};

pub struct Postgres {
    folder: tempfile::TempDir,
    pub port: u16,
    child: Option<Child>,
}

pub struct PgBouncer {
    child: Child,
    pub port: u16,
}

pub struct Haproxy {
    child: Child,
    pub port: u16,
}

/// Below the ports that the system hands out, so that it stays free while its server restarts.
pub fn free_port() -> u16 {
    let mut ports = std::iter::repeat_with(|| fastrand::u16(20_000..32_000));
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

/// A command that ends with the thread that starts it, and is not run by root.
fn tethered(program: &Path) -> Command {
    let mut command = Command::new("setpriv");
    if geteuid().is_root() {
        command.args(["--reuid=nobody", "--regid=nogroup", "--clear-groups"]);
    }
    command.args(["--pdeathsig", "QUIT"]).arg(program);
    command
}

fn in_sbin(program: &str) -> PathBuf {
    Some(Path::new("/usr/sbin").join(program)).filter(|it| it.exists()).unwrap_or(program.into())
}

/// Starts a server, and waits until it takes connections.
fn listening(mut command: Command, port: u16) -> Child {
    let mut child = command.spawn().unwrap();
    wait_until(|| {
        assert!(child.try_wait().unwrap().is_none(), "it failed: {command:?}");
        TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
    child
}

impl Postgres {
    pub fn new() -> Self {
        let this = Self { folder: tempfile::tempdir().unwrap(), port: free_port(), child: None };
        if geteuid().is_root() {
            let mut chown = Command::new("chown");
            assert!(chown.arg("nobody").arg(this.folder.path()).status().unwrap().success());
        }
        let mut initdb = this.command("initdb");
        initdb.args([
            "-D",
            "data",
            "-U",
            "warpseal",
            "-A",
            "trust",
            "--no-sync",
            "--no-locale",
            "-E",
            "UTF8",
        ]);
        Ran::of(initdb).ok();
        let mut this = this;
        this.start();
        this
    }

    pub fn url(&self) -> String {
        format!("postgres://warpseal@127.0.0.1:{}/postgres", self.port)
    }

    pub fn socket_folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn start(&mut self) {
        let (mut server, log) = (self.command("postgres"), self.folder.path().join("log"));
        server.args(["-D", "data", "-h", "127.0.0.1,::1", "-p", &self.port.to_string()]);
        server.arg("-k").arg(self.socket_folder());
        let child = self.child.insert(server.stderr(File::create(&log).unwrap()).spawn().unwrap());
        wait_until(|| {
            let log = std::fs::read_to_string(&log).unwrap();
            assert!(child.try_wait().unwrap().is_none(), "{log}");
            log.contains("ready to accept")
        });
    }

    /// Restarts it with TLS.
    pub fn use_certificate(&mut self, certificate: &str, key: &str) {
        let settings = ("postgresql.auto.conf", "ssl = on\n");
        self.restart_with(&[("server.crt", certificate), ("server.key", key), settings]);
    }

    /// Restarts it with these files in its data folder.
    pub fn restart_with(&mut self, files: &[(&str, &str)]) {
        self.crash();
        files.iter().for_each(|(name, text)| drop(self.write(name, text)));
        self.start();
    }

    fn write(&self, name: &str, text: &str) -> PathBuf {
        let data = self.folder.path().join("data");
        let path = data.join(name);
        std::fs::write(&path, text).unwrap();
        std::fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
        chown(&path, Some(data.metadata().unwrap().uid()), None).unwrap();
        path
    }

    /// Restarts it as a standby, which has no primary.
    pub fn demote(&mut self) {
        self.crash();
        File::create(self.folder.path().join("data/standby.signal")).unwrap();
        self.start();
    }

    /// Stops it at once, so that it must recover from its log.
    pub fn crash(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = kill_process(Pid::from_child(&child), Signal::QUIT);
            child.wait().unwrap();
        }
    }

    /// Runs one of its client programs on the database.
    #[track_caller]
    pub fn client(&self, program: &str, arguments: &[&str]) -> String {
        let mut command = self.command(program);
        command.args(["-d", &self.url()]).args(arguments);
        Ran::of(command).ok()
    }

    fn command(&self, program: &str) -> Command {
        let releases = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten();
        let folders = releases.map(|release| release.unwrap().path().join("bin"));
        let folder = folders.filter(|it| it.join("initdb").exists()).max();
        let mut command = tethered(&folder.expect("`make test` installs PostgreSQL").join(program));
        command.current_dir(&self.folder).env("LC_ALL", "C");
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}

impl PgBouncer {
    /// With its default settings. Its user is `warpseal`, with the password `pooled`.
    pub fn start(database: &Postgres) -> Self {
        let (port, users) = (free_port(), database.write("users", "\"warpseal\" \"pooled\"\n"));
        let text = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\nauth_file = {}\n",
            database.port,
            users.display()
        );
        let mut command = tethered(&in_sbin("pgbouncer"));
        command.arg(database.write("pgbouncer.ini", &text)).stderr(tempfile::tempfile().unwrap());
        Self { child: listening(command, port), port }
    }
}

impl Drop for PgBouncer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        self.child.wait().unwrap();
    }
}

impl Haproxy {
    /// With the configuration that is shipped.
    pub fn start(nodes: [&Node; 2]) -> Self {
        let (mut command, port) = (Command::new("setpriv"), free_port());
        command.args(["--pdeathsig", "KILL"]).arg(in_sbin("haproxy"));
        command.args([
            "-db",
            "-n",
            "200",
            "-f",
            concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/haproxy.cfg"),
        ]);
        command.env("FRONT", format!("127.0.0.1:{port}")).stderr(tempfile::tempfile().unwrap());
        for (name, node) in ["NODE_A", "NODE_B"].into_iter().zip(nodes) {
            command.env(name, node.address.split_once("://").unwrap().1);
            command.env(format!("{name}_MONITOR_PORT"), node.monitor.split_once(':').unwrap().1);
        }
        Self { child: listening(command, port), port }
    }
}

impl Drop for Haproxy {
    fn drop(&mut self) {
        let _ = self.child.kill();
        self.child.wait().unwrap();
    }
}
