//! Signatures are made and judged as the request and the key say.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};
use warpseal::{Hash, PublicKey};
use warpseal_server::Server;

use super::{Http, base64, each, start_empty, with_http};
use crate::key;

const SIGN: &str = "POST transit/sign/k";
const VERIFY: &str = "POST transit/verify/k";
const INPUT: &str = "dGV4dA==";

/// With the key `k`.
fn start(settings: Value) -> (Server, Http) {
    let server = start_empty(with_http());
    let mut http = Http::open(&server);
    http.data("POST transit/keys/k", settings);
    (server, http)
}

fn merged(mut body: Value, more: Value) -> Value {
    body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    body
}

/// `INPUT` and its signature under these options, without the options.
fn signed(http: &mut Http, options: Value) -> Value {
    let signed = http.data(SIGN, merged(json!({"input": INPUT}), options));
    json!({"input": INPUT, "signature": signed["signature"]})
}

fn is_valid(http: &mut Http, signed: &Value, options: Value) -> bool {
    http.data(VERIFY, merged(signed.clone(), options))["valid"].as_bool().unwrap()
}

fn bare(signature: &Value) -> &str {
    signature.as_str().unwrap().rsplit(':').next().unwrap()
}

fn public_key(http: &mut Http, version: &str) -> PublicKey {
    let key = http.data("GET transit/export/public-key/k?format=pem", Value::Null);
    PublicKey::parse(key["keys"][version].as_str().unwrap().as_bytes()).unwrap()
}

#[test]
fn a_signature_verifies_only_under_the_version_that_it_and_the_request_name() {
    let (_server, mut http) = start(json!({"type": "ecdsa-p256"}));
    let http = &mut http;
    http.data("POST transit/keys/k/rotate", Value::Null);
    let items = [1, 0, 3].map(|version| json!({"input": INPUT, "key_version": version}));
    let made = http.data(SIGN, json!({"batch_input": items}));
    assert_eq!(each(&made, "key_version"), json!([1, 2, null]));
    let [old, new] =
        [0, 1].map(|i| json!({"input": INPUT, "signature": each(&made, "signature")[i]}));
    assert!(is_valid(http, &old, json!({})) && is_valid(http, &old, json!({"key_version": 1})));
    http.refused(VERIFY, merged(old.clone(), json!({"key_version": 2})), (400, "of version 1"));
    let items = json!([old, new, merged(old.clone(), json!({"key_version": 1}))]);
    let verdicts = http.data(VERIFY, json!({"batch_input": items, "key_version": 2}));
    assert_eq!(each(&verdicts, "valid"), json!([false, true, false]));
    let unlabelled = json!({"input": INPUT, "signature": bare(&old["signature"])});
    assert!(is_valid(http, &unlabelled, json!({"key_version": 1})));
    assert!(!is_valid(http, &unlabelled, json!({"key_version": 2})));
    http.refused(VERIFY, unlabelled.clone(), (400, "vault:vN:"));

    http.data("POST transit/keys/k/config", json!({"min_decryption_version": 2}));
    http.refused(VERIFY, merged(unlabelled, json!({"key_version": 1})), (400, "retired"));
    let [zero, two] = [0, 2].map(|version| {
        json!({"input": INPUT, "signature": format!("vault:v{version}:{}", bare(&old["signature"]))})
    });
    let verdicts = http.data(VERIFY, json!({"batch_input": [old, zero, two, new]}));
    assert_eq!(each(&verdicts, "valid"), json!([false, false, false, true]));
    http.refused(VERIFY, json!({"batch_input": []}), (400, "is empty"));
}

#[test]
fn a_public_key_beside_another_must_be_the_same() {
    for key_type in ["ecdsa-p256", "ed25519", "rsa-2048"] {
        let (_server, mut http) = start(json!({"type": key_type}));
        let http = &mut http;
        let (good, own) = (signed(http, json!({})), public_key(http, "1"));
        let mut forms = vec![own.to_pem(), base64(own.to_der()), base64(own.as_bytes())];
        if let ("ecdsa-p256", point) = (key_type, own.as_bytes()) {
            let compressed = |parity: u8| base64([&[2 + parity], &point[1..33]].concat());
            forms.push(compressed(point[64] % 2));
            let negative = json!({"public_key": compressed(1 - point[64] % 2)});
            http.refused(VERIFY, merged(good.clone(), negative), (400, "is not version 1"));
        }
        assert!(forms.iter().all(|form| is_valid(http, &good, json!({"public_key": form}))));

        let (own, other) = (own.to_pem(), key(1).public_key().to_pem());
        let with = |key: &str| merged(good.clone(), json!({"public_key": key}));
        http.refused(VERIFY, with(&other), (400, "public_key is not version 1"));
        let items = json!([with(&own), with(&other), good]);
        for (call, common, due) in [
            (VERIFY, None, [true, false, true]),
            (VERIFY, Some(&other), [false; 3]),
            ("POST transit/verify", None, [true, false, false]),
            ("POST transit/verify", Some(&own), [true, false, true]),
            ("POST transit/verify", Some(&other), [false; 3]),
        ] {
            let verdicts = http.data(call, json!({"batch_input": items, "public_key": common}));
            assert_eq!(each(&verdicts, "valid"), json!(due), "{key_type} {call} {verdicts}");
        }
        let named = merged(with(&own), json!({"name": "k"}));
        http.refused("POST transit/verify", named, (400, "name is not"));
    }
}

#[test]
fn each_item_has_its_signature_context() {
    for (key_type, scheme) in [("ed25519", "ed25519ctx"), ("ed25519", "ed25519ph"), ("sm2", "sm2")]
    {
        let (_server, mut http) = start(json!({"type": key_type}));
        let in_scheme = |body| merged(body, json!({"signature_algorithm": scheme}));
        let contexts = [json!("YQ=="), json!("Yg=="), json!(base64([0; 9000])), Value::Null];
        let items = contexts.clone().map(|it| json!({"input": INPUT, "signature_context": it}));
        let made = each(&http.data(SIGN, in_scheme(json!({"batch_input": items}))), "signature");
        assert!(made[2].is_null() && made[3].is_null() == (scheme == "ed25519ctx"), "{made}");
        let second = json!({"input": INPUT, "signature": made[1]});
        assert!(is_valid(&mut http, &second, in_scheme(json!({"signature_context": "Yg=="}))));

        let items = contexts.map(|it| merged(second.clone(), json!({"signature_context": it})));
        for (common, due) in [
            (None, [false, true, false, false]),
            (Some("Yg=="), [false, true, false, true]),
            (Some("YQ=="), [false; 4]),
        ] {
            let body = in_scheme(json!({"batch_input": items, "signature_context": common}));
            assert_eq!(each(&http.data(VERIFY, body), "valid"), json!(due), "{scheme} {common:?}");
        }
    }
    let (_server, mut http) = start(json!({"type": "ed25519"}));
    let items = json!([{"input": INPUT, "signature_context": "YQ=="}]);
    let errors = each(&http.data(SIGN, json!({"batch_input": items})), "error");
    assert!(errors.to_string().contains("ed25519ctx"), "{errors}");
    let digest = json!({"input": base64([1; 64]), "prehashed": true});
    http.refused("POST transit/sign/k/sha2-512", digest, (400, "ed25519ph or ed25519"));
}

#[test]
fn an_item_that_asks_for_other_options_than_the_request_fails() {
    let (_server, mut http) = start(json!({"type": "ecdsa-secp256k1"}));
    for (name, same, other) in [
        ("hash_algorithm", json!("sha256"), json!("sha2-512")),
        ("prehashed", json!(false), json!(true)),
        ("marshaling_algorithm", json!("asn1"), json!("jws")),
        ("signature_algorithm", json!("ecdsa-secp256k1"), json!("bip340")),
        ("deterministic", json!(false), json!(true)),
    ] {
        let items = [same, other].map(|value| json!({"input": base64([1; 32]), name: value}));
        let errors = each(&http.data(SIGN, json!({"batch_input": items})), "error");
        assert!(errors[0].is_null() && errors[1].to_string().contains(name), "{errors}");
    }
}

#[test]
fn bip340_signs_the_digest_when_a_hash_is_named() {
    let (_server, mut http) = start(
        json!({"type": "ecdsa-secp256k1", "signature_algorithm": "bip340", "deterministic": true}),
    );
    let (http, digest) = (&mut http, base64(Hash::Sha256.digest(b"text").unwrap()));
    let hashed = signed(http, json!({"hash_algorithm": "sha2-256"}));
    assert_eq!(signed(http, json!({"input": digest})), hashed);
    assert_eq!(signed(http, json!({"input": digest, "prehashed": true})), hashed);
    assert!(!is_valid(http, &hashed, json!({})));
    let x = base64(&public_key(http, "1").as_bytes()[1..33]);
    assert!(is_valid(http, &hashed, json!({"hash_algorithm": "sha2-256", "public_key": x})));
    let whole = signed(http, json!({}));
    assert!(!is_valid(http, &whole, json!({"hash_algorithm": "sha2-256"})));
    for call in [SIGN, VERIFY] {
        http.refused(
            call,
            merged(whole.clone(), json!({"prehashed": true})),
            (400, "digest's len"),
        );
    }
    http.data("POST transit/keys/k/config", json!({"hash_algorithm": "sha2-256"}));
    assert_eq!(signed(http, json!({})), hashed);
    assert_eq!(http.call("GET transit/jwks", Value::Null).1, json!({"keys": []}));
}

#[test]
fn a_keys_options_hold() {
    let (_server, mut http) = start(
        json!({"type": "ecdsa-p256", "hash_algorithm": "sha2-384", "deterministic": true, "low_s": true}),
    );
    let http = &mut http;
    for input in (0..24).map(|byte| base64([byte])) {
        let made = merged(signed(http, json!({"input": input})), json!({"input": input}));
        let again = signed(http, json!({"input": input, "deterministic": false, "low_s": false}));
        assert_eq!(again["signature"], made["signature"]);
        assert!(is_valid(http, &made, json!({})));
        assert!(is_valid(http, &made, json!({"hash_algorithm": "sha2-384", "low_s": true})));
    }
    let (_server, mut http) = start(json!({"type": "rsa-2048", "deterministic": true}));
    assert_eq!(signed(&mut http, json!({})), signed(&mut http, json!({})));
}

#[test]
fn a_failed_verification_says_what_was_assumed() {
    let (_server, mut http) = start(json!({"type": "rsa-2048"}));
    let rs512 = json!({"signature_algorithm": "pkcs1v15", "hash_algorithm": "sha2-512"});
    let made = signed(&mut http, rs512.clone());
    assert_eq!(
        http.warnings(VERIFY, made.clone()),
        "the hash was assumed to be sha2-256; hash_algorithm changes it\n\
         the padding was assumed to be pss; signature_algorithm changes it"
    );
    let padded = merged(made.clone(), json!({"signature_algorithm": "pkcs1v15"}));
    assert_eq!(
        http.warnings(VERIFY, json!({"batch_input": [padded], "signature_algorithm": "pkcs1v15"})),
        "the hash was assumed to be sha2-256; hash_algorithm changes it"
    );
    assert_eq!(http.warnings(VERIFY, merged(merged(made, rs512), json!({"input": ""}))), "");

    let (_server, mut http) = start(json!({"type": "ecdsa-p384"}));
    let usual = signed(&mut http, json!({}));
    assert_eq!(http.warnings(VERIFY, usual), "");
    let jws = signed(&mut http, json!({"marshaling_algorithm": "jws"}));
    assert!(!is_valid(&mut http, &jws, json!({})));
    assert!(http.warnings(VERIFY, jws.clone()).contains("asn1; marshaling_algorithm changes it"));
    let es384 = json!({"marshaling_algorithm": "jws", "hash_algorithm": "sha2-384"});
    assert!(is_valid(&mut http, &jws, es384));
}

#[test]
fn a_signature_of_the_wrong_length_is_not_valid() {
    for key_type in ["ecdsa-p256", "ed25519", "rsa-2048"] {
        let (_server, mut http) = start(json!({"type": key_type}));
        for (layout, len) in [("asn1", 5), ("jws", 63), ("jws", 300), ("jws", 0)] {
            let signature = format!("vault:v1:{}", base64(vec![1; len]));
            let made = json!({"input": INPUT, "signature": signature});
            assert!(!is_valid(&mut http, &made, json!({"marshaling_algorithm": layout})));
        }
    }
}

#[test]
fn a_recovery_id_is_checked() {
    let (_server, mut http) = start(json!({"type": "ecdsa-secp256k1"}));
    let (http, input) = (&mut http, json!({"input": INPUT}));
    let made = http.data(SIGN, input.clone());
    let id = made["recovery_id"].as_u64().unwrap();
    let with =
        |id: Option<u64>| merged(merged(made.clone(), input.clone()), json!({"recovery_id": id}));
    assert!(http.warnings(VERIFY, with(Some(id ^ 1))).contains("recovery_id is wrong"));
    let cut = BASE64_STANDARD.decode(bare(&made["signature"])).unwrap().split_off(1);
    let cut = merged(with(Some(id)), json!({"signature": format!("vault:v1:{}", base64(cut))}));
    let items = json!([cut, with(Some(id ^ 1)), with(None), with(Some(id)), with(Some(27))]);
    let body = json!({"batch_input": items, "public_key": public_key(http, "1").to_pem()});
    for call in [VERIFY, "POST transit/verify"] {
        let verdicts = each(&http.data(call, body.clone()), "valid");
        assert_eq!(verdicts, json!([false, false, true, true, false]));
    }

    let (_server, mut http) = start(json!({"type": "ecdsa-p256"}));
    let made = merged(signed(&mut http, json!({})), json!({"recovery_id": 1}));
    assert_eq!(http.warnings(VERIFY, made), "these members were ignored: [recovery_id]");
}
