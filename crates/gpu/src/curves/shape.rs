//! How items are spread over a card's threads.

use warpseal_core::Curve;

use crate::driver::{DeviceInfo, Grid};
use crate::limits::{FULL, USUAL_WIDTH};

/// The threads of a usual block.
pub(crate) const BLOCK: usize = 128;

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
    /// One block a multiprocessor, which copies the secret table to its shared memory.
    SecretTable,
}

impl Shape {
    /// Computes a grid in which threads get equal shares of the items. Other lanes can use the part
    /// of the card that it leaves free.
    pub fn grid(
        self,
        info: &DeviceInfo,
        curve: CurveKernels,
        items: usize,
        shared_bytes: usize,
    ) -> Grid {
        let resident = match self {
            _ if curve.width > USUAL_WIDTH => 256,
            Self::Plain => FULL,
            Self::ThreeBlocks | Self::SecretTable => 384,
            Self::TwoBlocks | Self::Inverting => 256,
        };
        let most = info.multiprocessors * resident;
        let threads = items.div_ceil(items.div_ceil(most));
        let (block, shared_bytes) = match self {
            Self::Plain | Self::ThreeBlocks | Self::TwoBlocks | Self::Inverting => (BLOCK, 0),
            Self::SecretTable => {
                (threads.div_ceil(info.multiprocessors).next_multiple_of(BLOCK), shared_bytes)
            }
        };
        let blocks = threads.div_ceil(block);
        Grid { blocks: blocks as u32, threads: block as u32, shared_bytes: shared_bytes as u32 }
    }
}
