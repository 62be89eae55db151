//! Runs each kernel that takes a secret on extreme and on random ones, with the profiler on.
//!
//! A profiled launch is slow, so a kernel is profiled only in the first case that has it in each
//! form. There its first and its last launch are, which in RSA are different slices.

use std::collections::HashSet;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use warpseal_gpu::Device;
use warpseal_gpu::testing_secrets::{Recorder, Script, Seen};
use warpseal_leakage::{Case, Input, Lanes, Secrets};

use crate::takes_a_secret;

const CLASSES: [(&str, Secrets); 3] =
    [("least", Secrets::Least), ("extremes", Secrets::Extremes), ("random", Secrets::Random(0))];

/// Each line of the manifest has a launch's case, its number there, its kernel and its secrets.
pub fn run(
    device: &Device,
    cases: &[Case],
    manifest: &Path,
    repeats: usize,
    kernels: &[String],
) -> Result<()> {
    let (recorder, mut manifest) = (Recorder::default(), File::create(manifest)?);
    let mut lanes = Lanes::new(|settings| Ok(recorder.open(device, settings, true)));
    let mut known = HashSet::new();
    let is_wanted = |seen: &Seen| match kernels {
        [] => takes_a_secret(&seen.kernel),
        _ => kernels.contains(&seen.kernel),
    };
    for case in Case::leaky().iter().chain(cases) {
        let lane = lanes.of(case)?;
        let mut record = |input: &Input<'_>, profiled: &[usize]| {
            let (seed, nonces) = input.randomness();
            let script =
                Script { profiled: profiled.into(), seed: Some(seed), nonces, is_shortened: false };
            let (output, launches) = recorder.record(script, || input.run(lane));
            let confirmed = output.and_then(|mut output| match profiled {
                [] => Ok(()),
                _ => input.confirm(&mut output),
            });
            confirmed.with_context(|| case.name.clone()).map(|()| launches)
        };
        let mut launches = Vec::new();
        // The first run may build tables.
        let input = case.input(Secrets::Least, case.block_items())?;
        while launches.is_empty() || launches.iter().any(builds_a_table) {
            launches = record(&input, &[])?;
        }

        let is_chosen = |index: &usize| {
            let (seen, (before, rest)) = (&launches[*index], launches.split_at(*index));
            let is_at_an_end = !before.contains(seen) || !rest[1..].contains(seen);
            is_wanted(seen) && !known.contains(seen) && is_at_an_end
        };
        let chosen: Vec<_> = (0..launches.len()).filter(is_chosen).collect();
        known.extend(launches.iter().cloned());
        if chosen.is_empty() {
            continue;
        }
        let inputs = CLASSES.iter().map(|(_, secrets)| case.input(*secrets, case.block_items()));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        for _ in 0..repeats {
            for ((class, _), input) in CLASSES.iter().zip(&inputs) {
                let same = record(input, &chosen)? == launches;
                ensure!(same, "{} has other launches with {class} secrets", case.name);
                for index in &chosen {
                    let (name, kernel) = (&case.name, &launches[*index].kernel);
                    writeln!(manifest, "{name},{index},{kernel},{class}")?;
                }
            }
        }
    }
    Ok(())
}

fn builds_a_table(seen: &Seen) -> bool {
    seen.kernel.ends_with("table_bases")
}
