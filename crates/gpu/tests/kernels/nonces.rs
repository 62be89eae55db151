use std::sync::Arc;

use num_bigint::BigUint;
use sha2::{Digest, Sha512};
use warpseal_core::{Batch, Column, Hash, Inputs, Keys, Operation, Part, PrivateKey, Scheme, Work};
use warpseal_gpu::Lane;
use warpseal_gpu::testing::{Emulation, Fixed};
use warpseal_testkit::model::{CURVES, Curve, below, bytes, integer};

use crate::{SETTINGS, lanes, run, run_together};

const SCHEME: Scheme = Scheme::EcdsaP256;

fn ecdsa(curve: &Curve) -> Scheme {
    format!("ecdsa-{}", curve.name).parse().unwrap()
}

/// The PRF as docs/security.md states it.
fn model_nonce(
    curve: &Curve,
    scheme: Scheme,
    seed: &[u8],
    index: u32,
    key: &[u8],
    digest: &[u8],
) -> BigUint {
    let scheme = u32::from(scheme.code()).to_be_bytes();
    let limbs = |integer: &[u8]| [&vec![0; curve.limb_bytes() - integer.len()], integer].concat();
    let message = [seed, &scheme, &index.to_be_bytes(), &limbs(key), &limbs(digest)].concat();
    let half = |half: u32| Sha512::digest([&message[..], &half.to_be_bytes()].concat());
    let hash = match curve.limb_bytes() + 8 {
        ..=64 => Sha512::digest(&message).to_vec(),
        _ => [half(0), half(1)].concat(),
    };
    integer(&hash[..curve.limb_bytes() + 8]) % &curve.n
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
        // A digest counts by as many of its leftmost bits as the order has.
        let spare = 8 * curve.width as u64 - curve.n.bits();
        let shifted = digests.iter().map(|it| bytes(&(integer(it) << spare), curve.width));
        let inputs = Inputs::digests(Hash::None, shifted.collect::<Column>());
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
                let due = model_nonce(&curve, scheme, &seed, index as u32, key, digest);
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
fn the_other_schemes_take_their_nonces_from_the_same_prf() {
    let (seed, d, digest) = ([0x3c; 32], [0x21; 32], [0x71; 32]);
    for (scheme, name) in [(Scheme::Sm2, "sm2"), (Scheme::EckcdsaP256, "p256")] {
        let (curve, key) = (Curve::named(name), PrivateKey::from_bytes(scheme.key_type(), &d));
        let (key, n, d) = (key.unwrap(), &curve.n, integer(&d));
        let inputs = Inputs::digests(scheme.default_hash(), vec![digest; 40]);
        for lane in &mut lanes() {
            lane.danger_fix(Fixed::Seed(seed));
            let signed = run(lane, Batch::sign(scheme, &key, inputs.clone()));
            for (signature, index) in signed.values().iter().zip(0..) {
                let (r, s) = (integer(&signature[..32]), integer(&signature[32..]));
                let found = match scheme {
                    Scheme::Sm2 => &s + (r + &s) * &d,
                    _ => s * d.modinv(n).unwrap() + (r ^ integer(&digest)),
                };
                let due = model_nonce(&curve, scheme, &seed, index, &bytes(&d, 32), &digest);
                assert_eq!(found % n, due, "{scheme}, item {index}");
            }
            if scheme == Scheme::Sm2 {
                lane.danger_fix(Fixed::Seed(seed));
                let sealed = run(lane, Batch::encrypt(scheme, &key, vec![digest; 2]));
                let due = model_nonce(&curve, scheme, &seed, 1, &[0; 32], &[0; 32]);
                assert_eq!(sealed.item(1).unwrap()[..65], curve.encode(&curve.multiply_base(&due)));
            }
        }
    }
}

#[test]
fn the_cpu_signs_as_the_kernels_do_from_the_seed_of_their_launch() {
    let signs_at_random = |it: &&Scheme| {
        it.curve().is_some_and(|curve| curve.is_weierstrass()) && it.offers(Operation::Sign)
    };
    for lane in &mut lanes() {
        for &scheme in Scheme::ALL.iter().filter(signs_at_random) {
            let key = PrivateKey::generate(scheme.key_type()).unwrap();
            let work = Work::new(Batch::sign(
                scheme,
                &key,
                Inputs::messages(scheme.default_hash(), vec![[7; 32]; 3]),
            ))
            .unwrap();
            let (mut statuses, mut values) = work.buffers();
            let mut due = values.clone();
            let part = Part { work: &work, start: 0, statuses: &mut statuses, values: &mut values };
            let sign = &mut |seed: &[u8]| {
                for (index, value) in due.chunks_mut(work.values_len(0..1)).enumerate() {
                    warpseal_cpu::compute_as_gpu((&work, index), (seed, index as u32), value)
                        .unwrap();
                }
            };
            lane.run_beside(work.kind(), &mut [part], sign).unwrap();
            assert_eq!((statuses, values), (vec![0; 3], due), "{scheme}");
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
    let nonce = bytes(&model_nonce(&curve, SCHEME, &seed, 0, secret, &digest), 32);
    assert!(holds(&digest), "the search finds what is not wiped");
    assert!(!holds(secret) && !holds(&nonce) && !holds(&seed));

    run(lane, Batch::public_keys(SCHEME, [secret].iter().collect::<Column>()));
    assert!(!holds(secret));

    let peer: Column = [key.public_key().as_bytes()].iter().collect();
    let agreed = run(lane, Batch::agree(Scheme::EcdhP256, &key, peer));
    assert!(!holds(secret) && !holds(agreed.item(0).unwrap()));

    let (key, plaintext) = (PrivateKey::generate(Scheme::Sm2.key_type()).unwrap(), [0x6b; 40]);
    for texts in [vec![&plaintext[..]], vec![&plaintext, &[1; 9]]] {
        let sealed = run(lane, Batch::encrypt(Scheme::Sm2, &key, texts.iter().collect::<Column>()));
        assert!(!holds(&plaintext));
        let opened = run(lane, Batch::decrypt(Scheme::Sm2, &key, sealed.values().clone()));
        assert!(opened.item(0) == Ok(&plaintext));
        assert!(!holds(&plaintext) && !holds(key.danger_secret_bytes()));
    }

    let mut entry = [0; 64];
    lane.presign(SCHEME, &mut [&mut entry]).unwrap();
    assert!(entry != [0; 64] && !holds(&entry[32..]));
}
