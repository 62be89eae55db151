//! Runs the cases on the emulated device and on the CPU tier, with their secrets marked undefined.
//! Memcheck then reports each branch and each address that depends on one.

use anyhow::{Context, Result, ensure};
use warpseal_core::secrecy::memcheck;
use warpseal_core::{Algorithm, Operation, Work};
use warpseal_cpu::{Batcher, Instructions};
use warpseal_gpu::testing_secrets::{Recorder, emulate_under_memcheck};
use warpseal_leakage::{Case, Input, Lanes, Output, Secrets, Task};

use crate::{emulated_device, protocols, record};

/// `with_the_rest` adds the protocols and the kernels that leak, where their names contain `only`.
pub fn run(cases: &[Case], with_the_rest: bool, only: &str) -> Result<()> {
    ensure!(memcheck::is_running(), "this needs valgrind on x86-64: see scripts/check-secrets");
    emulate_under_memcheck();
    let (device, recorder) = (emulated_device(), Recorder::default());
    let mut lanes = Lanes::new(|settings| Ok(recorder.open(&device, settings, true)));
    // Valgrind has no AVX-512, so the code for that runs on the model of its instructions.
    let batchers = [Instructions::Portable, Instructions::Model].map(Batcher::eager);
    let mut leaking = Vec::new();
    let mut watch = |name: &str, work: &mut dyn FnMut() -> Result<()>| {
        let (before, start) = (memcheck::findings(), std::time::Instant::now());
        work().with_context(|| name.to_owned())?;
        let is_clean = memcheck::findings() == before;
        println!("{} {name} in {:.1?}", if is_clean { "clean" } else { "LEAKS" }, start.elapsed());
        leaking.extend((!is_clean).then(|| name.to_owned()));
        anyhow::Ok(())
    };

    // Signing mixes its key into AWS-LC's generator, after which every test of a prime would count.
    for case in cases.iter().filter(|case| case.bits > 0) {
        Secrets::Least.rsa_key(case.bits)?;
    }
    for case in cases {
        watch(&case.name, &mut || {
            let inputs = [Some(case.input(Secrets::Least, 1)?), case.input_with_loaded_key()?];
            for input in inputs.iter().flatten() {
                let lane = lanes.of(case)?;
                let run = || follow(input, || input.run(lane).map(Some), true);
                record(&recorder, case, run).context("on the emulated device")?;
                if case.task == Task::Presign {
                    let run = || input.presign(lane, Instructions::Model).map(Some);
                    follow(input, run, true).context("finished in vectors")?;
                }
                // AWS-LC has its own copy of an RSA key, which is not marked.
                if case.bits == 0 || case.task == Task::Batch(Operation::Encrypt) {
                    follow(input, || input.run_on_cpu(), false).context("on the CPU")?;
                }
                // The model is slow, and wider curves and other hashes have the same code.
                let is_plain =
                    case.scheme.curve().is_some_and(|it| it.width == 32) && case.has_usual_hash();
                for batcher in &batchers[..1 + usize::from(is_plain)] {
                    let run = || {
                        let output = input.run_together(batcher)?;
                        ensure!(output.is_some() || !is_batched(case), "a library did the work");
                        Ok(output)
                    };
                    follow(input, run, false).context("in a batch on the CPU")?;
                }
                follow(input, || Ok(sign_as_gpu(input)), false).context("with a GPU's nonce")?;
            }
            // With eight items, the portable code adds the generator's multiples in pairs.
            let is_weierstrass = case.scheme.curve().is_some_and(|it| it.is_weierstrass());
            if is_weierstrass && case.task == Task::Batch(Operation::Sign) && case.has_usual_hash()
            {
                let input = case.input(Secrets::Least, 8)?;
                follow(&input, || input.run_together(&batchers[0]), false).context("in pairs")?;
            }
            Ok(())
        })?;
    }
    for (name, protocol) in protocols::ALL {
        if with_the_rest && name.contains(only) {
            watch(name, &mut || protocol())?;
        }
    }
    ensure!(leaking.is_empty(), "secrets steer {}", leaking.join(", "));

    for case in Case::leaky().iter().filter(|case| with_the_rest && case.name.contains(only)) {
        let (input, before) = (case.input(Secrets::Random(0), 1)?, memcheck::findings());
        let lane = lanes.of(case)?;
        input.secret_bytes().into_iter().for_each(memcheck::mark_secret);
        input.run(lane)?;
        ensure!(memcheck::findings() > before, "{} was missed", case.name);
        println!("caught {}", case.name);
    }
    Ok(())
}

fn is_batched(case: &Case) -> bool {
    match case.task {
        Task::Calculate(_, calculation, _) => calculation.is_scalar_multiplication(),
        Task::Presign | Task::HashToCurve => false,
        _ => case.scheme.curve().is_some() && case.scheme.algorithm() != Algorithm::X25519,
    }
}

/// The engine's recheck of a random signature.
fn sign_as_gpu(input: &Input<'_>) -> Option<Output> {
    let (work, seed) = (input.work().filter(|work| work.kind().is_randomized())?, vec![5; 32]);
    let (statuses, mut values) = work.buffers();
    memcheck::mark_secret(&seed);
    warpseal_cpu::compute_as_gpu((work, 0), (&seed, 0), &mut values)?;
    Some(Output { statuses, values })
}

/// Computes with the secrets marked. The result must be right, and must still be marked: if it were
/// not, something would have hidden the secrets from memcheck on the way. A device's result is also
/// checked again as the engine does it, with the key still marked.
fn follow(
    input: &Input<'_>,
    compute: impl FnOnce() -> Result<Option<Output>>,
    is_of_device: bool,
) -> Result<()> {
    input.secret_bytes().into_iter().for_each(memcheck::mark_secret);
    let Some(mut output) = memcheck::with_secret_randomness(compute)? else { return Ok(()) };
    ensure!(output.statuses.iter().max() == Some(&0), "an item failed");
    let work = input.work();
    // The CPU declassifies public keys, and a signature whose s it may lower.
    let may_be_public = |work: &Work| {
        work.kind().low_s || !is_of_device && work.operation() == Operation::PublicKey
    };
    ensure!(
        work.is_some_and(may_be_public) || memcheck::is_secret(&output.values),
        "the result is not marked"
    );

    let is_released = work.is_some_and(|work| !work.kind().has_secret_values());
    if is_released {
        memcheck::forget_secret(&output.values);
    }
    if is_of_device && work.is_some() {
        return input.confirm(&mut output);
    }
    memcheck::forget_secret(&output.values);
    input.secret_bytes().into_iter().for_each(memcheck::forget_secret);
    input.confirm(&mut output)
}
