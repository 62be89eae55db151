//! A server's keys through a rotation, and their default options.

use serde_json::{Value, json};

use crate::serve::Server;
use crate::{Folder, Ran, lines};

struct Site {
    server: Server,
    folder: Folder,
}

impl Site {
    fn new() -> Self {
        let folder = Folder::new();
        let flags = "--dev --dev-token secret --listen 127.0.0.1:0 --backend cpu";
        Self { server: Server::start(&folder, flags), folder }
    }

    fn piped(&self, words: &str, input: &str) -> Ran {
        let address = self.server.says("listening");
        self.folder.piped(&format!("{words} --server {address} --token secret"), input)
    }

    fn run(&self, words: &str) -> Ran {
        self.piped(words, "")
    }

    fn row(&self, words: &str, row: &Value) -> Value {
        self.piped(words, &row.to_string()).rows(0).remove(0)
    }
}

fn without_version(row: &Value) -> Value {
    let mut row = row.clone();
    row.as_object_mut().unwrap().remove("key_version").unwrap();
    row
}

/// The digests of the last three cover the key, and this text is too long to travel otherwise.
#[test]
fn signatures_verify_after_a_rotation_until_their_version_is_retired() {
    let (site, text) = (Site::new(), "long ".repeat(400));
    site.folder.write("file", &text);
    for (key, scheme) in [
        ("p256", "ecdsa-p256"),
        ("sm2", "sm2"),
        ("eckcdsa-p256", "eckcdsa-p256"),
        ("ml-dsa-65", "ml-dsa-65"),
    ] {
        let batch = |operation| format!("batch {operation} --scheme {scheme} --key {key}");
        let old = site.row(&batch("sign"), &json!({"text": text}));
        let old_key = site.row(&batch("pubkey"), &json!({}))["public_key"].clone();
        site.run(&format!("sign --key {key} file -o signature")).ok();
        site.run(&format!("key rotate {key}")).ok();
        let new = site.row(&batch("sign"), &old);
        assert!(old["key_version"] == 1 && new["key_version"] == 2);
        assert_eq!(site.row(&batch("sign --key-version 1"), &new)["key_version"], 1);

        let changed = |row: &Value, field: &str, value: Value| {
            let mut row = row.clone();
            row[field] = value;
            row
        };
        let rows = lines(&[
            old.clone(),
            without_version(&old),
            without_version(&new),
            changed(&old, "key_version", 2.into()),
            changed(&old, "key_version", 9.into()),
            changed(&without_version(&old), "public_key", old_key.clone()),
            changed(&without_version(&new), "public_key", old_key),
        ]);
        let fitted = |words| {
            let version = |row: &Value| {
                if row["valid"] == true { row["key_version"].as_u64().unwrap() } else { 0 }
            };
            site.piped(&batch(words), &rows).rows(1).iter().map(version).collect::<Vec<_>>()
        };
        assert_eq!(fitted("verify"), [1, 1, 2, 0, 0, 1, 0], "{scheme}");
        assert_eq!(fitted("verify --key-version 2"), [0, 0, 2, 0, 0, 0, 0]);
        let verify = format!("verify --key {key} --signature signature file");
        let ran = site.run(&verify);
        assert!(ran.out == "valid\n" && ran.err.contains("version 1"), "{ran:?}");
        assert_eq!(site.run(&format!("{verify} --key-version 2")).code, 1);

        site.run(&format!("key update {key} --min-version 2")).ok();
        assert_eq!(fitted("verify"), [0, 0, 2, 0, 0, 0, 0]);
        assert_eq!(site.run(&verify).code, 1);
        site.run(&format!("{verify} --key-version 1")).refused("retired");
    }
    site.folder.warpseal("sign --key file file --key-version 1").refused("--server");
}

#[test]
fn ciphertexts_open_after_a_rotation_and_a_table_says_under_which_version() {
    let site = Site::new();
    let batch = |operation| format!("batch {operation} --scheme sm2 --key sm2-decrypt");
    let sealed = site.piped(&batch("encrypt"), "id,plaintext\na,00ff\n").ok();
    let ciphertext = sealed.strip_prefix("id,ciphertext,key_version,error\na,").unwrap();
    let ciphertext = ciphertext.strip_suffix(",1,\n").unwrap();
    site.run("key rotate sm2-decrypt").ok();

    let table = format!("key_version,ciphertext\n1,{ciphertext}\n,{ciphertext}\n");
    let opened = format!("1,{ciphertext},00ff,\n").repeat(2);
    let due = format!("key_version,ciphertext,plaintext,error\n{opened}");
    assert_eq!(site.piped(&batch("decrypt"), &table).ok(), due);
    assert_eq!(
        site.piped(&batch("decrypt"), &format!("ciphertext\n{ciphertext}\n")).ok(),
        format!("ciphertext,plaintext,key_version,error\n{ciphertext},00ff,1,\n")
    );
}

#[test]
fn a_row_under_a_version_that_no_longer_agrees_fails_alone() {
    let site = Site::new();
    site.run("key rotate x25519-agree").ok();
    site.run("key update x25519-agree --min-signing-version 2").ok();
    let row = |version| json!({"peer_public_key": "09".repeat(32), "key_version": version});
    let rows = site
        .piped("batch agree --scheme x25519 --key x25519-agree", &lines(&[1, 2].map(row)))
        .rows(1);
    assert!(rows[0].get("error").is_some() && rows[1].get("shared_secret").is_some());
}

#[test]
fn batch_follows_a_keys_hash_and_format_as_sign_does() {
    let site = Site::new();
    site.run("key create own --hash sha512 --signature-format der").ok();
    site.folder.write("file", "text");
    let batch = |words| format!("batch {words} --scheme ecdsa-p256 --key own");

    let signed = site.row(&batch("sign"), &json!({"text": "text"}));
    site.folder.write("signature", hex::decode(signed["signature"].as_str().unwrap()).unwrap());
    site.folder.write("public.pem", site.run("key public own").ok());
    site.folder.openssl("dgst -sha512 -verify public.pem -signature signature file");

    site.run("sign --key own file -o signature").ok();
    let row = json!({"text": "text", "signature": hex::encode(site.folder.read("signature"))});
    assert_eq!(site.row(&batch("verify"), &row)["valid"], true);
    assert_eq!(site.piped(&batch("verify --hash sha256"), &row.to_string()).code, 1);
}

#[test]
fn a_secret_is_never_decapsulated_under_a_guessed_version() {
    let (site, batch) = (Site::new(), |operation| {
        format!("batch {operation} --scheme ml-kem-768 --key ml-kem-768")
    });
    let old = site.row(&batch("encapsulate"), &json!({"id": 1}));
    assert_eq!(site.row(&batch("decapsulate"), &without_version(&old)), old);
    site.run("key rotate ml-kem-768").ok();
    let new = site.row(&batch("encapsulate"), &json!({"id": 2}));
    assert!(old["key_version"] == 1 && new["key_version"] == 2);
    let both = [old.clone(), new];
    assert_eq!(site.piped(&batch("decapsulate"), &lines(&both)).rows(0), both);
    site.piped(&batch("decapsulate"), &without_version(&old).to_string())
        .refused("name the one that");
    assert_eq!(site.row(&batch("decapsulate --key-version 1"), &without_version(&old)), old);
}
