//! ML-DSA and ML-KEM, under Vault's names and OpenBao's.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::json;
use warpseal::{Hash, KeyType, PrivateKey, Scheme};

use super::{Http, base64, each, start_empty, with_http};

#[test]
fn a_signature_of_mu_is_one_of_its_message_and_context() {
    let server = start_empty(with_http());
    let http = &mut Http::open(&server);
    let made = http.data(
        "POST transit/keys/k",
        json!({"type": "ml-dsa", "parameter_set": "65", "exportable": true}),
    );
    assert_eq!([&made["type"], &made["parameter_set"]], ["mldsa-65", "65"]);
    http.data("POST transit/keys/k", json!({"type": "mldsa-65", "exportable": true}));
    http.refused("POST transit/keys/j", json!({"type": "ml-dsa"}), (400, "44, 65, 87"));
    http.refused(
        "POST transit/keys/j",
        json!({"type": "mldsa-44", "parameter_set": "65"}),
        (400, "no such"),
    );

    let seed = http.data("GET transit/export/signing-key/k", json!({}))["keys"]["1"].take();
    let key = PrivateKey::from_bytes(
        KeyType::MlDsa65,
        &BASE64_STANDARD.decode(seed.as_str().unwrap()).unwrap(),
    )
    .unwrap();
    assert_eq!(made["keys"]["1"]["public_key"], base64(key.public_key().as_bytes()));
    let mut hasher = Scheme::MlDsa65.hasher(Hash::None, key.public_key(), Some(b"c")).unwrap();
    hasher.update(b"text");
    let mu = base64(hasher.finish());

    let signed = [
        http.data("POST transit/sign/k/mldsa-mu", json!({"input": mu, "prehashed": true})),
        http.data(
            "POST transit/sign/k",
            json!({"input": mu, "prehashed": true, "hash_algorithm": "mldsa-mu"}),
        ),
        http.data(
            "POST transit/sign/k/sha2-512",
            json!({"input": base64("text"), "signature_context": base64("c")}),
        ),
        // Under another name, as in OpenBao, the input is a message like any other.
        http.data("POST transit/sign/k/sha2-512", json!({"input": mu, "prehashed": true})),
    ];
    let items = signed.map(|it| json!({"input": base64("text"), "signature": it["signature"]}));
    let verdicts = http.data(
        "POST transit/verify/k",
        json!({"batch_input": items, "signature_context": base64("c")}),
    );
    assert_eq!(each(&verdicts, "valid"), json!([true, true, true, false]));
    http.refused("POST transit/sign/k/mldsa-mu", json!({"input": mu}), (400, "needs prehashed"));
    http.refused(
        "POST transit/sign/k/mldsa-mu",
        json!({"input": "AA==", "prehashed": true}),
        (400, "64 bytes of mu"),
    );

    http.refused(
        "POST transit/sign/k",
        json!({"input": mu, "prehashed": true}),
        (400, "if the input is mu"),
    );
    let both = json!({"input": mu, "prehashed": true, "hash_algorithm": "mldsa-mu"});
    http.refused("POST transit/sign/k/sha2-256", both, (400, "both named"));

    let set = http.call("GET transit/jwks", json!({})).1;
    assert_eq!([&set["keys"][0]["kty"], &set["keys"][0]["alg"]], ["AKP", "ML-DSA-65"]);
}

#[test]
fn a_ciphertext_names_the_version_that_has_its_secret() {
    let server = start_empty(with_http());
    let http = &mut Http::open(&server);
    http.data("POST transit/keys/k", json!({"type": "ml-kem", "parameter_set": "768"}));
    http.data("POST transit/keys/k/rotate", json!({}));
    let sent = http
        .data("POST transit/encapsulate/k", json!({"batch_input": [{"key_version": 1}, {}, {}]}));
    assert_eq!(each(&sent, "key_version"), json!([1, 2, 2]));
    let ciphertexts = each(&sent, "ciphertext");
    let items =
        Vec::from_iter(ciphertexts.as_array().unwrap().iter().map(|it| json!({"ciphertext": it})));
    let got = http.data("POST transit/decapsulate/k", json!({"batch_input": items}));
    let secrets = each(&got, "shared_secret");
    assert!(secrets == each(&sent, "shared_secret") && secrets[1] != secrets[2]);
    http.refused(
        "POST transit/decapsulate/k",
        json!({"ciphertext": "vault:v1:AA=="}),
        (400, "has 1088 bytes"),
    );
    http.refused("POST transit/sign/k", json!({"input": "AA=="}), (400, "may only decapsulate"));
}
