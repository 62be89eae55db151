use warpseal::{
    Batch, Column, Hash, Inputs, KeyType, Keys, Operation, PublicKey, Scheme, SignatureFormat,
    Status,
};
use warpseal_testkit::skip;
use warpseal_testkit::vectors::{Case, load_with_p521};

use crate::tiers;

/// The scheme in which the case's curve does this, and the curve's width.
fn scheme(case: &Case, operation: Operation) -> (Scheme, usize) {
    let key_type: KeyType = case.text("curve").parse().unwrap();
    (key_type.scheme_for(operation).unwrap(), key_type.curve().unwrap().width)
}

pub fn one(bytes: Vec<u8>) -> Column {
    [bytes].into_iter().collect()
}

pub fn own_key(case: &Case, width: usize) -> Keys {
    Keys::per_item(one(case.integer("private_key", width)))
}

/// The case's digest, and its message too if the hash is one that is offered.
pub fn inputs(case: &Case) -> Vec<Inputs> {
    let hash = case.text("hash").parse().ok();
    let digest = Inputs::digests(hash.unwrap_or(Hash::None), one(case.bytes("digest")));
    let message = hash
        .filter(|_| case.has("message"))
        .map(|hash| Inputs::messages(hash, one(case.bytes("message"))));
    [digest].into_iter().chain(message).collect()
}

#[test]
fn verifying() {
    let cases = load_with_p521("ecdsa_verify");
    for engine in tiers() {
        for (index, case) in cases.iter().enumerate() {
            let (scheme, width) = scheme(case, Operation::Verify);
            let key = PublicKey::from_bytes(scheme.key_type(), &case.bytes("public_key")).unwrap();
            let due = if case.valid() { Status::Ok } else { Status::InvalidSignature };
            let check = |keys: Keys| {
                for inputs in inputs(case) {
                    let batch =
                        Batch::verify(scheme, keys.clone(), inputs, one(case.signature(width)));
                    assert!(engine.run(batch).unwrap().statuses().eq([due]), "{case}");
                }
            };
            check(Keys::per_item(one(case.bytes("public_key"))));
            // The emulated device takes a good part of a second over a table.
            if scheme == Scheme::EcdsaP256 || index % 8 == 0 {
                engine.register(&key).unwrap();
            }
            check(Keys::one(key));
        }
    }
}

#[test]
fn signing_by_rfc_6979() {
    let offered =
        |case: &Case| case.text("hash").parse().is_ok_and(|hash: Hash| hash != Hash::Sha1);
    let (cases, others): (Vec<_>, Vec<_>) =
        load_with_p521("ecdsa_sign_rfc6979").into_iter().partition(offered);
    skip(format_args!("{} cases with hashes that are not offered for signing", others.len()));
    for engine in tiers() {
        for case in &cases {
            let (scheme, width) = scheme(case, Operation::Sign);
            for inputs in inputs(case) {
                let batch = Batch::sign(scheme, own_key(case, width), inputs).deterministic(true);
                if case.text("hash").starts_with("sha3_") && !engine.devices().is_empty() {
                    let refusal = engine.run(batch).unwrap_err().to_string();
                    assert!(refusal.contains("only the CPU tier"), "{case}");
                    continue;
                }
                if case.has("recovery_id_low") {
                    let due = [case.signature_made(width), vec![case.number("recovery_id_low")]];
                    let batch = batch.clone().signature_format(SignatureFormat::Recoverable);
                    assert_eq!(engine.run(batch).unwrap().item(0).unwrap(), due.concat(), "{case}");
                }
                assert_eq!(
                    engine.run(batch).unwrap().item(0).unwrap(),
                    case.signature_made(width),
                    "{case}"
                );
            }
        }
    }
}

#[test]
fn deriving_public_keys() {
    let cases = load_with_p521("ec_keypair");
    for engine in tiers() {
        for case in &cases {
            let (scheme, width) = scheme(case, Operation::Agree);
            let batch = Batch::public_keys(scheme, one(case.integer("private_key", width)));
            assert_eq!(
                engine.run(batch).unwrap().item(0).unwrap(),
                case.bytes("public_key"),
                "{case}"
            );
        }
    }
}

#[test]
fn agreeing() {
    let cases = load_with_p521("ecdh");
    for engine in tiers() {
        for case in &cases {
            let ((scheme, width), peer) =
                (scheme(case, Operation::Agree), case.bytes("peer_public_key"));
            let compressed = [&[2 + peer[2 * width] % 2], &peer[1..=width]].concat();
            for peer in [peer, compressed] {
                let results =
                    engine.run(Batch::agree(scheme, own_key(case, width), one(peer))).unwrap();
                assert_eq!(
                    results.item(0).unwrap(),
                    case.integer("shared_secret", width),
                    "{case}"
                );
            }
        }
    }
}

#[test]
fn validating_public_keys() {
    let cases = load_with_p521("ec_public_key_validate");
    for engine in tiers() {
        for case in &cases {
            let (ecdsa, width) = scheme(case, Operation::Verify);
            let key = one([vec![4], case.integer("x", width), case.integer("y", width)].concat());
            assert_eq!(
                PublicKey::from_bytes(ecdsa.key_type(), key.as_bytes()).is_ok(),
                case.valid(),
                "{case}"
            );
            let verify = Batch::verify(
                ecdsa,
                Keys::per_item(key.clone()),
                crate::digests(1),
                one(vec![1; 2 * width]),
            );
            let agree = Batch::agree(
                scheme(case, Operation::Agree).0,
                Keys::per_item(one(vec![1; width])),
                key,
            );
            for (batch, if_valid) in [(verify, Status::InvalidSignature), (agree, Status::Ok)] {
                let due = if case.valid() { if_valid } else { Status::InvalidPublicKey };
                assert!(engine.run(batch).unwrap().statuses().eq([due]), "{case}");
            }
        }
    }
}
