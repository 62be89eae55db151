//! The CPU tier's batched arithmetic gives the libraries' statuses and bytes, with each set of
//! instructions. Here `WARPSEAL_CASES` is the number for each scheme.

use std::io::Write;

use num_bigint::BigUint;
use warpseal::arithmetic::Group;
use warpseal::{
    Backend, Batch, Column, Config, Engine, Hash, Inputs, Keys, Operation, PrivateKey, Results,
    Scheme, SignatureFormat, Status, Tier,
};
use warpseal_core::arithmetic::{Calculation, Element};
use warpseal_core::{Algorithm, Part, Work};
use warpseal_cpu::{Batcher, Instructions, arithmetic as library, run_batch};

use super::mutation::Mutator;
use super::round::{Subject, raw_keys};
use super::{assert_same, subjects};
use crate::on_cpu;

/// It is no multiple of eight.
const USUAL_ROUND: usize = 43;
const LONG_ROUND: usize = 1003;

fn instructions() -> Vec<Instructions> {
    let mut all = vec![Instructions::Portable, Instructions::best()];
    all.dedup();
    if all.len() == 1 {
        warpseal_testkit::skip("AVX-512 IFMA itself: the processor lacks it, and its model runs");
    }
    all.extend(std::env::var_os("WARPSEAL_CASES").is_none().then_some(Instructions::Model));
    all
}

/// Runs a batch as two parts. Most of its items must have gone past the libraries.
fn run(batcher: &Batcher, batch: &Batch) -> Results {
    let work = &Work::new(batch.clone()).unwrap();
    let (mut statuses, mut values) = work.buffers();
    values.fill(0xee);
    let (first, second) = statuses.split_at_mut(2);
    let (early, late) = values.split_at_mut(work.values_len(0..2));
    let parts = [(0, first, early), (2, second, late)];
    let settled = batcher.run(&mut parts.map(|(start, statuses, values)| Part {
        work,
        start,
        statuses,
        values,
    }));
    let passed = statuses.iter().filter(|code| **code == 0).count();
    assert!(4 * settled >= 3 * passed, "{settled} of {passed} in {batch:?}");
    work.results(statuses.into(), values.into(), Tier::Cpu)
}

/// Gives `check` the size and the seed of each round, until this `share` of the cases that were
/// asked for is reached. Returns their number.
fn rounds(share: usize, check: impl Fn(usize, u64) + Sync) -> usize {
    let asked = std::env::var("WARPSEAL_CASES").ok().map(|it| it.parse::<usize>().unwrap());
    let (items, count) =
        asked.map_or((USUAL_ROUND, 1), |it| (LONG_ROUND, it.div_ceil(share * LONG_ROUND)));
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(count);
    let work = |first| (first..count).step_by(threads).for_each(|seed| check(items, seed as u64));
    std::thread::scope(|scope| {
        (0..threads).for_each(|first| drop(scope.spawn(move || work(first))))
    });
    items * count
}

fn is_batched(scheme: Scheme) -> bool {
    scheme.curve().is_some() && scheme.algorithm() != Algorithm::X25519
}

/// Signatures by three keys that the items share, most of them spoilt.
fn with_shared_keys(subject: &Subject, items: usize, seed: u64, maker: &Engine) -> Batch {
    let Subject { scheme, key_type, format, .. } = *subject;
    let mut random = fastrand::Rng::with_seed(seed);
    let raw = raw_keys(scheme, 3, &mut random);
    let keys = raw.iter().map(|raw| PrivateKey::from_bytes(key_type, raw).unwrap());
    let keys = Keys::indexed(keys, Vec::from_iter((0..items).map(|_| random.u32(..3))));
    let inputs =
        Inputs::messages(scheme.default_hash(), Vec::from_iter((0..items).map(usize::to_le_bytes)));
    let complete = |batch: Batch| with_context(batch.signature_format(format));
    let signed = maker.run(complete(Batch::sign(scheme, keys.clone(), inputs.clone()))).unwrap();
    let signatures =
        Mutator { key_type, rsa_key: None, random }.values(signed.values(), Operation::Verify);
    complete(Batch::verify(scheme, keys, inputs, signatures))
}

fn with_context(batch: Batch) -> Batch {
    if batch.parts().0.scheme == Scheme::Ed25519ctx { batch.context("context") } else { batch }
}

#[test]
fn mutated_items_get_the_libraries_results() {
    let (batchers, maker) =
        (Vec::from_iter(instructions().into_iter().map(Batcher::eager)), on_cpu());
    let subjects = Vec::from_iter(subjects().into_iter().filter(|it| is_batched(it.scheme)));
    for subject in &subjects {
        let share = subjects.iter().filter(|other| other.scheme == subject.scheme).count();
        let verifies = subject.operation == Operation::Verify;
        let cases = rounds(share << usize::from(verifies), |items, seed| {
            let shared = verifies.then(|| with_shared_keys(subject, items, seed, &maker));
            for batch in [subject.batch(items, seed, &maker)].iter().chain(&shared) {
                let due = run_batch(batch.clone()).unwrap();
                assert!(!due.all_ok() && due.statuses().any(|it| it == Status::Ok), "{subject}");
                batchers.iter().for_each(|batcher| assert_same(batch, &due, &run(batcher, batch)));
            }
        });
        if cases > USUAL_ROUND {
            writeln!(std::io::stderr(), "{subject}: {}", cases << usize::from(verifies)).unwrap();
        }
    }
    assert!(warpseal_batched::model_kept_its_bounds());
}

#[test]
fn what_is_made_has_the_libraries_bytes_or_passes_their_check() {
    let batchers = Vec::from_iter(instructions().into_iter().map(Batcher::eager));
    let mut schemes =
        Vec::from_iter(subjects().iter().map(|it| it.scheme).filter(|it| is_batched(*it)));
    schemes.dedup();
    for scheme in schemes {
        rounds(4, |items, seed| {
            for batch in made_batches(scheme, if items == USUAL_ROUND { 19 } else { items }, seed) {
                let (due, work) =
                    (run_batch(batch.clone()).unwrap(), Work::new(batch.clone()).unwrap());
                for found in batchers.iter().map(|batcher| run(batcher, &batch)) {
                    if !work.kind().is_randomized() {
                        assert_same(&batch, &due, &found);
                        continue;
                    }
                    assert_eq!(found.status_codes(), due.status_codes(), "{batch:?}");
                    for (index, value) in found.iter().enumerate() {
                        assert!(
                            value.is_err()
                                || warpseal_cpu::confirm(&work, index, Status::Ok, value.unwrap()),
                            "{batch:?}"
                        );
                    }
                }
            }
        });
    }
}

fn made_batches(scheme: Scheme, items: usize, seed: u64) -> Vec<Batch> {
    let (mut random, key_type) = (fastrand::Rng::with_seed(seed), scheme.key_type());
    let raw = raw_keys(scheme, items, &mut random);
    let key = PrivateKey::from_bytes(key_type, raw.get(0).unwrap()).unwrap();
    let mut digest = |len| Vec::from_iter(std::iter::repeat_with(|| random.u8(..)).take(len));
    let texts: Column = (0..items).map(|at| digest(1 + at % 70)).collect();
    let digests: Column =
        (0..items).map(|at| if at < 2 { vec![255 * at as u8; 64] } else { digest(64) }).collect();
    let spoilt = Mutator { key_type, rsa_key: None, random }.keys(&raw);
    let mut batches = vec![Batch::public_keys(scheme, spoilt.clone())];
    if scheme.offers(Operation::Encrypt) {
        batches.push(Batch::encrypt(scheme, &key, texts.clone()));
    }
    if scheme.offers(Operation::Sign) {
        let messages = Inputs::messages(scheme.default_hash(), texts);
        let format = if scheme.offers(Operation::Recover) {
            SignatureFormat::Recoverable
        } else {
            SignatureFormat::Fixed
        };
        let sign = |keys: Keys, inputs: &Inputs| {
            with_context(Batch::sign(scheme, keys, inputs.clone()).signature_format(format))
        };
        batches.extend([
            sign(Keys::from(&key), &messages),
            sign(Keys::per_item(spoilt.clone()), &messages),
        ]);
        if matches!(scheme.algorithm(), Algorithm::Ecdsa | Algorithm::Bip340) {
            batches.push(sign(Keys::per_item(spoilt), &messages).deterministic(true));
        }
        if scheme.algorithm() == Algorithm::Ecdsa {
            batches.push(
                sign(Keys::from(&key), &Inputs::digests(Hash::Sha512, digests))
                    .deterministic(true)
                    .low_s(true),
            );
        }
    }
    batches
}

#[test]
fn batches_with_shared_keys_and_with_their_own_share_a_pass() {
    for scheme in [Scheme::EcdsaP256, Scheme::Bip340, Scheme::Ed25519] {
        let raw = raw_keys(scheme, 5, &mut fastrand::Rng::with_seed(0));
        let key = |at| PrivateKey::from_bytes(scheme.key_type(), raw.get(at).unwrap()).unwrap();
        let public = run_batch(Batch::public_keys(scheme, raw.clone())).unwrap().values().clone();
        let inputs =
            Inputs::messages(scheme.default_hash(), Vec::from_iter((0..5).map(|at| [at; 32])));
        let signers = [Keys::from(&key(0)), Keys::per_item(raw.clone()), Keys::from(&key(1))];
        let signs = signers.map(|keys| {
            Batch::sign(scheme, keys, inputs.clone()).deterministic(scheme != Scheme::Ed25519)
        });
        let signatures = run_batch(signs[1].clone()).unwrap().values().clone();
        let verifiers = [Keys::from(&key(0)), Keys::per_item(public), Keys::from(&key(1))];
        let verifications =
            verifiers.map(|keys| Batch::verify(scheme, keys, inputs.clone(), signatures.clone()));
        for (batches, instructions) in [signs, verifications]
            .iter()
            .flat_map(|it| instructions().into_iter().map(move |set| (it, set)))
        {
            let works = batches.each_ref().map(|batch| Work::new(batch.clone()).unwrap());
            let mut buffers = works.each_ref().map(Work::buffers);
            let parts = works.iter().zip(&mut buffers).map(|(work, (statuses, values))| Part {
                work,
                start: 0,
                statuses,
                values,
            });
            assert_eq!(Batcher::eager(instructions).run(&mut Vec::from_iter(parts)), 15);
            for ((batch, work), (statuses, values)) in batches.iter().zip(&works).zip(buffers) {
                let found = work.results(statuses.into(), values.into(), Tier::Cpu);
                assert_same(batch, &run_batch(batch.clone()).unwrap(), &found);
            }
        }
    }
}

#[test]
fn equal_items_get_distinct_nonces_within_a_pass_and_across_passes() {
    for scheme in [Scheme::EcdsaP256, Scheme::Sm2, Scheme::EckcdsaP224, Scheme::Bip340] {
        let key = PrivateKey::generate(scheme.key_type()).unwrap();
        let batch =
            Batch::sign(scheme, &key, Inputs::messages(scheme.default_hash(), vec![[7; 32]; 300]));
        let batcher = Batcher::new(Instructions::best());
        let results = [(); 2].map(|()| run(&batcher, &batch));
        let starts = results.iter().flat_map(|it| it.values().iter().map(|value| &value[..16]));
        assert_eq!(starts.collect::<std::collections::HashSet<_>>().len(), 600);
    }
}

/// Zero, the ends of the range, and every scalar whose last addition meets an equal point.
fn edge_scalars(group: Group) -> Vec<Vec<u8>> {
    let curve = group.curve();
    let n = BigUint::from_bytes_be(curve.order);
    let top = BigUint::from(2_u8) << ((n.bits() - 1) / 6 * 6);
    let mut scalars = Vec::from_iter((0..32_u8).map(BigUint::from));
    scalars.extend((1..64_u8).step_by(2).map(|digit| &top * digit % &n));
    let negatives = Vec::from_iter(scalars.iter().map(|it| (&n - it) % &n));
    let encode = |scalar: &BigUint| {
        let mut bytes = warpseal_testkit::model::bytes(scalar, curve.width);
        if !curve.is_weierstrass() {
            bytes.reverse();
        }
        bytes
    };
    scalars.iter().chain(&negatives).map(encode).collect()
}

#[test]
fn edge_scalars_and_points_give_the_libraries_products() {
    for &group in Group::ALL {
        let (scalars, len) = (edge_scalars(group), Element::Point.value_len(group));
        let by_library = |calculation, operands: &[Result<&[u8], Status>]| {
            let mut value = vec![0; len];
            library::calculate(group, calculation, operands, &mut value).unwrap();
            value
        };
        let multiples = Vec::from_iter(
            scalars.iter().map(|it| by_library(Calculation::MultiplyBase, &[Ok(it)])),
        );
        // Infinity is among them. On Edwards25519, zeros are a point of order 4, which joins some.
        let mut points = multiples.clone();
        points.rotate_left(40);
        points
            .iter_mut()
            .step_by(3)
            .for_each(|it| *it = by_library(Calculation::Add, &[Ok(it), Ok(&vec![0; len])]));
        let operands = |at: usize| [Ok(&scalars[at][..]), Ok(&points[at][..])];
        let products = Vec::from_iter(
            (0..scalars.len()).map(|at| by_library(Calculation::Multiply, &operands(at))),
        );
        for instructions in instructions() {
            for (calculation, due) in
                [(Calculation::MultiplyBase, &multiples), (Calculation::Multiply, &products)]
            {
                let (mut values, mut statuses) =
                    (vec![0xee; scalars.len() * len], vec![0xee; scalars.len()]);
                Batcher::eager(instructions).multiply(
                    (group, calculation),
                    operands,
                    &mut values,
                    &mut statuses,
                );
                let wrong = values.chunks(len).zip(due).position(|(found, due)| found != due);
                assert_eq!(
                    (wrong, statuses),
                    (None, vec![0; due.len()]),
                    "{group} {instructions:?}"
                );
            }
        }
    }
}

/// Its constructed cases have sums that meet equal and opposite points, and an x above the order.
#[test]
fn the_self_test_passes_with_no_item_left_to_a_quicker_library() {
    for instructions in instructions().into_iter().filter(|it| *it != Instructions::Model) {
        let engine =
            Engine::new(Config::default().backend(Backend::Cpu).eager_on_cpu(instructions))
                .unwrap();
        for scheme in [Scheme::EcdsaP256, Scheme::EcdsaSecp256k1, Scheme::Bip340, Scheme::Ed25519] {
            engine.self_test(scheme, |_| ()).unwrap();
        }
    }
}
