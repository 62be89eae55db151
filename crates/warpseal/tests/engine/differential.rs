//! Both tiers give the same status and value for mutated signatures, keys and ciphertexts.
//! `WARPSEAL_CASES` sets how many there are in all; a real card takes ten million in minutes.
//! `WARPSEAL_SCHEMES` keeps the schemes whose names contain it.

mod mutation;
mod round;
mod together;

use std::io::Write;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use warpseal::{
    Batch, Engine, Inputs, KeyType, Operation, Results, Scheme, SignatureFormat, Status,
};

use self::round::{RSA_SIZES, Subject};
use crate::{emulating, on_cpu, on_gpu};

const USUAL_CASES: usize = 2000;

/// The items of a round of weight 1. So rounds take about equally long, and spread well over threads.
const ROUND: usize = 128;

#[derive(Default)]
struct Tally {
    cases: usize,
    accepted: usize,
    on_cpu: Duration,
}

#[test]
fn the_tiers_agree_on_mutated_inputs() {
    let asked = std::env::var("WARPSEAL_CASES").ok().map(|cases| cases.parse().unwrap());
    let (real, cpu) = (Engine::new(on_gpu()).map_err(warpseal_testkit::skip_gpu), on_cpu());
    let is_real = real.is_ok();
    let gpu = real.unwrap_or_else(|()| emulating(on_gpu()).0);
    // The emulated device would take long to make the valid items.
    let maker = if is_real { &gpu } else { &cpu };

    let subjects = subjects();
    let rounds = Mutex::new(rounds(&subjects, asked.unwrap_or(USUAL_CASES)).into_iter().zip(0..));
    let tallies = Mutex::new(Vec::from_iter(subjects.iter().map(|_| Tally::default())));
    let work = || {
        let next = || rounds.lock().unwrap().next();
        while let Some(((subject, items), seed)) = next() {
            let batch = subjects[subject].batch(items, seed, maker);
            let (start, due) = (Instant::now(), warpseal_cpu::run_batch(batch.clone()).unwrap());
            let on_cpu = start.elapsed();
            assert_same(&batch, &due, &gpu.run(batch.clone()).unwrap());
            let tally = &mut tallies.lock().unwrap()[subject];
            tally.cases += items;
            tally.accepted += due.statuses().filter(|status| *status == Status::Ok).count();
            tally.on_cpu += on_cpu;
        }
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));

    let tallies = tallies.into_inner().unwrap();
    if asked.is_some() {
        report(&subjects, &tallies);
    }
    for (subject, Tally { cases, accepted, .. }) in subjects.iter().zip(&tallies) {
        assert!(0 < *accepted && accepted < cases, "{subject} tests only one outcome");
    }
}

fn subjects() -> Vec<Subject> {
    use SignatureFormat::{Der, Fixed, Recoverable};
    let mut subjects = Vec::new();
    let only = std::env::var("WARPSEAL_SCHEMES").unwrap_or_default();
    for &scheme in Scheme::ALL.iter().filter(|it| it.name().contains(&only) && !it.is_symmetric()) {
        let key_types = match scheme.key_type().is_rsa() {
            true => RSA_SIZES.to_vec(),
            false => vec![scheme.key_type()],
        };
        for (operation, format) in [
            (Operation::Agree, Fixed),
            (Operation::Verify, Fixed),
            (Operation::Verify, Der),
            (Operation::Verify, Recoverable),
            (Operation::Recover, Recoverable),
            (Operation::Decrypt, Fixed),
            (Operation::Encapsulate, Fixed),
            (Operation::Decapsulate, Fixed),
        ] {
            let has_format = match format {
                Der => scheme.row().has_der,
                Recoverable => scheme.offers(Operation::Recover),
                _ => true,
            };
            if scheme.offers(operation) && has_format {
                let subject = |&key_type| Subject { scheme, key_type, operation, format };
                subjects.extend(key_types.iter().map(subject));
            }
        }
    }
    subjects
}

/// What the CPU is slow at gets fewer of the cases.
fn weight(Subject { key_type, operation, scheme, .. }: &Subject) -> usize {
    use KeyType::{Ed25519, P256, P384, Rsa2048, Rsa3072, Secp256k1, X25519};
    match (key_type, operation) {
        (Rsa2048, Operation::Decrypt) => 4,
        (_, Operation::Decrypt) if scheme.key_type().is_rsa() => 1,
        (P256 | Secp256k1 | Ed25519 | X25519 | Rsa2048, _) => 64,
        (P384 | Rsa3072, _) => 16,
        (KeyType::P521, _) => 4,
        _ => 8,
    }
}

/// The subject and the items of each round. However few cases are asked for, a subject has enough to
/// meet both outcomes.
fn rounds(subjects: &[Subject], cases: usize) -> Vec<(usize, usize)> {
    let (total, mut rounds) = (subjects.iter().map(weight).sum(), Vec::new());
    for (index, subject) in subjects.iter().enumerate() {
        let row = subject.key_type.row();
        let least = if row.is_slow {
            16
        } else if row.is_bulky {
            64
        } else {
            100
        };
        let items = (cases * weight(subject)).div_ceil(total).max(least);
        let longest = ROUND * weight(subject);
        rounds.extend((0..items).step_by(longest).map(|done| (index, longest.min(items - done))));
    }
    rounds
}

/// The harness does not capture this.
fn report(subjects: &[Subject], tallies: &[Tally]) {
    let mut text = format!("\n{:44}{:>10}{:>10}{:>14}\n", "", "cases", "accepted", "CPU µs each");
    for (subject, Tally { cases, accepted, on_cpu }) in subjects.iter().zip(tallies) {
        let (name, each) = (subject.to_string(), on_cpu.as_micros() / *cases as u128);
        text += &format!("{name:44}{cases:>10}{accepted:>10}{each:>14}\n");
    }
    let sum = |count: fn(&Tally) -> usize| tallies.iter().map(count).sum::<usize>();
    let (cases, accepted) = (sum(|it| it.cases), sum(|it| it.accepted));
    text += &format!("{:44}{cases:>10}{accepted:>10}\n", "the tiers agree on");
    std::io::stderr().write_all(text.as_bytes()).unwrap();
}

fn assert_same(batch: &Batch, due: &Results, found: &Results) {
    let (request, keys) = batch.parts();
    let (scheme, operation) = (request.scheme, request.operation);
    assert_eq!((due.len(), found.len()), (batch.len(), batch.len()));
    let differ = |(due, found): (Result<&[u8], _>, Result<&[u8], _>)| match operation {
        Operation::Encapsulate => due.err() != found.err(),
        _ => due != found,
    };
    let Some(index) = due.iter().zip(found.iter()).position(differ) else {
        return;
    };
    let own_keys = if let warpseal_core::KeySet::PerItem(keys) = keys { Some(keys) } else { None };
    let (signatures, peers, texts) = (&request.signatures, &request.peers, &request.texts);
    let inputs = request.inputs.as_ref().map(Inputs::column);
    let columns = [own_keys, inputs, signatures.as_ref(), peers.as_ref(), texts.as_ref()];
    let item = columns.map(|column| column.and_then(|it| it.get(index)).map(hex::encode));
    let shared = keys.shared().first().and_then(|key| key.private_key());
    let shared = shared.map(|key| hex::encode(key.danger_secret_bytes()));
    let (due, found) = (due.item(index), found.item(index));
    panic!(
        "{scheme} {operation} of {item:?} {shared:?}: the libraries give {due:?}, not {found:?}"
    );
}
