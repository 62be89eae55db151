//! The engine: its threads, and the calls that give it work.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use bytes::Bytes;
use warpseal_core::{
    Batch, Error, Kind, Merged, Operation, PublicKey, Results, Scheme, Tier, Work,
};
use warpseal_cpu::ForkGuard;

use crate::checks::{self, Sampler};
use crate::config::{Backend, Config};
use crate::gpu::cards::{self, Card};
use crate::gpu::{DeviceStatus, Gpu, recovery};
use crate::job::{Pending, Piece};
use crate::presigning::Pool;
use crate::scheduler::{Admission, Inline, QueueWaits, Scheduler};
use crate::selftest;
use crate::services::Services;
use crate::shared::Shared;

/// From this many items on, checking for queue space first is cheaper than allocating the results
/// of a batch that is then refused.
const LARGE_BATCH: usize = 1024;

/// How long a caller that waits for a GPU stays awake. Most batches are done by then.
const CALLER_SPIN: Duration = Duration::from_millis(1);

/// Runs batches on the CPU and on every visible GPU.
///
/// Make one for the process and share it: small batches from all threads then merge into common
/// launches. Dropping it finishes what it has accepted. A forked child must start its own.
pub struct Engine {
    pub(crate) shared: Arc<Shared>,
    /// Worker threads, each with the index of the GPU whose driver it calls and may hang in, if
    /// any.
    threads: Vec<(Option<usize>, JoinHandle<()>)>,
    /// Watchdog threads. They detect hangs until all other threads have ended.
    watchers: Vec<JoinHandle<()>>,
    fork_guard: ForkGuard,
}

impl Engine {
    /// Starts the CPU threads, and opens the GPUs.
    pub fn new(config: Config) -> Result<Self, Error> {
        config.check()?;
        let (cards, no_gpu) = match config.backend {
            Backend::Cpu => (Vec::new(), "the backend is cpu".into()),
            Backend::Auto | Backend::Gpu => cards::open_all(&config),
        };
        let opened = cards.iter().filter_map(Card::gpu).count();
        if config.backend == Backend::Gpu && opened == 0 {
            return Err(Error::NoGpu(no_gpu));
        }
        let presign =
            config.presign.iter().filter(|_| !cards.is_empty() && !config.verify_signatures);
        let pools =
            presign.map(|&(scheme, entries)| Pool::new(scheme, entries, config.instructions));
        let services = Services {
            pools: pools.collect::<Result<_, _>>()?,
            scheduler: Scheduler::new(&config, opened, no_gpu),
            sampler: Sampler::new(),
            recycler: Arc::default(),
            verifies_signatures: config.verify_signatures,
        };
        let shared = Arc::new(Shared { config, cards, services });

        let mut engine = Self {
            shared: shared.clone(),
            threads: Vec::new(),
            watchers: Vec::new(),
            fork_guard: ForkGuard::new(),
        };
        for _ in 0..shared.config.cpu_threads {
            engine.spawn("cpu", None, |shared| shared.services.scheduler.work_on_cpu())?;
        }
        for card in 0..shared.cards.len() {
            let watcher =
                start(&shared, "watch", move |it| recovery::watch(&it.services, &it.cards[card]))?;
            engine.watchers.push(watcher);
            engine.spawn("retest", Some(card), move |it| {
                recovery::retest(&it.config, &it.services, &it.cards[card])
            })?;
            let lanes = shared.config.lanes;
            for lane in 0..lanes {
                engine
                    .spawn_on("lane", card, move |shared, gpu| gpu.work(&shared.services, lane))?;
            }
            for pool in 0..shared.services.pools.len() {
                engine.spawn_on("pool", card, move |shared, gpu| {
                    shared.services.pools[pool].fill_from(
                        &shared.services,
                        gpu,
                        lanes - 1 - pool % lanes,
                    );
                })?;
            }
        }
        Ok(engine)
    }

    /// Computes a batch and returns its results. If the queue is full, it waits.
    pub fn run(&self, batch: Batch) -> Result<Results, Error> {
        self.admit(batch, Admission::WAITING)?.wait()
    }

    /// Accepts a batch without blocking, or fails with [`Error::Busy`].
    ///
    /// ```
    /// # use warpseal::*;
    /// # async fn example(engine: &Engine, batch: Batch) -> Result<(), Error> {
    /// let results = engine.submit(batch)?.await?;
    /// # Ok(()) }
    /// ```
    pub fn submit(&self, batch: Batch) -> Result<Pending, Error> {
        self.admit(batch, Admission::AT_ONCE)
    }

    /// As [`submit`](Self::submit), for a caller that has nothing else to do. If the CPU tier is
    /// idle, this thread computes a batch of up to about 250 µs itself, or a lone item of twice
    /// that, and saves two wake-ups.
    pub fn submit_eagerly(&self, batch: Batch) -> Result<Pending, Error> {
        self.admit(batch, Admission::EAGER)
    }

    /// Builds a scheme's tables, runs its short self-test on every GPU, and times both tiers.
    ///
    /// Without this call, the first batch that a GPU takes waits some tens of milliseconds for
    /// those steps. A GPU that fails leaves service. With [`Backend::Gpu`], the call fails if no
    /// GPU is left.
    pub fn prepare(&self, scheme: Scheme) -> Result<(), Error> {
        self.check_process()?;
        for (_, batch) in selftest::of(scheme)
            .lone_items(scheme)
            .map_err(|why| Error::SelfTest(why.to_string()))?
        {
            for _ in 0..4 {
                self.run_on(Tier::Cpu, batch.clone())?;
            }
        }
        for gpu in self.shared.gpus().filter(|_| !scheme.is_symmetric()) {
            // A failure is logged, and shows in `devices`.
            let _ = gpu.with_lane(&self.shared.services, 0, scheme, |_| Ok(()));
        }
        match self.why_no_gpu() {
            Some(why) if self.shared.config.backend == Backend::Gpu => Err(Error::NoGpu(why)),
            _ => Ok(()),
        }
    }

    /// Builds a precomputed table on each GPU for a key that will verify many signatures, which
    /// makes that about eight times as fast. A key that is used often gets a table automatically.
    /// The cache is [bounded](Config::key_table_memory), and evicts the least recently used table.
    /// RSA keys need no table, and those of ML-DSA and ML-KEM are cached from their second launch on.
    pub fn register(&self, key: &PublicKey) -> Result<(), Error> {
        self.check_process()?;
        let verifies = key.key_type().scheme_for(Operation::Verify).is_some();
        for gpu in self.shared.gpus().filter(|_| verifies) {
            if let Ok(term) = gpu.health.term()
                && let Err(why) = gpu.device.register(key)
            {
                gpu.retire(&self.shared.services, term, &why.into());
            }
        }
        Ok(())
    }

    /// Its GPUs, in service or not. One that failed to open is among them, and is tried again.
    pub fn devices(&self) -> Vec<DeviceStatus> {
        self.shared.cards.iter().map(Card::status).collect()
    }

    /// Why no GPU is in service, if none is.
    pub fn why_no_gpu(&self) -> Option<String> {
        self.shared.services.scheduler.no_gpu()
    }

    /// About how many presigned nonces are ready for a scheme.
    pub fn presigned(&self, scheme: Scheme) -> usize {
        self.shared
            .services
            .pools
            .iter()
            .filter(|pool| pool.scheme() == scheme)
            .map(Pool::ready)
            .sum()
    }

    /// Whether small batches have lately gone to a GPU. It is a hint, and takes no lock.
    #[doc(hidden)]
    pub fn is_flooded(&self) -> bool {
        self.shared.services.scheduler.is_flooded()
    }

    /// Up to how many items the caller should merge this small batch with similar ones, if it
    /// should. The merged batch is then guaranteed queue space.
    #[doc(hidden)]
    pub fn merge_limit(&self, batch: &Batch) -> Option<usize> {
        let (services, (request, _)) = (&self.shared.services, batch.parts());
        let is_presigned = request.operation == Operation::Sign
            && services.pools.iter().any(|pool| pool.scheme() == request.scheme);
        if is_presigned {
            return None;
        }
        let work = Work::new(batch.clone()).ok().filter(|it| warpseal_gpu::supports(it.kind()))?;
        services.scheduler.merge_limit(&work)
    }

    /// As [`submit`](Self::submit) or [`submit_eagerly`](Self::submit_eagerly), for batches that
    /// [`merge_limit`](Self::merge_limit) approved. It never fails with [`Error::Busy`].
    #[doc(hidden)]
    pub fn submit_merged(&self, merged: Merged, eagerly: bool) -> Result<Pending, Error> {
        let how = if eagerly { Admission::EAGER } else { Admission::AT_ONCE };
        let how = Admission { merged: Some(merged.batches()), ..how };
        self.admit(merged.into_batch(), how)
    }

    /// How long batches have waited for a tier.
    #[doc(hidden)]
    pub fn queue_waits(&self, tier: Tier) -> &QueueWaits {
        &self.shared.services.scheduler.waits[usize::from(tier == Tier::Gpu)]
    }

    /// Copies `bytes` into a pooled buffer, which avoids page faults. A secret copy is wiped on
    /// drop.
    #[doc(hidden)]
    pub fn copy_of(&self, bytes: &[u8], is_secret: bool) -> Bytes {
        let recycler = &self.shared.services.recycler;
        let mut copy = recycler.take(bytes.len());
        copy.copy_from_slice(bytes);
        if is_secret { recycler.lend_secret(copy) } else { recycler.lend(copy) }
    }

    /// Has each GPU's next launch of a batch begin with a kernel that traps.
    #[cfg(feature = "testing")]
    #[doc(hidden)]
    pub fn danger_trap(&self) {
        self.shared.gpus().for_each(|gpu| gpu.device.danger_trap());
    }

    pub(crate) fn run_on(&self, tier: Tier, batch: Batch) -> Result<Results, Error> {
        self.admit(batch, Admission { tier: Some(tier), ..Admission::WAITING })?.wait()
    }

    fn admit(&self, batch: Batch, how: Admission) -> Result<Pending, Error> {
        self.check_process()?;
        let (shared, work) = (&*self.shared, Work::new(batch)?);
        // No backend is a reason to refuse a family that has no GPU path at all.
        let is_for_cpu = work.scheme().is_symmetric();
        let how = Admission { tier: how.tier.or(is_for_cpu.then_some(Tier::Cpu)), ..how };
        if work.is_empty() {
            let tier = if shared.config.backend == Backend::Gpu { Tier::Gpu } else { Tier::Cpu };
            return Ok(Pending::ready(work.results(Bytes::new(), Bytes::new(), tier)));
        }
        let in_time = || work.options().deadline.is_none_or(|end| end > std::time::Instant::now());
        let mut pools = shared.services.pools.iter().filter(|_| how.tier.is_none() && in_time());
        if let Some(results) = pools.find_map(|pool| pool.sign(&work)) {
            return Ok(Pending::ready(results));
        }
        let (kind, on_gpu) = (work.kind(), self.kind_on_gpu(&work));
        let gpu_kind = on_gpu.filter(|kind| warpseal_gpu::supports(*kind));
        // With the backend gpu, a batch that has an item for the CPU is refused as a whole.
        let may_split = gpu_kind.is_some() || shared.config.backend == Backend::Auto;
        let runs = on_gpu.filter(|_| may_split).and_then(|on_gpu| Some((on_gpu, work.runs()?)));
        if !how.wait && how.merged.is_none() && !is_for_cpu && work.len() >= LARGE_BATCH {
            shared.services.scheduler.check_space(&work, gpu_kind)?;
        }
        let (pending, piece) = Pending::start(work, &shared.services.recycler);
        match runs {
            Some((on_gpu, runs)) => self.admit_runs(piece, on_gpu, &runs, how)?,
            None => {
                let tier = shared.services.scheduler.admit(piece, (kind, gpu_kind), how, &[])?;
                if how.wait && tier == Tier::Gpu && !kind.yields() {
                    pending.spin(CALLER_SPIN);
                }
            }
        }
        pending.settled()
    }

    /// Splits a batch into runs of consecutive items of one kind, and admits each run separately.
    /// String lengths and key sizes decide an item's kind.
    fn admit_runs(
        &self,
        mut rest: Piece,
        on_gpu: Kind,
        runs: &[(usize, Kind)],
        how: Admission,
    ) -> Result<(), Error> {
        let (how, mut taken) = (Admission { inline: Inline::Never, ..how }, Vec::new());
        let mut admit = |piece: Piece, kind| {
            let gpu_kind = Some(Kind { known_keys: on_gpu.known_keys, ..kind });
            let kinds = (kind, gpu_kind.filter(|it| warpseal_gpu::supports(*it)));
            let tier = self.shared.services.scheduler.admit(piece, kinds, how, &taken)?;
            taken.extend(Some(tier).filter(|tier| !taken.contains(tier)));
            Ok(())
        };
        for (items, kind) in &runs[..runs.len() - 1] {
            admit(rest.split_front(*items), *kind)?;
        }
        admit(rest, runs[runs.len() - 1].1)
    }

    /// The kind of `work` on the first GPU in service. It depends on which keys have tables there.
    fn kind_on_gpu(&self, work: &Work) -> Option<Kind> {
        let gpu = self.shared.gpus().find(|gpu| gpu.in_service())?;
        Some(Kind { known_keys: checks::has_known_keys(&gpu.device, work), ..work.kind() })
    }

    pub(crate) fn check_process(&self) -> Result<(), Error> {
        if self.fork_guard.has_forked() { Err(Error::Forked) } else { Ok(()) }
    }

    fn spawn(
        &mut self,
        name: &str,
        gpu: Option<usize>,
        work: impl FnOnce(&Shared) + Send + 'static,
    ) -> Result<(), Error> {
        self.threads.push((gpu, start(&self.shared, name, work)?));
        Ok(())
    }

    /// Spawns a thread for a GPU. `work` starts once that GPU is open.
    fn spawn_on(
        &mut self,
        name: &str,
        card: usize,
        work: impl FnOnce(&Shared, &Gpu) + Send + 'static,
    ) -> Result<(), Error> {
        self.spawn(name, Some(card), move |shared| {
            if let Some(gpu) = shared.cards[card].wait() {
                gpu.adopt_thread();
                work(shared, gpu);
            }
        })
    }
}

fn start(
    shared: &Arc<Shared>,
    name: &str,
    work: impl FnOnce(&Shared) + Send + 'static,
) -> Result<JoinHandle<()>, Error> {
    let (shared, builder) = (shared.clone(), std::thread::Builder::new());
    let thread = builder.name(format!("warpseal-{name}")).spawn(move || work(&shared));
    thread.map_err(|why| Error::System(format!("cannot start a thread: {why}")))
}

impl Drop for Engine {
    fn drop(&mut self) {
        let (threads, watchers) =
            (std::mem::take(&mut self.threads), std::mem::take(&mut self.watchers));
        if self.fork_guard.has_forked() {
            // The threads do not exist in a forked child, and may have held any lock. Their
            // references to `shared` are never released, so it is not dropped either.
            return std::mem::forget((threads, watchers));
        }
        let cards = &self.shared.cards;
        cards.iter().for_each(|card| card.health.close());
        self.shared.services.scheduler.close();
        self.shared.services.pools.iter().for_each(Pool::close);
        for (gpu, thread) in threads {
            while !thread.is_finished() && gpu.is_some_and(|it| !cards[it].is_lost()) {
                std::thread::sleep(Duration::from_micros(200));
            }
            // A thread of a lost GPU may never come back from the driver.
            if gpu.is_none() || thread.is_finished() {
                let _ = thread.join();
            }
        }
        cards.iter().for_each(|card| card.health.stop());
        for watcher in watchers {
            let _ = watcher.join();
        }
        // Wipe the nonces now: an `Arithmetic` handle may keep the pools alive.
        self.shared.services.pools.iter().for_each(Pool::discard);
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Engine").field("devices", &self.devices()).finish_non_exhaustive()
    }
}
