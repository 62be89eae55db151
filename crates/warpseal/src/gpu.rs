//! A GPU in the engine's service: its lanes' loops, its warm-up, and its failure.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, RwLock};
use warpseal_core::{Kind, Operation, Scheme, Tier};
use warpseal_cpu::{LIBRARY_STACK, leaving_no_trace};
use warpseal_gpu::{Device, DeviceInfo, Lane, Settings};

use crate::config::Config;
use crate::costs::{Costs, Measure};
use crate::engine::Shared;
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
    /// Why it was taken out of service, if it was.
    pub failure: Option<String>,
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
    /// The lanes that `with_any_lane` may give out.
    unborrowed: Mutex<Vec<usize>>,
    lane_returned: Condvar,
    /// How many handles for batch arithmetic it has been given to.
    pub handles: AtomicU64,
    /// The schemes that have passed the short self-test here.
    prepared: RwLock<HashSet<Scheme>>,
    preparing: Mutex<()>,
    failure: OnceLock<String>,
    launches: AtomicU64,
    items: AtomicU64,
    kernel_nanoseconds: AtomicU64,
}

/// Opens every visible GPU. The text says why those that are missing are.
pub(crate) fn open_all(config: &Config) -> (Vec<Gpu>, String) {
    let settings = Settings {
        key_table_memory: config.key_table_memory,
        field_25519: config.field_25519,
        rsa_multiplier: config.rsa_multiplier,
    };
    #[cfg(feature = "testing")]
    if !config.emulated.is_empty() {
        let devices =
            config.emulated.iter().enumerate().map(|(i, device)| device.open(i, settings));
        return (
            devices.flat_map(|device| Gpu::new(device, config.lanes)).collect(),
            String::new(),
        );
    }
    let cards = match Device::list() {
        Ok(cards) => cards,
        Err(why) => return (Vec::new(), why.to_string()),
    };
    let (mut gpus, mut failures) = (Vec::new(), Vec::new());
    for card in cards {
        match Device::open(&card, settings).and_then(|device| Gpu::new(device, config.lanes)) {
            Ok(gpu) => gpus.push(gpu),
            Err(why) => {
                tracing::warn!("GPU {} is not used: {why}", card.index);
                failures.push(format!("GPU {}: {why}", card.index));
            }
        }
    }
    (gpus, failures.join("; "))
}

impl Gpu {
    fn new(device: Arc<Device>, lanes: usize) -> Result<Self, warpseal_gpu::Error> {
        let unborrowed = Mutex::new((0..lanes).collect());
        let lanes = (0..lanes).map(|_| Lane::new(&device).map(Mutex::new));
        Ok(Self {
            lanes: lanes.collect::<Result<_, _>>()?,
            unborrowed,
            lane_returned: Condvar::new(),
            handles: 0.into(),
            device,
            prepared: RwLock::default(),
            preparing: Mutex::default(),
            failure: OnceLock::new(),
            launches: 0.into(),
            items: 0.into(),
            kernel_nanoseconds: 0.into(),
        })
    }

    pub fn in_service(&self) -> bool {
        self.failure.get().is_none()
    }

    pub fn status(&self) -> DeviceStatus {
        DeviceStatus {
            info: self.device.info().clone(),
            failure: self.failure.get().cloned(),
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

    /// As `with_lane`, on a lane that no other caller of this has. It waits for one.
    pub fn with_any_lane<T>(
        &self,
        shared: &Shared,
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

        let mut lanes = self.unborrowed.lock();
        self.lane_returned.wait_while(&mut lanes, |lanes| lanes.is_empty());
        let idle = lanes.iter().rposition(|lane| !self.lanes[*lane].is_locked());
        let borrowed = Borrowed(self, lanes.remove(idle.unwrap_or(0)));
        drop(lanes);
        self.with_lane(shared, borrowed.1, scheme, work)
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
        let lane = &mut self.lanes[lane].lock();
        let healthy = || self.failure.get().cloned().map_or(Ok(()), Err);
        let outcome =
            healthy().and_then(|()| self.prepare(shared, lane, scheme)).and_then(|()| work(lane));
        if let Err(why) = &outcome {
            self.retire(shared, why);
            lane.wipe();
        }
        healthy().and(outcome)
    }

    pub fn retire(&self, shared: &Shared, why: &str) {
        let why = format!("GPU {} failed: {why}", self.device.info().index);
        if self.failure.set(why.clone()).is_ok() {
            tracing::error!("{why}; it is out of service until the process restarts");
            shared.pools.iter().for_each(|pool| pool.discard());
            shared.scheduler.remove_gpu(&why);
        }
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
        selftest::short(scheme, &mut |batch| checks::run_batch(lane, batch))?;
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
        while let Some(mut shift) =
            shared.scheduler.next_shift(Tier::Gpu, takes_slow, capacity, || !self.in_service())
        {
            if shift.pieces.is_empty() {
                continue;
            }
            let scheme = shift.kind.scheme;
            match self.with_lane(shared, lane, scheme, |lane| self.launch(shared, lane, &mut shift))
            {
                Ok(()) => shift.finish(),
                Err(why) => {
                    shift.pieces.iter_mut().for_each(|piece| piece.part().values.fill(0));
                    shared.scheduler.redo(std::mem::take(&mut shift.pieces), &why);
                }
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
        // Packing derives the public key of an item with a private one and a long message.
        let run = leaving_no_trace::<LIBRARY_STACK, _>(|| lane.run(kind, parts));
        let kernel_time = run.map_err(|error| error.to_string())?;
        parts.iter_mut().for_each(checks::redo_rare_items);
        let computed =
            parts.iter().all(|part| part.statuses.iter().fold(0, |any, code| any | code) == 0);
        if self.must_verify(&shared.config, kind) {
            checks::verify_signatures(lane, parts)?;
        }
        shared.sampler.check(parts)?;

        self.count(items, kernel_time);
        if computed && items <= FEW {
            shift.measure(Measure::GpuLatency, start.elapsed().as_nanos() as f64);
        } else if computed && items >= lane.limits().busy_from(kind) {
            shift.measure(Measure::GpuEach, kernel_time.as_nanos() as f64 / items as f64);
        }
        Ok(())
    }

    /// A fault in one of two signatures with the same nonce reveals the key, and only deterministic
    /// signing repeats a nonce.
    fn must_verify(&self, config: &Config, kind: Kind) -> bool {
        let at_risk = kind.nonce_hash.is_some() && !self.device.info().ecc;
        kind.operation == Operation::Sign && (config.verify_signatures || at_risk)
    }
}
