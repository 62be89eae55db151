//! The sizes of a lane's buffers, and so of its launches.

use warpseal_core::MAX_WIDTH;

use crate::curves::launch::PLANES;
use crate::driver::DeviceInfo;

/// The threads that fill a multiprocessor at 128 registers each.
pub(crate) const FULL: usize = 512;

/// The width that a lane's buffers are sized for. A wider curve runs half as many threads.
pub(crate) const USUAL_WIDTH: usize = 32;

/// The most items in a launch, for each thread that the card runs at once. Deeper launches share
/// inversions more widely, and gain a few percent; shallower ones let more lanes copy at once.
pub(crate) const DEEPEST: usize = 3;

/// The integers that a thread needs for its multiples of two points, as in `OddTerms`. Those of
/// `OddMultiples` take less, on the widest curve too.
const SCRATCH_INTEGERS: usize = (2 * 8 + 1) * 4;
const _: () = assert!(16 * 3 * MAX_WIDTH.next_multiple_of(4) / 2 <= SCRATCH_INTEGERS * USUAL_WIDTH);

/// The sizes of a lane's launches.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub(crate) wave: usize,
    /// Whether the settings force kernels that take more scratch memory than the usual ones.
    pub(crate) is_short_of_scratch: bool,
}

/// The threads that the card runs at once.
pub(crate) fn wave(info: &DeviceInfo) -> usize {
    info.multiprocessors * FULL
}

impl Limits {
    /// The threads that the card runs at once.
    pub fn wave(self) -> usize {
        self.wave
    }

    /// The size of the pinned buffer and of its device mirror. Each holds the largest launch on a
    /// 256-bit curve, with a digest and a key for each item.
    pub(crate) fn staged_bytes(self) -> usize {
        self.wave * DEEPEST * 176
    }

    pub(crate) fn workspace_bytes(self) -> usize {
        self.wave * DEEPEST * PLANES * USUAL_WIDTH
    }

    pub(crate) fn scratch_bytes(self) -> usize {
        self.wave * SCRATCH_INTEGERS * USUAL_WIDTH
    }
}
