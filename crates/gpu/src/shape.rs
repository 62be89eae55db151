//! How items are spread over a card's threads.

use warpseal_core::Curve;

use crate::driver::{DeviceInfo, Grid};

/// The threads that fill a multiprocessor at 128 registers each, and those of a usual block.
const FULL: usize = 512;
const BLOCK: usize = 128;

/// The width that a lane's buffers are sized for. A wider curve runs half as many threads.
pub(crate) const USUAL_WIDTH: usize = 32;

/// What the host knows of a curve's kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Family {
    /// The entry file, and the prefix of its kernels.
    pub module: &'static str,
    /// The bytes in a scalar or a coordinate.
    pub width: usize,
    /// The bits in the order.
    pub bits: u32,
    /// The integers in an entry of a table.
    pub entry_integers: usize,
}

impl From<&Curve> for Family {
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
    Roomy,
    /// As `Roomy`, two to a multiprocessor.
    Spacious,
    /// As `Plain`, but fewer threads, since each pays for an inversion.
    Inverting,
    /// One block a multiprocessor, which copies the secret table to its shared memory.
    SecretTable,
}

/// The threads that the card runs at once.
pub(crate) fn wave(info: &DeviceInfo) -> usize {
    info.multiprocessors * FULL
}

impl Shape {
    /// Threads get equal shares of the items. What that leaves of the card serves other lanes.
    pub fn grid(
        self,
        info: &DeviceInfo,
        family: Family,
        items: usize,
        shared_bytes: usize,
    ) -> Grid {
        let resident = match self {
            _ if family.width > USUAL_WIDTH => 256,
            Self::Plain => FULL,
            Self::Roomy | Self::SecretTable => 384,
            Self::Spacious | Self::Inverting => 256,
        };
        let most = info.multiprocessors * resident;
        let threads = items.div_ceil(items.div_ceil(most));
        let (block, shared_bytes) = match self {
            Self::Plain | Self::Roomy | Self::Spacious | Self::Inverting => (BLOCK, 0),
            Self::SecretTable => {
                (threads.div_ceil(info.multiprocessors).next_multiple_of(BLOCK), shared_bytes)
            }
        };
        let blocks = threads.div_ceil(block);
        Grid { blocks: blocks as u32, threads: block as u32, shared_bytes: shared_bytes as u32 }
    }
}
