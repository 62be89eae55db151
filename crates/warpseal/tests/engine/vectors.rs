use warpseal::{Batch, Column, Hash, Inputs, Keys, PublicKey, Status};
use warpseal_core::Work;
use warpseal_testkit::skip;
use warpseal_testkit::vectors::{Case, load};

use crate::{SCHEME, tiers};

const WIDTH: usize = 32;

fn cases(file: &str) -> Vec<Case> {
    let all = load(file);
    let present = !all.is_empty();
    let ours: Vec<_> = all.into_iter().filter(|case| case.text("curve") == "p256").collect();
    assert_eq!(!ours.is_empty(), present);
    ours
}

fn one(bytes: Vec<u8>) -> Column {
    [bytes].into_iter().collect()
}

fn signature(case: &Case) -> Vec<u8> {
    [case.integer("r", WIDTH), case.integer("s", WIDTH)].concat()
}

/// The case's digest, and its message too if the hash is one that is offered.
fn inputs(case: &Case) -> Vec<Inputs> {
    let hash = case.text("hash").parse().ok();
    let digest = Inputs::digests(hash.unwrap_or(Hash::None), one(case.bytes("digest")));
    let message = hash
        .filter(|_| case.has("message"))
        .map(|hash| Inputs::messages(hash, one(case.bytes("message"))));
    [digest].into_iter().chain(message).collect()
}

#[test]
fn verifying() {
    let cases = cases("ecdsa_verify");
    for engine in tiers() {
        for case in &cases {
            let key = PublicKey::from_bytes(SCHEME.key_type(), &case.bytes("public_key")).unwrap();
            let due = if case.valid() { Status::Ok } else { Status::InvalidSignature };
            let check = |keys: Keys| {
                for inputs in inputs(case) {
                    let batch = Batch::verify(SCHEME, keys.clone(), inputs, one(signature(case)));
                    assert!(engine.run(batch).unwrap().statuses().eq([due]), "{case}");
                }
            };
            check(Keys::per_item(one(case.bytes("public_key"))));
            engine.register(&key).unwrap();
            check(Keys::one(key));
        }
    }
}

#[test]
fn signing_by_rfc_6979() {
    let offered =
        |case: &Case| case.text("hash").parse().is_ok_and(|hash: Hash| hash != Hash::Sha1);
    let (cases, others): (Vec<_>, Vec<_>) =
        cases("ecdsa_sign_rfc6979").into_iter().partition(offered);
    skip(format_args!("{} cases with hashes that are not offered for signing", others.len()));
    for engine in tiers() {
        for case in &cases {
            for inputs in inputs(case) {
                let batch = Batch::sign(
                    SCHEME,
                    Keys::per_item(one(case.integer("private_key", WIDTH))),
                    inputs,
                );
                let results = engine.run(batch.deterministic(true)).unwrap();
                assert_eq!(results.item(0).unwrap(), signature(case), "{case}");
            }
        }
    }
}

/// The GPU's half of this is among the kernel tests.
#[test]
fn signing_with_given_nonces_on_the_cpu() {
    for case in cases("ecdsa_sign_fixed_k") {
        for inputs in inputs(&case) {
            let keys = Keys::per_item(one(case.integer("private_key", WIDTH)));
            let work = Work::new(Batch::sign(SCHEME, keys, inputs)).unwrap();
            let signed = warpseal_cpu::danger_sign_with_nonce(&work, 0, &case.integer("k", WIDTH));
            assert_eq!(signed.unwrap(), signature(&case), "{case}");
        }
    }
}

#[test]
fn deriving_public_keys() {
    let cases = cases("ec_keypair");
    let keys: Column = cases.iter().map(|case| case.integer("private_key", WIDTH)).collect();
    for engine in tiers() {
        let results = engine.run(Batch::public_keys(SCHEME, keys.clone())).unwrap();
        for (case, key) in cases.iter().zip(results.iter()) {
            assert_eq!(key.unwrap(), case.bytes("public_key"), "{case}");
        }
    }
}

#[test]
fn validating_public_keys() {
    let cases = cases("ec_public_key_validate");
    for engine in tiers() {
        for case in &cases {
            let key = [vec![4], case.integer("x", WIDTH), case.integer("y", WIDTH)].concat();
            assert_eq!(
                PublicKey::from_bytes(SCHEME.key_type(), &key).is_ok(),
                case.valid(),
                "{case}"
            );
            let batch = Batch::verify(
                SCHEME,
                Keys::per_item(one(key)),
                crate::digests(1),
                vec![[1; 2 * WIDTH]],
            );
            let due =
                if case.valid() { Status::InvalidSignature } else { Status::InvalidPublicKey };
            assert!(engine.run(batch).unwrap().statuses().eq([due]), "{case}");
        }
    }
}
