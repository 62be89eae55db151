//! The engine through its public interface: on the CPU, the emulated device and every real GPU.

mod curve25519;
mod differential;
mod engines;
mod failures;
mod lattice;
mod presigning;
mod recovery;
mod rsa;
mod scheduling;
mod strings;
mod symmetric;
mod verdicts;
mod weierstrass;

use std::time::{Duration, Instant};

use warpseal::{
    Batch, Column, Config, Engine, Error, Hash, Inputs, KeyType, Keys, Operation, PrivateKey,
    Results, Scheme, SignatureFormat, Status,
};

use crate::engines::{emulating, on_cpu, on_gpu, tiers};

const SCHEME: Scheme = Scheme::EcdsaP256;

fn key() -> PrivateKey {
    PrivateKey::generate(KeyType::P256).unwrap()
}

fn digests(count: usize) -> Inputs {
    let random = &mut fastrand::Rng::with_seed(count as u64);
    let digest = |_| std::array::from_fn(|_| random.u8(..));
    Inputs::digests(Hash::Sha256, (0..count).map(digest).collect::<Vec<[u8; 32]>>())
}

fn sign(key: &PrivateKey, count: usize) -> Batch {
    Batch::sign(SCHEME, key, digests(count))
}

/// Checks the results of [`sign`] on the CPU.
#[track_caller]
fn assert_signed(key: &PrivateKey, count: usize, results: &Results) {
    assert!(results.all_ok() && results.len() == count, "{results:?}");
    let check = Batch::verify(SCHEME, key, digests(count), results.values().clone());
    assert!(on_cpu().run(check).unwrap().all_ok());
}

#[track_caller]
fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(120), "it never happened");
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn self_test(schemes: &[Scheme]) {
    let engines = tiers();
    for &scheme in schemes {
        for engine in &engines {
            let mut stages = Vec::new();
            engine.self_test(scheme, |stage| stages.push(stage.to_owned())).unwrap();
            let gpus = engine.devices().len();
            assert_eq!(stages.len(), 3 + 3 * gpus + gpus.min(1), "{stages:#?}");
        }
    }
}

/// Those on curves.
fn schemes_that(operation: Operation) -> impl Iterator<Item = Scheme> {
    Scheme::ALL
        .iter()
        .copied()
        .filter(move |scheme| scheme.offers(operation) && scheme.curve().is_some())
}

#[test]
fn der_signatures_round_trip_and_a_failed_item_has_none() {
    let (key, mut all) = (key(), vec![vec![0x33; 48]; 40]);
    all[7].pop();
    let inputs = Inputs::digests(Hash::Sha384, all.iter().collect::<Column>());
    for engine in tiers() {
        let der = |batch: Batch| engine.run(batch.signature_format(SignatureFormat::Der)).unwrap();
        let signed = der(Batch::sign(SCHEME, &key, inputs.clone()));
        assert_eq!(signed.values().get(7), Some(&[][..]));
        let verdicts = der(Batch::verify(SCHEME, &key, inputs.clone(), signed.values().clone()));
        for results in [signed, verdicts] {
            let due = |index| if index == 7 { Status::InvalidDigest } else { Status::Ok };
            assert!(results.statuses().eq((0..40).map(due)), "{results:?}");
        }
    }
}

#[test]
fn a_batch_whose_parts_do_not_fit_is_refused_by_name() {
    let (key, engine) = (key(), on_cpu());
    let sm2 = PrivateKey::generate(KeyType::Sm2).unwrap();
    let messages = |hash| Inputs::messages(hash, vec![[0; 3]]);
    for (batch, cause) in [
        (Batch::sign(SCHEME, key.public_key(), digests(1)), "needs a private key"),
        (Batch::sign(SCHEME, Keys::indexed([key.clone()], [0, 1]), digests(2)), "key index 1"),
        (Batch::sign(SCHEME, Keys::indexed([key.clone()], [0]), digests(2)), "1 keys for 2 items"),
        (Batch::verify(SCHEME, &key, digests(2), vec![[0; 64]]), "1 signatures for 2 items"),
        (Batch::sign(SCHEME, &key, messages(Hash::Sha1)), "sha1"),
        (Batch::sign(SCHEME, &key, messages(Hash::None)), "needs a hash"),
        (sign(&key, 1).sm2_id("me"), "takes no context or SM2 id"),
        (sign(&key, 1).signature_format(SignatureFormat::Recoverable), "no recovery ids"),
        (Batch::sign(Scheme::Sm2, &sm2, digests(1)), "hashes with sm3"),
        (Batch::sign(Scheme::Sm2, &sm2, messages(Hash::Sm3)).sm2_id([0; 8192]), "0 to 8191 bytes"),
        (
            Batch::sign(Scheme::Sm2, &sm2, messages(Hash::Sm3)).sm2_ids(vec![[0]; 2]),
            "SM2 ids for 1 items",
        ),
        (Batch::sign(Scheme::Sm2, &sm2, messages(Hash::Sm3)).deterministic(true), "deterministic"),
        (Batch::sign(Scheme::Sm2, &sm2, messages(Hash::Sm3)).low_s(true), "sm2 takes no low_s"),
        (Batch::sign(Scheme::EckcdsaP256, &key, digests(1)), "cannot use a p256 key"),
        (Batch::sign(Scheme::Ed25519, &key, messages(Hash::Sha256)), "as it is"),
        (Batch::sign(Scheme::Ed25519ctx, &key, messages(Hash::None)), "has 1 to 255 bytes"),
        (Batch::sign(Scheme::Ed25519, &key, messages(Hash::None)).context("c"), "takes no context"),
        (Batch::sign(Scheme::Ed25519ph, &key, digests(1)), "hashes with sha512"),
        (Batch::decrypt(Scheme::Sm2, sm2.public_key(), vec![[0]]), "needs a private key"),
    ] {
        let message = engine.run(batch).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert!(matches!(Engine::new(Config::default().lanes(0)), Err(Error::InvalidConfig(_))));
}

#[test]
fn the_gpu_backend_refuses_what_only_the_cpu_does() {
    let batch =
        Batch::sign(SCHEME, &key(), Inputs::messages(Hash::Sm3, vec![[0; 3]])).deterministic(true);
    assert!(matches!(emulating(on_gpu()).0.run(batch.clone()), Err(Error::Unsupported(_))));
    assert!(emulating(Config::default()).0.run(batch).unwrap().all_ok());
}
