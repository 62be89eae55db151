//! What outputs may replace, who may read them, and what messages and the log quote.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::support::raw::{WITH_TRANSIT, post};
use crate::support::{Ran, Site, program};

fn mode(site: &Site, name: &str) -> u32 {
    site.path(name).metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn no_output_replaces_what_cannot_be_made_again() {
    let site = Site::new("");
    site.run("keygen p256 -o a").ok();
    site.write("set", "x\n");
    site.write("rows", "text\nx\n");
    site.write("phrase", "correct horse battery staple\n");
    fs::set_permissions(site.path("phrase"), Permissions::from_mode(0o600)).unwrap();
    site.openssl("genpkey -algorithm ed448 -out ed448.pem");
    site.openssl("genpkey -algorithm ed448 -outform der -out ed448.der");
    site.openssl("pkcs8 -topk8 -in a -outform der -passout pass:secret -out sealed.der");
    site.openssl("rand -hex -out by-hand.key 32");
    site.write("noted.key", site.text("by-hand.key") + "# production\n");
    site.write("set.jwks", r#"{"keys": [{"kty": "OKP", "d": "AA"}, {"kty": "OKP", "d": "AQ"}]}"#);
    site.local("backup -o backup").ok();
    site.local("master-key rotate").ok();
    site.run("psi request set --secret secret -o request --backend cpu").ok();
    site.run("psi request set --secret open -o other --backend cpu").ok();
    site.run("psi respond set --request request -o response --backend cpu").ok();
    std::os::unix::fs::symlink("data/master.key", site.path("link")).unwrap();
    let commands = [
        "pubkey a",
        "sign --key a set --backend cpu",
        "batch sign --scheme ecdsa-p256 --key a rows --backend cpu",
        "psi respond set --request request --backend cpu",
        "psi finish --secret secret --response response --backend cpu",
        "token create --allow use --data data",
    ];
    for (name, cause) in [
        ("ed448.pem", "private key"),
        ("ed448.der", "private key"),
        ("sealed.der", "private key"),
        ("by-hand.key", "master key"),
        ("data/master.key", "master key"),
        ("noted.key", "master key"),
        ("set.jwks", "private key"),
        ("link", "master key"),
        ("phrase", "passphrase"),
        ("data/store.db", "is a store"),
        ("data/store.db-wal", "part of a store"),
        ("data/warpseal.toml", "would replace"),
        ("backup", "is a backup"),
        ("open", "secret of psi"),
        ("no/folder", "cannot write"),
        ("folder/", "names a folder"),
    ] {
        let before = fs::read(site.path(name)).ok();
        for command in commands {
            site.run(&format!("{command} -o {name}")).refused(cause);
        }
        assert!(name.ends_with("wal") || fs::read(site.path(name)).ok() == before, "{name}");
    }
    // Each was refused before the work.
    assert_eq!(site.local("token list").ok().lines().count(), 1);
    assert!(site.path("secret").exists());

    site.run("keygen ed25519 -o b").ok();
    for command in commands[..4].iter().chain(&["pubkey b --format hex"]) {
        (0..2).for_each(|_| drop(site.run(&format!("{command} -o result")).ok()));
    }
}

#[test]
fn a_backup_replaces_only_an_earlier_one_of_its_store() {
    let (site, other) = (Site::new(""), Site::new(""));
    site.local("backup -o backup").ok();
    let first = site.text("backup");
    site.local("master-key rotate").ok();
    site.local("key create k --type p256").ok();
    site.local("backup -o backup").ok();
    assert_ne!(site.text("backup"), first);
    // The store goes back to before a key, and then has as many changes again.
    fs::copy(site.path("data/store.db"), site.path("earlier.db")).unwrap();
    site.local("key create lost --type p256").ok();
    site.local("backup -o backup").ok();
    fs::copy(site.path("earlier.db"), site.path("data/store.db")).unwrap();
    site.local("audit replay").ok();
    (0..3).for_each(|_| drop(site.local("key rotate k").ok()));
    site.local("backup -o backup").refused("this store has lost");

    other.write("backup", &first);
    other.local("backup -o backup").refused("a backup of another store");
    assert_eq!(other.text("backup"), first);
    other.write("notes", "a\nb\n");
    other.local("backup -o notes").refused("replaces only one of the same store");
    other.local("backup -o data/master.key").refused("would replace");
}

#[test]
fn whatever_holds_a_secret_is_private() {
    let site = Site::empty();
    site.run("keygen sm2 -o key").ok();
    let public = site.run("pubkey key --format hex").ok();
    site.write("peers", format!("peer_public_key\n{public}"));
    site.write("texts", "plaintext\n00ff\n");
    site.write("set", "x\ny\n");
    site.run("batch encrypt --scheme sm2 --key key texts -o sealed --backend cpu").ok();
    for is_redirected in [false, true] {
        site.run("psi request set --secret secret -o request --backend cpu").ok();
        site.run("psi respond set --request request -o response --backend cpu").ok();
        let data = format!("data-{is_redirected}");
        for command in [
            format!("init {data}"),
            format!("token create --allow use --data {data}"),
            format!("audit key --data {data}"),
            "batch decrypt --scheme sm2 --key key sealed --backend cpu".into(),
            "batch agree --scheme ecdh-sm2 --key key peers --backend cpu".into(),
            "psi finish --secret secret --response response --backend cpu".into(),
            "keygen p256".into(),
        ] {
            let to = match is_redirected {
                true if command.starts_with("keygen") => "-o - >",
                true => ">",
                false => "-o",
            };
            let script = format!("umask 022; {} {command} {to} out", program());
            Ran::of(site.command("sh", ["-c", &script])).ok();
            assert!(mode(&site, "out") == 0o600 && !site.text("out").is_empty(), "{script}");
            fs::remove_file(site.path("out")).unwrap();
        }
    }
    site.write("out", "an\nold result\n");
    site.run("batch decrypt --scheme sm2 --key key sealed -o out --backend cpu").ok();
    assert_eq!(mode(&site, "out"), 0o600);
}

#[test]
fn a_key_in_the_place_of_a_name_or_a_path_is_repeated_nowhere() {
    let mut site = Site::new("");
    site.run("keygen p256 -o key").ok();
    site.write("file", "a");
    let node = site.serve_with(WITH_TRANSIT);
    let narrow = site.local("token create --allow sign:a").ok();
    let (pem, hex) = (site.text("key"), "9f".repeat(8) + &"c4e1".repeat(12));
    let base64 = "q83vEjRWeJq8/e8SNFZ4mrze7xI0Vnia/N7vEjRWeJo=";
    let mut said = String::new();
    for secret in [pem.trim(), &hex, base64] {
        let server = format!("--server={}", node.address);
        let flag = format!("--key={secret}");
        for arguments in [
            &["sign", &flag, "file", "-o", "out", &server][..],
            &["sign", &flag, "file", "-o", "out"],
            &["sign", "--key", secret, "file", "-o", "out"],
            &["pubkey", "--", secret],
            &["keygen", "-o", "new", "--", secret],
            &["key", "delete", &server, "--", secret],
            &["key", "rotate", "--data", "data", "--", secret],
            &["key", "import", &server, "--", "name", secret],
            &["tenant", "delete", &server, "--", secret],
            &["token", "revoke", &server, "--", secret],
            &["restore", "--data", "data", "--", secret],
        ] {
            for token in [&site.token, narrow.trim()] {
                let mut command = site.command(&program(), arguments.iter().copied());
                command.env("WARPSEAL_TOKEN", token);
                said += &Ran::of(command).refused("error");
            }
        }
    }
    for path in [format!("sign/{hex}"), format!("keys/{hex}/rotate"), "sign/misspelt".into()] {
        assert!(post(&site, &path, r#"{"input":""}"#).0 >= 400);
    }
    assert!(site.local("key delete misspelt").refused("no key").contains("misspelt"));
    drop(node);
    said += &site.run(&format!("key list --token-file {narrow}")).refused("error");
    assert!(!said.contains(narrow.trim()));
    site.environment.push(("WARPSEAL_STORE_MASTER_KEY", format!("file:{hex}")));
    said += &site.local("key list").refused("error");
    site.environment.pop();
    site.environment.push(("WARPSEAL_TLS_KEY", pem.clone()));
    site.environment.push(("WARPSEAL_TLS_CERTIFICATE", "file".into()));
    said += &site.local("serve --listen tls://127.0.0.1:0 --backend cpu").refused("error");

    let logs = fs::read_dir(site.path("data/audit")).unwrap().map(|it| it.unwrap().path());
    let logged: String = logs.map(|path| fs::read_to_string(path).unwrap_or_default()).collect();
    assert!(logged.contains("unknown_key") && !logged.contains("misspelt"), "{logged}");
    let all = [said, logged, site.text("server.log")].concat();
    let body = pem.lines().filter(|line| !line.starts_with('-') && line.len() >= 12);
    for line in body.chain([&*hex, base64]) {
        assert!(!all.contains(&line[..12]) && !all.contains(&line[line.len() - 12..]), "{all}");
    }
}
