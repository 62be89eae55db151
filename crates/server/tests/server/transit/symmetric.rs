//! Symmetric keys: what is refused, and what rewrapping shows. tests/clients/ sets them beside Vault.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};
use warpseal_client::TenantUpdate;

use super::{Http, base64, each, start_empty, with_http};
use crate::stored::{Site, on_cpu, secret};

#[test]
fn a_failed_decryption_says_the_same_whatever_is_wrong() {
    let server = start_empty(with_http());
    let http = &mut Http::open(&server);
    http.data("POST transit/keys/k", json!({"derived": true}));
    let item = |ciphertext: &[u8], context: &str, data: &str| {
        let ciphertext = format!("vault:v1:{}", base64(ciphertext));
        json!({"ciphertext": ciphertext, "context": base64(context), "associated_data": base64(data)})
    };
    let body = json!({"plaintext": "YWJj", "context": base64("c"), "associated_data": base64("d")});
    let sealed = http.data("POST transit/encrypt/k", body)["ciphertext"].take();
    let sealed = BASE64_STANDARD.decode(&sealed.as_str().unwrap()[9..]).unwrap();
    let mut items = vec![item(&sealed, "c", "d"), item(&sealed, "x", "d"), item(&sealed, "c", "")];
    for at in 0..sealed.len() {
        let mut damaged = sealed.clone();
        damaged[at] ^= 0x80;
        items.extend([item(&damaged, "c", "d"), item(&sealed[..at], "c", "d")]);
    }
    for path in ["decrypt", "rewrap"] {
        let (_, reply) =
            http.call(&format!("POST transit/{path}/k"), json!({"batch_input": items}));
        let results = reply["data"]["batch_results"].as_array().unwrap();
        let why = "the ciphertext is malformed, damaged or for another key";
        assert!(results[0]["error"].is_null() && results.len() == items.len(), "{reply}");
        assert!(results[1..].iter().all(|it| *it == json!({"error": why, "reference": ""})));
    }
}

#[test]
fn bad_input_is_refused_by_name() {
    let server = start_empty(with_http());
    let http = &mut Http::open(&server);
    http.data("POST transit/keys/k", json!({"exportable": true}));
    http.data("POST transit/keys/c", json!({"derived": true, "convergent_encryption": true}));
    http.data("POST transit/keys/h", json!({"type": "hmac", "key_size": 64}));
    let item = json!({"plaintext": ""});
    for (path, body, cause) in [
        ("keys/k", json!({"derived": true, "exportable": true}), "other settings"),
        ("keys/h", json!({"type": "hmac", "key_size": 32}), "other settings"),
        ("keys/n", json!({"convergent_encryption": true}), "needs a derived key"),
        ("keys/n", json!({"type": "hmac", "key_size": 31}), "32 to 512 bytes"),
        ("keys/n", json!({"type": "hmac", "key_size": u32::MAX}), "32 to 512 bytes"),
        ("keys/n", json!({"type": "hmac", "derived": true}), "cannot be derived"),
        ("keys/n", json!({"type": "xchacha20-poly1305"}), "not offered"),
        ("keys/n", json!({"hash_algorithm": "sha2-512"}), "only a key that signs"),
        ("keys/k/config", json!({"derived": true}), "never changes"),
        ("encrypt/k", json!({"plaintext": "", "context": "YQ=="}), "does not bind a context"),
        ("encrypt/k", json!({"plaintext": "", "nonce": base64([0; 12])}), "never taken"),
        ("encrypt/k", json!({"plaintext": "", "convergent_encryption": true}), "not convergent"),
        ("encrypt/k", json!({"batch_input": [item], "associated_data": "YQ=="}), "in each item"),
        ("encrypt/k", json!({"plaintext": "", "associated_data": "?"}), "not Base64"),
        ("encrypt/c", item.clone(), "needs a context"),
        ("encrypt/c", json!({"plaintext": "", "context": base64([0; 65537])}), "65536 bytes"),
        (
            "encrypt/c",
            json!({"plaintext": "", "context": "YQ==", "associated_data": "YQ=="}),
            "repeat a nonce",
        ),
        ("encrypt/h", item.clone(), "may only hmac"),
        ("encrypt/n", json!({}), "no plaintext"),
        ("encrypt/n", json!({"plaintext": "", "type": "rsa-2048"}), "create it first"),
        ("decrypt/n", json!({"ciphertext": "vault:v1:"}), "there is no key"),
        ("rewrap/k", json!({"ciphertext": "AAAA", "key_version": 1}), "vault:vN:"),
        ("datakey/clear/k", json!({}), "plaintext or wrapped"),
        ("datakey/wrapped/k", json!({"bits": 100}), "128, 256 or 512"),
        ("sign/k", json!({"input": ""}), "may only decrypt"),
        ("hmac/k", json!({}), "there is no input"),
        ("hmac/k/none", json!({"input": ""}), "the hash is not one of"),
        ("verify/k", json!({"input": "", "hmac": "vault:v2:AAAA"}), "there is no key"),
        ("verify/k", json!({"input": "", "hmac": "vault:v1:", "signature": "a"}), "either"),
        ("verify", json!({"input": "", "hmac": "vault:v1:"}), "stored key"),
        ("random/0", json!({}), "from 1 to"),
        ("random/-1", json!({}), "whole number"),
        ("random/seal", json!({}), "platform or all"),
        (
            "random",
            json!({"bytes": 131072, "batch_input": vec![json!({}); 9]}),
            "a batch has up to",
        ),
        ("hash/none", json!({"input": ""}), "the hash is not one of"),
        ("hash", json!({"input": "", "format": "raw"}), "neither hex"),
    ] {
        http.refused(&format!("POST transit/{path}"), body, (400, cause));
    }
    for (path, cause) in [
        ("public-key/k", "no public half"),
        ("signing-key/k", "does not sign"),
        ("encryption-key/k?format=pem", "no other format"),
        ("hmac-key/h", "exportable"),
    ] {
        http.refused(&format!("GET transit/export/{path}"), Value::Null, (400, cause));
    }
    assert_eq!(http.data("LIST transit/keys", Value::Null)["keys"], json!(["c", "h", "k"]));
    assert_eq!(http.data("POST transit/keys/h/rotate", Value::Null)["key_size"], 64);
    assert_eq!(http.data("GET transit/jwks", Value::Null), Value::Null);
}

#[test]
fn the_right_to_rewrap_shows_no_plaintext_and_the_log_tells_it_from_decrypting() {
    let site = Site::new();
    let node = site.node_with(site.control_settings("a"), on_cpu(), with_http());
    let open = |token| Http { token, ..Http::open(&node) };
    let owner = &mut open(site.operator.clone());
    let [mut narrow, mut sealer] =
        ["rewrap:k", "encrypt"].map(|grant| open(secret(&site.issue(&node, "default", &[grant]))));
    sealer.refused("POST transit/encrypt/k", json!({"plaintext": ""}), (400, "there is no key"));
    let sealed = owner.data("POST transit/encrypt/k", json!({"plaintext": "YWJj"}));
    owner.data("POST transit/keys/k/rotate", Value::Null);

    let old = json!({"ciphertext": sealed["ciphertext"]});
    let new = narrow.data("POST transit/rewrap/k", json!({"batch_input": [old]}));
    assert_eq!((each(&new, "key_version"), each(&new, "plaintext")), (json!([2]), json!([null])));
    let opened = owner.data("POST transit/decrypt/k", json!({"batch_input": new["batch_results"]}));
    assert_eq!(each(&opened, "plaintext"), json!(["YWJj"]));
    for path in ["decrypt/k", "encrypt/k", "datakey/plaintext/k", "rewrap/other"] {
        narrow.refused(&format!("POST transit/{path}"), old.clone(), (403, "lacks the right"));
    }
    sealer.refused("POST transit/rewrap/k", old, (403, "lacks the right rewrap"));
    narrow.data("POST transit/random", Value::Null);
    drop(node);
    let uses = Vec::from_iter(site.records("use").into_iter().map(|mut it| it["operation"].take()));
    for due in ["rewrap.decrypt", "rewrap.encrypt", "random"] {
        assert!(uses.contains(&json!(due)), "{uses:?}");
    }
}

#[test]
fn a_rewrap_of_over_half_the_quota_is_done() {
    let site = Site::new();
    let node = site.node_with(site.control_settings("a"), on_cpu(), with_http());
    let http = &mut Http { token: site.operator.clone(), ..Http::open(&node) };
    let sealed = http.data("POST transit/encrypt/k", json!({"plaintext": ""}));
    let mut update = TenantUpdate::new("default");
    update.quota = Some(100);
    site.operator(&node).admin().update_tenant(update).unwrap();
    let items = vec![json!({"ciphertext": sealed["ciphertext"]}); 90];
    let new = http.data("POST transit/rewrap/k", json!({"batch_input": items}));
    assert_eq!(each(&new, "key_version"), json!(vec![1; 90]));
}
