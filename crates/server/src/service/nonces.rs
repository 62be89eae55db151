//! Spends a batch's encryptions from the allowances of its keys.

use std::sync::Arc;

use warpseal_core::KeySet;
use warpseal_wire::KeyName;

use crate::control::Allowance;

/// What a batch has taken. Dropping it gives that back.
#[derive(Default)]
pub(super) struct Spent(Vec<(Arc<Allowance>, u64)>);

impl Spent {
    /// `allowances` has the place among `names` of each key that has one. Nothing is taken unless all
    /// have enough.
    pub fn take(
        allowances: Vec<(usize, Arc<Allowance>)>,
        (names, items): (&KeySet<KeyName>, usize),
    ) -> Option<Self> {
        let (mut spent, mut counts) = (Self::default(), Vec::new());
        if let (KeySet::Indexed(keys, indices), [_, ..]) = (names, &allowances[..]) {
            counts.resize(keys.len(), 0);
            // The engine refuses a batch with an index out of range.
            let known = indices.iter().filter(|index| (**index as usize) < keys.len());
            known.for_each(|index| counts[*index as usize] += 1);
        }
        for (place, allowance) in allowances {
            let count = counts.get(place).copied().unwrap_or(items as u64);
            allowance.take(count).then(|| spent.0.push((allowance, count)))?;
        }
        Some(spent)
    }

    /// The engine has the batch.
    pub fn keep(mut self) {
        self.0.clear();
    }
}

impl Drop for Spent {
    fn drop(&mut self) {
        self.0.iter().for_each(|(allowance, count)| allowance.refund(*count));
    }
}
