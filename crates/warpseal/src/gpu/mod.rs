//! A GPU in the engine's service. `lanes` lends its lanes out, `worker` is the loop of each lane's
//! thread, and `recovery` brings it back after it has failed.

pub(crate) mod cards;
pub(crate) mod health;
mod lanes;
pub(crate) mod recovery;
mod status;
mod worker;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, RwLock};
use warpseal_core::{Kind, Scheme, fill_random};
use warpseal_gpu::{Device, Lane};

use self::health::{Health, Term};
pub use self::status::DeviceStatus;
use crate::failure::Failure;
use crate::job::{Claim, Piece};
use crate::services::Services;

pub(crate) struct Gpu {
    pub device: Arc<Device>,
    /// Each lane has a worker thread. Warm-ups, self-tests and batch arithmetic borrow lanes
    /// between its launches.
    pub lanes: Vec<Mutex<Lane>>,
    /// What each lane's thread is working on, for others to take over if the device fails.
    claims: Vec<Claims>,
    /// The lanes that `with_any_lane` may give out.
    unborrowed: Mutex<Vec<usize>>,
    lane_returned: Condvar,
    /// How many `Arithmetic` handles have been assigned to this GPU, for load balancing.
    pub handles: AtomicU64,
    /// The schemes that have passed the short self-test here.
    prepared: RwLock<HashSet<Scheme>>,
    preparing: Mutex<()>,
    /// The schemes that were self-tested, whether they passed or not.
    pub tried: Mutex<HashSet<Scheme>>,
    pub health: Arc<Health>,
    launches: AtomicU64,
    items: AtomicU64,
    kernel_nanoseconds: AtomicU64,
}

type Claims = Mutex<Option<(Kind, Vec<Claim>)>>;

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

    /// Binds the calling thread to this GPU.
    pub fn adopt_thread(&self) {
        self.device.adopt_thread();
        // Seed this thread's hash maps now: the first one panics if the system gives no randomness.
        let _ = fill_random(&mut [0]).map(|()| std::hash::RandomState::new());
    }

    pub fn in_service(&self) -> bool {
        self.health.is_in_service()
    }

    pub fn status(&self) -> DeviceStatus {
        DeviceStatus {
            info: self.device.info().clone(),
            failure: self.health.term().err().map(|why| why.to_string()),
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

    /// Takes the GPU out of service and requeues its work, unless `term` has already ended or the
    /// failure is the host's. It locks no lane, since a lane may hang.
    pub fn retire(&self, services: &Services, term: Term, cause: &Failure) {
        if cause.is_of_system() {
            return;
        }
        let why = format!("GPU {} failed: {cause}", self.device.info().index);
        self.health.leave(term, &why, cause.is_suspect(), || {
            services.pools.iter().for_each(|pool| pool.discard());
            services.scheduler.remove_gpu(&why);
            for claims in &self.claims {
                // Hold the lock, so that the scheduler is told before the shift can end.
                let claims = &mut *claims.lock();
                if let Some((kind, claims)) = claims.take() {
                    let pieces = claims.into_iter().map(Piece::from).collect();
                    services.scheduler.relieve(kind, pieces, &why);
                }
            }
            // Last, since a log can block.
            tracing::error!("{why}; it is out of service");
        });
    }
}
