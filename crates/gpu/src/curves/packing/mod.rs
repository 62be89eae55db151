//! Packs the parts of a launch into a lane's buffer, and unpacks their results.

mod keys;
mod strings;

use std::ops::Range;
use std::sync::Arc;

use warpseal_core::{Curve, CurveWork, Kind, MAX_WIDTH, Operation, Part, Status};

pub(crate) use self::strings::pack_spans;
use super::launch::{Launch, Strings};
use super::tables::{Table, Tables};
use crate::driver::{Address, Error};
use crate::ledger::Checksum;
use crate::staging::{Staging, Upload, fail, take_statuses};

/// The most bytes that one item of this kind can take: the case of a key for each.
pub(crate) fn item_bytes(kind: Kind, curve: &Curve) -> usize {
    let (width, point) = (curve.width, curve.point_len());
    let (index, status, string) = (size_of::<u32>(), 1, kind.max_len + strings::SPAN_LEN);
    let input = match kind.max_len {
        0 => width,
        _ if kind.has_contexts() => 2 * string,
        _ => string,
    };
    let fields = match kind.operation {
        Operation::Sign if kind.hashes_public_key() => input + width + point,
        Operation::Sign => input + width,
        Operation::Verify => input + curve.signature_len(kind) + point + size_of::<Address>(),
        Operation::Recover => input + curve.signature_len(kind),
        Operation::Agree => width + point,
        Operation::Encrypt => input + point + kind.max_len,
        Operation::Decrypt => input + width + point + 32 + kind.max_len,
        _ => width,
    };
    fields + index + curve.value_len(kind) + status
}

/// Lays out every input. The tables that it returns must be held until the launch ends.
pub(crate) fn pack(
    (staging, upload): (&mut Staging<'_>, Upload<'_>),
    (kind, curve): (Kind, &Curve),
    parts: &mut [Part<'_>],
    tables: &Tables,
    launch: &mut Launch,
) -> Result<Vec<Arc<Table>>, Error> {
    let operation = kind.operation;
    parts.iter_mut().for_each(|part| part.statuses.fill(0));
    if operation != Operation::Recover {
        keys::pack_keys(staging, (kind, curve), parts, launch);
    }
    if kind.max_len > 0 {
        launch.messages = strings::pack_messages((staging, upload), (kind, curve), parts);
    } else if let Some(ready) = all_ready((parts, curve), CurveWork::ready_digests) {
        launch.inputs = staging.copied_column(&ready, false, upload);
    } else if operation.has_signatures() {
        // A bad key is for the kernels to find, after any malformed signature.
        let digest = |work: CurveWork<'_>, index, slot: &mut [u8]| {
            work.input(index).map(|_| work.digest(index, slot).unwrap_or_else(|_| slot.fill(0)))
        };
        launch.inputs = pack_column(
            staging,
            (parts, curve),
            curve.width,
            |work, items, slots, sum| match work.ready_digests(items.clone()) {
                Some(digests) => {
                    sum.copy(slots, digests);
                    Some(())
                }
                None => work.write_digests(items, slots).map(|()| sum.add(slots)),
            },
            digest,
        );
    }
    if kind.has_contexts() {
        launch.contexts = strings::pack_contexts(staging, (kind, curve), parts);
    }
    launch.r_limbs = curve.r_len(kind) as u32 / 4;

    let put = |slot: &mut [u8], bytes: &[u8]| slot[..bytes.len()].copy_from_slice(bytes);
    match operation {
        Operation::Verify if kind.recoverable => {
            let pair_len = curve.signature_len(kind) - 1;
            launch.signatures = pack_signature_bytes(staging, parts, (kind, curve), 0..pair_len);
            let ids = pack_signature_bytes(staging, parts, (kind, curve), pair_len..pair_len + 1);
            launch.contexts = Strings { bytes: ids, spans: 0, length: 1, stride: 1 };
        }
        Operation::Verify | Operation::Recover => {
            let (len, ready) =
                (curve.signature_len(kind), copying(|work, items| work.ready_signatures(items)));
            launch.signatures = match all_ready((parts, curve), CurveWork::ready_signatures) {
                Some(ready) => staging.copied_column(&ready, false, upload),
                None => pack_column(staging, (parts, curve), len, ready, |work, index, slot| {
                    work.signature(index, slot)
                }),
            };
        }
        Operation::Agree => {
            let peer =
                |work: CurveWork<'_>, i, slot: &mut [u8]| work.peer(i).map(|peer| put(slot, peer));
            let ready = copying(|work, items| work.ready_peers(items));
            launch.inputs = pack_column(staging, (parts, curve), curve.point_len(), ready, peer);
        }
        Operation::Decrypt => {
            let point = |work: CurveWork<'_>, i, slot: &mut [u8]| {
                work.ciphertext(i).map(|it| put(slot, it.point()))
            };
            let hash = |work: CurveWork<'_>, i, slot: &mut [u8]| {
                work.ciphertext(i).map(|it| put(slot, it.hash))
            };
            launch.inputs =
                pack_column(staging, (parts, curve), curve.point_len(), |_, _, _, _| None, point);
            launch.signatures = pack_column(staging, (parts, curve), 32, |_, _, _, _| None, hash);
        }
        _ => {}
    }
    if !curve.is_weierstrass() {
        parts.iter_mut().for_each(|part| keys::refuse_other_lengths(part, curve.width));
    }
    if operation != Operation::Verify {
        return Ok(Vec::new());
    }
    launch.key_window = tables.key_window(curve.into());
    keys::pack_key_tables(staging, parts, tables, launch)
}

/// Each part's bytes of a column, if `ready` finds them all in the kernels' layout.
fn all_ready<'a>(
    (parts, curve): (&[Part<'a>], &'a Curve),
    ready: impl Fn(CurveWork<'a>, Range<usize>) -> Option<&'a [u8]>,
) -> Option<Vec<&'a [u8]>> {
    parts.iter().map(|part| ready(CurveWork { work: part.work, curve }, part.range())).collect()
}

/// Fills a part's slots with one bulk copy, if `ready` finds the batch's bytes already in the
/// kernels' layout.
fn copying(
    ready: impl Fn(CurveWork<'_>, Range<usize>) -> Option<&[u8]>,
) -> impl Fn(CurveWork<'_>, Range<usize>, &mut [u8], &mut Checksum) -> Option<()> {
    move |work, items, slots, sum| ready(work, items).map(|bytes| sum.copy(slots, bytes))
}

/// Lays out these bytes of each signature.
fn pack_signature_bytes(
    staging: &mut Staging<'_>,
    parts: &mut [Part<'_>],
    (kind, curve): (Kind, &Curve),
    bytes: Range<usize>,
) -> Address {
    let len = curve.signature_len(kind);
    let at_once = |work: CurveWork<'_>, items, slots: &mut [u8], sum: &mut Checksum| {
        let signatures = work.ready_signatures(items)?.chunks_exact(len);
        for (slot, signature) in slots.chunks_exact_mut(bytes.len()).zip(signatures) {
            slot.copy_from_slice(&signature[bytes.clone()]);
        }
        sum.add(slots);
        Some(())
    };
    let convert = |work: CurveWork<'_>, index, slot: &mut [u8]| {
        let signature = &mut [0; 2 * MAX_WIDTH + 1][..len];
        work.signature(index, signature).map(|()| slot.copy_from_slice(&signature[bytes.clone()]))
    };
    pack_column(staging, (parts, curve), bytes.len(), at_once, convert)
}

/// Lays out a column of `width` bytes an item: each part `at_once` if it can be, which also sums
/// it, else item by item. An item that `convert` refuses fails, and becomes zeros.
fn pack_column(
    staging: &mut Staging<'_>,
    (parts, curve): (&mut [Part<'_>], &Curve),
    width: usize,
    at_once: impl Fn(CurveWork<'_>, Range<usize>, &mut [u8], &mut Checksum) -> Option<()>,
    convert: impl Fn(CurveWork<'_>, usize, &mut [u8]) -> Result<(), Status>,
) -> Address {
    let items: usize = parts.iter().map(|part| part.statuses.len()).sum();
    staging.filled_column((items * width, false), |mut column, sum| {
        for part in parts {
            let slots =
                column.split_off_mut(..part.statuses.len() * width).expect("it was counted");
            let work = CurveWork { work: part.work, curve };
            if at_once(work, part.range(), slots, sum).is_some() {
                continue;
            }
            let items = part.range().zip(slots.chunks_exact_mut(width));
            for ((index, slot), status) in items.zip(part.statuses.iter_mut()) {
                if let Err(failure) = convert(work, index, slot) {
                    slot.fill(0);
                    fail(status, failure);
                }
                sum.add(slot);
            }
        }
    })
}

/// Copies values and statuses back to each part, and sums the values. A failure found while packing takes precedence.
pub(crate) fn unpack(
    parts: &mut [Part<'_>],
    mut values: &[u8],
    mut statuses: &[u8],
    sum: &mut Checksum,
) {
    for part in parts {
        let counted = "the launch had values for every part";
        sum.copy(part.values, values.split_off(..part.values.len()).expect(counted));
        let from_device = statuses.split_off(..part.statuses.len()).expect(counted);
        if take_statuses(part.statuses, from_device) && !part.values.is_empty() {
            for offset in 0..part.statuses.len() {
                if part.statuses[offset] != 0 {
                    part.value(offset).fill(0);
                }
            }
        }
    }
}
