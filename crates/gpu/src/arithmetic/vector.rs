//! A vector in a device's memory, laid out as in `kernels/arithmetic/vector.cuh`.

use std::ops::Range;
use std::sync::Arc;

use warpseal_core::arithmetic::{Element, Group};

use super::blocks::Block;
use crate::device::Device;
use crate::driver::{Address, Error};

/// The items of a tile. Every piece of a vector starts at a multiple of it.
pub(super) const TILE: usize = 32;

/// A vector on a device. Its items mean nothing until they are loaded or calculated.
pub struct Vector {
    block: Block,
    pub(super) device: Arc<Device>,
    pub(super) group: Group,
    pub(super) element: Element,
    pub(super) len: usize,
}

/// The bytes that hold `items` elements.
pub(super) fn bytes(group: Group, element: Element, items: usize) -> usize {
    let integers = if element == Element::Point { 2 } else { 1 };
    items.next_multiple_of(TILE) * (integers * group.curve().width + size_of::<u32>())
}

/// The length of the fewest equal pieces of `items` that are no longer than `most`, a multiple of
/// a tile.
pub(super) fn piece_len(items: usize, most: usize) -> usize {
    let items = items.max(1);
    items.div_ceil(items.div_ceil(most)).next_multiple_of(TILE)
}

impl Vector {
    /// Allocates `len` items.
    pub fn new(
        device: &Arc<Device>,
        group: Group,
        element: Element,
        len: usize,
    ) -> Result<Self, Error> {
        let block = device.blocks.take(bytes(group, element, len))?;
        Ok(Self { block, device: device.clone(), group, element, len })
    }

    /// Where a piece lies.
    pub(super) fn address(&self, piece: &Range<usize>) -> Address {
        assert!(piece.start.is_multiple_of(TILE) && !piece.is_empty() && piece.end <= self.len);
        self.block.address() + bytes(self.group, self.element, piece.start) as Address
    }
}
