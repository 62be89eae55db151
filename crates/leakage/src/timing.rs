//! Whether the cycles of one block on a card, or the time of a batch on the CPU, depend on secrets.
//!
//! Welch's test compares a fixed secret with random ones, and an analysis of variance compares
//! keys, as in sDPF-RSA. All inputs are made beforehand and run in a random order, so that neither
//! the host nor a drift of the card can favour a class. A whole run makes some 300 tests on noise
//! that is not normal, so an alarm counts only if fresh samples raise it again.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use warpseal_cpu::{Batcher, Instructions};
use warpseal_gpu::observer::Stopwatch;
use warpseal_gpu::{Device, DeviceInfo, Settings};

use crate::statistics::{THRESHOLD, Variance, clamp_outliers, mean, welch};
use crate::{Case, Input, Lanes, Secrets};

/// A round has this many samples of the fixed secret, as many of random ones, and one of each key.
const KEYS: usize = 8;
const RANDOM_INPUTS: usize = 16;
const FEWEST_ROUNDS: usize = 4;

/// The groups of samples: these two, and then one for each key.
const FIXED: usize = 0;
const RANDOM: usize = 1;

/// What the samples of one experiment show.
#[derive(Clone, Copy, Debug)]
pub struct Experiment {
    samples: usize,
    cycles: f64,
    /// The cycles that the fixed secret takes more.
    difference: f64,
    t: f64,
    keys: Variance,
}

/// The first experiment, and after an alarm the second.
#[derive(Clone, Copy, Debug)]
pub struct Verdict(Experiment, Option<Experiment>);

/// Times cases on a card for about `patience` each, and tells `report` of each verdict.
pub fn test_card(
    card: &DeviceInfo,
    cases: &[Case],
    patience: Duration,
    report: impl FnMut(&Case, Verdict) -> Result<()>,
) -> Result<()> {
    test(&*Device::open(card, Settings::default())?, cases, patience, report)
}

/// As [`test_card`], on any device.
pub fn test(
    device: &Device,
    cases: &[Case],
    patience: Duration,
    mut report: impl FnMut(&Case, Verdict) -> Result<()>,
) -> Result<()> {
    let stopwatch = Stopwatch::default();
    let mut lanes = Lanes::new(|settings| stopwatch.open(device, settings));
    for case in cases {
        let mut judge_case = || {
            let (lane, inputs) = (lanes.of(case)?, inputs(case)?);
            // This also builds the tables, and loads the kernels.
            inputs[0].confirm(&mut inputs[0].run(lane)?)?;
            judge(patience, &mut fastrand::Rng::new(), |input| {
                stopwatch.take();
                inputs[input].run(lane)?;
                Ok(stopwatch.take() as f64)
            })
        };
        report(case, judge_case().with_context(|| case.name.clone())?)?;
    }
    Ok(())
}

/// As [`test_card`], for those of the cases that the CPU's batched arithmetic takes with these
/// instructions. Its figures are nanoseconds.
pub fn test_cpu(
    instructions: Instructions,
    cases: &[Case],
    patience: Duration,
    mut report: impl FnMut(&Case, Verdict) -> Result<()>,
) -> Result<()> {
    let batcher = Batcher::new(instructions);
    for case in cases.iter().filter(|case| case.scheme.curve().is_some()) {
        let inputs = inputs(case)?;
        let Some(mut output) = inputs[0].run_together(&batcher)? else { continue };
        inputs[0].confirm(&mut output).with_context(|| case.name.clone())?;
        let verdict = judge(patience, &mut fastrand::Rng::new(), |input| {
            // The fixed input runs most often, and would otherwise be the only one in the cache.
            inputs[input].run_together(&batcher)?;
            let start = Instant::now();
            inputs[input].run_together(&batcher)?;
            Ok(start.elapsed().as_nanos() as f64)
        });
        report(case, verdict?)?;
    }
    Ok(())
}

/// The fixed one, those of the keys, and the random ones. Each has a thread, for RSA's keys.
fn inputs(case: &Case) -> Result<Vec<Input<'_>>> {
    let keys = (0..KEYS as u64).map(Secrets::Key);
    let random = (0..RANDOM_INPUTS as u64).map(Secrets::Random);
    std::thread::scope(|scope| {
        let start = |secrets| scope.spawn(move || case.input(secrets, case.block_items()));
        let all = [Secrets::Least].into_iter().chain(keys).chain(random);
        let threads: Vec<_> = all.map(start).collect();
        threads.into_iter().map(|it| it.join().map_err(|_| anyhow!("a thread failed"))?).collect()
    })
}

/// `time` gives the cycles of one of the [`inputs`].
fn judge(
    patience: Duration,
    random: &mut fastrand::Rng,
    mut time: impl FnMut(usize) -> Result<f64>,
) -> Result<Verdict> {
    let start = Instant::now();
    let is_enough = |rounds| rounds >= FEWEST_ROUNDS && start.elapsed() >= patience;
    let first = Experiment::run(is_enough, random, &mut time)?;
    let is_enough = |rounds| 3 * KEYS * rounds >= 2 * first.samples;
    let is_alarm = first.t.abs() >= THRESHOLD || first.keys.z() >= THRESHOLD;
    let second = is_alarm.then(|| Experiment::run(is_enough, random, &mut time));
    Ok(Verdict(first, second.transpose()?))
}

impl Experiment {
    fn run(
        is_enough: impl Fn(usize) -> bool,
        random: &mut fastrand::Rng,
        time: &mut impl FnMut(usize) -> Result<f64>,
    ) -> Result<Self> {
        let mut groups = vec![Vec::new(); 2 + KEYS];
        for _ in (0..).take_while(|rounds| !is_enough(*rounds)) {
            let mut round = Vec::new();
            for key in 0..KEYS {
                let any = 1 + KEYS + random.usize(..RANDOM_INPUTS);
                round.extend([(FIXED, 0), (RANDOM, any), (2 + key, 1 + key)]);
            }
            random.shuffle(&mut round);
            for (group, input) in round {
                groups[group].push(time(input)?);
            }
        }
        let (classes, keys) = groups.split_at_mut(2);
        clamp_outliers(classes);
        clamp_outliers(keys);
        let (fixed, random) = (&classes[FIXED], &classes[RANDOM]);
        Ok(Self {
            samples: 3 * fixed.len(),
            cycles: mean(random),
            difference: mean(fixed) - mean(random),
            t: welch(fixed, random),
            keys: Variance::of(keys),
        })
    }
}

impl Verdict {
    /// Whether the fixed secret twice took longer than random ones, or twice less long.
    pub fn differs_from_random(&self) -> bool {
        let Self(first, second) = self;
        second.is_some_and(|it| first.t.min(it.t) >= THRESHOLD || first.t.max(it.t) <= -THRESHOLD)
    }

    /// Whether the keys twice differed among themselves.
    pub fn differs_by_key(&self) -> bool {
        self.1.is_some_and(|second| self.0.keys.z().min(second.keys.z()) >= THRESHOLD)
    }

    /// Whether either test found a leak.
    pub fn leaks(&self) -> bool {
        self.differs_from_random() || self.differs_by_key()
    }
}

impl fmt::Display for Experiment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { samples, cycles, difference, t, keys } = self;
        let ([between, within], z) = (keys.freedom, keys.z());
        write!(f, "{samples} runs of {cycles:.0}; fixed {difference:+.0}, t = {t:.1}; ")?;
        write!(f, "keys F({between}, {within}) = {:.2}, z = {z:.1}", keys.f)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)?;
        self.1.map_or(Ok(()), |second| write!(f, "; again: {second}"))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use warpseal_gpu::testing::Emulation;

    use super::*;

    /// A card that drifts, has two levels of latency, and sometimes stalls.
    fn judge_model(seed: u64, leak: impl Fn(usize) -> f64) -> Verdict {
        let (mut noise, mut drift) = (fastrand::Rng::with_seed(!seed), 0.0);
        let time = |input| {
            drift += 4.0 * noise.f64();
            let stall = if noise.u8(..50) == 0 { 1e6 * noise.f64() } else { 0.0 };
            Ok(1e5 + drift + 200.0 * f64::from(noise.u8(..2)) + stall + leak(input))
        };
        judge(Duration::ZERO, &mut fastrand::Rng::with_seed(seed), time).unwrap()
    }

    #[test]
    fn noise_alone_is_no_leak() {
        assert_eq!((0..20_000).find(|seed| judge_model(*seed, |_| 0.0).leaks()), None);
    }

    #[test]
    fn each_test_finds_its_kind_of_leak_through_the_noise() {
        let found = |leaky: &[usize], by: fn(&Verdict) -> bool| {
            let leak = |input| if leaky.contains(&input) { 1000.0 } else { 0.0 };
            (0..100).filter(|seed| by(&judge_model(*seed, leak))).count()
        };
        assert!(found(&[0], Verdict::differs_from_random) >= 95);
        assert!(found(&[2, 5], Verdict::differs_by_key) >= 80);
        assert_eq!(found(&[0], Verdict::differs_by_key), 0);
    }

    #[test]
    fn every_case_runs_as_one_block_and_is_counted() {
        let device = Arc::new(Emulation::default()).open(0, Settings::default());
        let stopwatch = Stopwatch::default();
        let mut lanes = Lanes::new(|settings| stopwatch.open(&device, settings));
        // Larger keys have the same blocks, but for the one form that has the largest teams.
        // The stopwatch does not count the blocks of the tensor cores, which are slow here.
        let is_telling = |case: &&Case| {
            case.bits <= 2048 && !case.name.ends_with("tensor")
                || case.name.ends_with("4096/latency")
        };
        for case in Case::all().iter().filter(is_telling) {
            let secrets = if case.bits > 2048 { Secrets::Extremes } else { Secrets::Random(0) };
            let input = case.input(secrets, case.block_items()).unwrap();
            let lane = lanes.of(case).unwrap();
            let outcome = input.run(lane).and_then(|mut output| input.confirm(&mut output));
            assert!(outcome.is_ok() && stopwatch.take() > 0, "{}: {outcome:?}", case.name);
        }
        let case = &Case::leaky()[0];
        let lane = lanes.of(case).unwrap();
        assert!(case.input(Secrets::Least, 129).unwrap().run(lane).is_err());
    }

    /// The host has neither banks nor warps, so only the branch costs it time.
    #[test]
    fn a_kernel_that_branches_is_caught_on_the_emulated_device() {
        let device = Arc::new(Emulation::default()).open(0, Settings::default());
        let mut caught = false;
        let report = |_: &Case, verdict: Verdict| {
            caught = verdict.differs_from_random();
            Ok(())
        };
        test(&device, &Case::leaky()[..1], Duration::ZERO, report).unwrap();
        assert!(caught);
    }
}
