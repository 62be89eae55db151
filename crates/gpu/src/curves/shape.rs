//! How items are spread over a card's threads.

use warpseal_core::Curve;

use crate::driver::{DeviceInfo, Grid};
use crate::limits::{FULL, USUAL_WIDTH};

/// The threads of a usual block.
pub(crate) const BLOCK: usize = 128;
pub(crate) const WARP: usize = 32;

/// As in `kernels/scheme/spread.cuh`.
const SHARING_WARPS: usize = 8;

/// What the host knows of a curve's kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CurveKernels {
    /// The entry file, and the prefix of its kernels.
    pub module: &'static str,
    /// The bytes in a scalar or a coordinate.
    pub width: usize,
    /// The bits in the order.
    pub bits: u32,
    /// The integers in an entry of a table.
    pub entry_integers: usize,
}

impl CurveKernels {
    /// The bytes that an integer takes on the card, in whole limbs.
    pub(crate) fn stride(&self) -> usize {
        self.width.next_multiple_of(4)
    }
}

impl From<&Curve> for CurveKernels {
    fn from(curve: &Curve) -> Self {
        let entry_integers = if curve.is_weierstrass() { 2 } else { 3 };
        Self { module: curve.name, width: curve.width, bits: curve.bits, entry_integers }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    /// Blocks of 128 threads, four to a multiprocessor.
    Plain,
    /// As `Plain`, three to a multiprocessor, for the registers that keep secrets from spilling.
    ThreeBlocks,
    /// As `Plain`, two to a multiprocessor.
    TwoBlocks,
    /// As `Plain`, but fewer threads, since each pays for an inversion.
    Inverting,
    /// As `Inverting`, with fewer still, where other launches fill the card meanwhile.
    InvertingBeside,
    /// A thread for each item, however many. The blocks then end evenly, but have no scratch.
    OneEach,
    /// One block a multiprocessor, which copies the secret table to its shared memory.
    SecretTable,
    /// As `SecretTable`, for a check, which copies two words of each entry.
    Tracing,
    /// As `Inverting`, with two threads for each item.
    InvertingTwice,
    /// A block for each warp's worth of items, with the secret table.
    ByWarps,
    /// So many threads for each item.
    ByTeams(usize),
}

impl Shape {
    /// Computes a grid in which threads get equal shares of the items. Other lanes can use the part
    /// of the card that it leaves free. `shared_bytes` are those of the whole secret table.
    pub fn grid(
        self,
        info: &DeviceInfo,
        curve: CurveKernels,
        items: usize,
        shared_bytes: usize,
    ) -> Grid {
        let resident = match self {
            _ if curve.width > USUAL_WIDTH => 256,
            Self::Plain | Self::OneEach | Self::ByWarps | Self::ByTeams(_) => FULL,
            Self::ThreeBlocks | Self::SecretTable | Self::Tracing => 384,
            Self::TwoBlocks | Self::Inverting | Self::InvertingTwice => 256,
            Self::InvertingBeside => 64,
        };
        let sharing =
            |items: usize| items.div_ceil(items.div_ceil(info.multiprocessors * resident));
        let one_block_each =
            || sharing(items).div_ceil(info.multiprocessors).next_multiple_of(BLOCK);
        let (threads, block, shared_bytes) = match self {
            Self::Plain
            | Self::ThreeBlocks
            | Self::TwoBlocks
            | Self::Inverting
            | Self::InvertingBeside => (sharing(items), BLOCK, 0),
            Self::OneEach => (items, BLOCK, 0),
            Self::InvertingTwice => (sharing(2 * items), BLOCK, 0),
            Self::ByTeams(team) => (team * items, BLOCK, 0),
            Self::ByWarps => (SHARING_WARPS * items, SHARING_WARPS * WARP, shared_bytes),
            Self::SecretTable => (sharing(items), one_block_each(), shared_bytes),
            Self::Tracing => {
                let entry_words = curve.entry_integers * curve.stride() / 4;
                (sharing(items), one_block_each(), shared_bytes / entry_words * 2)
            }
        };
        let blocks = threads.div_ceil(block);
        Grid { blocks: blocks as u32, threads: block as u32, shared_bytes: shared_bytes as u32 }
    }
}
