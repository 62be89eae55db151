//! Changes the card's memory between the kernels of each operation: it flips a bit, or swaps two
//! items. Whenever that makes a result wrong, the launch must fail its check.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};

use anyhow::{Context, Result, bail, ensure};
use warpseal_core::{
    Batch, Column, Hash, Inputs, Key, KeySet, Kind, Operation, Part, Status, Work,
};
use warpseal_cpu::Instructions;
use warpseal_gpu::injection::{Change, Fault, Role, Target};
use warpseal_gpu::testing::Fixed;
use warpseal_gpu::{Device, Error, Lane, Settings};
use warpseal_leakage::{Case, Lanes, Output, Secrets, Task};

/// The items of a small batch, and the most that are distinct in a large one.
const FEW: usize = 4;
const DISTINCT: usize = 61;

/// A fault can change every nonce of a launch and leave each result right. If the launch is withheld
/// anyway, the CPU looks at no more than this many of them.
const MOST_WITHHELD: usize = 64;

/// What became of the faults in one kind of memory.
#[derive(Default)]
struct Tally {
    injected: usize,
    /// The launch failed its check.
    caught: usize,
    /// Of those, how many had a wrong result to withhold.
    wrong: usize,
}

/// One form of an operation.
struct Job {
    work: Work,
    presigns: bool,
}

struct Campaign {
    random: fastrand::Rng,
    tallies: BTreeMap<&'static str, Tally>,
}

pub fn run(
    open: &dyn Fn(Settings) -> Result<Arc<Device>, Error>,
    cases: &[Case],
    (each, large): (usize, usize),
) -> Result<()> {
    let mut lanes = Lanes::new(|settings| open(Settings { key_table_memory: 1 << 30, ..settings }));
    let mut campaign = Campaign { random: fastrand::Rng::with_seed(18), tallies: BTreeMap::new() };
    for case in
        cases.iter().filter(|it| !matches!(it.task, Task::Calculate(..) | Task::HashToCurve))
    {
        let lane = lanes.of(case)?;
        // A private operation of RSA takes as long as dozens of others.
        let is_slow = case.bits > 0 && case.task != Task::Batch(Operation::Encrypt);
        for job in jobs(case, lane, FEW)? {
            let count = if job.work.kind().is_slow() { each.div_ceil(10) } else { each };
            campaign.try_job(lane, &job, count).with_context(|| case.name.clone())?;
        }
        for job in if large > 0 && !is_slow { jobs(case, lane, DISTINCT)? } else { Vec::new() } {
            let items = lane.limits().capacity(job.kind(lane));
            let job = Job { work: repeated(&job.work, items)?, ..job };
            campaign
                .try_job(lane, &job, large)
                .with_context(|| format!("{}, {items} items", case.name))?;
        }
    }
    let mut all = Tally::default();
    for (name, Tally { injected, caught, wrong }) in &campaign.tallies {
        println!("{name}: {injected} faults, {caught} caught, {wrong} with a wrong result");
        all = Tally {
            injected: all.injected + injected,
            caught: all.caught + caught,
            wrong: all.wrong + wrong,
        };
    }
    let Tally { injected, caught, wrong } = all;
    println!(
        "of {injected} faults, {caught} failed a check, among them all {wrong} that gave a wrong result"
    );
    ensure!(wrong > 0, "no fault had any effect");
    Ok(())
}

/// The case with a key for each item, and under one key; and the public work that goes with those.
fn jobs(case: &Case, lane: &mut Lane, items: usize) -> Result<Vec<Job>> {
    let input = case.input(Secrets::Random(1), items)?;
    let mut works = vec![Work::new(input.work().context("it is a batch")?.to_batch())?];
    if let Some(loaded) =
        case.input_with_loaded_key()?.filter(|_| case.task == Task::Batch(Operation::Sign))
    {
        let key = loaded.work().context("it is a batch")?.keys().shared()[0].clone();
        let has_tables = case.scheme.curve().is_some();
        ensure!(
            lane.device().register(key.public_key())? == has_tables,
            "there is no room for a table"
        );
        works.push(Work::new(Batch::from_parts(
            works[0].to_batch().into_parts().0,
            KeySet::One(key),
        ))?);
    }
    if matches!(case.task, Task::Batch(Operation::Sign) | Task::SignRecoverably) {
        for index in 0..works.len() {
            works.extend(verifications(&works[index], lane)?);
        }
    }
    Ok(works.into_iter().map(|work| Job { work, presigns: case.task == Task::Presign }).collect())
}

/// Verifies and recovers the signatures, of which every second is wrong.
fn verifications(work: &Work, lane: &mut Lane) -> Result<Vec<Work>> {
    let mut signed = Output::on_lane(work, lane)?;
    let (mut signatures, len) = (signed.values.clone(), signed.values.len() / work.len());
    signatures.chunks_mut(len).step_by(2).for_each(|signature| signature[len - 9] ^= 1);
    let derive = |batch| warpseal_cpu::run_batch(batch).map(|keys| keys.values().clone());
    let mut works =
        vec![Work::verification(&signed.part(work), signatures.clone().into(), derive)?];
    if work.kind().recoverable {
        let messages = Inputs::messages(Hash::Sha256, vec![[7; 40]; work.len()]);
        works.push(Work::new(Batch::recover(
            work.scheme(),
            messages,
            Column::fixed(len, signatures)?,
        ))?);
    }
    Ok(works)
}

/// The same items again and again.
fn repeated(work: &Work, items: usize) -> Result<Work> {
    let longer = |column: &Column| {
        column.iter().collect::<Vec<_>>().into_iter().cycle().take(items).collect::<Column>()
    };
    let mut request = work.to_batch().into_parts().0;
    request.inputs = request.inputs.map(|inputs| match inputs.is_hashed() {
        true => Inputs::digests(inputs.hash(), longer(inputs.column())),
        false => Inputs::messages(inputs.hash(), longer(inputs.column())),
    });
    for column in [&mut request.signatures, &mut request.peers, &mut request.texts] {
        *column = column.as_ref().map(longer);
    }
    let keys = match work.keys() {
        KeySet::PerItem(keys) => KeySet::PerItem(longer(keys)),
        shared => shared.clone(),
    };
    Ok(Work::new(Batch::from_parts(request, keys))?)
}

impl Job {
    /// Under keys that have tables, a launch is deeper and has other grids.
    fn kind(&self, lane: &Lane) -> Kind {
        let (keys, kind) = (self.work.keys().shared(), self.work.kind());
        let verifies = kind.operation == Operation::Verify && !keys.is_empty();
        Kind {
            known_keys: verifies && lane.device().knows(keys.iter().map(Key::public_key)),
            ..kind
        }
    }

    /// Its results, whether or not they pass the check, and whether they do. The seed is fixed, so
    /// that few items differ between runs on a curve.
    fn run(&self, lane: &mut Lane) -> Result<(Output, bool)> {
        let (work, (statuses, values)) = (&self.work, self.work.buffers());
        let mut output = Output { statuses, values };
        lane.danger_fix(Fixed::Seed([9; 32]));
        let outcome = if self.presigns {
            let mut entries = vec![0; work.len() * warpseal_cpu::entry_len(work.scheme())];
            let outcome = lane.presign(work.scheme(), &mut [&mut entries]);
            warpseal_cpu::finish_presigned(&mut output.part(work), &entries, Instructions::best());
            outcome
        } else {
            lane.run(self.kind(lane), &mut [output.part(work)])
        };
        match outcome {
            Ok(_) => Ok((output, true)),
            Err(Error::FailedCheck) => Ok((output, false)),
            Err(other) => Err(other.into()),
        }
    }

    /// Whether the CPU refuses one of the first `most` items that differ from the clean run's. It
    /// wants the very bytes of a deterministic signature.
    fn has_wrong_item(&self, clean: &mut Output, output: &mut Output, most: usize) -> bool {
        let (mut clean, mut part): (Part<'_>, Part<'_>) =
            (clean.part(&self.work), output.part(&self.work));
        let differs = |index: &usize| {
            let status = part.statuses[*index];
            status != Lane::REDO
                && (status != clean.statuses[*index] || part.value(*index) != clean.value(*index))
        };
        let different = Vec::from_iter((0..self.work.len()).filter(differs).take(most));
        different.into_iter().any(|index| {
            let status = Status::from_code(part.statuses[index]);
            // The CPU has no private key to open a ciphertext with.
            self.work.operation() == Operation::Encapsulate
                || !warpseal_cpu::confirm(&self.work, index, status, part.value(index))
        })
    }
}

impl Campaign {
    fn try_job(&mut self, lane: &mut Lane, job: &Job, count: usize) -> Result<()> {
        let (mut clean, passed) = job.run(lane)?;
        ensure!(passed, "a launch without a fault failed its check");
        for round in 0..count {
            let (mut random, (tell, told)) = (self.random.fork(), mpsc::channel());
            lane.danger_inject(move |kernels, items, targets| {
                let fault = choose(&mut random, items, kernels, targets);
                let _ = tell.send(fault.clone());
                fault
            });
            lane.special_kernels().are_off = round % 2 == 1;
            let (mut output, passed) = job.run(lane)?;
            let fault = told.try_recv().context("no fault was injected")?;
            let most = if passed { usize::MAX } else { MOST_WITHHELD };
            let is_wrong = job.has_wrong_item(&mut clean, &mut output, most);
            if is_wrong && passed {
                bail!("{} released a wrong result after {fault:?}", job.work.operation());
            }
            let name = if fault.1.len() > 1 { "several planes" } else { fault.1[0].0.name };
            let tally = self.tallies.entry(name).or_default();
            tally.injected += 1;
            tally.caught += usize::from(!passed);
            tally.wrong += usize::from(is_wrong);
        }
        Ok(())
    }
}

/// A flip in one buffer, a swap in one, or a swap in a run of planes, before any kernel or after all.
/// A launch may have fewer `items` than its batch, if that has many keys.
fn choose(random: &mut fastrand::Rng, items: usize, kernels: usize, targets: &[Target]) -> Fault {
    let (first, before) = (random.usize(..items), random.usize(..=kernels));
    if items == 1 {
        let flippable = Vec::from_iter(targets.iter().filter(|it| it.role != Role::Indices));
        let target = *flippable[random.usize(..flippable.len())];
        return (before, vec![(target, Change::Flip(random.usize(..8 * target.len)))]);
    }
    let swap = Change::Swap(first, (first + random.usize(1..items)) % items);
    let at = random.usize(..targets.len());
    let has_items = |it: &Target| it.role != Role::Table && it.len.is_multiple_of(items);
    let changes = match (targets[at], random.u8(..4)) {
        (target, 0) if target.role == Role::Plane && has_items(&target) => {
            let planes = targets[at..].iter().filter(|it| it.role == Role::Plane && has_items(it));
            planes.take(random.usize(2..12)).map(|plane| (*plane, swap)).collect()
        }
        (target, kind) if target.role == Role::Indices || kind == 1 && has_items(&target) => {
            vec![(target, swap)]
        }
        (target, _) => vec![(target, Change::Flip(random.usize(..8 * target.len)))],
    };
    (before, changes)
}
