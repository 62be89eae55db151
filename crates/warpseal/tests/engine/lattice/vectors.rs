//! NIST's vectors, and the key files of the LAMPS drafts.

use std::sync::Arc;

use warpseal::{Batch, Column, Hash, Inputs, Key, Keys, PrivateKey, PublicKey, Scheme, Status};
use warpseal_core::{Part, Work};
use warpseal_gpu::testing::{Emulation, Fixed};
use warpseal_gpu::{Device, Lane, Settings};
use warpseal_testkit::vectors::{Case, load};

use super::{DSA, KEM, column};
use crate::tiers;

/// The cases of each set that has some.
fn by_set(name: &str, wanted: impl Fn(&Case) -> bool) -> Vec<(Scheme, Vec<Case>)> {
    let of = |scheme: Scheme| {
        let is_own = |case: &Case| case.text("parameter_set") == scheme.name() && wanted(case);
        (scheme, Vec::from_iter(load(name).into_iter().filter(is_own)))
    };
    DSA.into_iter().chain(KEM).map(of).filter(|(_, cases)| !cases.is_empty()).collect()
}

fn field(cases: &[Case], name: &str) -> Column {
    column(cases.iter().map(|case| case.bytes(name)))
}

fn private_keys(cases: &[Case]) -> Keys {
    let key = |case: &Case| case.bytes(if case.has("seed") { "seed" } else { "expanded_key" });
    Keys::per_item(column(cases.iter().map(key)))
}

/// The batch of the cases' mu, or of their messages and contexts.
fn in_mode(is_pure: bool, cases: &[Case], make: impl FnOnce(Inputs) -> Batch) -> Batch {
    match is_pure {
        true => make(Inputs::messages(Hash::None, field(cases, "message")))
            .contexts(field(cases, "context")),
        false => make(Inputs::digests(Hash::None, field(cases, "mu"))),
    }
}

/// The values of a batch with the given randomness: on the CPU, and on each device.
fn with_randomness(batch: Batch, randomness: &Column) -> Vec<Vec<u8>> {
    let work = &Work::new(batch).unwrap();
    let (mut statuses, mut values) = work.buffers();
    Part { work, start: 0, statuses: &mut statuses, values: &mut values }.fill(|index, value| {
        let own = randomness.get(index).unwrap().try_into().unwrap();
        warpseal_cpu::danger_with_randomness((work, index), own, value)
    });
    let real = Device::list()
        .into_iter()
        .flatten()
        .map(|it| Device::open(&it, Settings::default()).unwrap());
    let on_device = |device| {
        let (mut lane, (mut statuses, mut values)) = (Lane::new(&device).unwrap(), work.buffers());
        lane.danger_fix(Fixed::Nonces(randomness.as_bytes().into()));
        let part = Part { work, start: 0, statuses: &mut statuses, values: &mut values };
        lane.run(work.kind(), &mut [part]).unwrap();
        values
    };
    let emulated = Arc::new(Emulation::default()).open(0, Settings::default());
    real.chain([emulated]).map(on_device).chain([values]).collect()
}

#[test]
fn keys_follow_from_their_seeds() {
    let engines = tiers();
    for (scheme, cases) in
        ["mldsa_keygen", "mlkem_keygen"].into_iter().flat_map(|it| by_set(it, |_| true))
    {
        for case in &cases {
            let key = PrivateKey::from_bytes(scheme.key_type(), &case.bytes("seed")).unwrap();
            assert!(key.danger_expanded() == case.bytes("expanded_key"), "{case}");
        }
        for (engine, form) in engines.iter().flat_map(|it| [(it, "seed"), (it, "expanded_key")]) {
            let found = engine.run(Batch::public_keys(scheme, field(&cases, form))).unwrap();
            assert!(
                found.values().iter().eq(field(&cases, "public_key").iter()),
                "{scheme} {form}"
            );
        }
    }
}

#[test]
fn signatures_have_the_published_bytes() {
    let engines = tiers();
    for (is_pure, is_deterministic) in [(false, false), (false, true), (true, false), (true, true)]
    {
        let wanted = |case: &Case| {
            (case.text("mode") == "pure") == is_pure
                && case.flag("deterministic") == is_deterministic
        };
        for (scheme, cases) in by_set("mldsa_sign", wanted) {
            let batch =
                in_mode(is_pure, &cases, |it| Batch::sign(scheme, private_keys(&cases), it));
            let on = |engine: &warpseal::Engine| {
                engine.run(batch.clone().deterministic(true)).unwrap().values().as_bytes().to_vec()
            };
            let all = match is_deterministic {
                true => engines.iter().map(on).collect(),
                false => with_randomness(batch.clone(), &field(&cases, "rnd")),
            };
            for found in all {
                assert!(
                    found == field(&cases, "signature").as_bytes(),
                    "{scheme}, pure: {is_pure}"
                );
            }
        }
    }
}

#[test]
fn verdicts_are_the_published_ones() {
    let engines = tiers();
    for (name, is_pure) in
        ["mldsa_verify", "mldsa_sign"].into_iter().flat_map(|it| [(it, false), (it, true)])
    {
        for (scheme, cases) in by_set(name, |case| !is_pure || case.text("mode") == "pure") {
            let (keys, signatures) =
                (Keys::per_item(field(&cases, "public_key")), field(&cases, "signature"));
            let batch = in_mode(is_pure, &cases, |it| Batch::verify(scheme, keys, it, signatures));
            for engine in &engines {
                for (case, status) in
                    cases.iter().zip(engine.run(batch.clone()).unwrap().statuses())
                {
                    let is_valid = !case.has("valid") || case.valid();
                    assert_eq!(
                        status,
                        if is_valid { Status::Ok } else { Status::InvalidSignature },
                        "{case}"
                    );
                }
            }
        }
    }
}

#[test]
fn encapsulations_have_the_published_bytes() {
    for (scheme, cases) in by_set("mlkem_encapsulate", |_| true) {
        let batch = Batch::encapsulate(scheme, Keys::per_item(field(&cases, "public_key")));
        let due = cases.iter().flat_map(|it| [it.bytes("ciphertext"), it.bytes("shared_secret")]);
        let due = column(due);
        for found in with_randomness(batch, &field(&cases, "m")) {
            assert!(found == due.as_bytes(), "{scheme}");
        }
    }
}

#[test]
fn decapsulation_gives_the_secret_or_the_rejection_value() {
    let engines = tiers();
    for (scheme, cases) in by_set("mlkem_decapsulate", |_| true) {
        for (engine, form) in engines.iter().flat_map(|it| [(it, "seed"), (it, "expanded_key")]) {
            let batch = Batch::decapsulate(
                scheme,
                Keys::per_item(field(&cases, form)),
                field(&cases, "ciphertext"),
            );
            let found = engine.run(batch).unwrap();
            assert!(
                found.iter().eq(field(&cases, "shared_secret").iter().map(Ok)),
                "{scheme} {form}"
            );
        }
    }
}

#[test]
fn a_key_that_fails_its_check_fails_alone() {
    let engines = tiers();
    for (form, failure) in
        [("public_key", Status::InvalidPublicKey), ("expanded_key", Status::InvalidPrivateKey)]
    {
        for (scheme, cases) in by_set("mlkem_key_check", |case| case.has(form)) {
            let keys = Keys::per_item(field(&cases, form));
            let ciphertexts =
                column(vec![vec![1; scheme.parameter_set().unwrap().value_len]; cases.len()]);
            let batch = match form {
                "public_key" => Batch::encapsulate(scheme, keys),
                _ => Batch::decapsulate(scheme, keys, ciphertexts),
            };
            for engine in &engines {
                let due = cases.iter().map(|case| if case.valid() { Status::Ok } else { failure });
                assert!(engine.run(batch.clone()).unwrap().statuses().eq(due), "{scheme} {form}");
            }
        }
    }
}

#[test]
fn key_files_are_read_in_each_form_and_written_as_seeds() {
    for (scheme, cases) in
        ["mldsa_key_formats", "mlkem_key_formats"].into_iter().flat_map(|it| by_set(it, |_| true))
    {
        for case in &cases {
            let der = case.bytes("private_key_pkcs8");
            let raw = PrivateKey::from_bytes(scheme.key_type(), &der);
            assert_eq!([Key::parse(&der).is_ok(), raw.is_ok()], [case.valid(); 2], "{case}");
            let Ok(key) = raw else { continue };
            assert!(key.public_key().to_der() == case.bytes("public_key_spki"), "{case}");
            assert_eq!(*key.to_pkcs8_der() == der, case.text("form") != "both", "{case}");
            assert!(
                case.text("form") == "expanded" || key.danger_secret_bytes() == case.bytes("seed")
            );
            if case.has("certificate") {
                assert_eq!(
                    &PublicKey::parse(&case.bytes("certificate")).unwrap(),
                    key.public_key()
                );
            }
        }
    }
}
