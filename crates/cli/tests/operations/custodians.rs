//! The master key in SoftHSM, in another server and behind a command.

use std::fs::File;
use std::net::TcpListener;
use std::time::{Duration, Instant};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use rustix::fs::{FlockOperation, flock};
use warpseal_client::{KeyType, NewKey};

use crate::support::services::free_port;
use crate::support::{Node, Ran, Site, program, wait_until};

const MODULE: &str = "/usr/lib/softhsm/libsofthsm2.so";
const PIN: &str = "hunter2 &%";
const KEY: &str = "5a5b5c5d5e5f60615a5b5c5d5e5f60615a5b5c5d5e5f60615a5b5c5d5e5f6061";

/// A site without a store, whose token `the hsm` has the AES keys `one` and `two`.
fn with_token() -> Site {
    let mut site = Site::empty();
    std::fs::create_dir(site.path("tokens")).unwrap();
    site.write("hsm.conf", format!("directories.tokendir = {}\n", site.path("tokens").display()));
    site.environment.push(("SOFTHSM2_CONF", site.path("hsm.conf").display().to_string()));
    let init = ["--init-token", "--free", "--label", "the hsm", "--so-pin", "1234", "--pin", PIN];
    Ran::of(site.command("softhsm2-util", init)).ok();
    for label in ["one", "two"] {
        let flags = "--login --keygen --key-type AES:32 --sensitive".split(' ');
        let flags = flags.chain(["--module", MODULE, "--pin", PIN, "--label", label]);
        Ran::of(site.command("pkcs11-tool", flags)).ok();
    }
    site.write("pin", format!("\u{feff}{PIN} \r\n"));
    site
}

/// Sources have whole paths here, so that they serve as flags and as settings.
fn in_token(site: &Site, label: &str, file: &str) -> String {
    let (pin, file) = (site.path("pin"), site.path(file));
    format!(
        "pkcs11:token=the%20hsm;object={label}?module-path={MODULE}&pin-source=file:{}&wrapped-key={}",
        pin.display(),
        file.display()
    )
}

/// Another store and its node, with the key `unseal`.
struct Neighbour {
    node: Node,
    site: Site,
    port: u16,
}

impl Neighbour {
    fn new() -> Self {
        let (site, port) = (Site::new(""), free_port());
        site.local("key create unseal --type aes256-gcm96").ok();
        site.local("token create --allow encrypt,decrypt:unseal -o token").ok();
        let flags = format!("--listen 127.0.0.1:0 --monitor 127.0.0.1:0 --http 127.0.0.1:{port}");
        Self { node: site.serve_with(&flags), site, port }
    }

    fn source(&self, site: &Site, file: &str) -> String {
        format!(
            "transit:http://127.0.0.1:{}/v1/transit/keys/unseal?token-source={}&wrapped-key={}",
            self.port,
            self.site.path("token").display(),
            site.path(file).display()
        )
    }
}

/// Runs a command on the store with its key from `source`. No secret may be in what it says.
fn run(site: &Site, source: &str, arguments: &str, last: &[&str]) -> Ran {
    let words = arguments.split(' ').chain(last.iter().copied()).chain(["--data", "data"]);
    let mut command = site.command(&program(), words);
    command.env("WARPSEAL_STORE_MASTER_KEY", source).env("WARPSEAL_LOG", "trace");
    let ran = Ran::of(command);
    for secret in ["hunter2", &KEY[..16], "wst_"] {
        assert!(!ran.err.contains(secret), "{ran:?}");
    }
    ran
}

fn opens(site: &Site, source: &str) -> Ran {
    run(site, source, "key list", &[])
}

fn rotate(site: &Site, from: &str, to: &str) -> Ran {
    run(site, from, "master-key rotate --to", &[to])
}

fn init(site: &Site, source: &str) -> Ran {
    Ran::of(site.command(&program(), ["init", "data", "--master-key", source]))
}

#[test]
fn the_key_rotates_between_any_two_kinds_of_source() {
    let (site, neighbour) = (with_token().initialised(""), Neighbour::new());
    site.local("key create kept").ok();
    site.local("backup -o backup").ok();
    let mut from = "file:master.key".to_owned();
    // Each ordered pair of File, Pkcs11, Transit and Command is in this walk.
    for (step, kind) in "PPTTCCFFTPCTFCPF".chars().enumerate() {
        let (name, path) = (format!("key{step}"), site.path(&format!("key{step}")));
        let to = match kind {
            'F' => format!("file:{}", path.display()),
            'P' => in_token(&site, ["one", "two"][step % 2], &name),
            'T' => neighbour.source(&site, &name),
            _ => {
                site.write(&name, BASE64_STANDARD.encode([step as u8; 32]));
                format!("command:cat {} | cat", path.display())
            }
        };
        rotate(&site, &from, &to).ok();
        opens(&site, &from).refused("wrong master key");
        assert_eq!(site.text(&name).starts_with("{\"wrapped_"), "PT".contains(kind));
        from = to;
    }
    assert_eq!(opens(&site, &from).ok().trim(), "kept");
    assert_eq!(run(&site, &from, "master-key list", &[]).ok().lines().count(), 16);
    let other = Site::new("");
    other.write("backup", site.text("backup"));
    other.local(&format!("restore backup --master-key {from}")).ok();
    other.local("key public kept").ok();
}

#[test]
fn a_wrapped_key_is_never_on_disk_and_a_node_follows_its_rotation() {
    let mut site = with_token();
    let source = "pkcs11:object=one?pin-source=pin&wrapped-key=data/wrapped";
    site.token = init(&site, &format!("{source}&module-path={MODULE}")).ok().trim().into();
    assert!(site.text("data/warpseal.toml").contains("&wrapped-key=wrapped\""));
    site.local("backup -o backup").ok();
    let node = site.serve();
    for name in ["first", "second"] {
        site.local("master-key rotate").ok();
        let create = || node.client().admin().create_key(NewKey::generate(name, KeyType::P256));
        wait_until(|| create().is_ok());
    }
    site.run(&format!("restore backup --server {}", node.address)).ok();
    drop(node);
    let listed = site.local("master-key list").ok();
    site.local(&format!("master-key drop {}", &listed[..8])).ok();
    site.local("restore backup").refused("wrong master key");
    site.local("token create --allow use -o data/wrapped").refused("holds master keys");
    opens(&site, "file:wrapped").refused("it is wrapped");

    site.local("master-key export current -o plain").ok();
    let key = &site.text("plain")[..64];
    for file in ["data/wrapped", "data/warpseal.toml", "server.log"] {
        assert!(!site.text(file).contains(key) && !site.text(file).contains("hunter2"));
    }
    std::fs::remove_dir_all(site.path("tokens")).unwrap();
    site.local("key list").refused("cannot read the master key from pkcs11:object=one");
    opens(&site, "file:../plain").ok();
}

#[test]
fn a_rotation_to_a_custodian_that_is_killed_is_finished_by_running_it_again() {
    let (site, neighbour) = (with_token().initialised(""), Neighbour::new());
    site.write("printed", KEY);
    let printed = format!("command:cat {}", site.path("printed").display());
    let mut from = "file:master.key".to_owned();
    for to in [in_token(&site, "one", "a"), neighbour.source(&site, "b"), printed] {
        // It waits for the store's writers, who take turns by this lock.
        let turn = File::open(site.path("data")).unwrap();
        flock(&turn, FlockOperation::LockExclusive).unwrap();
        let words = ["master-key", "rotate", "--data", "data", "--to", &to];
        let mut command = site.command(&program(), words);
        let mut child = command.env("WARPSEAL_STORE_MASTER_KEY", &from).spawn().unwrap();
        let is_pending = || run(&site, &to, "master-key list", &[]).out.contains("did not finish");
        wait_until(is_pending);
        child.kill().unwrap();
        child.wait().unwrap();
        drop(turn);
        opens(&site, &from).ok();
        opens(&site, &to).ok();
        // The second time is as after a kill that followed the commit.
        for _ in 0..2 {
            rotate(&site, &from, &to).ok();
        }
        assert!(!is_pending());
        opens(&site, &to).ok();
        from = to;
    }
}

#[test]
fn a_token_that_will_not_do_is_named_with_the_cause() {
    let mut site = with_token();
    let source = in_token(&site, "one", "wrapped");
    init(&site, &source).ok();
    site.write("wrong", "hunter2");
    Ran::of(site.command("mkfifo", ["pipe"])).ok();
    for (old, new, cause) in [
        ("object=one", "object=two", "this key does not open the wrapped master key"),
        ("object=one", "object=three", "no such AES key"),
        (";object=one", "", "names its AES key"),
        ("the%20hsm", "other", "no such token"),
        ("/pin&", "/wrong&", "the PIN is wrong"),
        ("/pin&", "/hunter2&", "cannot read the file that pin-source names"),
        ("/pin&", "/pipe&", "not a regular file"),
        ("?", "?pin-value=hunter2&", "pin-value would show the PIN"),
        ("?", "?hunter2&", "only module-path, pin-source, wrapped-key may stand"),
        ("libsofthsm2", "absent", "cannot load the module"),
        ("/wrapped", "/pin", "holds no wrapped master key"),
    ] {
        opens(&site, &source.replace(old, new)).refused(cause);
    }
    site.environment.push(("THE_PIN", PIN.into()));
    let from_file = format!("file:{}", site.path("pin").display());
    opens(&site, &source.replace(&from_file, "env:THE_PIN")).ok();

    // The module waits for ever for its configuration.
    site.environment.push(("SOFTHSM2_CONF", site.path("pipe").display().to_string()));
    site.environment.push(("WARPSEAL_STORE_MASTER_KEY_TIME", "1s".into()));
    opens(&site, &source).refused("no answer within 1s");
}

#[test]
fn a_server_that_will_not_do_changes_nothing() {
    let (mut site, mut neighbour) = (Site::new(""), Neighbour::new());
    let (old, source) = ("file:master.key", neighbour.source(&site, "wrapped"));
    neighbour.site.local("token create --allow encrypt:unseal -o half").ok();
    for (from, to, cause) in [
        ("/token&", "/half&", "it encrypts, but does not decrypt"),
        ("keys/unseal", "keys/other", "with 403"),
        ("/v1/", "/", "begins as transit:https://HOST:PORT/v1/MOUNT/keys/NAME"),
        ("//127", "//a:hunter2@127", "begins as transit:"),
        ("http:", "ftp:", "must be https://"),
        ("token-source", "token", "only token-source"),
    ] {
        rotate(&site, old, &source.replace(from, to)).refused(cause);
        assert!(!site.path("wrapped").exists());
    }
    let own = neighbour.source(&neighbour.site, "wrapped");
    rotate(&neighbour.site, old, &own).refused("a key in this very store");
    opens(&neighbour.site, old).ok();

    rotate(&site, old, &source).ok();
    neighbour.node.client().admin().rotate_key("unseal", None).unwrap();
    run(&site, &source, "master-key rotate", &[]).ok();
    assert!(site.text("wrapped").contains("vault:v2:"));
    neighbour.node.kill();
    opens(&site, &source).refused("cannot reach the server");
    let _silent = TcpListener::bind(("127.0.0.1", neighbour.port)).unwrap();
    site.environment.push(("WARPSEAL_STORE_MASTER_KEY_TIME", "1s".into()));
    opens(&site, &source).refused("timeout");
}

#[test]
fn a_command_that_will_not_do_is_named_with_the_cause() {
    let mut site = Site::empty();
    site.write("key", format!("{KEY}\r\n"));
    init(&site, "command:openssl rand -hex 32").refused("another key each time");
    init(&site, "command:cat ../key").ok();
    rotate(&site, "command:cat ../key", "command:openssl rand -base64 32").refused("each time");
    for (line, cause) in [
        ("cat ../key >&2; cat ../key; exit 3 # hunter2", "ended with exit status: 3"),
        ("true", "it printed no key"),
        ("head -c 63 ../key", "it printed no key"),
        ("printf '\\377'", "it printed no key"),
        ("tr 5 7 < ../key", "wrong master key"),
        ("yes", "far more than a key"),
        (&format!("echo {KEY}"), "the key is written in the command"),
    ] {
        opens(&site, &format!("command:{line}")).refused(cause);
    }
    // An agent that it leaves behind holds its output open, until this file is written.
    let agent = "timeout 60 sh -c 'until [ -e ../go ]; do sleep 0.1; done; rm ../go' &";
    opens(&site, &format!("command:{agent} cat ../key")).ok();
    site.write("go", "");
    wait_until(|| !site.path("go").exists());

    site.environment.push(("WARPSEAL_STORE_MASTER_KEY_TIME", "2s".into()));
    opens(&site, "command:sleep 60 & echo $! > ../pid; wait").refused("no answer within 2s");
    let status = format!("/proc/{}/status", site.text("pid").trim());
    wait_until(|| std::fs::read_to_string(&status).map_or(true, |it| it.contains("(zombie)")));
}

#[test]
fn a_node_whose_key_no_longer_fits_asks_its_command_seldom_and_recovers() {
    let mut site = Site::empty();
    site.write("key", KEY);
    site.token = init(&site, "command:echo >> ../calls; cat ../key").ok().trim().into();
    let node = site.serve();
    site.local("master-key rotate --to file:new").ok();
    site.write("calls", "");
    let began = Instant::now();
    let create = || node.client().admin().create_key(NewKey::generate("a", KeyType::P256));
    for _ in 0..20 {
        assert!(create().unwrap_err().to_string().contains("wrong master key"));
    }
    let most = 1 + began.elapsed().div_duration_f64(Duration::from_secs(5)) as usize;
    assert!(site.text("calls").len() <= most);
    std::fs::rename(site.path("new"), site.path("key")).unwrap();
    wait_until(|| create().is_ok());
}
