use std::collections::BTreeMap;
use std::time::Duration;

use warpseal::{
    Batch, Column, Config, Engine, Error, Hash, Inputs, Key, KeyType, Keys, PrivateKey, PublicKey,
    RsaMultiplier, SaltLength, Scheme, Status, Tier,
};
use warpseal_gpu::testing::Fault;
use warpseal_testkit::vectors::{Case, load};

use crate::{digests, emulating, on_cpu, on_gpu, sign, tiers, wait_until};

fn key(key_type: KeyType) -> PrivateKey {
    PrivateKey::generate(key_type).unwrap()
}

/// The cases of a file with hashes that are offered, in groups that can share a batch.
fn groups(file: &str, fields: &[&str]) -> Vec<Vec<Case>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for case in load(file).into_iter().filter(|case| case.text("hash").parse::<Hash>().is_ok()) {
        let text = |field: &&str| match *field {
            "salt_length" => case.number(field).to_string(),
            _ => case.text(field).into(),
        };
        groups.entry(Vec::from_iter(fields.iter().map(text))).or_default().push(case);
    }
    groups.into_values().collect()
}

fn column(cases: &[Case], field: &str) -> Column {
    cases.iter().map(|case| case.bytes(field)).collect()
}

fn hash(cases: &[Case], field: &str) -> Hash {
    cases[0].text(field).parse().unwrap()
}

#[test]
fn verifying_vectors_pass_on_every_tier() {
    for engine in tiers() {
        for (file, scheme, fields) in [
            ("rsa_pkcs1v15_verify", Scheme::RsaPkcs1, &["hash"][..]),
            ("rsa_pss_verify", Scheme::RsaPss, &["hash", "mgf1_hash", "salt_length"]),
        ] {
            for cases in &groups(file, fields) {
                let keys = Keys::per_item(column(cases, "public_key_spki"));
                let inputs = Inputs::messages(hash(cases, "hash"), column(cases, "message"));
                let mut batch = Batch::verify(scheme, keys, inputs, column(cases, "signature"));
                if scheme == Scheme::RsaPss {
                    let salt = SaltLength::Bytes(cases[0].number("salt_length").into());
                    batch = batch.salt_length(salt).mgf1_hash(hash(cases, "mgf1_hash"));
                }
                for (case, result) in cases.iter().zip(engine.run(batch).unwrap().iter()) {
                    assert_eq!(result.is_ok(), case.valid(), "{result:?} for {case}");
                }
            }
        }
    }
}

#[test]
fn signing_vectors_pass_on_every_tier() {
    for engine in tiers() {
        for cases in &groups("rsa_pkcs1v15_sign", &["hash"]) {
            let inputs = Inputs::digests(hash(cases, "hash"), column(cases, "digest"));
            let keys = |field| Keys::per_item(column(cases, field));
            let signatures = column(cases, "signature");
            // SHA-1 is offered only to verify.
            if inputs.hash() == Hash::Sha1 {
                let verify =
                    Batch::verify(Scheme::RsaPkcs1, keys("public_key_spki"), inputs, signatures);
                assert!(engine.run(verify).unwrap().all_ok());
                continue;
            }
            let results =
                engine.run(Batch::sign(Scheme::RsaPkcs1, keys("private_key_pkcs8"), inputs));
            assert!(results.unwrap().iter().eq(signatures.iter().map(Ok)), "{}", cases[0]);
        }
    }
}

#[test]
fn decrypting_vectors_pass_on_every_tier() {
    for engine in tiers() {
        for cases in &groups("rsa_oaep_decrypt", &["hash", "mgf1_hash"]) {
            let keys = Keys::per_item(column(cases, "private_key_pkcs8"));
            let batch = Batch::decrypt(Scheme::RsaOaep, keys, column(cases, "ciphertext"))
                .oaep_hash(hash(cases, "hash"))
                .mgf1_hash(hash(cases, "mgf1_hash"))
                .oaep_labels(column(cases, "label"));
            for (case, result) in cases.iter().zip(engine.run(batch).unwrap().iter()) {
                assert_eq!(result, Ok(&case.bytes("plaintext")[..]), "{case}");
            }
        }
    }
}

/// The emulated device takes minutes over it, in `make test-full`.
#[test]
fn a_self_test_of_rsa_passes_on_the_cpu_and_on_real_cards() {
    let engine = Engine::new(Config::default()).unwrap();
    engine.why_no_gpu().into_iter().for_each(warpseal_testkit::skip_gpu);
    for scheme in [Scheme::RsaPkcs1, Scheme::RsaPss, Scheme::RsaOaep] {
        let mut stages = 0;
        engine.self_test(scheme, |_| stages += 1).unwrap();
        assert!(stages >= 3 + 3 * engine.devices().len());
    }
}

/// A padding's hash and its mask's. The card masks whole words, and these place the parts among them.
fn pairs(hashes: &[Hash]) -> impl Iterator<Item = (Hash, Hash)> {
    hashes.iter().flat_map(|hash| hashes.iter().map(|mask| (*hash, *mask)))
}

const HASHES: [Hash; 5] = [Hash::Sha1, Hash::Sha3_224, Hash::Sha256, Hash::Sha384, Hash::Sha512];

#[test]
fn pss_verifies_at_every_salt_length_and_pair_of_hashes() {
    let (key, cpu, engines) = (key(KeyType::Rsa2048), on_cpu(), tiers());
    for (hash, mask) in pairs(&HASHES[1..]) {
        let len = hash.digest_len().unwrap();
        let digests =
            |count| Inputs::digests(hash, Column::from_iter(vec![&[7; 64][..len]; count]));
        let sign = Batch::sign(Scheme::RsaPss, &key, digests(1)).mgf1_hash(mask);
        let salted = |salt| cpu.run(sign.clone().salt_length(SaltLength::Bytes(salt))).unwrap();
        let salts = (0..=254 - len as u16).step_by(if hash == mask { 1 } else { 37 });
        let signatures: Column = salts.map(|it| salted(it).values().as_bytes().to_vec()).collect();
        let verify = Batch::verify(Scheme::RsaPss, &key, digests(signatures.len()), signatures);
        for engine in &engines {
            assert!(engine.run(verify.clone().mgf1_hash(mask)).unwrap().all_ok(), "{hash}, {mask}");
        }
    }
}

#[test]
fn the_cpu_opens_oaep_under_every_pair_of_hashes() {
    let (key, cpu, engines) = (key(KeyType::Rsa2048), on_cpu(), tiers());
    for (hash, mask) in pairs(&HASHES) {
        let longest = 254 - 2 * hash.digest_len().unwrap();
        let texts: Column = [vec![], vec![0xff; longest]].iter().collect();
        let oaep = |batch: Batch| batch.oaep_hash(hash).mgf1_hash(mask);
        for engine in &engines {
            let sealed = engine.run(oaep(Batch::encrypt(Scheme::RsaOaep, &key, texts.clone())));
            let open = Batch::decrypt(Scheme::RsaOaep, &key, sealed.unwrap().values().clone());
            let opened = cpu.run(oaep(open)).unwrap();
            assert!(opened.all_ok() && opened.values().iter().eq(texts.iter()), "{hash}, {mask}");
        }
    }
}

#[test]
fn signatures_can_be_verified_again_before_release() {
    let (key, (engine, _)) = (key(KeyType::Rsa2048), emulating(on_gpu().verify_signatures(true)));
    let keys: Column = [key.danger_secret_bytes(), &[], key.danger_secret_bytes()].iter().collect();
    let batch = Batch::sign(Scheme::RsaPss, Keys::per_item(keys), digests(3));
    let results = engine.run(batch.mgf1_hash(Hash::Sha512)).unwrap();
    assert!(results.statuses().eq([Status::Ok, Status::InvalidPrivateKey, Status::Ok]));
}

#[test]
fn every_multiplier_signs_as_the_cpu_does_in_a_batch_of_mixed_sizes() {
    let keys = [KeyType::Rsa2048, KeyType::Rsa4096, KeyType::Rsa3072, KeyType::Rsa2048].map(key);
    let batch = Batch::sign(Scheme::RsaPkcs1, Keys::indexed(keys, [0, 3, 1, 0, 2]), digests(5));
    let due = on_cpu().run(batch.clone()).unwrap();
    assert!(due.iter().map(|value| value.unwrap().len()).eq([256, 256, 512, 256, 384]));
    use RsaMultiplier::*;
    for multiplier in [Integer, SignedDouble, WideDouble, Tensor] {
        let config = on_gpu().rsa_multiplier(Some(multiplier));
        let real = Engine::new(config.clone()).map_err(warpseal_testkit::skip_gpu);
        for engine in [emulating(config).0].into_iter().chain(real) {
            assert!(engine.run(batch.clone()).unwrap().iter().eq(due.iter()), "{multiplier:?}");
        }
    }
}

#[test]
fn a_bad_item_fails_alone() {
    let (key, mut all) = (key(KeyType::Rsa2048), vec![vec![3; 32]; 5]);
    all[3].pop();
    let mut inconsistent = key.to_pkcs8_der().to_vec();
    *inconsistent.last_mut().unwrap() ^= 1;
    let good = key.danger_secret_bytes();
    let keys: Column = [&inconsistent, good, &[], good, good].iter().collect();
    let inputs = Inputs::digests(Hash::Sha256, all.iter().collect::<Column>());
    let (bad_key, bad_digest) = (Status::InvalidPrivateKey, Status::InvalidDigest);
    for engine in tiers() {
        let signed = engine
            .run(Batch::sign(Scheme::RsaPss, Keys::per_item(keys.clone()), inputs.clone()))
            .unwrap();
        assert!(signed.statuses().eq([bad_key, Status::Ok, bad_key, bad_digest, Status::Ok]));
        assert_ne!(signed.item(1), signed.item(4), "each has a salt of its own");
        let verify = Batch::verify(Scheme::RsaPss, &key, inputs.clone(), signed.values().clone());
        let short = Status::MalformedSignature;
        assert!(engine.run(verify).unwrap().statuses().eq([
            short,
            Status::Ok,
            short,
            bad_digest,
            Status::Ok
        ]));
        let none = Batch::sign(Scheme::RsaPss, Keys::per_item(vec![[0; 9]]), digests(1));
        assert_eq!(engine.run(none).unwrap().item(0), Err(bad_key));
    }
}

#[test]
fn a_fault_in_one_half_releases_nothing_wrong() {
    let key = key(KeyType::Rsa2048);
    let batch = Batch::sign(Scheme::RsaPkcs1, &key, digests(3));
    let (engine, emulation) = emulating(on_gpu());
    engine.prepare(Scheme::RsaPkcs1).unwrap();
    *emulation.fault.lock() = Some(Fault::OneRsaHalf);
    let error = engine.run(batch).unwrap_err();
    assert!(matches!(&error, Error::NoGpu(why) if why.contains("was withheld")), "{error}");

    // Before it has been timed, the device gets a backlog of seconds.
    let batch = Batch::sign(Scheme::RsaPkcs1, &key, digests(200));
    let (engine, emulation) = emulating(Config::default().cpu_threads(1));
    *emulation.fault.lock() = Some(Fault::OneRsaHalf);
    let results = engine.run(batch.clone()).unwrap();
    assert!(engine.why_no_gpu().is_some_and(|why| why.contains("was withheld")));
    let due = on_cpu().run(batch).unwrap();
    assert!(results.tier() == Tier::Cpu && results.iter().eq(due.iter()));
}

#[test]
fn no_prime_and_no_plaintext_stays_on_the_device() {
    let ((engine, emulation), key, text) = (emulating(on_gpu()), key(KeyType::Rsa2048), [0x6b; 40]);
    let sealed = engine.run(Batch::encrypt(Scheme::RsaOaep, &key, vec![text])).unwrap();
    assert!(!emulation.holds(&text));
    let opened =
        engine.run(Batch::decrypt(Scheme::RsaOaep, &key, sealed.values().clone())).unwrap();
    assert_eq!(opened.item(0), Ok(&text[..]));
    assert!(!emulation.holds(&text));
    for half in key.rsa().unwrap().halves().unwrap().chunks(128) {
        assert!(!emulation.holds(&Vec::from_iter(half.iter().rev().copied())[..16]));
    }
}

#[test]
fn slow_work_leaves_lanes_for_quick_work() {
    let (engine, emulation) = emulating(on_gpu().lanes(2).queue_time(Duration::ZERO));
    let key = key(KeyType::Rsa2048);
    let slow = |hash| Batch::sign(Scheme::RsaPkcs1, &key, Inputs::messages(hash, vec![[0]]));
    engine.run(slow(Hash::Sha256)).unwrap();
    engine.prepare(crate::SCHEME).unwrap();

    let gate = emulation.gate.write();
    let first = engine.submit(slow(Hash::Sha256)).unwrap();
    wait_until(|| emulation.held() == 1);
    let second = engine.submit(slow(Hash::Sha384)).unwrap();
    let quick = engine.submit(sign(&crate::key(), 1)).unwrap();
    wait_until(|| emulation.held() == 2);
    // Had the other lane taken the slow batch, dropping it now would come too late.
    drop((second, gate));
    assert!(first.wait().unwrap().all_ok() && quick.wait().unwrap().all_ok());
    assert_eq!(engine.devices()[0].launches, 3);
}

#[test]
fn what_rsa_does_not_offer_is_refused_by_name() {
    let (key, engine) = (key(KeyType::Rsa2048), on_cpu());
    let sign = |scheme| Batch::<Key>::sign(scheme, &key, digests(1));
    for (batch, cause) in [
        (Batch::decrypt(Scheme::RsaPkcs1, &key, vec![[0; 256]]), "Bleichenbacher"),
        (sign(Scheme::RsaPkcs1).salt_length(SaltLength::Digest), "takes no salt_length"),
        (sign(Scheme::RsaPss).mgf1_hash(Hash::Sha1), "only to verify"),
        (sign(Scheme::RsaPss).mgf1_hash(Hash::None), "not none"),
        (sign(Scheme::RsaPss).deterministic(true), "deterministic"),
        (sign(Scheme::RsaPss).oaep_label("a"), "takes no context"),
        (sign(Scheme::EcdsaP256), "cannot use a rsa2048 key"),
        (Batch::sign(Scheme::RsaPss, &crate::key(), digests(1)), "cannot use a p256 key"),
        (Batch::sign(Scheme::RsaPss, &key, Inputs::digests(Hash::Sm3, vec![[0; 32]])), "not sm3"),
    ] {
        let message = engine.run(batch).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert!(PrivateKey::generate(KeyType::Rsa).is_err());
    assert!(PublicKey::from_bytes(KeyType::Rsa3072, key.public_key().as_bytes()).is_err());
}

#[test]
fn a_pss_keys_parameters_fill_the_batch_on_every_tier() {
    // SHA-256, which leaves SHA-1 for the masks and 20 bytes of salt.
    let algorithm = hex::decode("301c06092a864886f70d01010a300fa00d300b0609608648016503040201");
    let plain = key(KeyType::Rsa2048);
    let der = plain.to_pkcs8_der();
    let body = [&der[4..7], &algorithm.unwrap(), &der[22..]].concat();
    let file = [&der[..2], &(body.len() as u16).to_be_bytes(), &body].concat();
    let restricted = PrivateKey::parse(&file).unwrap();
    for engine in tiers() {
        let signed = engine.run(Batch::sign(Scheme::RsaPss, &restricted, digests(2))).unwrap();
        let check = Batch::verify(Scheme::RsaPss, &plain, digests(2), signed.values().clone());
        let check = check.mgf1_hash(Hash::Sha1).salt_length(SaltLength::Bytes(20));
        assert!(on_cpu().run(check).unwrap().all_ok());
        assert!(engine.devices().iter().all(|device| device.launches > 0));
        assert_eq!(signed.tier() == Tier::Cpu, engine.devices().is_empty());
    }
}
