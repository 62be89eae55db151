//! Lays out a launch's inputs as `kernels/lattice/launch.cuh` has them, and hands out its results.

use warpseal_core::lattice::{Message, SECRET_LEN};
use warpseal_core::{Operation, Part, Status};

use super::gathering::{Gathered, Source};
use super::launch::Launch;
use super::sizes::Sizes;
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
    launch.public_keys = column(staging, keys, (sizes.public_key, false), |key, slot| {
        slot.copy_from_slice(key.bytes());
    });
    launch.references = column(staging, items, (8, false), |item, slot| {
        slot.copy_from_slice([item.key, item.place].map(u32::to_ne_bytes).as_flattened());
    });
    launch.operands = column(staging, items, (sizes.operand, false), |item, slot| {
        let (operand, padding) = slot.split_at_mut(item.operand.len());
        operand.copy_from_slice(item.operand);
        padding.fill(0);
    });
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
    staging.filled_column((entries.len() * width, is_secret), |column, sum| {
        for (entry, slot) in entries.iter().zip(column.chunks_exact_mut(width)) {
            write(entry, slot);
            sum.add(slot);
        }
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
    if sizes.secret > 0 {
        for (item, secret) in gathered.items.iter().zip(secrets.chunks_exact(sizes.secret)) {
            sum.copy(&mut parts[item.part].value(item.offset)[sizes.value..], secret);
        }
    }
    for (item, record) in gathered.items.iter().zip(records.chunks_exact(sizes.record)) {
        let (part, (value, rest)) = (&mut parts[item.part], record.split_at(sizes.value));
        sum.copy(&mut part.value(item.offset)[..sizes.value], value);
        sum.add(rest);
        part.statuses[item.offset] = record[sizes.record - QUAD];
        if part.statuses[item.offset] != Status::Ok.code() {
            part.value(item.offset).fill(0);
        }
    }
}
