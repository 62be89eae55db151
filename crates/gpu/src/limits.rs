//! The sizes of a lane's buffers, and so of its launches.

use warpseal_core::Kind;

use crate::plan::{DEEPEST, PLANES, Plan};
use crate::shape::USUAL_WIDTH;
use crate::{packing, rsa};

/// The integers that a thread needs for its multiples of a point, as in `OddMultiples`.
const SCRATCH_INTEGERS: usize = 16 * 3;

/// The sizes of a lane's launches.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub(crate) wave: usize,
}

impl Limits {
    /// The threads that the card runs at once.
    pub fn wave(self) -> usize {
        self.wave
    }

    /// From about this many items on, a launch keeps the card busy.
    pub fn busy_from(self, kind: Kind) -> usize {
        self.wave.min(self.capacity(kind)) / 2
    }

    /// The most items that one launch of a [supported](crate::supports) kind takes: whole waves,
    /// unless its strings are too long for one.
    pub fn capacity(self, kind: Kind) -> usize {
        if rsa::supports(kind) {
            return rsa::capacity(kind, self.wave);
        }
        let Some(plan) = Plan::of(kind) else { return 0 };
        let staged = self.staged_bytes() / packing::item_bytes(kind);
        match staged.min(self.workspace_bytes() / (PLANES * kind.curve().width)) {
            fitting if fitting < self.wave => fitting,
            fitting => self.wave * plan.depth.min(fitting / self.wave),
        }
    }

    /// Both buffers hold the deepest launch on a 256-bit curve, with a digest and a key for each item.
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
