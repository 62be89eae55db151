//! The public vectors of the schemes beside ECDSA and ECDH.

use warpseal::{
    Batch, CiphertextFormat, Column, Engine, Hash, Inputs, Keys, PublicKey, Scheme, Status,
    ethereum_address,
};
use warpseal_testkit::skip;
use warpseal_testkit::vectors::{Case, load};

use super::vectors::{inputs, one, own_key};
use crate::{SCHEME, key, on_cpu, tiers};

/// The cases of a file that lie on EC-KCDSA's curves, each with its scheme and signature.
pub fn eckcdsa(file: &str) -> Vec<(Case, Scheme, Vec<u8>)> {
    let (all, mut cases) = (load(file), Vec::new());
    let count = all.len();
    for case in all {
        if let Ok(scheme) = format!("eckcdsa-{}", case.text("curve")).parse::<Scheme>() {
            let width = scheme.curve().unwrap().width;
            let signature = [case.bytes("r"), case.integer("s", width)].concat();
            cases.push((case, scheme, signature));
        }
    }
    skip(format_args!("{} cases on curves without EC-KCDSA", count - cases.len()));
    cases
}

/// With the case's id, if these are SM2's messages.
pub fn with_id(batch: Batch, case: &Case, inputs: &Inputs) -> Batch {
    if case.has("id") && !inputs.is_hashed() { batch.sm2_id(case.bytes("id")) } else { batch }
}

/// Under a key for the item, and under a shared one with a table.
fn check_verdict(engine: &Engine, scheme: Scheme, case: &Case, signature: &[u8], table: bool) {
    let key = PublicKey::from_bytes(scheme.key_type(), &case.bytes("public_key"));
    if let (Ok(key), true) = (&key, table) {
        engine.register(key).unwrap();
    }
    for keys in
        key.map(Keys::one).into_iter().chain([Keys::per_item(one(case.bytes("public_key")))])
    {
        for inputs in inputs(case) {
            let batch = Batch::verify(scheme, keys.clone(), inputs.clone(), one(signature.into()));
            let results = engine.run(with_id(batch, case, &inputs)).unwrap();
            assert_eq!(results.all_ok(), case.valid(), "{case}");
        }
    }
}

#[test]
fn sm2_and_eckcdsa_verify() {
    let sm2 = load("sm2_verify").into_iter().map(|case| (case.signature(32), case));
    let mut cases: Vec<_> = sm2.map(|(signature, case)| (case, Scheme::Sm2, signature)).collect();
    cases.extend(eckcdsa("eckcdsa_verify"));
    for engine in tiers() {
        for (index, (case, scheme, signature)) in cases.iter().enumerate() {
            check_verdict(&engine, *scheme, case, signature, index % 8 == 0);
        }
    }
}

#[test]
fn sm2_decrypts_both_layouts() {
    let layouts = [
        ("ciphertext_c1c3c2", CiphertextFormat::C1c3c2),
        ("ciphertext_der", CiphertextFormat::Der),
    ];
    for engine in tiers() {
        for case in load("sm2_decrypt") {
            let due =
                case.valid().then(|| case.bytes("plaintext")).ok_or(Status::InvalidCiphertext);
            for (field, format) in layouts {
                let batch = Batch::decrypt(Scheme::Sm2, own_key(&case, 32), one(case.bytes(field)));
                let results = engine.run(batch.ciphertext_format(format)).unwrap();
                assert_eq!(results.item(0).map(Vec::from), due, "{case}");
                assert_eq!(results.values().as_bytes(), due.clone().unwrap_or_default());
            }
        }
    }
}

/// A signature of each digest is valid for its message only if the tier finds that digest.
#[test]
fn sm3() {
    let (cases, key) = (load("sm3"), key());
    let column = |field| cases.iter().map(|case| case.bytes(field)).collect::<Column>();
    let sign = Batch::sign(SCHEME, &key, Inputs::digests(Hash::Sm3, column("digest")));
    let signatures = on_cpu().run(sign).unwrap().values().clone();
    let messages = Inputs::messages(Hash::Sm3, column("message"));
    for engine in tiers() {
        let batch = Batch::verify(SCHEME, &key, messages.clone(), signatures.clone());
        assert!(engine.run(batch).unwrap().all_ok());
    }
}

#[test]
fn bip340_verifies_and_derives_keys() {
    let (verifying, signing) = (load("bip340_verify"), load("bip340_sign"));
    let column = |cases: &[Case], field| cases.iter().map(|it| it.bytes(field)).collect::<Column>();
    for engine in tiers() {
        for cases in [&verifying, &signing] {
            let keys = Keys::per_item(column(cases, "public_key"));
            let messages = Inputs::messages(Hash::None, column(cases, "message"));
            let batch = Batch::verify(Scheme::Bip340, keys, messages, column(cases, "signature"));
            for (case, verdict) in cases.iter().zip(engine.run(batch).unwrap().iter()) {
                assert_eq!(verdict.is_ok(), !case.has("valid") || case.valid(), "{case}");
            }
        }
        let keys = engine.run(Batch::public_keys(Scheme::Bip340, column(&signing, "private_key")));
        assert!(keys.unwrap().values().iter().eq(column(&signing, "public_key").iter()));
    }
}

#[test]
fn ethereum_senders_are_recovered() {
    let cases = load("ethereum_recover");
    let signature = |case: &Case| [case.signature(32), vec![case.number("recovery_id")]].concat();
    let digests: Column = cases.iter().map(|case| case.bytes("digest")).collect();
    let signatures: Column = cases.iter().map(signature).collect();
    let batch =
        Batch::recover(Scheme::EcdsaSecp256k1, Inputs::digests(Hash::None, digests), signatures);
    for engine in tiers() {
        for (case, key) in cases.iter().zip(engine.run(batch.clone()).unwrap().iter()) {
            let found = key.ok().map(|key| (key.to_vec(), ethereum_address(key).unwrap().to_vec()));
            let due = case.valid().then(|| (case.bytes("public_key"), case.bytes("sender")));
            assert_eq!(found, due, "{case}");
        }
    }
}
