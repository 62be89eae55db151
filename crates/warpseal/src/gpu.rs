//! A GPU in the engine's service: its lanes' loops, its warm-up, and its leaving.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, RwLock};
use warpseal_core::{Error, Kind, Operation, Scheme, Tier, fill_random};
use warpseal_cpu::{LIBRARY_STACK, leaving_no_trace};
use warpseal_gpu::{Device, DeviceInfo, Lane};

use crate::costs::{Costs, Measure};
use crate::engine::Shared;
use crate::health::{Health, Term};
use crate::job::{Claim, Piece};
use crate::scheduler::Shift;
use crate::{checks, selftest};

/// A launch of up to this many items shows a kind's latency.
const FEW: usize = 256;

/// How many lanes take [slow](Kind::is_slow) kinds. The others stay free for quick ones.
const SLOW_LANES: usize = 3;

/// What an engine knows of one GPU.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceStatus {
    /// Its facts.
    pub info: DeviceInfo,
    /// Why it is out of service, if it is. It returns once it passes a self-test.
    pub failure: Option<String>,
    /// How often it has left service.
    pub failures: u64,
    /// Whether it has had a sticky error or a hang, after which only a new process can use it.
    pub needs_restart: bool,
    /// The launches that it has run for batches, and for calculations on vectors.
    pub launches: u64,
    /// The items in those launches.
    pub items: u64,
    /// The time that their kernels took. Launches that overlap each count the time they share.
    pub kernel_time: Duration,
}

pub(crate) struct Gpu {
    pub device: Arc<Device>,
    /// Each is its thread's, apart from warm-ups, self-tests and batch arithmetic.
    pub lanes: Vec<Mutex<Lane>>,
    /// What each lane's thread is working on, for others to take over if the device fails.
    claims: Vec<Claims>,
    /// The lanes that `with_any_lane` may give out.
    unborrowed: Mutex<Vec<usize>>,
    lane_returned: Condvar,
    /// How many handles for batch arithmetic it has been given to.
    pub handles: AtomicU64,
    /// The schemes that have passed the short self-test here.
    prepared: RwLock<HashSet<Scheme>>,
    preparing: Mutex<()>,
    /// Those, and any that it failed at.
    pub tried: Mutex<HashSet<Scheme>>,
    pub health: Arc<Health>,
    launches: AtomicU64,
    items: AtomicU64,
    kernel_nanoseconds: AtomicU64,
}

type Claims = Mutex<Option<(Kind, Vec<Claim>)>>;

/// Withdraws a shift's claims, after a panic too.
struct Claimed<'a>(&'a Claims);

impl Gpu {
    pub fn new(
        device: Arc<Device>,
        lanes: usize,
        health: Arc<Health>,
    ) -> Result<Self, warpseal_gpu::Error> {
        let unborrowed = Mutex::new((0..lanes).collect());
        let claims = (0..lanes).map(|_| Claims::default()).collect();
        let lanes = (0..lanes).map(|_| Lane::new(&device).map(Mutex::new));
        Ok(Self {
            lanes: lanes.collect::<Result<_, _>>()?,
            claims,
            unborrowed,
            lane_returned: Condvar::new(),
            handles: 0.into(),
            device,
            prepared: RwLock::default(),
            preparing: Mutex::default(),
            tried: Mutex::default(),
            health,
            launches: 0.into(),
            items: 0.into(),
            kernel_nanoseconds: 0.into(),
        })
    }

    /// Makes the calling thread one of its own.
    pub fn adopt_thread(&self) {
        self.device.adopt_thread();
        // A thread's first hash map draws randomness, and panics if there is none by then.
        let _ = fill_random(&mut [0]).map(|()| std::hash::RandomState::new());
    }

    pub fn in_service(&self) -> bool {
        self.health.is_in_service()
    }

    pub fn status(&self) -> DeviceStatus {
        DeviceStatus {
            info: self.device.info().clone(),
            failure: self.health.term().err(),
            failures: self.health.failures(),
            needs_restart: self.device.lost().is_some(),
            launches: self.launches.load(Ordering::Relaxed),
            items: self.items.load(Ordering::Relaxed),
            kernel_time: Duration::from_nanos(self.kernel_nanoseconds.load(Ordering::Relaxed)),
        }
    }

    /// Adds a launch to its status.
    pub fn count(&self, items: usize, kernel_time: Duration) {
        self.launches.fetch_add(1, Ordering::Relaxed);
        self.items.fetch_add(items as u64, Ordering::Relaxed);
        self.kernel_nanoseconds.fetch_add(kernel_time.as_nanos() as u64, Ordering::Relaxed);
    }

    /// As `with_lane_in`, on a lane that no other caller of this has. It waits for one.
    pub fn with_any_lane<T>(
        &self,
        shared: &Shared,
        term: Term,
        scheme: Scheme,
        work: impl FnOnce(&mut Lane) -> Result<T, String>,
    ) -> Result<T, String> {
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
        self.with_lane_in(shared, term, borrowed.1, scheme, work)
    }

    /// Runs `work` on a lane, once the scheme has passed its self-test. Any failure takes the device
    /// out of service, and after one, no other lane's result is trusted either.
    pub fn with_lane<T>(
        &self,
        shared: &Shared,
        lane: usize,
        scheme: Scheme,
        work: impl FnOnce(&mut Lane) -> Result<T, String>,
    ) -> Result<T, String> {
        self.with_lane_in(shared, self.health.term()?, lane, scheme, work)
    }

    /// As `with_lane`, for work that rests on what the device did earlier in `term`.
    pub fn with_lane_in<T>(
        &self,
        shared: &Shared,
        term: Term,
        lane: usize,
        scheme: Scheme,
        work: impl FnOnce(&mut Lane) -> Result<T, String>,
    ) -> Result<T, String> {
        // Once for a lane that a hung call still holds, and again for the time spent waiting.
        self.health.check(term)?;
        let lane = &mut self.lanes[lane].lock();
        self.health.check(term)?;
        let outcome = self.prepare(shared, lane, scheme).and_then(|()| work(lane));
        if let Err(why) = &outcome {
            self.retire(shared, term, why);
        }
        self.health.check(term).and(outcome).inspect_err(|_| lane.wipe())
    }

    /// Ends `term`, unless it is over or the failure is the host's. No lane is waited for, since one
    /// may hang.
    pub fn retire(&self, shared: &Shared, term: Term, why: &str) {
        let cause = warpseal_gpu::Error(why.into());
        if cause.is_of_randomness() {
            return;
        }
        let why = format!("GPU {} failed: {why}", self.device.info().index);
        self.health.leave(term, &why, !cause.is_out_of_memory(), || {
            shared.pools.iter().for_each(|pool| pool.discard());
            shared.scheduler.remove_gpu(&why);
            for claims in &self.claims {
                // The lock is held, so that the scheduler hears of this before the shift ends.
                let claims = &mut *claims.lock();
                if let Some((kind, claims)) = claims.take() {
                    let pieces = claims.into_iter().map(Piece::from).collect();
                    shared.scheduler.relieve(kind, pieces, &why);
                }
            }
            // Last, since a log can block.
            tracing::error!("{why}; it is out of service");
        });
    }

    fn prepare(&self, shared: &Shared, lane: &mut Lane, scheme: Scheme) -> Result<(), String> {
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
        for (kind, batch) in selftest::lone_items(scheme)? {
            for _ in 0..2 {
                let start = Instant::now();
                checks::run_batch(lane, batch.clone())?;
                shared.scheduler.observe(kind, Measure::GpuLatency, start.elapsed());
            }
        }
        self.prepared.write().insert(scheme);
        Ok(())
    }

    /// The loop of a lane's thread.
    pub fn work(&self, shared: &Shared, lane: usize) {
        let limits = self.lanes[lane].lock().limits();
        let takes_slow = lane < SLOW_LANES.min(self.lanes.len().div_ceil(2));
        let capacity = |kind, _: &Costs| limits.capacity(kind);
        while let Some(term) = self.health.next_term() {
            let is_over = || self.health.check(term).is_err();
            match shared.scheduler.next_shift(Tier::Gpu, takes_slow, capacity, is_over) {
                Some(shift) if shift.pieces.is_empty() => {}
                Some(shift) => self.serve(shared, term, lane, shift),
                None if is_over() => {}
                None => return,
            }
        }
    }

    fn serve(&self, shared: &Shared, term: Term, lane: usize, mut shift: Shift<'_>) {
        let (kind, claimed) = (shift.kind, Claimed(&self.claims[lane]));
        *claimed.0.lock() = Some((kind, shift.pieces.iter().map(Piece::claim).collect()));
        let launch = |lane: &mut Lane| self.launch(shared, lane, &mut shift);
        let outcome = self.with_lane_in(shared, term, lane, kind.scheme, launch);
        let is_ours = claimed.0.lock().take().is_some();
        match outcome {
            _ if !is_ours => shift.discard(),
            Ok(()) => shift.finish(),
            Err(why) if self.health.check(term).is_ok() => shift.fail(&Error::System(why)),
            Err(why) => {
                shift.pieces.iter_mut().for_each(Piece::wipe);
                shared.scheduler.redo(kind, std::mem::take(&mut shift.pieces), &why);
            }
        }
    }

    fn launch(
        &self,
        shared: &Shared,
        lane: &mut Lane,
        shift: &mut Shift<'_>,
    ) -> Result<(), String> {
        let (start, kind, items) = (Instant::now(), shift.kind, shift.items());
        let parts = &mut shift.pieces.iter_mut().map(|piece| piece.part()).collect::<Vec<_>>();
        // One faulty signature beside a good one with the same nonce reveals the key, and a sample
        // would miss it.
        let verifies = kind.operation == Operation::Sign;
        // Packing derives the public key of an item with a private one and a long message.
        let (samples, all, run) = leaving_no_trace::<LIBRARY_STACK, _>(|| {
            let all = verifies.then(|| checks::Fingerprints::of_all(parts));
            (shared.sampler.choose(parts), all, lane.run(kind, parts))
        });
        let mut kernel_time = run.map_err(|error| error.to_string())?;
        parts.iter_mut().for_each(checks::redo_rare_items);
        let computed =
            parts.iter().all(|part| part.statuses.iter().fold(0, |any, code| any | code) == 0);
        if let Some(all) = all {
            kernel_time += checks::verify_signatures(lane, &shared.recycler, parts, &all)?;
        }
        shared.sampler.check(parts, &samples)?;

        self.count(items, kernel_time);
        if computed && items <= FEW {
            shift.measure(Measure::GpuLatency, start.elapsed().as_nanos() as f64);
        } else if computed && items >= lane.limits().busy_from(kind) {
            shift.measure(Measure::GpuEach, kernel_time.as_nanos() as f64 / items as f64);
        }
        Ok(())
    }
}

impl Drop for Claimed<'_> {
    fn drop(&mut self) {
        *self.0.lock() = None;
    }
}
