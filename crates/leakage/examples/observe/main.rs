//! Runs Warpseal's operations for a tool that watches them. The scripts `check-secrets`,
//! `check_counters.py` and `check-sanitizer` start it; docs/security.md describes them.

mod faults;
mod memcheck;
mod profile;
mod protocols;
mod sweep;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Parser, Subcommand};
use warpseal_core::Operation;
use warpseal_gpu::injection::emulate_without_assertions;
use warpseal_gpu::testing::Emulation;
use warpseal_gpu::testing_secrets::{Recorder, Script, Seen, shipped_kernels};
use warpseal_gpu::{Device, Settings};
use warpseal_leakage::{Case, Task, timing};

/// Parts of the names of the kernels that are given no secret. Every other must be reached with one.
const PUBLIC: [&str; 10] = [
    "vartime",
    "verify",
    "_table",
    "recover_point",
    "prepare_moduli",
    // Points from the host are validated in variable time.
    "load_points",
    // These hash messages and public keys.
    "hash_s",
    "prehash",
    "suite_digests",
    "stopwatch",
];

#[derive(Parser)]
struct Arguments {
    /// Use the emulated device, not the first GPU
    #[arg(long, global = true, env = "WARPSEAL_EMULATE")]
    emulated: bool,
    /// Take only the cases whose names contain this
    #[arg(long, global = true, default_value = "")]
    only: String,
    /// Take only this share of the cases, from 0 on
    #[arg(long, global = true, default_value_t = 0)]
    share: usize,
    /// Into how many shares they are divided
    #[arg(long, global = true, default_value_t = 1)]
    shares: usize,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List the kernels of a release
    Kernels {
        /// Only those that take a secret
        #[arg(long)]
        secret: bool,
    },
    /// Under valgrind: run the emulated device and the CPU tier with their secrets marked
    Memcheck,
    /// Under ncu: run each kernel on extreme and on random secrets
    Profile {
        /// Where to list the launches for which the profiler was on
        manifest: PathBuf,
        /// How often to run each input
        #[arg(long, default_value_t = 1)]
        repeats: usize,
        /// Profile only these kernels
        #[arg(long, value_delimiter = ',')]
        kernels: Vec<String>,
    },
    /// Under compute-sanitizer: run every kernel, public ones too
    Sweep {
        /// The items of a batch on a curve; the default leaves a second block partly filled
        #[arg(long, default_value_t = 133, value_parser = clap::value_parser!(u8).range(1..))]
        items: u8,
    },
    /// Inject faults between the kernels of every operation, and fail if a check misses one
    Faults {
        /// How many faults each form of an operation gets, in small batches
        #[arg(long, default_value_t = 10)]
        each: usize,
        /// How many more it gets in a batch that fills a launch
        #[arg(long, default_value_t = 0)]
        large: usize,
    },
    /// Show that `warpseal selftest --timing` would catch the kernels that leak on purpose
    LeakyTiming,
}

fn main() -> Result<()> {
    let Arguments { emulated, only, share, shares, command } = Arguments::parse();
    ensure!(share < shares, "there is no share {share} of {shares}");
    let mut cases = Case::all();
    // A curve's cases stay together, since they share its tables.
    let family = |case: &Case| match case.scheme.curve() {
        None => case.name.clone(),
        Some(curve) => curve.name.into(),
    };
    let families = BTreeSet::from_iter(cases.iter().map(family));
    let own: Vec<_> = families.iter().skip(share).step_by(shares).collect();
    cases.retain(|case| case.name.contains(&only) && own.contains(&&family(case)));
    let open = |settings| match emulated {
        true => Ok(Arc::new(Emulation::default()).open(0, settings)),
        false => Device::open(&Device::list()?[0], settings),
    };
    let device = || open(Settings::default());
    match command {
        Command::Kernels { secret } => {
            let mut kernels = shipped_kernels();
            kernels.retain(|kernel| !secret || takes_a_secret(kernel));
            println!("{}", kernels.join("\n"));
            Ok(())
        }
        Command::Memcheck => memcheck::run(&cases, share + 1 == shares, &only),
        Command::Profile { manifest, repeats, kernels } => {
            profile::run(&*device()?, &cases, &manifest, repeats, &kernels)
        }
        Command::Sweep { items } => sweep::run(&*device()?, &cases, items.into()),
        Command::Faults { each, large } => {
            emulate_without_assertions();
            faults::run(&open, &cases, (each, large))
        }
        Command::LeakyTiming => leaky_timing(&*device()?),
    }
}

fn emulated_device() -> Arc<Device> {
    Arc::new(Emulation::default()).open(0, Settings::default())
}

fn takes_a_secret(kernel: &str) -> bool {
    !PUBLIC.iter().any(|part| kernel.contains(part))
}

/// Runs `work`, which begins with the case, and tells which kernels that reached. Under these tools
/// the longer of RSA's private operations would take minutes. All windows run the same code, so they
/// take only a few, and must then fail the card's own check.
fn record(recorder: &Recorder, case: &Case, work: impl FnOnce() -> Result<()>) -> Result<()> {
    let is_long = case.bits > 2048 || case.name.ends_with("tensor");
    let is_shortened = is_long && case.task != Task::Batch(Operation::Encrypt);
    let (outcome, launches) = recorder.record(Script { is_shortened, ..Script::default() }, work);
    print_reached(&launches);
    match outcome {
        Err(why) if is_shortened && why.to_string().contains("failed its check") => Ok(()),
        outcome => outcome,
    }
}

/// Tells the script, which compares the kernels of all shares with those of a release.
fn print_reached(launches: &[Seen]) {
    let kernels = BTreeSet::from_iter(launches.iter().map(|launch| &launch.kernel));
    kernels.iter().for_each(|kernel| println!("reached {kernel}"));
}

fn leaky_timing(device: &Device) -> Result<()> {
    let mut missed = 0;
    timing::test(device, &Case::leaky(), Duration::from_millis(500), |case, verdict| {
        // All threads of a key's run agree, so only the branch tells one key from another.
        let by_key = verdict.differs_by_key() || !case.name.ends_with("branch");
        let caught = verdict.differs_from_random() && by_key;
        println!("{} {}: {verdict}", if caught { "caught " } else { "MISSED " }, case.name);
        missed += usize::from(!caught);
        Ok(())
    })?;
    ensure!(missed == 0, "{missed} leaky kernels were missed");
    Ok(())
}
