//! The memory of requests and replies. A tenant may hold no more than it leaves free, so one alone has
//! half, a second half of the rest, and whoever comes next always finds some.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use warpseal_cpu::Wiping;
use warpseal_wire::{Code, Refusal};

/// One tenant's part.
pub(crate) struct Budget {
    held: AtomicUsize,
    /// Of all tenants.
    free: Arc<AtomicUsize>,
}

/// Memory that is returned on drop.
#[derive(Default)]
pub(crate) struct Grant {
    of: Option<(Arc<Budget>, usize)>,
    wiping: Option<Wiping>,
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
        grant.of.get_or_insert_with(|| (self.clone(), 0)).1 += amount;
        Ok(())
    }

    /// Refuses what would not fit now, and takes nothing. It is for lengths that are only announced.
    pub fn check(&self, amount: usize) -> Result<(), Refusal> {
        left(self.free.load(Relaxed), amount, self.held.load(Relaxed) + amount)
            .map(drop)
            .ok_or_else(busy)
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
        if let Some((budget, amount)) = &self.of {
            budget.held.fetch_sub(*amount, Relaxed);
            budget.free.fetch_add(*amount, Relaxed);
        }
    }
}
