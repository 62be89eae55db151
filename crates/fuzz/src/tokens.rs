//! Compact JWS. An input is tokens, one a line.
//!
//! No token is valid but those that were signed, and its neighbours do not change its verdict.

use std::sync::LazyLock;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};
use warpseal::jws::{Rejection, Verifier};
use warpseal::{Batch, Column, Inputs, Key, Scheme};
use warpseal_cpu::run_batch;

use crate::samples::key;

/// Their keys and signatures are the same in every process, so that a corpus can be kept.
const SCHEMES: [Scheme; 3] = [Scheme::EcdsaP256, Scheme::EcdsaSecp256k1, Scheme::Ed25519];

static VERIFIER: LazyLock<Verifier> = LazyLock::new(|| {
    let jwks = SCHEMES.map(|scheme| {
        let mut jwk: Value = key(scheme.key_type()).public_key().to_jwk().unwrap().parse().unwrap();
        jwk["kid"] = scheme.name().into();
        jwk
    });
    Verifier::new(Key::parse_all(json!({"keys": jwks}).to_string().as_bytes()).unwrap()).unwrap()
});

static SIGNED: LazyLock<[String; SCHEMES.len()]> = LazyLock::new(|| SCHEMES.map(sign));

fn sign(scheme: Scheme) -> String {
    let (algorithm, hash) = scheme.jose_algorithm(None).unwrap();
    let header = json!({"alg": algorithm, "kid": scheme.name(), "x5c": [], "b64": true});
    let signed = format!("{}.e30", URL_SAFE_NO_PAD.encode(header.to_string()));
    let inputs = Inputs::messages(hash, [&signed].into_iter().collect::<Column>());
    let results =
        run_batch(Batch::sign(scheme, key(scheme.key_type()), inputs).deterministic(true));
    format!("{signed}.{}", URL_SAFE_NO_PAD.encode(results.unwrap().item(0).unwrap()))
}

pub fn check(input: &[u8]) -> bool {
    let tokens: Vec<_> = input.split(|byte| *byte == b'\n').take(8).collect();
    let verdicts = VERIFIER.verify(&tokens, run_batch).unwrap();
    for (token, verdict) in tokens.iter().zip(&verdicts) {
        assert_eq!(VERIFIER.verify([token], run_batch).unwrap(), [*verdict]);
        let was_signed = SIGNED.iter().any(|it| token.trim_ascii().ends_with(it.as_bytes()));
        assert!(was_signed || verdict.is_err());
    }
    verdicts.iter().all(|verdict| matches!(verdict, Ok(()) | Err(Rejection::InvalidSignature)))
}

pub fn seeds() -> Vec<Vec<u8>> {
    let others = [SIGNED.join("\n"), format!("Bearer {}\r", SIGNED[0])];
    assert_eq!(VERIFIER.verify(&*SIGNED, run_batch).unwrap(), [Ok(()); SCHEMES.len()]);
    SIGNED.iter().cloned().chain(others).map(String::into_bytes).collect()
}
