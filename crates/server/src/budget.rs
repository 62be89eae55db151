//! A bound that connections share: on memory, or on their own number.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub(crate) struct Budget {
    free: AtomicUsize,
    whole: Option<Arc<Budget>>,
}

/// A part of a budget, returned on drop.
#[derive(Default)]
pub(crate) struct Grant(Option<(Arc<Budget>, usize)>);

impl Budget {
    pub fn new(size: usize) -> Arc<Self> {
        Arc::new(Self { free: size.into(), whole: None })
    }

    /// A budget whose grants also count against this one.
    pub fn share(self: &Arc<Self>, size: usize) -> Arc<Self> {
        Arc::new(Self { free: size.into(), whole: Some(self.clone()) })
    }

    /// Never waits: what does not fit is refused.
    pub fn take(self: &Arc<Self>, amount: usize) -> Option<Grant> {
        self.debit(amount).then(|| Grant(Some((self.clone(), amount))))
    }

    pub fn free(&self) -> usize {
        self.free.load(Ordering::Relaxed)
    }

    fn debit(&self, amount: usize) -> bool {
        let lessen = |free: usize| free.checked_sub(amount);
        if self.free.fetch_update(Ordering::Relaxed, Ordering::Relaxed, lessen).is_err() {
            return false;
        }
        let granted = self.whole.as_ref().is_none_or(|whole| whole.debit(amount));
        if !granted {
            self.free.fetch_add(amount, Ordering::Relaxed);
        }
        granted
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        if let Some((budget, amount)) = &self.0 {
            for budget in std::iter::successors(Some(budget), |budget| budget.whole.as_ref()) {
                budget.free.fetch_add(*amount, Ordering::Relaxed);
            }
        }
    }
}
