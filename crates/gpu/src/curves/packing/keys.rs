//! Lays out the keys of a launch, and finds their tables.

use std::ops::Range;
use std::sync::Arc;

use warpseal_core::{Curve, CurveWork, Key, KeySet, Kind, Part, Status, Work};

use crate::curves::launch::Launch;
use crate::curves::tables::{Table, Tables};
use crate::driver::{Address, Error};
use crate::staging::{Staging, fail};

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

/// Lays out the private or public keys that the kind needs, and each item's key index. A malformed
/// key becomes zeros, which is invalid on a Weierstrass curve.
pub(super) fn pack_keys(
    staging: &mut Staging<'_>,
    (kind, curve): (Kind, &Curve),
    parts: &[Part<'_>],
    launch: &mut Launch,
) {
    let listed = || parts.iter().map(|part| (part, Listed::of(part.work, part.range())));
    let count: usize = listed().map(|(part, listed)| listed.len(part.statuses.len())).sum();
    launch.keys = count as u32;
    let private = kind.operation.uses_private_keys();
    if private {
        let (address, column) = staging.secret_column(count * curve.width);
        launch.private_keys = address;
        fill_slots(parts, column, curve.width, Work::raw, |_, key, slot| {
            (key.len() == slot.len()).then(|| slot.copy_from_slice(key))
        });
    }
    if !private || kind.hashes_public_key() && !kind.derives_keys {
        let (address, column) = staging.column(count * curve.point_len());
        launch.public_keys = address;
        let write = |work: &Work, key: &[u8], slot: &mut [u8]| {
            CurveWork { work, curve }.write_point(key, slot).map(drop)
        };
        fill_slots(parts, column, curve.point_len(), |_, key| key.public_key().as_bytes(), write);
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

/// On Curve25519 zeros are a key too, so the kernels cannot refuse one of the wrong length.
pub(super) fn refuse_other_lengths(part: &mut Part<'_>, width: usize) {
    let work = part.work;
    let KeySet::PerItem(keys) = work.keys() else { return };
    let failure =
        if work.has_private_keys() { Status::InvalidPrivateKey } else { Status::InvalidPublicKey };
    if keys.width() != Some(width) {
        let items = part.range().zip(part.statuses.iter_mut());
        items
            .filter(|(index, _)| work.raw_key(*index).len() != width)
            .for_each(|(_, status)| fail(status, failure));
    }
}

/// `half` picks the bytes of a shared key.
fn fill_slots(
    parts: &[Part<'_>],
    column: &mut [u8],
    slot_len: usize,
    half: impl for<'a> Fn(&Work, &'a Key) -> &'a [u8],
    write: impl Fn(&Work, &[u8], &mut [u8]) -> Option<()>,
) {
    let mut slots = column.chunks_exact_mut(slot_len);
    for part in parts {
        let work = part.work;
        let mut put = |key: &[u8]| {
            let slot = slots.next().expect("the keys were counted");
            write(work, key, slot).unwrap_or_else(|| slot.fill(0));
        };
        match Listed::of(work, part.range()) {
            Listed::Each => part.range().for_each(|index| {
                put(work
                    .shared_key(index)
                    .map_or_else(|| work.raw_key(index), |key| half(work, key)))
            }),
            _ => work.keys().shared().iter().for_each(|key| put(half(work, key))),
        }
    }
}

/// Lays out the address of each listed key's table. The tables must be held until the launch ends.
pub(super) fn pack_key_tables(
    staging: &mut Staging<'_>,
    parts: &[Part<'_>],
    tables: &Tables,
    launch: &mut Launch,
) -> Result<Vec<Arc<Table>>, Error> {
    let (mut held, mut found, mut count) = (Vec::new(), Vec::new(), 0);
    for part in parts {
        let (work, items) = (part.work, part.statuses.len());
        let listed = Listed::of(work, part.range());
        let mut look_up = |position, key: &Key, uses| {
            if let Some(table) = tables.for_key(key.public_key(), uses)? {
                found.push((count + position, table.reference().entries));
                held.push(table);
            }
            Ok::<_, Error>(())
        };
        match listed {
            Listed::One => look_up(0, &work.keys().shared()[0], items)?,
            Listed::All(keys, indices) => {
                // The counts only decide which keys get a table.
                let are_known = tables.knows(work.keys().shared().iter().map(Key::public_key));
                let mut uses = vec![usize::from(are_known); keys];
                if !are_known {
                    indices.iter().for_each(|index| uses[*index as usize] += 1);
                }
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
