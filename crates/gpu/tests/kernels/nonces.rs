use std::sync::Arc;

use num_bigint::BigUint;
use sha2::{Digest, Sha512};
use warpseal_core::{Batch, Column, Hash, Inputs, Keys, PrivateKey, Scheme};
use warpseal_gpu::Lane;
use warpseal_gpu::testing::{Emulation, Fixed};
use warpseal_testkit::model::{CURVES, Curve, below, bytes, integer};
use warpseal_testkit::vectors;

use crate::{SETTINGS, lanes, run, run_together};

const SCHEME: Scheme = Scheme::EcdsaP256;

fn ecdsa(curve: &Curve) -> Scheme {
    format!("ecdsa-{}", curve.name).parse().unwrap()
}

/// The PRF as docs/security.md states it.
fn model_nonce(curve: &Curve, seed: &[u8], index: u32, key: &[u8], digest: &[u8]) -> BigUint {
    let scheme = u32::from(ecdsa(curve).code()).to_be_bytes();
    let hash = Sha512::digest([seed, &scheme, &index.to_be_bytes(), key, digest].concat());
    integer(&hash[..curve.width + 8]) % &curve.n
}

#[test]
fn nonces_are_those_of_the_prf() {
    let (mut lanes, random) = (lanes(), &mut fastrand::Rng::with_seed(5));
    for curve in CURVES.into_iter().filter(|name| *name != "sm2").map(Curve::named) {
        let (scheme, seed) = (ecdsa(&curve), std::array::from_fn(|_| random.u8(..)));
        let mut scalars = || -> Vec<_> {
            (0..300).map(|_| bytes(&below(random, &curve.n), curve.width)).collect()
        };
        let (keys, digests) = (scalars(), scalars());
        let shared = PrivateKey::from_bytes(scheme.key_type(), &keys[0]).unwrap();
        let inputs = Inputs::digests(Hash::None, digests.iter().collect::<Column>());
        let batches = vec![
            Batch::sign(scheme, Keys::per_item(keys.iter().collect::<Column>()), inputs.clone()),
            Batch::sign(scheme, &shared, inputs),
        ];

        for lane in &mut lanes {
            lane.danger_fix(Fixed::Seed(seed));
            let results = run_together(lane, batches.clone());
            for (index, signature) in results.iter().flat_map(|results| results.iter()).enumerate()
            {
                let (key, digest) = (keys.get(index).unwrap_or(&keys[0]), &digests[index % 300]);
                let found = curve.nonce(&integer(key), &integer(digest), signature.unwrap());
                let due = model_nonce(&curve, &seed, index as u32, key, digest);
                // Lowering s negates the nonce.
                let lowered = scheme == Scheme::EcdsaSecp256k1 && &found + &due == curve.n;
                assert!(found == due || lowered, "{scheme}, item {index}");
            }
            // The seed was for that launch alone.
            let again = run_together(lane, batches.clone());
            assert!(results[1].iter().zip(again[1].iter()).all(|(first, second)| first != second));
        }
    }
}

#[test]
fn vectors_with_given_nonces() {
    let (mut lanes, mut all) = (lanes(), vectors::load("ecdsa_sign_fixed_k"));
    all.extend(vectors::load("ecdsa_sign_rfc6979"));
    all.sort_by_key(|case| case.text("curve").to_owned());
    for cases in all.chunk_by(|a, b| a.text("curve") == b.text("curve")) {
        let scheme: Scheme = format!("ecdsa-{}", cases[0].text("curve")).parse().unwrap();
        let width = warpseal_core::Curve::of(scheme.key_type()).width;
        let column =
            |field| cases.iter().map(|case| case.integer(field, width)).collect::<Column>();
        let digests: Column = cases.iter().map(|case| case.bytes("digest")).collect();
        let batch = Batch::sign(
            scheme,
            Keys::per_item(column("private_key")),
            Inputs::digests(Hash::None, digests),
        );
        for lane in &mut lanes {
            lane.danger_fix(Fixed::Nonces(column("k").as_bytes().to_vec()));
            for (case, signature) in cases.iter().zip(run(lane, batch.clone()).iter()) {
                assert_eq!(signature.unwrap(), case.signature_made(width), "{case}");
            }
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

    let peer: Column = [key.public_key().as_bytes()].iter().collect();
    let agreed = run(lane, Batch::agree(Scheme::EcdhP256, &key, peer));
    assert!(!holds(secret) && !holds(agreed.item(0).unwrap()));

    let mut entry = [0; 64];
    lane.presign(SCHEME, &mut [&mut entry]).unwrap();
    assert!(entry != [0; 64] && !holds(&entry[32..]));
}
