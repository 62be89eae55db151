//! The unit in which a tier computes.

use std::ops::Range;

use super::Work;
use crate::Status;

/// Consecutive items of a batch, with the buffers for their results.
pub struct Part<'a> {
    /// The batch.
    pub work: &'a Work,
    /// The index of the first item.
    pub start: usize,
    /// The code of each item's status.
    pub statuses: &'a mut [u8],
    /// The items' values, [back to back](Work::values_len). A tier writes all of it.
    pub values: &'a mut [u8],
}

impl Part<'_> {
    /// The items' indices in their batch.
    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.statuses.len()
    }

    /// The value of the part's item number `offset`.
    #[inline]
    pub fn value(&mut self, offset: usize) -> &mut [u8] {
        let end = |items| self.work.values_len(self.start..self.start + items);
        &mut self.values[end(offset)..end(offset + 1)]
    }

    /// Has `compute` write each item's value, given its index in the batch. A failure's is zeros.
    pub fn fill(&mut self, mut compute: impl FnMut(usize, &mut [u8]) -> Result<(), Status>) {
        for (offset, index) in self.range().enumerate() {
            let value = self.value(offset);
            let status = compute(index, value).inspect_err(|_| value.fill(0)).err();
            self.statuses[offset] = status.unwrap_or(Status::Ok).code();
        }
    }
}
