//! Packs the parts of a launch into a lane's page-locked buffer, and unpacks their results.

use std::ops::Range;
use std::sync::Arc;

use warpseal_core::{KeySet, Kind, Operation, Part, Status, Work};

use crate::driver::{Address, Error, Launch};
use crate::plan::Family;
use crate::tables::{Table, Tables};

const ALIGN: usize = 256;

/// Room for the seed, and for aligning every column.
pub(crate) const OVERHEAD: usize = 16 * ALIGN;

/// The page-locked buffer, as columns are laid into it. The device's buffer mirrors it.
///
/// Secrets come first, then the other inputs, then the outputs, so that one copy goes each way and
/// one wipe covers the secrets. They are wiped on drop, whatever became of the launch.
pub(crate) struct Staging<'a> {
    bytes: &'a mut [u8],
    mirror: Address,
    used: usize,
    secret: usize,
}

impl<'a> Staging<'a> {
    pub fn new(bytes: &'a mut [u8], mirror: Address) -> Self {
        Self { bytes, mirror, used: 0, secret: 0 }
    }

    /// The next column: its address on the device, and its bytes here.
    pub fn column(&mut self, len: usize) -> (Address, &mut [u8]) {
        let start = self.used.next_multiple_of(ALIGN);
        self.used = start + len;
        (self.mirror + start as Address, &mut self.bytes[start..self.used])
    }

    /// As `column`, and it is wiped with all before it.
    pub fn secret_column(&mut self, len: usize) -> (Address, &mut [u8]) {
        self.secret = self.used.next_multiple_of(ALIGN) + len;
        self.column(len)
    }

    pub fn used(&self) -> usize {
        self.used
    }

    pub fn secret_len(&self) -> usize {
        self.secret
    }

    /// Where a column of the device's buffer lies in either buffer.
    pub fn span(&self, column: Address, len: usize) -> Range<usize> {
        let start = (column - self.mirror) as usize;
        start..start + len
    }

    pub fn read(&self, column: Address, len: usize) -> &[u8] {
        &self.bytes[self.span(column, len)]
    }
}

impl Drop for Staging<'_> {
    fn drop(&mut self) {
        self.bytes[..self.secret].fill(0);
        std::hint::black_box(&self.bytes);
    }
}

/// The most bytes that one item of this kind can take: the case of a key for each.
pub(crate) fn item_bytes(kind: Kind, family: Family) -> usize {
    let (width, index, status) = (family.width, size_of::<u32>(), 1);
    let inputs = match kind.operation {
        Operation::Verify => width + 2 * width + (1 + 2 * width) + size_of::<Address>(),
        Operation::Sign => width + width,
        Operation::Agree => width + (1 + 2 * width),
        _ => width,
    };
    inputs + index + kind.value_len() + status
}

/// The keys that a part puts in the launch's list, never more than it has items.
#[derive(Clone, Copy)]
enum Listed<'a> {
    One,
    /// The batch's own list, and the part's indices into it.
    All(usize, &'a [u32]),
    Each,
}

impl<'a> Listed<'a> {
    fn of(work: &'a Work, items: Range<usize>) -> Self {
        match work.keys() {
            KeySet::One(_) => Self::One,
            KeySet::Indexed(keys, indices) if keys.len() <= items.len() => {
                Self::All(keys.len(), &indices[items])
            }
            _ => Self::Each,
        }
    }

    fn len(self, items: usize) -> usize {
        match self {
            Self::One => 1,
            Self::All(keys, _) => keys,
            Self::Each => items,
        }
    }
}

/// Lays out the keys and the index of each item's. A key of the wrong shape becomes zeros, which
/// the kernels refuse.
pub(crate) fn pack_keys(staging: &mut Staging<'_>, parts: &[Part<'_>], launch: &mut Launch) {
    let listed = || parts.iter().map(|part| (part, Listed::of(part.work, part.range())));
    let count: usize = listed().map(|(part, listed)| listed.len(part.statuses.len())).sum();
    let (curve, private) = (parts[0].work.curve(), parts[0].work.has_private_keys());
    let slot_len = if private { curve.width } else { curve.point_len() };
    let (address, column) = match private {
        true => staging.secret_column(count * slot_len),
        false => staging.column(count * slot_len),
    };
    launch.keys = address;

    let mut slots = column.chunks_exact_mut(slot_len);
    let mut put = |key: &[u8]| {
        let slot = slots.next().expect("the keys were counted");
        match if private { key.len() == slot_len } else { curve.is_point_encoding(key) } {
            true => slot[..key.len()].copy_from_slice(key),
            false => slot.fill(0),
        }
    };
    for (part, listed) in listed() {
        let work = part.work;
        match listed {
            Listed::Each => part.range().for_each(|index| put(work.raw_key(index))),
            _ => work.keys().shared().iter().for_each(|key| put(work.raw(key))),
        }
    }

    let in_order = |(part, listed): (&Part<'_>, _)| match listed {
        Listed::Each => true,
        Listed::One | Listed::All(..) => part.statuses.len() == 1,
    };
    if count == 1 || listed().all(in_order) {
        launch.key_stride = u32::from(count > 1);
        return;
    }
    let (address, column) = staging.column(launch.items as usize * size_of::<u32>());
    launch.key_indices = address;
    let (mut column, mut first) = (column.as_chunks_mut().0, 0);
    for (part, listed) in listed() {
        let slots = column.split_off_mut(..part.statuses.len()).expect("the items were counted");
        let index = |within: u32| (first + within).to_ne_bytes();
        match listed {
            Listed::One => slots.fill(index(0)),
            Listed::All(_, indices) => {
                slots.iter_mut().zip(indices).for_each(|(slot, within)| *slot = index(*within));
            }
            Listed::Each => {
                slots.iter_mut().zip(0..).for_each(|(slot, within)| *slot = index(within))
            }
        }
        first += listed.len(slots.len()) as u32;
    }
}

/// Lays out the address of each listed key's table. The tables must be held until the launch ends.
pub(crate) fn pack_key_tables(
    staging: &mut Staging<'_>,
    parts: &[Part<'_>],
    tables: &Tables,
    launch: &mut Launch,
) -> Result<Vec<Arc<Table>>, Error> {
    let (mut held, mut found, mut count) = (Vec::new(), Vec::new(), 0);
    for part in parts {
        let (work, items) = (part.work, part.statuses.len());
        let listed = Listed::of(work, part.range());
        let mut look_up = |position, key: &warpseal_core::Key, uses| {
            if let Some(table) = tables.for_key(key.public_key(), uses)? {
                found.push((count + position, table.reference().entries));
                held.push(table);
            }
            Ok::<_, Error>(())
        };
        match listed {
            Listed::One => look_up(0, &work.keys().shared()[0], items)?,
            Listed::All(keys, indices) => {
                let mut uses = vec![0; keys];
                indices.iter().for_each(|index| uses[*index as usize] += 1);
                for (position, key) in work.keys().shared().iter().enumerate() {
                    if uses[position] > 0 {
                        look_up(position, key, uses[position])?;
                    }
                }
            }
            Listed::Each => {
                for (position, key) in part.range().map_while(|i| work.shared_key(i)).enumerate() {
                    look_up(position, key, 1)?;
                }
            }
        }
        count += listed.len(items);
    }
    if !found.is_empty() {
        let (address, column) = staging.column(count * size_of::<Address>());
        launch.key_tables = address;
        column.fill(0);
        for (position, entries) in found {
            column.as_chunks_mut().0[position] = entries.to_ne_bytes();
        }
    }
    Ok(held)
}

/// Lays out a column of `width` bytes an item: by one copy for a part that is `ready`, else item by
/// item. An item that `convert` refuses keeps its first failure in its status, and becomes zeros.
pub(crate) fn pack_column(
    staging: &mut Staging<'_>,
    parts: &mut [Part<'_>],
    width: usize,
    ready: impl Fn(&Work, Range<usize>) -> Option<&[u8]>,
    convert: impl Fn(&Work, usize, &mut [u8]) -> Result<(), Status>,
) -> Address {
    let items: usize = parts.iter().map(|part| part.statuses.len()).sum();
    let (address, mut column) = staging.column(items * width);
    for part in parts {
        let slots = column.split_off_mut(..part.statuses.len() * width).expect("it was counted");
        if let Some(bytes) = ready(part.work, part.range()) {
            slots.copy_from_slice(bytes);
            continue;
        }
        let items = part.range().zip(slots.chunks_exact_mut(width));
        for ((index, slot), status) in items.zip(part.statuses.iter_mut()) {
            if let Err(failure) = convert(part.work, index, slot) {
                slot.fill(0);
                *status = if *status == 0 { failure.code() } else { *status };
            }
        }
    }
    address
}

/// Gives each part its values and statuses. A failure found while packing stands.
pub(crate) fn unpack(parts: &mut [Part<'_>], mut values: &[u8], mut statuses: &[u8]) {
    for part in parts {
        let counted = "the launch had room for every part";
        part.values.copy_from_slice(values.split_off(..part.values.len()).expect(counted));
        let from_device = statuses.split_off(..part.statuses.len()).expect(counted);
        let mut any = 0;
        for (status, device) in part.statuses.iter_mut().zip(from_device) {
            *status = if *status == 0 { *device } else { *status };
            any |= *status;
        }
        if any != 0 && !part.values.is_empty() {
            for offset in 0..part.statuses.len() {
                if part.statuses[offset] != 0 {
                    part.value(offset).fill(0);
                }
            }
        }
    }
}
