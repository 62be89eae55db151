//! The checks of ML-DSA and ML-KEM.

use warpseal_core::lattice::ParameterSet;
use warpseal_core::{
    Batch, Column, Hash, Inputs, Keys, Kind, Operation, PrivateKey, Scheme, Status,
    split_encapsulation,
};

use super::family::{Capacity, Register, Tests};
use super::trial::{Due, Run, Trial, bytes, kind, on_cpu, one, signs};
use crate::failure::Failure;

/// For the seed 0, 1, 2 and so on: how the SHA-256 begins of the public key, and of the deterministic
/// signature of "abc" in the context "context", or of the secret of the ciphertext 0, 1, 2 and so on.
/// OpenSSL computed them.
const KNOWN: [(Scheme, [u128; 2]); 6] = [
    (Scheme::MlDsa44, [0x9f107644c1084526af3bc8098680b054, 0x9f876dbe2215ca4432654ffa6e90c193]),
    (Scheme::MlDsa65, [0xd666806e11cee19a7c989f7445f90dd4, 0x43c3ce52969c58c1ffc701b3ec9800d2]),
    (Scheme::MlDsa87, [0x91dc389cfaa01470b7f66eee45a4ae90, 0xbe56fabe1402c2e69fa0ed99552885ad]),
    (Scheme::MlKem512, [0x3ae268dccc5456ac0d0f9b39257dc48f, 0xa2b796ef6cc26d6c4bb55af8f70becba]),
    (Scheme::MlKem768, [0x0b7934c83125c788995e2ba6bd761e33, 0x95bf11181995e723a54818ed0d7fe9cb]),
    (Scheme::MlKem1024, [0xc7b8fa0aa471d5ae18922d6ccad5b31e, 0x75e21b045b0169f9c11c1ec5cea56b70]),
];

/// How many results of a batch the CPU confirms.
const SAMPLE: usize = 100;

pub(super) struct Lattice;

impl Tests for Lattice {
    fn short(&self, scheme: Scheme, run: &mut Run<'_>) -> Result<(), Failure> {
        known_answers(scheme, run).and_then(|()| round_trip(scheme, run, 1, 3))
    }

    fn full(
        &self,
        scheme: Scheme,
        run: &mut Run<'_>,
        _: &mut Register<'_>,
        passed: &mut dyn FnMut(&str),
    ) -> Result<(), Failure> {
        known_answers(scheme, run)?;
        passed("2 known answers");
        passed(&format!("{} constructed cases", spoilt(scheme)?.check(run)?));
        round_trip(scheme, run, 1, 5).and_then(|()| round_trip(scheme, run, 9, 33))?;
        passed("random batches of 5 and 33 items, under one key and under nine");
        Ok(())
    }

    fn large(
        &self,
        scheme: Scheme,
        run: &mut Run<'_>,
        capacity: &Capacity<'_>,
    ) -> Result<String, Failure> {
        let capacities = scheme.operations().iter().map(|it| capacity(Kind::new(scheme, *it)));
        let items = capacities.max().unwrap_or_default() + 1;
        round_trip(scheme, run, 3, items)?;
        Ok(format!("random batches of {items} items"))
    }

    fn lone_items(&self, scheme: Scheme) -> Result<Vec<(Kind, Batch)>, Failure> {
        let key = PrivateKey::generate(scheme.key_type())?;
        let first = opening(scheme, Keys::repeated(key.clone(), 1), 1);
        let second = closing(scheme, Keys::from(&key), operands(scheme, on_cpu(&first)?.values()));
        [first, second].into_iter().map(|batch| Ok((kind(&batch)?, batch))).collect()
    }
}

fn set(scheme: Scheme) -> &'static ParameterSet {
    scheme.parameter_set().expect("the scheme is of this family")
}

/// Of lengths around the end of SHAKE's first block.
fn messages(items: usize) -> Inputs {
    let message = |item: usize| vec![item as u8; 66 + item % 8];
    Inputs::messages(Hash::None, (0..items).map(message).collect::<Column>())
}

/// Signs or encapsulates.
fn opening(scheme: Scheme, keys: Keys, items: usize) -> Batch {
    if signs(scheme) {
        Batch::sign(scheme, keys, messages(items))
    } else {
        Batch::encapsulate(scheme, keys)
    }
}

/// Verifies or decapsulates.
fn closing(scheme: Scheme, keys: Keys, operands: Column) -> Batch {
    match signs(scheme) {
        true => Batch::verify(scheme, keys, messages(operands.len()), operands),
        false => Batch::decapsulate(scheme, keys, operands),
    }
}

/// The signatures or the ciphertexts among the values of an opening.
fn operands(scheme: Scheme, values: &Column) -> Column {
    values.iter().map(|value| &value[..set(scheme).value_len]).collect()
}

fn known_answers(scheme: Scheme, run: &mut Run<'_>) -> Result<(), Failure> {
    let counting = |len: usize| Vec::from_iter((0..len).map(|byte| byte as u8));
    let seed = counting(set(scheme).seed_len);
    let key = PrivateKey::from_bytes(scheme.key_type(), &seed)?;
    let private = match signs(scheme) {
        true => Batch::sign(scheme, &key, Inputs::messages(Hash::None, one(b"abc")))
            .context("context")
            .deterministic(true),
        false => Batch::decapsulate(scheme, &key, one(&counting(set(scheme).value_len))),
    };
    let due = KNOWN.iter().filter(|(own, _)| *own == scheme).flat_map(|(_, due)| due);
    for (batch, due) in [Batch::public_keys(scheme, one(&seed)), private].into_iter().zip(due) {
        if !Hash::Sha256.digest(run(batch)?.values().as_bytes())?.starts_with(&due.to_be_bytes()) {
            return Err(Failure::WrongResult("a known answer is wrong".into()));
        }
    }
    Ok(())
}

/// A signature or a ciphertext with a bit flipped in each of its parts, or cut short.
fn spoilt(scheme: Scheme) -> Result<Trial, Failure> {
    const ITEMS: usize = 8;
    let (key, len) = (PrivateKey::generate(scheme.key_type())?, set(scheme).value_len);
    let made = on_cpu(&opening(scheme, Keys::repeated(key.clone(), ITEMS), ITEMS))?;
    let mut all = Vec::from_iter(operands(scheme, made.values()).iter().map(<[u8]>::to_vec));
    let places = [0, 31, len / 2, len - set(scheme).rows - 1, len - set(scheme).rows, len - 1];
    all.iter_mut().zip(places).for_each(|(operand, at)| operand[at] ^= 1);
    all[ITEMS - 2].pop();
    let (flipped, short) = match signs(scheme) {
        true => (Status::InvalidSignature, Status::MalformedSignature),
        false => (Status::Ok, Status::InvalidCiphertext),
    };
    let mut due =
        Vec::from_iter(places.map(|at| Due::new(format!("a flip in byte {at}"), flipped)));
    due.extend([Due::new("one byte too few", short), Due::new("a neighbour", Status::Ok)]);
    Ok(Trial { batch: closing(scheme, Keys::from(&key), all.iter().collect()), due })
}

/// Every operation on so many items, under keys that take turns. The public operation gets each
/// item's key raw.
fn round_trip(scheme: Scheme, run: &mut Run<'_>, keys: usize, items: usize) -> Result<(), Failure> {
    let mut check = |batch: Batch, value: &dyn Fn(usize) -> Option<Vec<u8>>| {
        let due = |item| Due { value: value(item), ..Due::new("a random item", Status::Ok) };
        let results =
            Trial { due: (0..items).map(due).collect(), batch }.check_sample(run, SAMPLE)?;
        Ok::<_, Failure>(results.values().clone())
    };
    let seeds = Column::fixed(set(scheme).seed_len, bytes(items * set(scheme).seed_len)?)?;
    let public = check(Batch::public_keys(scheme, seeds.clone()), &|_| None)?;
    let private =
        seeds.iter().take(keys).map(|seed| PrivateKey::from_bytes(scheme.key_type(), seed));
    let indices = Vec::from_iter((0..items).map(|item| (item % keys) as u32));
    let private = Keys::indexed(private.collect::<Result<Vec<_>, _>>()?, indices);
    let public = Keys::per_item(public.iter().take(keys).cycle().take(items).collect::<Column>());

    let (first, second) = if signs(scheme) { (private, public) } else { (public, private) };
    let made = check(opening(scheme, first, items), &|_| None)?;
    let batch = closing(scheme, second, operands(scheme, &made));
    let has_secrets = batch.parts().0.operation == Operation::Decapsulate;
    let secret = |item| made.get(item).map(|value| split_encapsulation(value).1.to_vec());
    check(batch, &|item| secret(item).filter(|_| has_secrets)).map(drop)
}
