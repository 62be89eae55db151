use std::sync::Arc;

use num_bigint::BigUint;
use sha2::{Digest, Sha512};
use warpseal_core::{Batch, Column, Hash, Inputs, Keys, PrivateKey, Scheme};
use warpseal_gpu::Lane;
use warpseal_gpu::testing::{Emulation, Fixed};
use warpseal_testkit::model::{Curve, below, bytes, integer};
use warpseal_testkit::vectors;

use crate::{SETTINGS, lanes, run, run_together};

const SCHEME: Scheme = Scheme::EcdsaP256;

/// The PRF as docs/architecture.md states it.
fn model_nonce(curve: &Curve, seed: &[u8], index: u32, key: &[u8], digest: &[u8]) -> BigUint {
    let scheme = u32::from(SCHEME.code()).to_be_bytes();
    let hash = Sha512::digest([seed, &scheme, &index.to_be_bytes(), key, digest].concat());
    integer(&hash[..curve.width + 8]) % &curve.n
}

#[test]
fn nonces_are_those_of_the_prf() {
    let (curve, random) = (Curve::named("p256"), &mut fastrand::Rng::with_seed(5));
    let mut scalars =
        |count| -> Vec<_> { (0..count).map(|_| bytes(&below(random, &curve.n), 32)).collect() };
    let (keys, digests, seed) = (scalars(300), scalars(300), scalars(1).remove(0));
    let shared = PrivateKey::from_bytes(SCHEME.key_type(), &keys[0]).unwrap();
    let inputs = Inputs::digests(Hash::Sha256, digests.iter().collect::<Column>());
    let batches = vec![
        Batch::sign(SCHEME, Keys::per_item(keys.iter().collect::<Column>()), inputs.clone()),
        Batch::sign(SCHEME, &shared, inputs),
    ];

    for lane in &mut lanes() {
        lane.danger_fix(Fixed::Seed(seed[..].try_into().unwrap()));
        let results = run_together(lane, batches.clone());
        for (index, signature) in results.iter().flat_map(|results| results.iter()).enumerate() {
            let (key, digest) = (keys.get(index).unwrap_or(&keys[0]), &digests[index % 300]);
            let found = curve.nonce(&integer(key), &integer(digest), signature.unwrap());
            assert_eq!(
                found,
                model_nonce(&curve, &seed, index as u32, key, digest),
                "item {index}"
            );
        }
        // The seed was for that launch alone.
        let again = run_together(lane, batches.clone());
        assert!(results[1].iter().zip(again[1].iter()).all(|(first, second)| first != second));
    }
}

#[test]
fn vectors_with_given_nonces() {
    let mut cases = vectors::load("ecdsa_sign_fixed_k");
    cases.extend(vectors::load("ecdsa_sign_rfc6979"));
    cases.retain(|case| case.text("curve") == "p256");
    if cases.is_empty() {
        return;
    }
    let column = |field| cases.iter().map(|case| case.integer(field, 32)).collect::<Column>();
    let digests: Column = cases.iter().map(|case| case.bytes("digest")).collect();
    let batch = Batch::sign(
        SCHEME,
        Keys::per_item(column("private_key")),
        Inputs::digests(Hash::None, digests),
    );
    for lane in &mut lanes() {
        lane.danger_fix(Fixed::Nonces(column("k").as_bytes().to_vec()));
        for (case, signature) in cases.iter().zip(run(lane, batch.clone()).iter()) {
            assert_eq!(
                signature.unwrap(),
                [case.integer("r", 32), case.integer("s", 32)].concat(),
                "{case}"
            );
        }
    }
}

#[test]
fn no_secret_stays_in_a_buffer() {
    let (curve, emulation) = (Curve::named("p256"), Arc::new(Emulation::default()));
    let lane = &mut Lane::new(&emulation.open(0, SETTINGS)).unwrap();
    let (key, seed, digest) =
        (PrivateKey::generate(SCHEME.key_type()).unwrap(), [0x3c; 32], [0x71; 32]);
    let holds = |big_endian: &[u8]| {
        let little_endian: Vec<_> = big_endian.iter().rev().copied().collect();
        emulation.holds(big_endian) || emulation.holds(&little_endian)
    };

    lane.danger_fix(Fixed::Seed(seed));
    run(lane, Batch::sign(SCHEME, &key, Inputs::digests(Hash::Sha256, vec![digest])));
    let secret = key.danger_secret_bytes();
    let nonce = bytes(&model_nonce(&curve, &seed, 0, secret, &digest), 32);
    assert!(holds(&digest), "the search finds what is not wiped");
    assert!(!holds(secret) && !holds(&nonce) && !holds(&seed));

    run(lane, Batch::public_keys(SCHEME, [secret].iter().collect::<Column>()));
    assert!(!holds(secret));

    let mut entry = [0; 64];
    lane.presign(SCHEME, &mut [&mut entry]).unwrap();
    assert!(entry != [0; 64] && !holds(&entry[32..]));
}
