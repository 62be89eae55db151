//! `init`, `key`, `tenant`, `token`, `master-key` and `audit`.

use std::os::unix::fs::PermissionsExt;

use base64::Engine as _;
use warpseal::PrivateKey;

use crate::support::{Node, Site, wait_until};

pub fn serve_and_aim(site: &mut Site) -> Node {
    let node = site.serve();
    site.environment.push(("WARPSEAL_SERVER", node.address.clone()));
    node
}

#[test]
fn a_key_lives_through_a_restart_and_openssl_accepts_its_signatures() {
    let mut site = Site::new("");
    for file in ["data", "data/master.key", "data/store.db", "data/warpseal.toml"] {
        assert_eq!(site.path(file).metadata().unwrap().permissions().mode() & 0o077, 0, "{file}");
    }
    site.run("init data").refused("never overwritten");
    let node = serve_and_aim(&mut site);
    site.run("tenant create shop --quota 5000").ok();
    assert_eq!(site.run("tenant list").ok(), "default: no quota\nshop: 5000 units a second\n");
    let issued = site.run("token create --tenant shop --allow all:pay-* --ttl 1h --json").json();
    let operator = std::mem::replace(&mut site.token, issued["token"].as_str().unwrap().into());
    site.run("key create other").refused("lacks the right create on \"other\"");
    site.run("key create pay-1 --type P-384").ok();
    site.run("key create pay-2 --type x25519 --exportable").ok();
    site.write("first.pem", site.run("key public pay-1").ok());
    assert_eq!(site.run("key rotate pay-1 --json").json()["latest_version"], 2);
    drop(node);

    let node = serve_and_aim(&mut site);
    site.write("second.pem", site.run("key public pay-1").ok());
    assert_eq!(site.run("key public pay-1 --version 1").ok(), site.text("first.pem"));
    let sign = format!("sign --server {} --key pay-1 first.pem -o signature", node.address);
    site.run(&sign).ok();
    site.openssl("dgst -sha384 -verify second.pem -signature signature first.pem");
    let page = site.run("key list --limit 1");
    assert!(page.out == "pay-1\n" && page.err.contains("--after=pay-1"), "{page:?}");
    assert_eq!(site.run("key list --after pay-1").ok(), "pay-2\n");

    site.run("key export pay-1 -o out.pem").refused("exportable");
    site.run("key export pay-2 -o out.pem").ok();
    assert_eq!(site.openssl("pkey -in out.pem -pubout"), site.run("key public pay-2").ok());
    site.run("key disable pay-1").ok();
    site.run(&sign).refused("disabled");
    site.run("key enable pay-1").ok();
    site.run("key update pay-1 --min-version 2 --hash sha512").ok();
    site.run("key trim pay-1 --below 2").ok();
    let shown = site.run("key show pay-1").ok();
    assert!(
        shown.contains("sha512") && shown.contains("version 2") && !shown.contains("version 1")
    );
    site.run("key delete pay-2").refused("deletable");
    site.run("key update pay-2 --deletable").ok();
    site.run("key delete pay-2").ok();
    assert_eq!(site.run("key list --data data --tenant shop").ok(), "pay-1\n");

    site.run(&format!("token revoke {} --token {operator}", issued["id"].as_str().unwrap())).ok();
    site.run(&sign).refused("revoked");
    // Whoever has the master key needs no token, and a running node follows.
    site.token = site.run("token create --data data --operator").ok().trim().into();
    assert_eq!(site.run("token list").ok().lines().count(), 3);
    drop(node);
    assert!(site.run("audit verify --data data").ok().ends_with("\nvalid\n"));
}

#[test]
fn an_rsa_key_does_every_operation_with_its_defaults() {
    let mut site = Site::new("");
    let node = serve_and_aim(&mut site);
    let options = "--purpose sign-and-decrypt --scheme rsa-pss --hash sha384";
    site.run(&format!("key create rsa2048 --type rsa2048 {options}")).ok();
    site.write("public", site.run("key public rsa2048").ok());
    let remote =
        |command: &str| site.run(&format!("{command} --server {} --key rsa2048", node.address));
    remote("sign public -o signature").ok();
    site.openssl(
        "dgst -sha384 -sigopt rsa_padding_mode:pss -verify public -signature signature public",
    );
    remote("verify public --signature signature").ok();

    site.write("plain", r#"{"plaintext": "0102", "oaep_label": "03"}"#);
    remote("batch encrypt --scheme rsa-oaep plain -o sealed").ok();
    assert_eq!(remote("batch decrypt --scheme rsa-oaep sealed").json()["plaintext"], "0102");
    assert!(remote("batch pubkey --scheme rsa-oaep plain").json()["public_key"].is_string());
    remote("load sign --scheme rsa-pkcs1 --duration 1").ok();
}

#[test]
fn every_kind_of_key_file_is_imported_and_a_certificate_attached() {
    let mut site = Site::new("");
    let node = serve_and_aim(&mut site);
    site.openssl("genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out pkcs8.pem");
    for command in [
        "pkcs8 -topk8 -nocrypt -in pkcs8.pem -outform DER -out pkcs8.der",
        "pkcs8 -topk8 -passout pass:open-sesame -in pkcs8.pem -out encrypted.pem",
        "ec -in pkcs8.pem -out sec1.pem",
        "ec -in pkcs8.pem -outform DER -out sec1.der",
        "pkey -in pkcs8.pem -pubout -out public.pem",
        "req -x509 -key pkcs8.pem -subj /CN=a -out certificate.pem",
        "x509 -in certificate.pem -outform DER -out certificate.der",
    ] {
        site.openssl(command);
    }
    let key = PrivateKey::parse(site.text("pkcs8.pem").as_bytes()).unwrap();
    let mut jwk: serde_json::Value = key.public_key().to_jwk().unwrap().parse().unwrap();
    jwk["d"] = base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(key.danger_secret_bytes()).into();
    site.write("private.jwk", jwk.to_string());
    let windows = format!("\u{feff}a note\n{}", site.text("sec1.pem")).replace('\n', "\r\n");
    site.write(
        "windows.pem",
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
    site.write("passphrase", "open-sesame\n");

    let private = "pkcs8.pem pkcs8.der encrypted.pem sec1.pem sec1.der private.jwk windows.pem";
    for file in private.split(' ').chain(["public.pem", "certificate.pem", "certificate.der"]) {
        site.run(&format!("key import {file} {file} --passphrase-file passphrase")).ok();
        assert_eq!(site.run(&format!("key public {file}")).ok(), site.text("public.pem"));
        let remote = format!("--server {} --key {file} passphrase", node.address);
        match site.run(&format!("sign {remote} -o signature")) {
            ran if private.contains(file) => ran.ok(),
            ran => ran.refused("this one is public"),
        };
        site.run(&format!("verify {remote} --signature signature")).ok();
    }

    site.write("bundle.pem", site.text("pkcs8.pem") + &site.text("certificate.pem"));
    for (key, file) in [("sec1.pem", "bundle.pem"), ("sec1.der", "certificate.der")] {
        site.run(&format!("key certificate {key}")).refused("no certificate");
        site.run(&format!("key certificate {key} {file}")).ok();
        assert_eq!(site.run(&format!("key certificate {key}")).ok(), site.text("certificate.pem"));
    }
    site.run("key rotate sec1.pem").ok();
    site.run("key certificate sec1.pem certificate.pem").refused("not for version 2");
    site.run("key certificate sec1.pem pkcs8.der").refused("no certificate");
}

#[test]
fn the_master_key_comes_from_a_file_a_variable_or_a_passphrase_and_is_rotated_under_a_node() {
    let mut site = Site::empty();
    site.write("short", "too short");
    site.run("init data --master-key passphrase-file:short").refused("at least 12");
    let pasted = "5a".repeat(32);
    assert!(
        !site
            .run(&format!("init data --master-key {pasted}"))
            .refused("file:PATH")
            .contains("5a5a")
    );
    site.environment.push(("THE_KEY", pasted));
    let mut site = site.initialised("--master-key env:THE_KEY");
    site.run("key create one --data data").ok();
    let public = site.run("key public one --data data").ok();

    site.write("passphrase", "correct horse battery\n");
    site.run("master-key rotate --data data --to passphrase-file:passphrase").ok();
    site.run("serve --data data --listen 127.0.0.1:0 --stop-with-stdin")
        .refused("wrong master key");
    site.environment.push(("WARPSEAL_STORE_MASTER_KEY", "passphrase-file:../passphrase".into()));
    site.run("master-key rotate --data data --to file:data/master.key").ok();
    site.environment.push(("WARPSEAL_STORE_MASTER_KEY", "file:master.key".into()));

    let node = serve_and_aim(&mut site);
    let client = &mut node.client();
    assert_eq!(client.key("one").unwrap().public_key.to_pem(), public);
    site.run("master-key rotate --data data --to file:new.key").ok();
    site.run("key create two").refused("wrong master key");
    let key = client.key("one").unwrap().public_key;
    crate::support::check_signs(client, &"one".into(), &key);
    std::fs::rename(site.path("new.key"), site.path("data/master.key")).unwrap();
    wait_until(|| node.metric("store_up") == 1.0);
    site.run("key create two").ok();
    crate::support::check_signs(client, &"one".into(), &key);
    drop(node);
    site.run("audit verify --data data").ok();
}

#[test]
fn an_auditor_needs_only_the_audit_key_and_a_fault_is_exit_status_one() {
    let site = Site::new("");
    site.run("key create one --data data").ok();
    site.write("audit.key", site.run("audit key --data data").ok());
    site.run("audit verify --key-file audit.key data/audit").ok();
    let logs = site.path("data/audit").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let log = logs.into_iter().find(|path| path.extension().unwrap() == "jsonl").unwrap();
    std::fs::write(&log, std::fs::read_to_string(&log).unwrap().replacen("\"one\"", "\"two\"", 1))
        .unwrap();
    let ran = site.run("audit verify --key-file audit.key data/audit");
    assert!(ran.code == 1 && ran.out.contains(".jsonl:2: the record was altered"), "{ran:?}");
    std::fs::remove_file(log).unwrap();
    let ran = site.run("audit verify --data data");
    assert!(ran.code == 1 && ran.out.contains("the whole log"), "{ran:?}");
}
