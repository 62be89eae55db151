//! Encrypting, decrypting and agreeing: contexts, versions, and the status of a batch.

use serde_json::{Value, json};
use warpseal_server::Server;

use super::{Http, base64, each, start_empty, with_http};
use crate::key;

const ENCRYPT: &str = "POST transit/encrypt/k";
const DECRYPT: &str = "POST transit/decrypt/k";

/// The key `k` has two versions.
fn start() -> (Server, Http) {
    let server = start_empty(with_http());
    let mut http = Http::open(&server);
    http.data("POST transit/keys/k", json!({"type": "sm2", "purpose": "decrypt"}));
    http.data("POST transit/keys/k/rotate", Value::Null);
    (server, http)
}

#[test]
fn a_context_that_would_bind_nothing_is_refused() {
    let (_server, mut http) = start();
    let plain = json!({"plaintext": "YQ==", "context": ""});
    let sealed = http.data(ENCRYPT, plain.clone());
    for (call, good) in [(ENCRYPT, plain), (DECRYPT, sealed)] {
        let mut bound = good.clone();
        bound["context"] = base64("merchant").into();
        http.refused(call, bound.clone(), (400, "does not bind a context"));
        let for_all = json!({"context": bound["context"], "batch_input": [good]});
        http.refused(call, for_all, (400, "does not bind a context"));
        let (status, reply) = http.call(call, json!({"batch_input": [bound, good]}));
        let errors = each(&reply["data"], "error");
        assert!(status == 400 && errors[0].to_string().contains("bind") && errors[1].is_null());
    }
}

#[test]
fn a_batch_with_a_failed_item_has_vaults_status() {
    let (_server, mut http) = start();
    let plain = json!({"plaintext": "YQ=="});
    let sealed = http.data(ENCRYPT, plain.clone());
    let bad = json!({"plaintext": "!", "ciphertext": "vault:v1:AAAA"});
    for (call, good, result) in [(ENCRYPT, plain, "ciphertext"), (DECRYPT, sealed, "plaintext")] {
        for (items, code, due) in [
            ([&good, &good], json!(207), 200),
            ([&good, &bad], Value::Null, 400),
            ([&good, &bad], json!(200), 200),
            ([&good, &bad], json!("207"), 207),
            ([&bad, &bad], json!(200), 400),
            ([&good, &bad], json!(100), 400),
            ([&good, &bad], json!(204), 400),
            ([&good, &bad], json!(600), 400),
        ] {
            let body = json!({"batch_input": items, "partial_failure_response_code": code});
            let (status, reply) = http.call(call, body);
            assert_eq!(status, due, "{call} {code}");
            for (index, item) in items.into_iter().enumerate() {
                let found = &reply["data"]["batch_results"][index];
                assert!(found[if *item == good { result } else { "error" }].is_string(), "{reply}");
            }
            let is_unusable = [100, 204, 600].iter().any(|it| code == *it);
            assert_eq!(reply["warnings"].to_string().contains("partial_failure"), is_unusable);
        }
    }
}

#[test]
fn each_item_has_its_key_version() {
    let (_server, mut http) = start();
    let items = [1, 0, 2, 3].map(|version| json!({"plaintext": "YQ==", "key_version": version}));
    let sealed = http.call(ENCRYPT, json!({"batch_input": items})).1["data"].take();
    assert_eq!(each(&sealed, "key_version"), json!([1, 2, 2, null]));
    let pinned = http.call(ENCRYPT, json!({"batch_input": items, "key_version": 1})).1;
    assert_eq!(each(&pinned["data"], "key_version"), json!([1, 1, null, null]));

    let old = &sealed["batch_results"][0]["ciphertext"];
    assert_eq!(http.data(DECRYPT, json!({"ciphertext": old}))["plaintext"], "YQ==");
    http.refused(DECRYPT, json!({"ciphertext": old, "key_version": 2}), (400, "of version 1"));
    // No other version is tried, and the reply does not say what was assumed.
    let relabelled = old.as_str().unwrap().replace(":v1:", ":v2:");
    let why = "the ciphertext is malformed, damaged or for another key";
    assert_eq!(http.call(DECRYPT, json!({"ciphertext": relabelled})).1, json!({"errors": [why]}));

    http.data("POST transit/keys/k/config", json!({"min_encryption_version": 2}));
    let limited = http.call(ENCRYPT, json!({"batch_input": items})).1;
    assert_eq!(each(&limited["data"], "key_version"), json!([null, 2, 2, null]));

    http.data("POST transit/keys/a", json!({"type": "ecdh-p256"}));
    http.data("POST transit/keys/a/rotate", Value::Null);
    let peer = key(1).public_key().to_pem();
    let items = [1, 2].map(|version| json!({"peer_public_key": peer, "key_version": version}));
    let alone =
        items.clone().map(|it| http.data("POST transit/agree/a", it)["shared_secret"].take());
    let together = http.data("POST transit/agree/a", json!({"batch_input": items}));
    assert!(alone[0] != alone[1] && each(&together, "shared_secret") == json!(alone));
}
