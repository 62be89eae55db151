use std::io::{BufRead, BufReader};
use std::process::Child;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use warpseal_client::{Batch, Client, Config, Hash, Inputs, Keys, Scheme};

use crate::{Folder, lines};

const TOKEN: &str = "0123456789abcdef0123";

/// It stops when this is dropped, or the test dies.
pub struct Server {
    child: Child,
    said: Vec<String>,
}

impl Server {
    pub fn start(folder: &Folder, arguments: &str) -> Self {
        let mut child = folder
            .warpseal_command(&format!("serve --stop-with-stdin {arguments}"))
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        Self { said: lines.take_while(|line| !line.starts_with("ready")).collect(), child }
    }

    pub fn says(&self, word: &str) -> &str {
        self.said.iter().find_map(|line| line.strip_prefix(word)).unwrap().trim()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.wait().unwrap();
    }
}

#[test]
fn openssl_accepts_a_folders_digests_signed_over_tls() {
    let folder = Folder::with_key();
    folder.write("tokens", format!("# for the tests\r\n{TOKEN}\r\n"));
    folder.openssl(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout tls.key -out tls.crt -subj /CN=localhost \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false",
    );
    let tls = "--listen tls://127.0.0.1:0 --tls-cert tls.crt --tls-key tls.key";
    let server =
        Server::start(&folder, &format!("{tls} --key release=key.pem --token-file tokens"));
    let remote = format!("--server {} --ca tls.crt --token-file tokens", server.says("listening"));

    let sources = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).unwrap();
    let files = sources.map(|entry| entry.unwrap().path()).filter(|path| path.is_file());
    let row = |path| json!({"digest": hex::encode(Hash::Sha256.digest(&std::fs::read(&path).unwrap()).unwrap()), "path": path});
    let sign =
        format!("batch sign --scheme ecdsa-p256 --key release --signature-format der {remote}");
    let signed = folder.piped(&sign, lines(&files.map(row).collect::<Vec<_>>())).rows(0);
    assert!(signed.len() > 3);
    for row in &signed {
        folder.write("signature", hex::decode(row["signature"].as_str().unwrap()).unwrap());
        folder.write("file", std::fs::read(row["path"].as_str().unwrap()).unwrap());
        folder.openssl("dgst -sha256 -verify public.pem -signature signature file");
    }
    folder.warpseal(&format!("verify --key release --signature signature file {remote}")).ok();
    folder.warpseal(&format!("sign --key release file -o signature {remote}")).ok();
    folder.openssl("dgst -sha256 -verify public.pem -signature signature file");
    let public = folder
        .piped(&format!("batch pubkey --scheme ecdsa-p256 --key release {remote}"), "{}")
        .rows(0);
    assert_eq!(public[0]["public_key"], folder.warpseal("pubkey key.pem --format hex").ok().trim());

    folder.warpseal(&format!("sign --key absent file {remote}")).refused("no key \"absent\"");
    folder
        .warpseal(&format!("batch sign --scheme ecdsa-p256 {remote}"))
        .refused("not sent to a server");
    folder.write("tokens", "wrong");
    folder.warpseal(&format!("sign --key release file {remote}")).refused("token is not valid");
}

#[test]
fn load_runs_closed_loop_and_at_a_fixed_rate() {
    let folder = Folder::new();
    let server = Server::start(&folder, "--dev --listen unix:socket");
    let load = |shape: &str| {
        let arguments = format!(
            "load {shape} --json --warm-up 0 --server unix:socket --token {}",
            server.says("token")
        );
        let report = folder.warpseal(&arguments).rows(0).remove(0);
        assert!(report["wrong"] == 0 && report["checked"].as_u64().unwrap() > 0, "{report}");
        report["requests"].as_u64().unwrap()
    };
    load("sign --duration 1 --items 22 --connections 5 --in-flight 3");
    load("verify --duration 1 --connections 3");
    assert!(load("sign --duration 2 --rate 100 --connections 2 --threads 2") <= 200);
}

#[test]
fn sigterm_finishes_what_was_accepted() {
    let folder = Folder::new();
    let mut server = Server::start(
        &folder,
        &format!("--dev --dev-token {TOKEN} --listen 127.0.0.1:0 --backend cpu"),
    );
    let mut client =
        Client::connect(&Config::new(server.says("listening").parse().unwrap()).token(TOKEN))
            .unwrap();
    let digests = Inputs::digests(Hash::Sha256, vec![[1; 32]; 40_000]);
    client.send(&Batch::sign(Scheme::EcdsaP256, Keys::one("p256"), digests)).unwrap();
    client.key("p256").unwrap();

    // Waiting would close its input, which also stops it.
    let _input = server.child.stdin.take();
    kill_process(Pid::from_child(&server.child), Signal::TERM).unwrap();
    let results = client.receive().unwrap().1.unwrap().results;
    assert!(results.len() == 40_000 && results.all_ok());
    assert!(server.child.wait().unwrap().success());
}

#[test]
fn a_server_that_is_set_up_wrongly_says_how() {
    let folder = Folder::with_key();
    folder.write("tokens", TOKEN);
    folder.write("short", "secret");
    for (arguments, cause) in [
        ("--key key.pem", "--token-file"),
        ("--token-file short", "shorter than 16"),
        ("--token-file tokens --key key.pem --key key=public.pem", "two keys"),
        ("--token-file tokens --key key.pem --agree-key other=key.pem", "another purpose"),
        ("--token-file tokens --key a/b=key.pem", "key name"),
        ("--token-file tokens --key tokens", "no key found"),
        ("--dev --listen unix:key.pem", "in use"),
        ("--dev --listen 0.0.0.0:0", "loopback only"),
    ] {
        folder
            .warpseal(&format!("serve --stop-with-stdin --listen 127.0.0.1:0 {arguments}"))
            .refused(cause);
    }
    folder.warpseal("pubkey key.pem").ok();
}
