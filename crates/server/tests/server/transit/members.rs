//! Members, query parameters and headers are used, refused, or named in a warning.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};
use warpseal::{PrivateKey, PublicKey};

use super::{Http, base64, start_empty, with_http};
use crate::{TOKEN, connect, key};

/// A call with these lines in place of the token's header.
fn with_headers(http: &mut Http, call: &str, lines: &str, body: Value) -> (u16, Value) {
    let ((method, path), body) = (call.split_once(' ').unwrap(), body.to_string());
    let head = format!("{method} /v1/{path} HTTP/1.1\r\n{lines}\r\nContent-Length: {}", body.len());
    http.stream.get_mut().write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
    http.reply()
}

#[test]
fn a_namespace_is_root_or_the_tokens_tenant() {
    let server = start_empty(with_http());
    connect(&server).admin().create_tenant("other", None).unwrap();
    let create = |name: &str, namespace: &str| {
        let lines = format!("X-Vault-Token: {TOKEN}\r\nX-Vault-Namespace: {namespace}");
        let call = format!("POST transit/keys/{name}");
        with_headers(&mut Http::open(&server), &call, &lines, json!({"type": "ed25519"}))
    };
    for namespace in ["", "/", "root", "root/", "default", "/default/"] {
        assert_eq!(create("k", namespace).0, 200, "{namespace}");
    }
    let refusal = create("lost", "other");
    assert!(refusal.0 == 404 && refusal.1.to_string().contains("namespace"), "{refusal:?}");
    for namespace in ["absent", "default/team", "é", "root\r\nX-Vault-Namespace: other"] {
        assert_eq!(create("lost", namespace), refusal, "{namespace}");
    }
    assert_eq!(Http::open(&server).data("LIST transit/keys", Value::Null)["keys"], json!(["k"]));
}

#[test]
fn a_call_that_makes_or_changes_a_key_refuses_what_it_does_not_know() {
    let server = start_empty(with_http());
    let (http, pem) = (&mut Http::open(&server), key(1).public_key().to_pem());
    http.data("POST transit/keys/k", json!({"type": "ecdsa-p256"}));
    http.data("POST transit/keys/k/rotate", Value::Null);
    let before = http.data("POST transit/keys/k/config", json!({"deletion_allowed": true}));
    for (path, body, cause) in [
        ("n", json!({"type": "ed25519", "exportible": true}), "[exportible]"),
        ("n", json!({"type": "ed25519", "deletion_allowed": true}), "[deletion_allowed]"),
        ("n?exportable=true", json!({"type": "ed25519"}), "parameters [exportable]"),
        ("n", json!({"type": "ed25519", "name": "m"}), "name is not"),
        ("n", json!({"type": "ed25519", "context": "YQ=="}), "derived keys"),
        ("n", json!({"type": "rsa-2048", "key_size": 512}), "key_size"),
        ("n", json!({"type": "ed25519", "signature_algorithm": "pss"}), "no such signature_"),
        ("n", json!({"type": "ecdh-p256", "purpose": "sign"}), "no other purpose"),
        ("n", json!({"type": "ed25519", "auto_rotate_period": "10m"}), "at least an hour"),
        ("n/import", json!({"public_key": pem, "purpos": "agree"}), "[purpos]"),
        ("n/import", json!({"public_key": pem, "type": "rsa"}), "not rsa"),
        ("k/import_version", json!({"public_key": pem, "exportable": true}), "[exportable]"),
        ("k/config", json!({"min_decrypton_version": 2, "disabled": true}), "[min_decrypton_"),
        ("k/config", json!({"min_decryption_version": ""}), "is empty"),
        ("k/config", json!({"purpose": "agree"}), "[purpose]"),
        ("k/config?min_decryption_version=2", Value::Null, "[min_decryption_version]"),
        ("k/rotate", json!({"type": "ed25519"}), "[type]"),
        ("k/trim", json!({"min_available_version": 1, "dry_run": true}), "[dry_run]"),
        (
            "k/set-certificate",
            json!({"certificate_chain": format!("-----BEGIN CERTIFICATE-----AAAA{pem}")}),
            "certificates alone",
        ),
    ] {
        http.refused(&format!("POST transit/keys/{path}"), body, (400, cause));
    }
    http.refused("DELETE transit/keys/k?version=1", Value::Null, (400, "[version]"));
    let twice = br#"{"disabled": true, "disabled": false}"#;
    let reply = http.send("POST transit/keys/k/config", twice).reply();
    assert_eq!(reply, (400, json!({"errors": ["disabled is given twice"]})));
    assert_eq!(http.data("GET transit/keys/k", Value::Null), before);
    assert_eq!(http.data("LIST transit/keys", Value::Null)["keys"], json!(["k"]));
}

#[test]
fn what_vaults_clients_send_by_default_is_taken_without_a_warning() {
    let server = start_empty(with_http());
    let http = &mut Http::open(&server);
    let usual = json!({
        "type": "ed25519", "name": "k", "derived": false, "convergent_encryption": false,
        "allow_plaintext_backup": false, "exportable": true, "context": "", "key_size": 0,
        "auto_rotate_period": "0h", "external_key_ref": null,
    });
    for (call, body) in [
        ("POST transit/keys/k", usual),
        ("POST transit/keys/k/config", json!({"exportable": true, "auto_rotate_period": "0m0s"})),
        ("POST transit/sign/k", json!({"input": "", "salt_length": "Auto", "prehashed": false})),
        ("GET transit/keys?list=true&limit=-1&after=", Value::Null),
    ] {
        assert_eq!(http.warnings(call, body), "", "{call}");
    }
}

#[test]
fn other_calls_name_what_they_did_not_use() {
    let server = start_empty(with_http());
    let (http, pem) = (&mut Http::open(&server), key(1).public_key().to_pem());
    http.data("POST transit/keys/k", json!({"type": "ecdsa-p256", "low_s": true}));
    http.data("POST transit/keys/e", json!({"type": "ed25519", "exportable": true}));
    let items = json!([{"input": "", "a": 1}, {"input": "", "a": 2, "b\n": 3}]);
    for (call, body, due) in [
        ("POST transit/sign/k", json!({"input": "", "prehased": true}), "ignored: [prehased]"),
        ("POST transit/sign/k", json!({"input": "", "context": "YQ=="}), "[context]"),
        ("POST transit/sign/k?prehashed=1", json!({"input": ""}), "parameters were ignored: [pre"),
        ("POST transit/sign/k", json!({"batch_input": items}), r"items were ignored: [a, b\n]"),
        ("POST transit/sign/k", json!({"batch_input": [{"input": ""}], "input": ""}), "[input]"),
        ("POST transit/sign/k", json!({"input": "", "salt_length": 3}), "salt_length was"),
        ("POST transit/sign/k", json!({"input": "", "low_s": false}), "low_s was"),
        ("POST transit/sign/k", json!({"input": "", "signature_algorithm": "pss"}), "no padding"),
        ("POST transit/sign/k/sha2-512", json!({"input": "", "algorithm": "sm3"}), "sm3 was"),
        ("POST transit/sign/e/sha2-256", json!({"input": ""}), "hash_algorithm was"),
        ("POST transit/sign/e", json!({"input": "", "prehashed": true}), "prehashed was"),
        ("POST transit/keys/e/config", json!({"exportable": false}), "can still be exported"),
        (
            "POST transit/keys/n/import",
            json!({"public_key": pem, "allow_rotation": false}),
            "allow_rotation was",
        ),
        ("GET transit/keys/k?version=1", Value::Null, "[version]"),
        ("GET transit/jwks?kid=k", Value::Null, "[kid]"),
        ("GET sys/health?activecode=204", Value::Null, "[activecode]"),
    ] {
        let warnings = http.warnings(call, body);
        assert!(warnings.contains(due), "{call}: {warnings}");
    }
    let many = Vec::from_iter((0..999).map(|i| json!({"input": "", format!("{i:<200}"): 1})));
    let warnings = http.warnings("POST transit/sign/k", json!({"batch_input": many}));
    assert!(warnings.ends_with("] and more") && warnings.len() < 5000, "{warnings}");

    let lines = format!("X-Vault-Token:\r\nAuthorization: bearer {TOKEN}\r\nX-Vault-MFA: 1");
    let (_, reply) = with_headers(http, "GET auth/token/lookup-self", &lines, Value::Null);
    assert_eq!(reply["warnings"], json!(["these headers were ignored: [x-vault-mfa]"]));
    assert_eq!(reply["data"]["id"], TOKEN);
}

#[test]
fn each_reply_has_its_own_request_id() {
    let server = start_empty(with_http());
    let mut ids = std::collections::HashSet::new();
    for mut http in [Http::open(&server), Http::open(&server)] {
        for call in ["GET auth/token/lookup-self", "GET sys/mounts"] {
            let id = http.call(call, Value::Null).1["request_id"].as_str().unwrap().to_owned();
            assert!(id.split('-').map(str::len).eq([8, 4, 4, 4, 12]), "{id}");
            assert!(ids.insert(id));
        }
    }
}

#[test]
fn export_writes_the_format_that_was_asked_for() {
    let server = start_empty(with_http());
    let http = &mut Http::open(&server);
    for name in ["ecdsa-p256", "ed25519"] {
        http.data(&format!("POST transit/keys/{name}"), json!({"type": name, "exportable": true}));
        let mut export = |kind: &str, format: &str| {
            let call = format!("GET transit/export/{kind}/{name}?format={format}");
            http.data(&call, Value::Null)["keys"]["1"].as_str().unwrap().to_owned()
        };
        let pem = export("signing-key", "pem");
        let key = PrivateKey::parse(pem.as_bytes()).unwrap();
        assert!(pem.starts_with("-----BEGIN PRIVATE KEY-----"));
        assert_eq!(export("signing-key", "der"), base64(key.to_pkcs8_der()));
        assert_eq!(export("public-key", "pem"), key.public_key().to_pem());
        let der = BASE64_STANDARD.decode(export("public-key", "der")).unwrap();
        assert_eq!(&PublicKey::parse(&der).unwrap(), key.public_key());
        if name == "ed25519" {
            assert_eq!(export("public-key", "raw"), base64(key.public_key().as_bytes()));
            assert_eq!(export("signing-key", "raw"), export("signing-key", ""));
        }
    }
    http.data("POST transit/keys/ed25519/rotate", Value::Null);
    let keys = &http.data("GET transit/export/signing-key/ed25519?version=2", Value::Null)["keys"];
    assert!(keys["1"].is_null() && keys["2"].is_string());
    for (path, cause) in [
        ("signing-key/ecdsa-p256?format=raw", "raw is for Ed25519"),
        ("signing-key/ecdsa-p256?format=jwk", "format is not"),
        ("signing-key/ecdsa-p256?format=der&format=pem", "twice"),
        ("certificate-chain/ecdsa-p256?format=der", "no other format"),
        ("encryption-key/ecdsa-p256", "does not encrypt"),
    ] {
        http.refused(&format!("GET transit/export/{path}"), Value::Null, (400, cause));
    }
}

#[test]
fn a_query_is_percent_decoded() {
    let server = start_empty(with_http());
    let http = &mut Http::open(&server);
    for name in ["a-1", "a-2"] {
        http.data(&format!("POST transit/keys/{name}"), json!({"type": "ed25519"}));
    }
    let listed = http.data("GET transit/keys?list=true&after=a%2D1", Value::Null);
    assert_eq!(listed["keys"], json!(["a-2"]));
}

#[test]
fn a_certificate_may_have_lost_its_line_breaks() {
    let server = start_empty(with_http());
    let (http, pair) = (
        &mut Http::open(&server),
        rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap(),
    );
    let pem = rcgen::CertificateParams::default().self_signed(&pair).unwrap().pem();
    let public = json!({"type": "ecdsa-p256", "public_key": pair.public_key_pem()});
    assert_eq!(http.call("POST transit/keys/k/import", public).0, 204);
    let chains = ["\n", "\r\n", " ", ""].map(|gap| {
        let chain = json!({"certificate_chain": pem.replace('\n', gap)});
        http.data("POST transit/keys/k/set-certificate", chain);
        http.data("GET transit/export/certificate-chain/k", Value::Null)["keys"]["1"].clone()
    });
    assert_eq!(chains.map(|chain| chain.as_str().unwrap().trim() == pem.trim()), [true; 4]);
}
