//! Runs every kernel on a small batch: the cases with secrets, and the public work that goes with
//! them. The CPU confirms the results.

use anyhow::{Context, Result, ensure};
use warpseal_core::arithmetic::{Calculation, Element, Group};
use warpseal_core::{
    Batch, Column, Ed25519Rule, Hash, Inputs, Key, KeySet, Operation, Scheme, Work,
};
use warpseal_gpu::arithmetic::Vector;
use warpseal_gpu::observer::Stopwatch;
use warpseal_gpu::testing_secrets::{Recorder, Script};
use warpseal_gpu::{Device, Lane, Settings};
use warpseal_leakage::{Case, Lanes, Output, Secrets, Task};

use crate::{print_reached, record};

pub fn run(device: &Device, cases: &[Case], items: usize) -> Result<()> {
    let recorder = Recorder::default();
    let with_tables = |settings| Settings { key_table_memory: usize::MAX, ..settings };
    let mut lanes = Lanes::new(|settings| Ok(recorder.open(device, with_tables(settings), false)));
    for case in cases {
        let lane = lanes.of(case)?;
        record(&recorder, case, || sweep(case, lane, items)).with_context(|| case.name.clone())?;
    }
    // Opening a stopwatch times a wait.
    let recorded = recorder.open(device, Settings::default(), true);
    let open = || Stopwatch::default().open(&recorded, Settings::default());
    let (opened, launches) = recorder.record(Script::default(), open);
    print_reached(&launches);
    Ok(opened.map(drop)?)
}

fn sweep(case: &Case, lane: &mut Lane, items: usize) -> Result<()> {
    let items = if case.scheme.curve().is_none() { items.min(5) } else { items };
    let input = case.input(Secrets::Extremes, items)?;
    let mut output = input.run(lane)?;
    input.confirm(&mut output)?;
    match (case.task, input.work()) {
        (Task::Calculate(group, Calculation::MultiplyBase, method), _) => {
            let mut public = case.clone();
            public.task = Task::Calculate(group, Calculation::MultiplyBaseVartime, method);
            ensure!(public.input(Secrets::Extremes, items)?.run(lane)? == output, "a wrong point");
            load_points(lane, group, output.values)
        }
        (Task::SignRecoverably, Some(work)) => {
            verify(lane, work, &mut output)?;
            let signatures = Column::fixed(65, output.values)?;
            check(lane, Batch::recover(case.scheme, messages(Hash::Sha256, items), signatures))
        }
        (Task::Batch(Operation::Sign), Some(work)) => {
            verify(lane, work, &mut output)?;
            let Some(loaded) = case.input_with_loaded_key()? else { return Ok(()) };
            let work = loaded.work().context("it is a batch")?;
            let key = work.keys().shared()[0].public_key();
            let has_tables = case.scheme.curve().is_some();
            ensure!(lane.device().register(key)? == has_tables, "there is no room for a table");
            let mut output = loaded.run(lane)?;
            verify(lane, work, &mut output)
        }
        _ => Ok(()),
    }
}

/// Verifies the signatures as they are, and then under each other hash or rule that has a kernel.
fn verify(lane: &mut Lane, work: &Work, signed: &mut Output) -> Result<()> {
    let (scheme, items) = (work.scheme(), work.len());
    let derive = |batch| warpseal_cpu::run_batch(batch).map(|keys| keys.values().clone());
    let signatures = signed.values.clone().into();
    let verification = Work::verification(&signed.part(work), signatures, derive)?;
    let verdicts = Output::on_lane(&verification, lane)?;
    ensure!(verdicts.statuses == vec![0; items], "a signature is not valid");

    use Hash::{Sha1, Sha3_224, Sha3_256, Sha3_384, Sha3_512, Sha224, Sha384, Sha512, Sm3};
    let hashes: &[Hash] = match scheme {
        Scheme::RsaPss => &[Sha1, Sha224, Sha384, Sha512, Sha3_224, Sha3_256, Sha3_384, Sha3_512],
        Scheme::EcdsaP256 => &[Sm3, Sha3_224, Sha3_256, Sha3_384, Sha3_512],
        _ => &[],
    };
    let KeySet::One(Key::Private(key)) = work.keys() else { return Ok(()) };
    let signatures = Column::fixed(signed.values.len() / items, signed.values.clone())?;
    let batch = |hash| Batch::verify(scheme, key, messages(hash, items), signatures.clone());
    hashes.iter().try_for_each(|hash| check(lane, batch(*hash)))?;
    if scheme == Scheme::Ed25519 {
        check(lane, batch(Hash::None).ed25519_rule(Ed25519Rule::Cofactorless))?;
    }
    Ok(())
}

fn load_points(lane: &mut Lane, group: Group, points: Vec<u8>) -> Result<()> {
    let points = Column::fixed(Element::Point.value_len(group), points)?;
    let (items, last) = (points.len(), points.len() - 1);
    let vector = Vector::new(lane.device(), group, Element::Point, items)?;
    let same = vector.load(lane, 0..items, (&points, None), last, |it| it.ok() == points.get(last));
    same?.then_some(()).context("a point was loaded wrongly")
}

fn messages(hash: Hash, items: usize) -> Inputs {
    Inputs::messages(hash, vec![[7; 100]; items])
}

fn check(lane: &mut Lane, batch: Batch) -> Result<()> {
    let work = Work::new(batch)?;
    Output::on_lane(&work, lane)?.confirm(&work)
}
