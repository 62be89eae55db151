//! Shares the pieces of one call among threads, and collects what they write.

use bytes::BytesMut;
use warpseal_core::{Column, Error, Results, Status, Tier, bulk};
use warpseal_cpu::{LIBRARY_STACK, leaving_no_trace};

use crate::shared::Shared;
use crate::sync::Mutex;

/// Calls `work` for each piece, on this thread and on up to `threads - 1` more. After a failure no
/// further piece is begun.
pub(crate) fn spread<T: Send>(
    threads: usize,
    pieces: impl ExactSizeIterator<Item = T> + Send,
    work: impl Fn(T) -> Result<(), Error> + Sync,
) -> Result<(), Error> {
    let helpers = threads.min(pieces.len()).saturating_sub(1);
    let waiting = Mutex::new(Ok(pieces));
    let next = || waiting.lock().as_mut().ok()?.next();
    let take_pieces = || {
        if let Err(error) = std::iter::from_fn(next).try_for_each(&work) {
            *waiting.lock() = Err(error);
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..helpers {
            // If a thread cannot be spawned, the other threads take its pieces.
            let _ = std::thread::Builder::new().spawn_scoped(scope, take_pieces);
        }
        take_pieces();
    });
    waiting.into_inner().map(drop)
}

/// Buffers for the secret results of a call. The values are wiped if the call fails.
pub(crate) struct Output<'a> {
    shared: &'a Shared,
    value_len: usize,
    values: BytesMut,
    statuses: BytesMut,
}

impl<'a> Output<'a> {
    /// `value_len` is not zero.
    pub fn new(shared: &'a Shared, items: usize, value_len: usize) -> Self {
        let [values, statuses] =
            [items * value_len, items].map(|len| shared.services.recycler.take(len));
        Self { shared, value_len, values, statuses }
    }

    /// The first index, the values and the statuses of each piece. The caller overwrites them all.
    pub fn pieces(
        &mut self,
        len: usize,
    ) -> impl ExactSizeIterator<Item = (usize, &mut [u8], &mut [u8])> {
        let pieces =
            self.values.chunks_mut(len * self.value_len).zip(self.statuses.chunks_mut(len));
        pieces.enumerate().map(move |(piece, (values, statuses))| (piece * len, values, statuses))
    }

    /// Has the CPU's threads `compute` every item, in pieces of `len`.
    pub fn compute(
        self,
        len: usize,
        tier: Tier,
        compute: impl Fn(usize, &mut [u8]) -> Result<(), Status> + Sync,
    ) -> Result<Results, Error> {
        let value_len = self.value_len;
        self.compute_pieces(len, tier, |start, values, statuses| {
            leaving_no_trace::<LIBRARY_STACK, _>(|| {
                for ((index, value), code) in
                    (start..).zip(values.chunks_mut(value_len)).zip(statuses)
                {
                    *code = compute(index, value).err().unwrap_or(Status::Ok).code();
                    if *code != 0 {
                        value.fill(0);
                    }
                }
            });
        })
    }

    /// As [`compute`](Self::compute), for work that takes a whole [piece](Self::pieces).
    pub fn compute_pieces(
        mut self,
        len: usize,
        tier: Tier,
        compute: impl Fn(usize, &mut [u8], &mut [u8]) + Sync,
    ) -> Result<Results, Error> {
        spread(self.shared.config.cpu_threads, self.pieces(len), |(start, values, statuses)| {
            compute(start, values, statuses);
            Ok(())
        })?;
        Ok(self.finish(tier))
    }

    pub fn finish(mut self, tier: Tier) -> Results {
        let (recycler, items) = (&self.shared.services.recycler, self.statuses.len());
        let values = recycler.lend_secret(std::mem::take(&mut self.values));
        let statuses = recycler.lend(std::mem::take(&mut self.statuses));
        Results::new(statuses, Column::uniform(items, self.value_len, values), tier)
    }
}

impl Drop for Output<'_> {
    fn drop(&mut self) {
        bulk::wipe(&mut self.values);
    }
}
