//! Vectors and edge cases that fix the nonce, through the entries that only tests have.

use std::sync::Arc;

use num_bigint::BigUint;
use warpseal::{
    Batch, CiphertextFormat, Column, Hash, Inputs, Keys, PrivateKey, Scheme, Status, Tier,
};
use warpseal_core::{Part, Work};
use warpseal_cpu::Instructions;
use warpseal_gpu::testing::{Emulation, Fixed};
use warpseal_gpu::{Device, Lane, Settings};
use warpseal_testkit::model::{Curve, bytes, integer};
use warpseal_testkit::vectors::load;

use super::scheme_vectors::{eckcdsa, with_id};
use super::vectors::{inputs, one, own_key};

/// The CPU, the emulated device and each real GPU.
struct Tiers(Vec<Lane>);

impl Tiers {
    fn new() -> Self {
        let settings = Settings::default();
        let cards = Device::list().map_err(warpseal_testkit::skip_gpu).unwrap_or_default();
        let real = cards.iter().map(|card| Device::open(card, settings).unwrap());
        let devices = real.chain([Arc::new(Emulation::default()).open(0, settings)]);
        Self(devices.map(|device| Lane::new(&device).unwrap()).collect())
    }

    /// The value of a batch of one item, on which all agree; nothing if they pass over the nonce.
    fn run(&mut self, batch: Batch, nonce: &[u8]) -> Option<Vec<u8>> {
        let work = &Work::new(batch).unwrap();
        let on_cpu = warpseal_cpu::danger_with_nonce(work, 0, nonce);
        let (mut statuses, mut values) = work.buffers();
        for lane in &mut self.0 {
            lane.danger_fix(Fixed::Nonces(nonce.into()));
            let part = Part { work, start: 0, statuses: &mut statuses, values: &mut values };
            lane.run(work.kind(), &mut [part]).unwrap();
            match &on_cpu {
                Some(value) => assert_eq!((statuses[0], &values), (0, value)),
                None => assert!(statuses == [Lane::REDO] && values.iter().all(|byte| *byte == 0)),
            }
        }
        let results = work.results(vec![0].into(), on_cpu?.into(), Tier::Cpu);
        Some(results.values().as_bytes().into())
    }
}

#[test]
fn signature_vectors() {
    let mut cases = eckcdsa("eckcdsa_sign_fixed_k");
    let of_p521 = ["p521_ecdsa_sign_fixed_k", "p521_ecdsa_sign_rfc6979"];
    let files = ["ecdsa_sign_fixed_k", "ecdsa_sign_rfc6979", "sm2_sign_fixed_k"];
    for file in files.into_iter().chain(of_p521) {
        for case in load(file) {
            let scheme = format!("ecdsa-{}", case.text("curve")).parse().unwrap_or(Scheme::Sm2);
            let signature = case.signature_made(scheme.curve().unwrap().width);
            cases.push((case, scheme, signature));
        }
    }
    let tiers = &mut Tiers::new();
    for (case, scheme, signature) in cases {
        let width = scheme.curve().unwrap().width;
        let unnamed = || vec![Inputs::digests(Hash::None, one(case.bytes("digest")))];
        for inputs in if case.text("hash") == "sha1" { unnamed() } else { inputs(&case) } {
            let batch = Batch::sign(scheme, own_key(&case, width), inputs.clone());
            let signed = tiers.run(with_id(batch, &case, &inputs), &case.integer("k", width));
            assert_eq!(signed.as_ref(), Some(&signature), "{case}");
        }
    }
}

#[test]
fn bip340_vectors() {
    let tiers = &mut Tiers::new();
    for case in load("bip340_sign") {
        let message = Inputs::messages(Hash::None, one(case.bytes("message")));
        let batch = Batch::sign(Scheme::Bip340, own_key(&case, 32), message);
        assert_eq!(
            tiers.run(batch, &case.bytes("aux_rand")),
            Some(case.bytes("signature")),
            "{case}"
        );
    }
}

#[test]
fn encryption_vectors() {
    let tiers = &mut Tiers::new();
    for case in load("sm2_decrypt").iter().filter(|case| case.has("k")) {
        let key = Keys::per_item(one(case.bytes("public_key")));
        let batch = Batch::encrypt(Scheme::Sm2, key, one(case.bytes("plaintext")));
        let der = batch.clone().ciphertext_format(CiphertextFormat::Der);
        assert_eq!(tiers.run(batch, &case.bytes("k")), Some(case.bytes("ciphertext_c1c3c2")));
        assert_eq!(tiers.run(der, &case.bytes("k")), Some(case.bytes("ciphertext_der")));
    }
}

#[test]
fn ecdsa_passes_over_an_entry_that_makes_r_or_s_zero() {
    const ZERO_R: usize = 3;
    const ZERO_S: usize = 9;
    let (curve, d) = (Curve::named("p256"), [0x21; 32]);
    let (n, key) = (&curve.n, PrivateKey::from_bytes(Scheme::EcdsaP256.key_type(), &d).unwrap());
    let nonces = Vec::from_iter((1..12).map(|byte| integer(&[byte; 32])));
    let mut xs = Vec::from_iter(nonces.iter().map(|k| curve.multiply_base(k).unwrap().0 % n));
    let mut digests = vec![vec![7; 32]; xs.len()];
    xs[ZERO_R] = BigUint::ZERO;
    digests[ZERO_S] = bytes(&(n - &xs[ZERO_S] * integer(&d) % n), 32);
    let entry = |(x, k): (&BigUint, &BigUint)| {
        [bytes(x, 32), bytes(&((k.modinv(n).unwrap() << 256) % n), 32)].concat()
    };
    let entries = Vec::from_iter(xs.iter().zip(&nonces).flat_map(entry));
    let digests = Inputs::digests(Hash::Sha256, Column::from_iter(digests));
    let work = &Work::new(Batch::sign(Scheme::EcdsaP256, &key, digests)).unwrap();
    for instructions in [Instructions::Portable, Instructions::best(), Instructions::Model] {
        let (mut statuses, mut values) = work.buffers();
        let part = &mut Part { work, start: 0, statuses: &mut statuses, values: &mut values };
        warpseal_cpu::finish_presigned(part, &entries, instructions);
        for (index, signature) in values.chunks(64).enumerate() {
            assert!(warpseal_cpu::confirm(work, index, Status::Ok, signature));
            let is_from_entry = integer(&signature[..32]) == xs[index];
            assert_eq!((statuses[index], is_from_entry), (0, ![ZERO_R, ZERO_S].contains(&index)));
        }
    }
}

#[test]
fn sm2_passes_over_the_nonces_that_the_standard_forbids() {
    let (curve, tiers, d, k) = (Curve::named("sm2"), &mut Tiers::new(), [0x21; 32], [0x43; 32]);
    let (n, key) = (&curve.n, PrivateKey::from_bytes(Scheme::Sm2.key_type(), &d).unwrap());
    let x = curve.multiply_base(&integer(&k)).unwrap().0 % n;
    let zero_s = integer(&k) * integer(&d).modinv(n).unwrap();
    for (r, usable) in
        [(BigUint::ZERO, false), (n - integer(&k), false), (zero_s, false), (1_u8.into(), true)]
    {
        let digest = Inputs::digests(Hash::Sm3, one(bytes(&((r + n - &x) % n), 32)));
        let batch = Batch::sign(Scheme::Sm2, &key, digest);
        assert_eq!(tiers.run(batch.clone(), &k).is_some(), usable);

        // As an entry of the pool, it gives way to a fresh one.
        let work = &Work::new(batch).unwrap();
        let (mut statuses, mut values) = work.buffers();
        let part = &mut Part { work, start: 0, statuses: &mut statuses, values: &mut values };
        let entry = [&bytes(&x, 32)[..], &k].concat();
        warpseal_cpu::finish_presigned(part, &entry, Instructions::best());
        assert!(statuses == [0] && warpseal_cpu::confirm(work, 0, Status::Ok, &values));
        assert_eq!(integer(&values[..32]) == 1_u8.into(), usable);
    }

    let encrypt = || Batch::encrypt(Scheme::Sm2, &key, vec![[7]]);
    let on_cpu =
        |k: &Vec<u8>| warpseal_cpu::danger_with_nonce(&Work::new(encrypt()).unwrap(), 0, k);
    let zero_stream = (1..9999_u32).map(|k| bytes(&k.into(), 32)).find(|k| on_cpu(k).is_none());
    assert_eq!(tiers.run(encrypt(), &zero_stream.unwrap()), None);
}

#[test]
fn eckcdsa_passes_over_a_nonce_that_makes_s_zero() {
    let (curve, k) = (Curve::named("p256"), [0x43; 32]);
    let r = Hash::Sha256.digest(&curve.encode(&curve.multiply_base(&integer(&k)))[1..33]).unwrap();
    let digest = Inputs::digests(Hash::Sha256, one(r.iter().zip(k).map(|(r, k)| r ^ k).collect()));
    let batch = Batch::sign(Scheme::EckcdsaP256, Keys::per_item(vec![[0x21; 32]]), digest);
    assert_eq!(Tiers::new().run(batch, &k), None);
}
