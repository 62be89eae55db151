//! Lays out the fields of a launch whose lengths differ from item to item.

use warpseal_core::{Curve, CurveWork, Kind, Operation, Part};

use crate::curves::launch::Strings;
use crate::staging::{Staging, Upload, fail};

/// An item's offset and length.
pub(super) const SPAN_LEN: usize = 8;

/// Lays out each item's message, plaintext or masked text, back to back. That of a failed item is
/// empty, and a digest stands for a long message.
pub(super) fn pack_messages(
    (staging, upload): (&mut Staging<'_>, Upload<'_>),
    (kind, curve): (Kind, &Curve),
    parts: &mut [Part<'_>],
) -> Strings {
    let items: usize = parts.iter().map(|part| part.statuses.len()).sum();
    let secret = kind.operation == Operation::Encrypt;
    let on_curve = |work| CurveWork { work, curve };
    let len = on_curve(parts[0].work).string(parts[0].start).ok().flatten().map_or(0, <[u8]>::len);
    let ready = parts.iter().map(|part| on_curve(part.work).ready_strings(part.range(), len));
    if let Some(ready) = ready.collect::<Option<Vec<_>>>() {
        let bytes = staging.copied_column(&ready, secret, upload);
        return Strings { bytes, spans: 0, length: len as u32, stride: len as u32 };
    }

    pack_spans(staging, items, kind.max_len, secret, |writer| {
        for part in parts {
            let work = on_curve(part.work);
            for (index, status) in part.range().zip(part.statuses.iter_mut()) {
                match work.string(index).inspect_err(|failure| fail(status, *failure)) {
                    Ok(Some(string)) => writer.next(string.len(), 0).copy_from_slice(string),
                    Ok(None) => {
                        // Only a bad key fails here, and the kernels find that themselves.
                        let digest = writer.next(curve.width, Strings::HASHED);
                        work.digest(index, digest).unwrap_or_else(|_| digest.fill(0));
                    }
                    Err(_) => _ = writer.next(0, 0),
                }
            }
        }
    })
}

/// Lays out each item's context, or its SM2 id.
pub(super) fn pack_contexts(
    staging: &mut Staging<'_>,
    (kind, curve): (Kind, &Curve),
    parts: &[Part<'_>],
) -> Strings {
    let first = parts[0].work.common_context();
    if let Some(id) = first.filter(|_| parts.iter().all(|part| part.work.common_context() == first))
    {
        let (bytes, column) = staging.column(id.len());
        column.copy_from_slice(id);
        return Strings { bytes, spans: 0, length: id.len() as u32, stride: 0 };
    }
    let items = parts.iter().map(|part| part.statuses.len()).sum();
    pack_spans(staging, items, kind.max_len, false, |writer| {
        for id in parts.iter().flat_map(|part| {
            part.range().map(|i| CurveWork { work: part.work, curve }.short_context(i))
        }) {
            writer.next(id.len(), 0).copy_from_slice(id);
        }
    })
}

pub(crate) struct Writer<'a> {
    bytes: &'a mut [u8],
    used: usize,
    spans: Vec<[u32; 2]>,
}

impl Writer<'_> {
    /// The bytes for the next item's string.
    pub fn next(&mut self, len: usize, mark: u32) -> &mut [u8] {
        self.spans.push([self.used as u32, len as u32 | mark]);
        self.used += len;
        &mut self.bytes[self.used - len..self.used]
    }
}

/// Lays out what `write` gives for each item, which is at most `max_len` bytes.
pub(crate) fn pack_spans(
    staging: &mut Staging<'_>,
    items: usize,
    max_len: usize,
    secret: bool,
    write: impl FnOnce(&mut Writer<'_>),
) -> Strings {
    let most = items * max_len;
    let (bytes, column) = if secret { staging.secret_column(most) } else { staging.column(most) };
    let mut writer = Writer { bytes: column, used: 0, spans: Vec::with_capacity(items) };
    write(&mut writer);
    let Writer { used, spans: found, .. } = writer;
    staging.shorten(most - used);

    let (spans, column) = staging.column(items * SPAN_LEN);
    for (slot, number) in column.as_chunks_mut().0.iter_mut().zip(found.as_flattened()) {
        *slot = number.to_ne_bytes();
    }
    Strings { bytes, spans, length: 0, stride: 0 }
}
