//! ML-DSA and ML-KEM, beside an OpenSSL that has them.

use std::path::Path;

use serde_json::json;

use crate::{Folder, lines, run};

/// `scripts/setup test` installs it where there is `micromamba`.
const OPENSSL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../.tools/openssl/bin/openssl");

fn with_openssl(test: impl Fn(&Folder, &dyn Fn(&str))) {
    if !Path::new(OPENSSL).exists() {
        return warpseal_testkit::skip("there is no OpenSSL 3.5 or later in .tools/openssl");
    }
    let folder = Folder::new();
    test(&folder, &|arguments| drop(run(folder.command(OPENSSL, arguments), b"").ok()));
}

#[test]
fn openssl_and_warpseal_accept_each_others_keys_and_signatures() {
    with_openssl(|folder, openssl| {
        folder.write("file", "long ".repeat(100_000));
        for name in ["ml-dsa-44", "ml-dsa-65", "ml-dsa-87"] {
            folder.warpseal(&format!("keygen {name} -o {name}")).ok();
            openssl(&format!("genpkey -algorithm {name} -out both"));
            openssl("pkey -in both -provparam ml-dsa.output_formats=priv-only -out expanded");
            for key in [name, "both", "expanded"] {
                openssl(&format!("req -new -x509 -key {key} -subj /CN=a -out certificate"));
                let options = format!("-inkey {key} -in file -pkeyopt context-string:c");
                openssl(&format!("pkeyutl -sign {options} -pkeyopt deterministic:1 -out theirs"));
                folder
                    .warpseal(&format!("sign --key {key} --context c --deterministic file -o ours"))
                    .ok();
                assert!(folder.read("ours") == folder.read("theirs"), "{name} {key}");
                folder.warpseal(&format!("sign --key {key} --context c file -o ours")).ok();
                assert!(folder.read("ours") != folder.read("theirs"), "signing is hedged");
                openssl(&format!("pkeyutl -verify {options} -sigfile ours"));
                folder
                    .warpseal("verify --key certificate --context c --signature theirs file")
                    .ok();
            }
            let ran = folder.warpseal("verify --key certificate --signature theirs file");
            assert!(ran.code == 1 && ran.err.contains("--context"), "{ran:?}");
        }
    });
}

#[test]
fn openssl_and_warpseal_get_each_others_secrets() {
    with_openssl(|folder, openssl| {
        for name in ["ml-kem-512", "ml-kem-768", "ml-kem-1024"] {
            folder.warpseal(&format!("keygen {name} -o {name}")).ok();
            openssl(&format!("genpkey -algorithm {name} -out both"));
            openssl("pkey -in both -provparam ml-kem.output_formats=priv-only -out expanded");
            for key in [name, "both", "expanded"] {
                folder.warpseal(&format!("pubkey {key} -o public")).ok();
                let sent = folder
                    .piped(&format!("batch encapsulate --scheme {name} --key public"), "{}")
                    .rows(0);
                folder.write(
                    "ciphertext",
                    hex::decode(sent[0]["ciphertext"].as_str().unwrap()).unwrap(),
                );
                openssl(&format!("pkeyutl -decap -inkey {key} -in ciphertext -secret secret"));
                assert_eq!(sent[0]["shared_secret"], hex::encode(folder.read("secret")));

                openssl("pkeyutl -encap -pubin -inkey public -out ciphertext -secret secret");
                let row = json!({"ciphertext": hex::encode(folder.read("ciphertext"))}).to_string();
                let got = folder
                    .piped(&format!("batch decapsulate --scheme {name} --key {key}"), row)
                    .rows(0);
                assert_eq!(got[0]["shared_secret"], hex::encode(folder.read("secret")));
            }
        }
    });
}

#[test]
fn a_row_has_a_message_with_its_context_or_mu_and_a_bad_one_says_why() {
    let (folder, seed) = (Folder::new(), "07".repeat(32));
    let key = warpseal::PrivateKey::from_bytes(warpseal::KeyType::MlDsa44, &[7; 32]).unwrap();
    let mut hasher = warpseal::Scheme::MlDsa44
        .hasher(warpseal::Hash::None, key.public_key(), Some(b"c"))
        .unwrap();
    hasher.update(b"text");
    let mu = hex::encode(hasher.finish());
    let rows = [
        (json!({"text": "text", "context": "63"}), ""),
        (json!({"digest": mu}), ""),
        (json!({"text": "text", "context": "63", "digest": mu}), ""),
        (json!({"text": "other", "context": "63", "digest": mu}), "not the mu of the message"),
        (json!({"digest": mu, "context": "63"}), "mu covers some context already"),
        (json!({"digest": mu[..64]}), "64 bytes of mu"),
        (json!({"text": "text", "context": "63".repeat(256)}), "0 to 255 bytes"),
        (json!({"text": "text", "hash": "sha256"}), "as it is"),
        (json!({"text": "text", "private_key": seed[2..]}), "a seed of 32 bytes"),
    ];
    let input = rows.clone().map(|(mut row, _)| {
        row.as_object_mut().unwrap().entry("private_key").or_insert(json!(seed));
        row
    });
    let signed =
        folder.piped("batch sign --scheme ml-dsa-44 --deterministic", lines(&input)).rows(1);
    for (row, (_, cause)) in signed.iter().zip(rows) {
        match cause {
            "" => assert!(
                row["signature"].is_string() && row["signature"] == signed[0]["signature"],
                "{row}"
            ),
            _ => assert!(row["error"].as_str().is_some_and(|why| why.contains(cause)), "{row}"),
        }
    }
}
