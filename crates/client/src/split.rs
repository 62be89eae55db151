//! Cuts a batch into pieces, runs them on several threads, and joins their replies.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use bytes::Bytes;
use warpseal_core::{Batch, Column, KeySet, Results, Tier};
use warpseal_wire::Reply;
use zeroize::Zeroizing;

/// What an item adds to a frame besides its bytes: the length of each field, and a key's index.
const ITEM_OVERHEAD: usize = 20;

/// The most that a piece holds. One item may have more bytes.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Size {
    pub items: usize,
    pub bytes: usize,
}

/// The items from `start` on, in pieces. An empty batch is one piece, since it is checked too.
pub fn pieces<K>(batch: &Batch<K>, mut start: usize, most: Size) -> Vec<Range<usize>> {
    let (len, mut pieces) = (batch.len(), Vec::new());
    let columns: Vec<_> = batch.columns().filter(|column| column.len() == len).collect();
    let widths: Option<usize> = columns.iter().map(|column| column.width()).sum();
    let bytes = |item| columns.iter().filter_map(|it| it.get(item)).map(<[u8]>::len).sum::<usize>();
    while pieces.is_empty() || start < len {
        let (left, mut used) = (most.items.min(len - start), 0);
        let fits = |item: &usize| {
            used += bytes(*item) + ITEM_OVERHEAD;
            used <= most.bytes
        };
        let fitting = match widths {
            Some(width) => most.bytes / (width + ITEM_OVERHEAD),
            None => (start..start + left).take_while(fits).count(),
        };
        let end = start + fitting.max(1).min(left);
        pieces.push(std::mem::replace(&mut start, end)..end);
    }
    pieces
}

/// Runs each piece on one of up to `threads` threads, this one among them, until one fails.
pub fn in_parallel<T: Send, E: Send>(
    pieces: Vec<Range<usize>>,
    threads: usize,
    run: impl Fn(Range<usize>) -> Result<T, E> + Sync,
) -> Result<Vec<T>, E> {
    let helpers = threads.min(pieces.len()).saturating_sub(1);
    let state = Mutex::new((pieces.into_iter(), Ok(Vec::new())));
    let lock = || state.lock().unwrap_or_else(PoisonError::into_inner);
    let next = || Some(lock()).filter(|state| state.1.is_ok())?.0.next();
    let work = || {
        while let Some(piece) = next() {
            let (start, outcome) = (piece.start, run(piece));
            match (&mut lock().1, outcome) {
                (Ok(done), Ok(value)) => done.push((start, value)),
                (done @ Ok(_), Err(failure)) => *done = Err(failure),
                (Err(_), _) => {}
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..helpers {
            // If a thread cannot be spawned, the other threads take its pieces.
            let _ = std::thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
    let mut done = state.into_inner().unwrap_or_else(PoisonError::into_inner).1?;
    done.sort_by_key(|(start, _)| *start);
    Ok(done.into_iter().map(|(_, value)| value).collect())
}

/// The reply to a whole batch, from those to its pieces in order. There is at least one.
pub(crate) fn join<K>(batch: &Batch<K>, replies: &[Reply]) -> Result<Reply, warpseal_core::Error> {
    let (request, keys) = batch.parts();
    let all = || replies.iter().map(|reply| &reply.results);
    let mut bytes =
        Zeroizing::new(Vec::with_capacity(all().map(|it| it.values().as_bytes().len()).sum()));
    all().for_each(|results| bytes.extend_from_slice(results.values().as_bytes()));
    let lengths = all().flat_map(|results| results.values().iter().map(<[u8]>::len));
    let values = Column::variable(lengths, Bytes::from_owner(bytes))?;
    let statuses: Vec<_> = all().flat_map(Results::status_codes).copied().collect();
    let on_cpu = all().map(Results::tier).find(|tier| *tier == Tier::Cpu);
    let results =
        Results::new(statuses.into(), values, on_cpu.unwrap_or(replies[0].results.tier()));

    let mut whole = Reply::new(results, replies[0].key_versions.clone());
    if request.operation.tries_versions() && !whole.key_versions.is_empty() {
        let key_of = |item: usize| match keys {
            KeySet::Indexed(_, indices) => indices[item] as usize,
            _ => 0,
        };
        let items = replies.iter().flat_map(|it| (0..it.results.len()).map(move |own| (it, own)));
        let version = |(item, (reply, own)): (usize, (&Reply, usize))| {
            reply.key_version(own, key_of(item)).unwrap_or(0)
        };
        whole.item_versions = items.enumerate().map(version).collect();
    }
    Ok(whole)
}

#[cfg(test)]
mod tests {
    use warpseal_core::{Hash, Inputs, Keys, Scheme};

    use super::*;

    fn messages(lengths: &[usize]) -> Batch<u8> {
        let column: Column = lengths.iter().map(|len| vec![0; *len]).collect();
        Batch::sign(Scheme::Sm2, Keys::one(0), Inputs::messages(Hash::Sm3, column)).sm2_id("id")
    }

    #[test]
    fn pieces_keep_to_both_limits_and_a_long_item_goes_alone() {
        let most = Size { items: 3, bytes: 100 };
        assert_eq!(pieces(&messages(&[0; 7]), 0, most), [0..3, 3..6, 6..7]);
        assert_eq!(pieces(&messages(&[30; 5]), 1, most), [1..3, 3..5]);
        assert_eq!(pieces(&messages(&[1, 500, 30, 30, 1]), 0, most), [0..1, 1..2, 2..4, 4..5]);
        assert_eq!(pieces(&messages(&[]), 0, most).len(), 1);
    }
}
