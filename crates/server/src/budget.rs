//! The memory of requests and replies. A tenant may hold no more than it leaves free, so one alone has
//! half, a second half of the rest, and whoever comes next always finds some.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use warpseal_cpu::Wiping;
use warpseal_wire::{Code, Refusal};

/// A thread keeps up to this many grants of up to this size for its next requests. All threads
/// share the counters, so each change of them takes cache lines from another core.
const MOST_SPARES: usize = 1024;
const LARGEST_SPARE: usize = 16 << 10;

/// Spares count as held. So they are only used while this much is free, and returned this often.
const PLENTY: usize = 256 << 20;
const SPARE_TIME: Duration = Duration::from_millis(100);

thread_local! {
    static SPARES: RefCell<Vec<Claim>> = const { RefCell::new(Vec::new()) };
}

/// One tenant's part.
pub(crate) struct Budget {
    held: AtomicUsize,
    /// Of all tenants.
    free: Arc<AtomicUsize>,
}

/// Memory that is returned on drop.
#[derive(Default)]
pub(crate) struct Grant {
    claim: Option<Claim>,
    wiping: Option<Wiping>,
    /// Whether it becomes a spare instead.
    is_reusable: bool,
}

struct Claim {
    budget: Arc<Budget>,
    amount: usize,
}

impl Budget {
    pub fn new(free: Arc<AtomicUsize>) -> Arc<Self> {
        Arc::new(Self { held: 0.into(), free })
    }

    /// Never waits: what does not fit is refused.
    pub fn take(self: &Arc<Self>, amount: usize) -> Result<Grant, Refusal> {
        let mut grant = Grant::default();
        self.add(&mut grant, amount).map(|()| grant)
    }

    /// As `take`, for a grant that is never enlarged, and that this thread will drop.
    pub fn take_reusing(self: &Arc<Self>, amount: usize) -> Result<Grant, Refusal> {
        if amount > LARGEST_SPARE || self.free.load(Relaxed) < PLENTY {
            return self.take(amount);
        }
        let suits = |spare: &Claim| Arc::ptr_eq(&spare.budget, self) && spare.amount >= amount;
        let spare = SPARES.with_borrow_mut(Vec::pop).filter(suits);
        let claim = match spare {
            Some(spare) => Some(spare),
            None => self.take(amount)?.claim.take(),
        };
        Ok(Grant { claim, wiping: None, is_reusable: true })
    }

    /// Enlarges a grant that is empty, or of this budget.
    pub fn add(self: &Arc<Self>, grant: &mut Grant, amount: usize) -> Result<(), Refusal> {
        if amount == 0 {
            return Ok(());
        }
        let held = self.held.fetch_add(amount, Relaxed) + amount;
        if self.free.fetch_update(Relaxed, Relaxed, |free| left(free, amount, held)).is_err() {
            self.held.fetch_sub(amount, Relaxed);
            return Err(busy());
        }
        grant.claim.get_or_insert_with(|| Claim { budget: self.clone(), amount: 0 }).amount +=
            amount;
        Ok(())
    }

    /// Refuses what would not fit now, and takes nothing. It is for lengths that are only announced.
    pub fn check(&self, amount: usize) -> Result<(), Refusal> {
        left(self.free.load(Relaxed), amount, self.held.load(Relaxed) + amount)
            .map(drop)
            .ok_or_else(busy)
    }
}

/// A task for each thread that reuses grants. It never ends.
pub(crate) async fn return_spares() {
    loop {
        tokio::time::sleep(SPARE_TIME).await;
        SPARES.with_borrow_mut(Vec::clear);
    }
}

fn left(free: usize, amount: usize, held: usize) -> Option<usize> {
    free.checked_sub(amount).filter(|left| held <= *left)
}

fn busy() -> Refusal {
    Refusal::new(Code::Busy, "busy: requests hold all the memory that they may")
}

impl Grant {
    /// Says that the memory holds a secret. Until this is dropped, whatever is freed is wiped.
    pub fn conceal(&mut self) {
        self.wiping.get_or_insert_with(Wiping::large_blocks);
    }

    pub fn is_secret(&self) -> bool {
        self.wiping.is_some()
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        if let Some(claim) = self.claim.take().filter(|_| self.is_reusable) {
            let _ = SPARES.try_with(|spares| {
                let spares = &mut spares.borrow_mut();
                if spares.len() < MOST_SPARES {
                    spares.push(claim);
                }
            });
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.budget.held.fetch_sub(self.amount, Relaxed);
        self.budget.free.fetch_add(self.amount, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn two_tenants(memory: usize) -> [Arc<Budget>; 2] {
        let free = Arc::new(AtomicUsize::new(memory));
        [Budget::new(free.clone()), Budget::new(free)]
    }

    fn held(tenants: &[Arc<Budget>; 2]) -> [usize; 2] {
        tenants.each_ref().map(|tenant| tenant.held.load(Relaxed))
    }

    #[test]
    fn a_spare_serves_only_its_own_tenant_and_no_larger_request() {
        let tenants = &two_tenants(2 * PLENTY);
        for (tenant, amount, due) in
            [(0, 5000, [5000, 0]), (0, 4000, [5000, 0]), (0, 6000, [6000, 0]), (1, 10, [0, 10])]
        {
            let grant = tenants[tenant].take_reusing(amount).unwrap();
            assert_eq!(held(tenants), due);
            drop(grant);
            assert_eq!(held(tenants), due);
        }
    }

    #[tokio::test]
    async fn only_small_spares_are_kept_for_a_moment_and_none_if_memory_is_short() {
        for (memory, amount, spares) in [
            (2 * PLENTY, LARGEST_SPARE, MOST_SPARES),
            (2 * PLENTY, LARGEST_SPARE + 1, 0),
            (PLENTY - 1, LARGEST_SPARE, 0),
        ] {
            let tenants = &two_tenants(memory);
            let take = |_| tenants[0].take_reusing(amount).unwrap();
            let grants: Vec<_> = (0..2 * MOST_SPARES).map(take).collect();
            assert_eq!(held(tenants), [grants.len() * amount, 0]);
            drop(grants);
            assert_eq!(held(tenants), [spares * amount, 0]);
            tokio::time::timeout(2 * SPARE_TIME, return_spares()).await.unwrap_err();
            assert_eq!((held(tenants), tenants[0].free.load(Relaxed)), ([0, 0], memory));
        }
    }
}
