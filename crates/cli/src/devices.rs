//! `devices` and `selftest`.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use warpseal::arithmetic::Group;
use warpseal::{Backend, Config, Engine, Error, Scheme};
use warpseal_cpu::Instructions;
use warpseal_leakage::{Case, timing};

use crate::runner::BackendChoice;
use crate::{Outcome, note, say};

#[derive(Args)]
pub struct Devices {
    /// Print one JSON object for each GPU
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct Selftest {
    /// The schemes to test; a curve's ECDH, and ed25519, bring its batch arithmetic [default: all]
    #[arg(value_name = "SCHEME")]
    schemes: Vec<Scheme>,
    /// Test instead whether a GPU's cycles depend on secrets; nothing else may use the GPU meanwhile
    #[arg(long)]
    timing: bool,
    /// How long --timing samples each operation at least; longer finds smaller differences
    #[arg(long, requires = "timing", default_value = "150ms", value_parser = humantime::parse_duration)]
    sample_time: Duration,
    #[command(flatten)]
    backend: BackendChoice,
}

impl Devices {
    pub fn run(self) -> Result<Outcome> {
        let gpus = warpseal::devices();
        if !self.json {
            say!("CPU: {} cores", crate::cores())?;
        }
        match gpus {
            Err(Error::NoGpu(why)) if self.json => note!("no GPU: {why}"),
            Err(Error::NoGpu(why)) => say!("no GPU: {why}; everything runs on the CPU")?,
            gpus => {
                for gpu in gpus? {
                    let capability = format!("{}.{}", gpu.architecture / 10, gpu.architecture % 10);
                    if self.json {
                        let object = serde_json::json!({
                            "index": gpu.index, "name": gpu.name, "compute_capability": capability,
                            "multiprocessors": gpu.multiprocessors, "memory_bytes": gpu.memory, "ecc": gpu.ecc,
                        });
                        say!("{object}")?;
                        continue;
                    }
                    let (gibibytes, ecc) =
                        (gpu.memory >> 30, if gpu.ecc { "with" } else { "without" });
                    say!(
                        "GPU {}: {}, compute capability {capability}, {} multiprocessors, {gibibytes} GiB {ecc} ECC",
                        gpu.index,
                        gpu.name,
                        gpu.multiprocessors
                    )?;
                }
            }
        }
        Ok(Outcome::Done)
    }
}

impl Selftest {
    pub fn run(self) -> Result<Outcome> {
        if self.timing {
            return self.test_timing();
        }
        let backend = self.backend.backend;
        let engine = Engine::new(Config::default().backend(backend))?;
        let (tested, mut all_well) = (engine.devices().len(), true);
        for device in engine.devices() {
            say!("GPU {}: {}", device.info.index, device.info.name)?;
            if let Some(why) = device.failure {
                say!("FAILED  {why}")?;
                all_well = false;
            }
        }
        if backend != Backend::Cpu && tested < warpseal::devices().map_or(0, |gpus| gpus.len()) {
            say!("FAILED  a GPU is visible but too old")?;
            all_well = false;
        }
        let passed = |stage: &str| drop(say!("ok      {stage}"));
        for scheme in if self.schemes.is_empty() { Scheme::ALL } else { &self.schemes } {
            let covered = |group: &&Group| group.scheme() == *scheme;
            let outcome = engine.self_test(*scheme, passed).and_then(|()| {
                let mut groups = Group::ALL.iter().filter(covered);
                groups.try_for_each(|group| engine.self_test_arithmetic(*group, passed))
            });
            if let Err(error) = outcome {
                say!("FAILED  {error}")?;
                all_well = false;
            }
        }
        match engine.why_no_gpu().filter(|_| tested == 0) {
            _ if !all_well => say!("the self-test failed")?,
            Some(why) => say!("the CPU tier passed; NO GPU WAS TESTED: {why}")?,
            None => say!("all passed")?,
        }
        Ok(Outcome::of(all_well))
    }

    fn test_timing(self) -> Result<Outcome> {
        let mut cases = Case::all();
        cases.retain(|case| self.schemes.is_empty() || self.schemes.contains(&case.scheme));
        let (mut tested, mut leaks) = (0, 0);
        let mut report = |case: &Case, verdict: timing::Verdict| {
            (tested, leaks) = (tested + 1, leaks + usize::from(verdict.leaks()));
            let word = if verdict.leaks() { "FAILED" } else { "ok" };
            Ok(say!("{word:<8}{}: {verdict}", case.name)?)
        };
        if self.backend.backend == Backend::Cpu {
            let instructions = Instructions::best();
            say!("the CPU's batches, with {instructions}, in nanoseconds")?;
            timing::test_cpu(instructions, &cases, self.sample_time, &mut report)?;
        } else {
            for gpu in warpseal::devices()? {
                say!("GPU {}: {}, in cycles", gpu.index, gpu.name)?;
                timing::test_card(&gpu, &cases, self.sample_time, &mut report)?;
            }
        }
        ensure!(tested > 0, "the CPU leaves these schemes to libraries, which are not timed here");
        match leaks {
            0 => say!("no dependence on secrets was found in {tested} operations")?,
            _ => say!("the time of {leaks} operations depends on their secrets")?,
        }
        say!("power draw and clock frequency are not protected, and were not tested")?;
        Ok(Outcome::of(leaks == 0))
    }
}
