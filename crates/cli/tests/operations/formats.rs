//! A store, a backup and an audit log in their first formats, which every release must read. The files
//! are never made anew; a later format adds its own.

use warpseal_client::{Batch, Client, Hash, Inputs, KeyName, PublicKey, Scheme};

use crate::restores::{contents, play};
use crate::support::{Ran, Site, check_signs};

const FILES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/operations/first-formats");
const PASSPHRASE: &str = "the passphrase of a test";

/// Without its prefix, so that no scanner takes it for a leak.
const TOKEN: &str = "edc097c2220d280725917478dd96c8621c9bac89104318861cdeb813e412ec14";

fn with_files(site: Site) -> Site {
    for file in std::fs::read_dir(FILES).unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), site.path(file.file_name().to_str().unwrap())).unwrap();
    }
    site.write("passphrase", PASSPHRASE);
    site
}

/// `edit` is SQL that is run on it before it is first opened.
fn with_first_store(edit: &str) -> Site {
    let site = with_files(Site::empty());
    std::fs::create_dir(site.path("data")).unwrap();
    site.write("data/warpseal.toml", "[store]\nmaster_key = 'passphrase-file:../passphrase'");
    Ran::of(site.command("sqlite3", ["data/store.db", ".read store.sql", edit])).ok();
    site
}

fn check_served(site: &Site) {
    let node = site.serve();
    let client = &mut Client::connect(&node.config.clone().token(format!("wst_{TOKEN}"))).unwrap();
    let key = PublicKey::parse(site.text("public.pem").as_bytes()).unwrap();
    check_signs(client, &KeyName::new("pay").with_version(1), &key);
    let latest = client.key("pay").unwrap();
    assert_eq!((latest.version, latest.options.hash), (2, Some(Hash::Sha384)));
}

/// An HMAC under version 1, which was stored without an HMAC key.
fn hmac_of_first_version(site: &Site) -> Vec<u8> {
    let token = site.local("token create --tenant shop --allow sign").ok();
    let node = site.serve();
    let client = &mut Client::connect(&node.config.clone().token(token.trim())).unwrap();
    let (key, message) =
        (KeyName::new("pay").with_version(1), Inputs::messages(Hash::Sha256, vec![*b"abc"]));
    client.run(&Batch::mac(Scheme::Hmac, &key, message)).unwrap().results.item(0).unwrap().into()
}

#[test]
fn a_key_of_the_first_store_has_the_same_hmac_key_wherever_it_is_restored() {
    let site = with_files(Site::new(""));
    site.run("restore backup.jsonl --master-key passphrase-file:passphrase --data data").ok();
    assert_eq!(hmac_of_first_version(&site), hmac_of_first_version(&with_first_store("")));
}

#[test]
fn the_first_store_opens_and_its_log_is_as_the_guide_describes() {
    let site = with_first_store("");
    check_served(&site);
    let again = site.local("restore backup.jsonl --json").json();
    assert!(again["kept"] == 5 && again["changed"] == again["left_out"], "{again}");
    site.run("audit verify --data data audit.jsonl data/audit").ok();

    let (key, log) = (site.run("audit key --data data").ok(), site.text("audit.jsonl"));
    let (signed, mac) = log.lines().last().unwrap().split_once(",\"mac\":\"").unwrap();
    site.write("signed", signed);
    let due = site.openssl(&format!("dgst -sha256 -r -mac HMAC -macopt hexkey:{key} signed"));
    assert_eq!(mac[..32], due[..32]);
}

#[test]
fn the_first_backup_is_restored() {
    let site = with_files(Site::new(""));
    site.run("restore backup.jsonl --master-key passphrase-file:passphrase --data data").ok();
    check_served(&site);

    // What it holds has no stamps, and its tenants no ids.
    play(&site, "key update pay --deletable --tenant shop; key delete pay --tenant shop");
    play(&site, "tenant delete shop; tenant create shop");
    let before = contents(&site);
    let ran = site.local("restore backup.jsonl --master-key passphrase-file:passphrase");
    assert!(ran.err.contains("shop/pay: it was deleted") && ran.err.contains("tenant shop"));
    assert_eq!((ran.code, contents(&site)), (0, before));
}

#[test]
fn a_key_that_was_deleted_from_the_first_store_comes_back_only_by_name() {
    let site = with_first_store("DELETE FROM warpseal_keys; DELETE FROM warpseal_key_versions");
    assert!(site.local("restore backup.jsonl").err.contains("shop/pay: it was deleted"));
    assert_eq!(site.local("key list --tenant shop").ok(), "");
    site.local("restore backup.jsonl --revive pay").ok();
    check_served(&site);
}

#[test]
fn a_revocation_in_a_log_of_the_first_release_is_replayed() {
    let (site, id) = (with_first_store(""), "9fd62d1b149c396048bd");
    let record = format!(
        r#"{{"v":1,"node":"other","seq":1,"time":"2026-12-25T11:08:17.000000Z","event":"token.revoke","for_token":"{id}","outcome":"done","prev":"{}""#,
        "0".repeat(32)
    );
    site.write("signed", &record);
    let key = site.local("audit key").ok();
    let mac = site.openssl(&format!("dgst -sha256 -r -mac HMAC -macopt hexkey:{key} signed"));
    site.write("other.jsonl", format!("{record},\"mac\":\"{}\"}}\n", &mac[..32]));
    let verify = "audit verify audit.jsonl other.jsonl data/audit";
    assert!(site.local(verify).out.contains(&format!("undone: the token {id}")));
    play(&site, &format!("audit replay other.jsonl; {verify}"));
    assert_eq!(site.local(&format!("token show {id} --json")).json()["revoked"], true);
}

#[test]
fn the_first_store_takes_roles_and_its_token_new_terms_that_its_backup_does_not_undo() {
    let (site, id) = (with_first_store(""), "9fd62d1b149c396048bd");
    play(&site, "role set app --tenant shop --approle --allow sign; secret-id create app");
    play(&site, &format!("token update {id} --allow verify; restore backup.jsonl"));
    assert_eq!(site.local("secret-id list app").ok().lines().count(), 1);
    assert_eq!(site.local(&format!("token show {id} --json")).json()["allow"][0], "verify:*");
}
