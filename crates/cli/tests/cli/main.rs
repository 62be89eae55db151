//! The command as a user runs it, beside OpenSSL.

mod batch;
mod batch_csv;
mod batch_runs;
mod bench;
mod completions;
mod curve25519;
mod curves;
mod key_containers;
mod key_files;
mod key_limits;
mod key_versions;
mod lattice;
mod psi;
mod recover;
mod rsa;
mod schemes;
mod serve;
mod signatures;
mod verdicts;

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;

/// A folder in which commands run.
struct Folder(tempfile::TempDir);

#[derive(Debug)]
struct Ran {
    code: i32,
    out: String,
    err: String,
}

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With a key in `key.pem` and its public half in `public.pem`, both by OpenSSL.
    fn with_key() -> Self {
        let folder = Self::new();
        folder.openssl("genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out key.pem");
        folder.openssl("pkey -in key.pem -pubout -out public.pem");
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace()).current_dir(&self.0);
        command.env_remove("WARPSEAL_TOKEN").env_remove("WARPSEAL_PASSPHRASE");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn warpseal_command(&self, arguments: &str) -> Command {
        self.command(env!("CARGO_BIN_EXE_warpseal"), arguments)
    }

    fn warpseal(&self, arguments: &str) -> Ran {
        self.piped(arguments, b"")
    }

    fn piped(&self, arguments: &str, input: impl AsRef<[u8]>) -> Ran {
        run(self.warpseal_command(arguments), input.as_ref())
    }

    #[track_caller]
    fn openssl(&self, arguments: &str) -> String {
        run(self.command("openssl", arguments), b"").ok()
    }
}

fn run(mut command: Command, input: &[u8]) -> Ran {
    let mut child = command.spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input).is_ok());
        child.wait_with_output().unwrap()
    });
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Ran {
        code: output.status.code().unwrap(),
        out: text(&output.stdout),
        err: text(&output.stderr),
    }
}

impl Ran {
    #[track_caller]
    fn ok(self) -> String {
        assert_eq!(self.code, 0, "{self:?}");
        self.out
    }

    #[track_caller]
    fn refused(self, cause: &str) {
        assert!(
            self.code == 2 && self.err.contains(cause) && self.out.is_empty(),
            "no {cause:?} in {self:?}"
        );
    }

    #[track_caller]
    fn rows(self, code: i32) -> Vec<Value> {
        assert_eq!(self.code, code, "{}", self.err);
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

fn lines(rows: &[Value]) -> String {
    rows.iter().map(|row| format!("{row}\n")).collect()
}

#[test]
fn without_a_gpu_that_backend_fails_and_the_rest_says_so() {
    let folder = Folder::with_key();
    let hidden = |arguments| {
        let mut command = folder.warpseal_command(arguments);
        command.env("CUDA_VISIBLE_DEVICES", "");
        run(command, b"")
    };
    assert!(hidden("devices").ok().contains("no GPU"));
    assert!(hidden("selftest ecdsa-p256").ok().contains("NO GPU WAS TESTED"));
    for command in [
        "selftest",
        "selftest --timing",
        "sign --key key.pem key.pem",
        "batch sign --scheme ecdsa-p256",
        "serve --dev --listen 127.0.0.1:0 --stop-with-stdin",
        "bench ecdsa",
    ] {
        hidden(format!("{command} --backend gpu").leak()).refused("no GPU");
    }
}
