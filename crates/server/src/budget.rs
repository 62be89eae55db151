//! A bound that all connections share: on memory, or on their own number.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub(crate) struct Budget {
    free: AtomicUsize,
}

/// A part of a budget, returned on drop.
#[derive(Default)]
pub(crate) struct Grant(Option<(Arc<Budget>, usize)>);

impl Budget {
    pub fn new(size: usize) -> Arc<Self> {
        Arc::new(Self { free: size.into() })
    }

    /// Never waits: what does not fit is refused.
    pub fn take(self: &Arc<Self>, amount: usize) -> Option<Grant> {
        let lessen = |free: usize| free.checked_sub(amount);
        self.free.fetch_update(Ordering::Relaxed, Ordering::Relaxed, lessen).ok()?;
        Some(Grant(Some((self.clone(), amount))))
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        if let Some((budget, amount)) = &self.0 {
            budget.free.fetch_add(*amount, Ordering::Relaxed);
        }
    }
}
