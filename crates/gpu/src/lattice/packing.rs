//! Lays out a launch's inputs as `kernels/lattice/launch.cuh` has them, and hands out its results.

use warpseal_core::lattice::{Message, SECRET_LEN};
use warpseal_core::{Operation, Part, Status};

use super::gathering::{Gathered, Source};
use super::launch::Launch;
use super::sizes::Sizes;
use crate::copying;
use crate::driver::Address;
use crate::ledger::{Checksum, QUAD};
use crate::staging::Staging;

/// What follows a message that SHAKE takes.
const SUFFIX: u8 = 0x1f;

/// The secret columns go first, since all before them is wiped too.
pub(super) fn pack(
    staging: &mut Staging<'_>,
    (operation, sizes): (Operation, &Sizes),
    Gathered { items, keys, .. }: &Gathered<'_>,
    launch: &mut Launch,
) {
    launch.private_keys = column(staging, keys, (sizes.private_key, true), |key, slot| {
        let expanded = key.private().map_or(key.bytes(), |key| key.danger_expanded());
        if operation == Operation::Decapsulate {
            let (s, z) = slot.split_at_mut(slot.len() - SECRET_LEN);
            s.copy_from_slice(&expanded[..s.len()]);
            z.copy_from_slice(&expanded[expanded.len() - SECRET_LEN..]);
        } else {
            slot.copy_from_slice(&expanded[..slot.len()]);
        }
    });
    launch.public_keys = copies(staging, sizes.public_key, keys.iter().map(Source::bytes));
    launch.references = column(staging, items, (8, false), |item, slot| {
        slot.copy_from_slice([item.key, item.place].map(u32::to_ne_bytes).as_flattened());
    });
    launch.operands = copies(staging, sizes.operand, items.iter().map(|item| item.operand));
    launch.messages = column(staging, items, (sizes.message, false), |item, slot| {
        item.message.inspect(|message| lay_message(*message, &keys[item.key as usize], slot));
    });
}

/// A slot of `width` bytes for each entry, which `write` fills. Without a width it is null.
pub(super) fn column<T>(
    staging: &mut Staging<'_>,
    entries: &[T],
    (width, is_secret): (usize, bool),
    mut write: impl FnMut(&T, &mut [u8]),
) -> Address {
    if width == 0 {
        return 0;
    }
    let len = entries.len() * width;
    let (address, column) =
        if is_secret { staging.secret_column(len) } else { staging.column(len) };
    entries.iter().zip(column.chunks_exact_mut(width)).for_each(|(entry, slot)| write(entry, slot));
    address
}

/// As `column`, for public strings of one length, which zeros pad to the width.
fn copies<'a>(
    staging: &mut Staging<'_>,
    width: usize,
    sources: impl Iterator<Item = &'a [u8]>,
) -> Address {
    if width == 0 {
        return 0;
    }
    let sources = Vec::from_iter(sources);
    staging.filled_column((sources.len() * width, false), |column, sum| {
        copying::gather(column, width, &sources, sum)
    })
}

/// As `message_representative` in `kernels/lattice/dsa.cuh` reads it. One that is too long for its
/// slot is hashed here.
fn lay_message(message: Message<'_>, key: &Source<'_>, slot: &mut [u8]) {
    slot.fill(0);
    let (head, mut rest) = slot.split_at_mut(8);
    match message {
        Message::Pure(context, text) if 2 + context.len() + text.len() < rest.len() => {
            head.copy_from_slice(&((2 + context.len() + text.len()) as u64 / 8).to_ne_bytes());
            for piece in [&[0, context.len() as u8][..], context, text, &[SUFFIX]] {
                let (own, later) = std::mem::take(&mut rest).split_at_mut(piece.len());
                own.copy_from_slice(piece);
                rest = later;
            }
        }
        _ => {
            let mu = message.mu(key.bytes(), key.public());
            head.fill(0xff);
            rest[..mu.len()].copy_from_slice(&mu);
        }
    }
}

/// Copies each item's value and status from `outputs`, and sums all of that.
pub(super) fn unpack(
    parts: &mut [Part<'_>],
    (gathered, sizes): (&Gathered<'_>, &Sizes),
    outputs: &[u8],
    sum: &mut Checksum,
) {
    let (secrets, records) = outputs.split_at(gathered.items.len() * sizes.secret);
    // The items are in the order of their parts and offsets.
    let (len, mut items) = (sizes.value + sizes.secret, gathered.items.iter().peekable());
    let mut targets = Vec::with_capacity(gathered.items.len());
    for (index, part) in parts.iter_mut().enumerate() {
        let mut values = &mut *part.values;
        for (offset, status) in part.statuses.iter_mut().enumerate() {
            let value = values.split_off_mut(..len).expect("each item has a value");
            if items.next_if(|item| (item.part, item.offset) == (index, offset)).is_some() {
                let secret = &secrets[targets.len() * sizes.secret..][..sizes.secret];
                targets.push((status, value, secret));
            }
        }
    }
    sum.add(secrets);
    copying::scatter(
        records,
        sizes.record,
        &mut targets,
        sum,
        |(status, value, secret), record| {
            **status = record[sizes.record - QUAD];
            let (public, own_secret) = value.split_at_mut(sizes.value);
            own_secret.copy_from_slice(secret);
            public
        },
    );
    targets.retain(|(status, ..)| **status != Status::Ok.code());
    targets.into_iter().for_each(|(_, value, _)| value.fill(0));
}
