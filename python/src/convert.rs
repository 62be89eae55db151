//! Makes a new column from each item of others, on several threads and without the GIL.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::atomic::Ordering;

use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use warpseal::Column;
use warpseal_client::split;
use zeroize::Zeroizing;

use crate::column::Lent;
use crate::errors::{Failure, Result};
use crate::secret::wiped;
use crate::waiting::{Abandoned, interruptibly};

pub const PIECE: usize = 1 << 12;
pub const THREADS: usize = 8;

/// Columns this small are done before anyone could want to interrupt them.
const BRIEF_BYTES: usize = 4 << 10;

/// Why an item cannot be converted. It is worded to follow the item's name, and never quotes it.
pub type Why = Cow<'static, str>;

/// The new column, a 1 for each item that failed, and why the first did. Null items and failed
/// ones are empty.
pub type Converted = (Lent, Vec<u8>, Option<Why>);

/// A 1 for each item to pass over, if there are any.
pub type Nulls = Option<PyBuffer<u8>>;

/// Takes the new items, which may be secret.
#[derive(Default)]
pub struct Sink {
    bytes: Zeroizing<Vec<u8>>,
    end: usize,
}

impl Sink {
    /// Has `write` fill up to `most` bytes. It returns how many it used.
    pub fn write<E>(
        &mut self,
        most: usize,
        write: impl FnOnce(&mut [u8]) -> std::result::Result<usize, E>,
    ) -> std::result::Result<(), E> {
        if self.bytes.len() < self.end + most {
            // Growing in place could leave a copy behind.
            let mut larger = Zeroizing::new(vec![0; 2 * self.end + most]);
            larger[..self.end].copy_from_slice(&self.bytes[..self.end]);
            self.bytes = larger;
        }
        self.end += write(&mut self.bytes[self.end..][..most])?;
        Ok(())
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let Ok(()) = self.write::<std::convert::Infallible>(bytes.len(), |target| {
            target.copy_from_slice(bytes);
            Ok(bytes.len())
        });
    }
}

#[derive(Default)]
struct Piece {
    sink: Sink,
    lengths: Vec<usize>,
    failed: Vec<u8>,
    why: Option<Why>,
}

/// `start` gives each piece a function of its own, which writes one item. The columns have names
/// for errors.
pub fn convert<const N: usize, F>(
    py: Python<'_>,
    columns: [(&str, Lent); N],
    nulls: Nulls,
    start: impl Fn() -> F + Send + Sync + 'static,
) -> Result<Converted>
where
    F: FnMut([&[u8]; N], &mut Sink) -> std::result::Result<(), Why>,
{
    let (first, len) = (columns[0].0, columns[0].1.len());
    if let Some((name, other)) = columns.iter().find(|(_, other)| other.len() != len) {
        let other = other.len();
        return Err(Failure::invalid(format!("there are {len} {first}, but {other} {name}")));
    }
    let columns = columns.map(|(_, column)| column);
    let nulls = nulls.map(|nulls| nulls.to_vec(py)).transpose()?.unwrap_or_default();
    let is_brief = columns.iter().map(Lent::size).sum::<usize>() <= BRIEF_BYTES;
    let work = move |abandoned: Abandoned| {
        let pieces = split::in_parallel(ranges(len, PIECE), THREADS, |items| {
            let copy = |it: &Lent| it.copy_part(items.clone(), &|bytes| wiped(bytes.to_vec()));
            let copies = columns.iter().map(copy).collect::<Result<Vec<_>>>()?;
            let (mut piece, mut each) = (Piece::default(), start());
            for (place, index) in items.enumerate() {
                if abandoned.load(Ordering::Relaxed) {
                    return Err(Failure::abandoned());
                }
                let cells = std::array::from_fn(|it| copies[it].get(place).unwrap_or_default());
                piece.add(
                    |sink| if nulls.get(index) == Some(&1) { Ok(()) } else { each(cells, sink) },
                );
            }
            Ok(piece)
        });
        join(pieces?)
    };
    if is_brief { py.detach(|| work(Abandoned::default())) } else { interruptibly(py, work) }
}

/// Consecutive ranges of up to `most` items. No items are one range, which gives results their shape.
pub fn ranges(len: usize, most: usize) -> Vec<Range<usize>> {
    (0..len.max(1)).step_by(most).map(|start| start..len.min(start + most)).collect()
}

impl Piece {
    fn add(&mut self, write: impl FnOnce(&mut Sink) -> std::result::Result<(), Why>) {
        let start = self.sink.end;
        let outcome = write(&mut self.sink);
        self.failed.push(outcome.is_err().into());
        if let Err(why) = outcome {
            self.sink.end = start;
            self.why.get_or_insert(why);
        }
        self.lengths.push(self.sink.end - start);
    }
}

fn join(pieces: Vec<Piece>) -> Result<Converted> {
    let parts: Vec<_> = pieces.iter().map(|it| &it.sink.bytes[..it.sink.end]).collect();
    let lengths = pieces.iter().flat_map(|it| it.lengths.iter().copied());
    let column = Column::variable(lengths, wiped(parts.concat()))?;
    let failed = pieces.iter().flat_map(|it| it.failed.iter().copied()).collect();
    Ok((column.into(), failed, pieces.into_iter().find_map(|it| it.why)))
}
