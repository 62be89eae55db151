//! Lends out a GPU's lanes, once the scheme has passed its self-test there.

use std::time::Instant;

use warpseal_core::Scheme;
use warpseal_gpu::Lane;

use super::Gpu;
use super::health::Term;
use crate::failure::Failure;
use crate::scheduler::Measure;
use crate::services::Services;
use crate::{checks, selftest};

impl Gpu {
    /// As `with_lane_in`, on any lane that no other caller of this method holds. Blocks until there
    /// is one.
    pub fn with_any_lane<T>(
        &self,
        services: &Services,
        term: Term,
        scheme: Scheme,
        work: impl FnOnce(&mut Lane) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        struct Borrowed<'a>(&'a Gpu, usize);

        impl Drop for Borrowed<'_> {
            fn drop(&mut self) {
                self.0.unborrowed.lock().push(self.1);
                self.0.lane_returned.notify_one();
            }
        }

        self.health.check(term)?;
        let mut lanes = self.unborrowed.lock();
        self.lane_returned.wait_while(&mut lanes, |lanes| lanes.is_empty());
        let idle = lanes.iter().rposition(|lane| !self.lanes[*lane].is_locked());
        let borrowed = Borrowed(self, lanes.remove(idle.unwrap_or(0)));
        drop(lanes);
        self.with_lane_in(services, term, borrowed.1, scheme, work)
    }

    /// Runs `work` on a lane, once the scheme has passed its self-test. Any failure takes the device
    /// out of service, and after one, no other lane's result is trusted either.
    pub fn with_lane<T>(
        &self,
        services: &Services,
        lane: usize,
        scheme: Scheme,
        work: impl FnOnce(&mut Lane) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.with_lane_in(services, self.health.term()?, lane, scheme, work)
    }

    /// As `with_lane`, for work that depends on results from earlier in `term`. Fails if that term
    /// has ended.
    pub fn with_lane_in<T>(
        &self,
        services: &Services,
        term: Term,
        lane: usize,
        scheme: Scheme,
        work: impl FnOnce(&mut Lane) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        // Check before locking, since a hung call may hold the lane for ever. Check again after,
        // since the GPU may have failed during the wait.
        self.health.check(term)?;
        let lane = &mut self.lanes[lane].lock();
        self.health.check(term)?;
        let outcome = self.prepare(services, lane, scheme).and_then(|()| work(lane));
        if let Err(why) = &outcome {
            self.retire(services, term, why);
        }
        self.health.check(term).and(outcome).inspect_err(|_| lane.wipe())
    }

    fn prepare(&self, services: &Services, lane: &mut Lane, scheme: Scheme) -> Result<(), Failure> {
        let is_prepared = || self.prepared.read().contains(&scheme);
        if is_prepared() {
            return Ok(());
        }
        let _alone = self.preparing.lock();
        if is_prepared() {
            return Ok(());
        }
        self.tried.lock().insert(scheme);
        checks::short_self_test(lane, scheme)?;
        for (kind, batch) in selftest::of(scheme).lone_items(scheme)? {
            for _ in 0..2 {
                let start = Instant::now();
                checks::run_batch(lane, batch.clone())?;
                services.scheduler.observe(kind, Measure::GpuLatency, start.elapsed());
            }
        }
        self.prepared.write().insert(scheme);
        Ok(())
    }
}
