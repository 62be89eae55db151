//! Chooses a tier for each batch, and queues it there if its tenant's share of the queue allows.

use std::time::Instant;

use warpseal_core::{Error, Kind, Tier, Work};

use super::costs::{self, CPU_SLICE, Load, Size};
use super::{Scheduler, State};
use crate::config::Backend;
use crate::job::Piece;

/// The most items of a merged batch.
const MOST_MERGED: usize = 1024;

/// How a caller wants its batch admitted.
#[derive(Clone, Copy)]
pub(crate) struct Admission {
    /// Whether to block while the queue is full, rather than fail with `Error::Busy`.
    pub wait: bool,
    pub inline: Inline,
    /// Forces a tier. With `None` the scheduler chooses.
    pub tier: Option<Tier>,
    /// For a merged batch, the number of original batches. [`Scheduler::merge_limit`] guaranteed
    /// them queue space.
    pub merged: Option<usize>,
}

impl Admission {
    pub const WAITING: Self = Self { wait: true, inline: Inline::Always, tier: None, merged: None };
    pub const AT_ONCE: Self = Self { wait: false, inline: Inline::Never, ..Self::WAITING };
    pub const EAGER: Self = Self { inline: Inline::IfIdle, ..Self::AT_ONCE };
}

/// When the calling thread computes a short batch itself.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Inline {
    Never,
    /// Only if the CPU tier is idle. Under load, the caller's other requests would wait where the
    /// scheduler cannot see them.
    IfIdle,
    Always,
}

impl Scheduler {
    /// Queues a piece, or computes it inline, and returns its tier. `gpu_kind` is its kind on a
    /// GPU, if a GPU can run it. `taken` lists the tiers that accepted earlier pieces of the same
    /// job; their queue limits do not apply to this piece.
    pub fn admit(
        &self,
        mut piece: Piece,
        (cpu_kind, gpu_kind): (Kind, Option<Kind>),
        how: Admission,
        taken: &[Tier],
    ) -> Result<Tier, Error> {
        let size = Size { items: piece.len(), batches: how.merged.unwrap_or(1) };
        let mut state = self.state.lock();
        loop {
            let now = Instant::now();
            let tier = match how.tier {
                Some(Tier::Gpu) if state.gpus == 0 => {
                    return Err(Error::NoGpu(state.no_gpu.clone()));
                }
                Some(tier) => tier,
                None => self.choose(&mut state, size, gpu_kind, now)?,
            };
            if piece.is_stale(now) {
                drop(state);
                piece.expire(tier);
                return Ok(tier);
            }
            let kind = gpu_kind.filter(|_| tier == Tier::Gpu).unwrap_or(cpu_kind);
            state.price(&mut piece, kind, tier);

            let idle = state.cpu.shifts == 0 && state.cpu.queue.is_empty();
            let may_inline = how.inline == Inline::Always || how.inline == Inline::IfIdle && idle;
            // A single item cannot be split among threads, and a wake-up can cost as much as the
            // item, so its limit is doubled.
            let longest = if piece.len() == 1 { 2.0 * CPU_SLICE } else { CPU_SLICE };
            if tier == Tier::Cpu && may_inline && piece.cost() <= longest {
                let shift = self.begin(&mut state, tier, kind, vec![piece]);
                drop(state);
                self.run_on_cpu(shift);
                return Ok(tier);
            }
            let is_promised = how.merged.is_some() || taken.contains(&tier);
            if is_promised || self.has_space(&mut state, tier, piece.work()) {
                state.side(tier).queue.push(kind, piece);
                drop(state);
                self.wake(tier, kind.yields());
                return Ok(tier);
            }
            if !how.wait {
                return Err(Error::Busy);
            }
            state = self.space.wait(state);
        }
    }

    /// Whether a large batch would be admitted now, asked before memory is taken for its results.
    pub fn check_space(&self, work: &Work, gpu_kind: Option<Kind>) -> Result<(), Error> {
        let state = &mut *self.state.lock();
        let size = Size { items: work.len(), batches: 1 };
        let tier = self.choose(state, size, gpu_kind, Instant::now())?;
        if self.has_space(state, tier, work) { Ok(()) } else { Err(Error::Busy) }
    }

    /// How many items of batches like `work` are worth merging, if any are and the queues have
    /// space. On the CPU that is one slice, so that none waits long for the others.
    pub fn merge_limit(&self, work: &Work) -> Option<usize> {
        let state = &mut *self.state.lock();
        let most = if self.floods(state) {
            MOST_MERGED
        } else if self.backend != Backend::Gpu && self.has_space(state, Tier::Cpu, work) {
            (CPU_SLICE / state.costs.of(work.kind()).cpu_each) as usize
        } else {
            0
        };
        let is_worth = most >= 2 * work.len() && self.has_space(state, Tier::Gpu, work);
        is_worth.then_some(most.min(MOST_MERGED))
    }

    fn choose(
        &self,
        state: &mut State,
        size: Size,
        kind: Option<Kind>,
        now: Instant,
    ) -> Result<Tier, Error> {
        match (self.backend, kind) {
            (Backend::Gpu, _) if state.gpus == 0 => Err(Error::NoGpu(state.no_gpu.clone())),
            (Backend::Gpu, Some(_)) => Ok(Tier::Gpu),
            (Backend::Gpu, None) => Err(Error::Unsupported(
                "only the CPU tier does this, and the backend is gpu".into(),
            )),
            (_, Some(kind)) if state.gpus > 0 => {
                let load = Load {
                    cpu_threads: self.cpu_threads,
                    cpu_backlog: state.cpu.running
                        + state.cpu.queue.cost(false)
                        + state.cpu.queue.cost(true),
                    gpus: state.gpus as f64,
                    // Slow work never spills to the CPU: it would occupy every core for a few
                    // percent more throughput.
                    gpu_backlog: if kind.yields() { 0.0 } else { state.gpu.quick_backlog() },
                    is_stalled: state.gpu.is_stalled(now),
                };
                let tier = costs::choose(state.costs.of(kind), size, load, &mut state.demand, now);
                self.show_flood(state);
                Ok(tier)
            }
            _ => Ok(Tier::Cpu),
        }
    }

    /// Whether the queue can take `work`. Slow and quick kinds have separate limits, since neither
    /// has to wait for the other's whole backlog.
    fn has_space(&self, state: &mut State, tier: Tier, work: &Work) -> bool {
        let (tenant, slow) = (work.options().tenant, work.kind().yields());
        let workers = if tier == Tier::Gpu { state.gpus as f64 } else { self.cpu_threads };
        let (queue, limit) = (&state.side(tier).queue, self.queue_time * workers);
        queue.cost(slow) <= limit || {
            let (own, tenants) = queue.share_of(tenant, slow);
            own <= limit / tenants as f64
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::Duration;

    use warpseal_core::{Batch, Scheme};

    use super::*;
    use crate::config::Config;
    use crate::job::Pending;
    use crate::scheduler::Measure;

    #[test]
    fn bulk_work_leaves_a_gpu_only_while_no_launch_ends() {
        let scheduler = Scheduler::new(&Config::default().cpu_threads(16), 1, String::new());
        let work = || Work::new(Batch::public_keys(Scheme::EcdsaP256, vec![[1_u8; 32]])).unwrap();
        let (kind, start) = (work().kind(), Instant::now());
        scheduler.observe(kind, Measure::GpuLatency, Duration::from_micros(100));
        let launch = || {
            let (_, mut piece) = Pending::start(work(), &Arc::default());
            piece.cost_each = 1e9;
            scheduler.begin(&mut scheduler.state.lock(), Tier::Gpu, kind, vec![piece])
        };
        let tier_at = |milliseconds| {
            let size = Size { items: 4096, batches: 1 };
            let now = start + Duration::from_millis(milliseconds);
            scheduler.choose(&mut scheduler.state.lock(), size, Some(kind), now).unwrap()
        };

        assert_eq!(tier_at(0), Tier::Gpu);
        let (first, _second) = (launch(), launch());
        assert_eq!([1000, 1200, 1300].map(tier_at), [Tier::Gpu, Tier::Gpu, Tier::Cpu]);
        drop(first);
        assert_eq!([1400, 1600, 1700].map(tier_at), [Tier::Gpu, Tier::Gpu, Tier::Cpu]);
    }
}
