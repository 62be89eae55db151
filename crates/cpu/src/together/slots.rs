//! The items of one pass.

use warpseal_batched::{Arithmetic, Wiped};
use warpseal_core::{Operation, Status};

use super::key_tables::KeyTables;
use crate::curves::Item;

/// An item, and the place for its result.
pub(crate) struct Slot<'a> {
    pub item: Item<'a>,
    pub value: &'a mut [u8],
    pub status: Option<Status>,
}

/// The means to compute items of one kind.
#[derive(Clone, Copy)]
pub(crate) struct Together<'a> {
    pub curve: &'static dyn Arithmetic,
    pub tables: &'a KeyTables,
    pub least: Least,
}

/// From how many items on this is quicker than the library, by what an item multiplies. With a
/// key's table it always is.
#[derive(Clone, Copy)]
pub(crate) struct Least {
    pub generator: usize,
    pub point: usize,
}

impl Least {
    pub const ALWAYS: Self = Self { generator: 1, point: 1 };
    pub const NEVER: Self = Self { generator: usize::MAX, point: usize::MAX };

    pub fn of(self, operation: Operation) -> usize {
        match operation {
            Operation::Sign | Operation::PublicKey => self.generator,
            _ => self.point,
        }
    }
}

/// The slots of the items that `read` takes, and what it made of each. It also gets their places.
pub(crate) fn taken<'a, 'b, T: Copy>(
    slots: &'a mut [Slot<'b>],
    mut read: impl FnMut(Item<'b>, usize) -> Option<T>,
) -> (Vec<&'a mut Slot<'b>>, Wiped<T>) {
    let (mut kept, mut all) = (Vec::with_capacity(slots.len()), Wiped::with_capacity(slots.len()));
    for (place, slot) in slots.iter_mut().enumerate() {
        if let Some(it) = read(slot.item, place) {
            kept.push(slot);
            all.push(it);
        }
    }
    (kept, all)
}

/// One field of each.
pub(crate) fn column<T, U: Copy>(all: &[T], field: impl Fn(&T) -> U) -> Wiped<U> {
    Wiped::of(all.iter().map(field))
}
