//! Moves columns of long items between a batch and a lane's buffer. One thread moves less than its
//! lane computes, so a large column is shared among several.

use std::sync::LazyLock;
use std::thread;

use parking_lot::Mutex;
use warpseal_core::bulk::scattering;
use zeroize::Zeroizing;

use crate::driver::Address;
use crate::ledger::Checksum;

/// The bytes that a thread takes at a time.
const SHARE: usize = 1 << 20;

/// A column below this gets no helper. It is likely in the cache, and stays there.
const LARGE: usize = 2 * SHARE;

/// The bytes that are written at a time, which stay in the nearest cache.
const PIECE: usize = 16 << 10;

/// How many bytes ahead the sources are fetched.
const AHEAD: usize = 2048;

/// The threads that may help a lane's own: one for every eight cores.
static HELPERS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(0, |cores| (cores.get() / 8).min(3)));

/// Fills each slot of `column` with its source and then zeros, and sums the column.
pub(crate) fn gather(column: &mut [u8], width: usize, sources: &[&[u8]], sum: &mut Checksum) {
    let (each, len, ahead) = (SHARE / width, column.len(), AHEAD.div_ceil(width));
    let shares = column.chunks_mut(each * width).zip(sources.chunks(each));
    in_shares(shares, (each * width, helpers(len)), sum, |(slots, sources), sum| {
        // A caller's buffer can change, so it is read once.
        let mut own = vec![0; width];
        scattering(|scatter| {
            for (index, (slot, source)) in slots.chunks_exact_mut(width).zip(sources).enumerate() {
                let (start, padding) = own.split_at_mut(source.len());
                start.copy_from_slice(source);
                padding.fill(0);
                sum.add(&own);
                let next = sources.get(index + ahead).unwrap_or(source);
                match len >= LARGE {
                    true => scatter.copy(slot, &own, next.as_ptr()),
                    false => slot.copy_from_slice(&own),
                }
            }
        });
    });
}

/// Has `write` set every byte of each slot of `column` in turn, and sums the column. A large one
/// passes through memory once. It may be secret.
pub(crate) fn fill(
    column: &mut [u8],
    width: usize,
    sum: &mut Checksum,
    mut write: impl FnMut(&mut [u8]),
) {
    if column.len() < LARGE {
        column.chunks_exact_mut(width).for_each(write);
        return sum.add(column);
    }
    let mut buffer = Zeroizing::new(vec![0; PIECE.next_multiple_of(width)]);
    scattering(|scatter| {
        for piece in column.chunks_mut(buffer.len()) {
            let own = &mut buffer[..piece.len()];
            own.chunks_exact_mut(width).for_each(&mut write);
            sum.add(own);
            scatter.copy(piece, own, own.as_ptr());
        }
    });
}

/// Shows `place` each record of `column` with its target, copies the record's start to the place
/// that this returns, and sums the column.
pub(crate) fn scatter<T: Send>(
    column: &[u8],
    width: usize,
    targets: &mut [T],
    sum: &mut Checksum,
    place: impl for<'a> Fn(&'a mut T, &[u8]) -> &'a mut [u8] + Sync,
) {
    let (each, len) = (SHARE / width, column.len());
    let shares = column.chunks(each * width).zip(targets.chunks_mut(each));
    in_shares(shares, (each * width, helpers(len)), sum, |(records, targets), sum| {
        scattering(|scatter| {
            for (record, target) in records.chunks_exact(width).zip(targets) {
                sum.add(record);
                let to = place(target, record);
                let from = &record[..to.len()];
                match len >= LARGE {
                    true => scatter.copy(to, from, record.as_ptr_range().end),
                    false => to.copy_from_slice(from),
                }
            }
        });
    });
}

fn helpers(len: usize) -> usize {
    if len < LARGE { 0 } else { HELPERS.min(len / LARGE) }
}

/// Has `work` sum each share of a column. All but the last have `len` bytes.
fn in_shares<S>(
    shares: impl Iterator<Item = S> + Send,
    (len, helpers): (usize, usize),
    sum: &mut Checksum,
    work: impl Fn(S, &mut Checksum) + Sync,
) {
    let starts = (sum.next..).step_by(len);
    let (waiting, total) = (Mutex::new(shares.zip(starts)), Mutex::new(sum));
    let next = || waiting.lock().next();
    let help = || {
        for (share, start) in std::iter::from_fn(next) {
            let mut own = Checksum::starting_at(start as Address);
            work(share, &mut own);
            total.lock().include(&own);
        }
    };
    thread::scope(|scope| {
        // The others do the work of one that cannot start.
        (0..helpers).for_each(|_| drop(thread::Builder::new().spawn_scoped(scope, help)));
        help();
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summed(add: impl FnOnce(&mut Checksum)) -> (Address, [u8; 16]) {
        let mut sum = Checksum::starting_at(0x7f00_0100);
        add(&mut sum);
        (sum.next, sum.opening_totals())
    }

    #[test]
    fn small_and_large_columns_go_there_and_back_with_the_sum_of_the_whole() {
        const LEN: usize = 3309;
        const WIDTH: usize = 3312;
        for items in [1, 7, 3 * SHARE / WIDTH + 5] {
            let mut bytes = vec![0; items * LEN];
            fastrand::Rng::with_seed(1).fill(&mut bytes);
            let mut sources = Vec::from_iter(bytes.chunks(LEN));
            sources[items / 2] = &[];
            let padded = |source: &&[u8]| [*source, &[0; WIDTH][source.len()..]].concat();
            let due = Vec::from_iter(sources.iter().flat_map(padded));
            let whole = summed(|sum| sum.add(&due));

            let mut column = vec![0xee; items * WIDTH];
            assert_eq!(summed(|sum| gather(&mut column, WIDTH, &sources, sum)), whole);
            assert!(column == due);
            let (mut column, mut slots) = (vec![0xee; items * WIDTH], due.chunks(WIDTH));
            let write = |slot: &mut [u8]| slot.copy_from_slice(slots.next().unwrap());
            assert_eq!(summed(|sum| fill(&mut column, WIDTH, sum, write)), whole);
            assert!(column == due);
            let mut values = vec![[0xee; LEN]; items];
            assert_eq!(summed(|sum| scatter(&due, WIDTH, &mut values, sum, |it, _| it)), whole);
            assert!(
                values.iter().zip(due.chunks(WIDTH)).all(|(value, due)| due.starts_with(value))
            );
            let by_four = |sum: &mut _| {
                in_shares(due.chunks(4096), (4096, 3), sum, |share, sum| sum.add(share));
            };
            assert_eq!(summed(by_four), whole);
        }
    }
}
