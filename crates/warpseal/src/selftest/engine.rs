//! Runs the full self-test on each tier of an engine.

use warpseal_core::{Error, Scheme, Tier};

use crate::checks;
use crate::engine::Engine;
use crate::failure::Failure;

impl Engine {
    /// Tests a scheme on the CPU tier and on each GPU: known answers, constructed edge cases, and
    /// random batches of awkward sizes. Calls `passed` after each stage. It takes seconds.
    pub fn self_test(&self, scheme: Scheme, mut passed: impl FnMut(&str)) -> Result<(), Error> {
        self.check_process()?;
        let failures: Vec<_> =
            self.shared.cards.iter().map(|card| card.health.failures()).collect();
        let on = |tier| move |batch| self.run_on(tier, batch).map_err(Failure::from);
        let tests = super::of(scheme);
        let failed = |device: &str, why| Error::SelfTest(format!("{scheme} on {device}: {why}"));
        let mut report =
            |device: &str, stage: &str| passed(&format!("{scheme} on {device}: {stage}"));

        tests
            .full(scheme, &mut on(Tier::Cpu), &mut |_| Ok(()), &mut |stage| {
                report("the CPU", stage)
            })
            .map_err(|why| failed("the CPU", why))?;
        if scheme.is_symmetric() {
            return Ok(());
        }
        for gpu in self.shared.gpus() {
            let device = &format!("GPU {}", gpu.device.info().index);
            gpu.with_lane(&self.shared.services, 0, scheme, |lane| {
                let register =
                    &mut |key: &_| gpu.device.register(key).map(drop).map_err(Failure::from);
                let run = &mut |batch| checks::run_in_both_forms(lane, batch);
                tests.full(scheme, run, register, &mut |stage| report(device, stage))
            })
            .map_err(|why| failed(device, why))?;
        }
        if let Some(gpu) = self.shared.gpus().next() {
            let limits = gpu.lanes[0].lock().limits();
            let stage = tests.large(scheme, &mut on(Tier::Gpu), &|kind| limits.capacity(kind));
            report("all GPUs", &stage.map_err(|why| failed("all GPUs", why))?);
        }
        // If a GPU failed during the test, the CPU redid its work and hid the failure. Report it.
        let mut cards = self.shared.cards.iter().zip(failures);
        let failed = cards.find(|(card, before)| card.health.failures() > *before);
        let failure = failed.and_then(|(card, _)| card.health.last_failure());
        failure.map_or(Ok(()), |why| Err(Error::SelfTest(why)))
    }
}
