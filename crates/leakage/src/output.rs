//! What a case gives, and its check by the CPU.

use anyhow::{Result, ensure};
use warpseal_core::{Part, Status, Work};
use warpseal_gpu::Lane;

/// A status and a value for each item, as a tier writes them.
#[derive(Default, PartialEq, Eq)]
pub struct Output {
    /// The statuses' codes.
    pub statuses: Vec<u8>,
    /// The values, back to back.
    pub values: Vec<u8>,
}

impl Output {
    /// Computes a batch in one launch.
    pub fn on_lane(work: &Work, lane: &mut Lane) -> Result<Self> {
        Self::of(work, |part| Ok(lane.run(work.kind(), &mut [part]).map(drop)?))
    }

    /// As the part that all of `work` is.
    pub fn part<'a>(&'a mut self, work: &'a Work) -> Part<'a> {
        Part { work, start: 0, statuses: &mut self.statuses, values: &mut self.values }
    }

    /// Fails unless the CPU confirms every item.
    pub fn confirm(&mut self, work: &Work) -> Result<()> {
        let mut part = self.part(work);
        for index in part.range() {
            let status = Status::from_code(part.statuses[index]);
            let is_right = warpseal_cpu::confirm(work, index, status, part.value(index));
            ensure!(is_right, "the CPU found a wrong result at item {index}");
        }
        Ok(())
    }

    pub(super) fn of(work: &Work, compute: impl FnOnce(Part<'_>) -> Result<()>) -> Result<Self> {
        let (statuses, values) = work.buffers();
        let mut output = Self { statuses, values };
        compute(output.part(work))?;
        Ok(output)
    }
}
