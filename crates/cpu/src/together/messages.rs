//! The inputs of schemes that sign whole messages.

use crate::curves::Item;

/// A longer message is left to the library. Hashing it is most of the work, and a pass would hold
/// copies of hundreds.
pub(crate) const LONGEST_MESSAGE: usize = 16 << 10;

/// Private copies, back to back. Signing reads a message twice, and a change in between would reveal
/// the key. A caller's buffer can change if it maps a file.
#[derive(Default)]
pub(crate) struct Messages(Vec<u8>);

/// Where a copy lies.
#[derive(Clone, Copy)]
pub(crate) struct Span(usize, usize);

impl Messages {
    /// Gives `take` an item's message, or the digest that is signed in its place.
    pub fn read<T>(Item { work, index }: Item<'_>, take: impl FnOnce(&[u8]) -> T) -> Option<T> {
        let message = work.input(index).ok().filter(|it| it.len() <= LONGEST_MESSAGE)?;
        Some(match work.kind().hash {
            Some(hash) => take(&hash.digest(message).ok()?),
            None => take(message),
        })
    }

    pub fn copy(&mut self, item: Item<'_>) -> Option<Span> {
        Self::read(item, |message| self.keep(message))
    }

    pub fn keep(&mut self, bytes: &[u8]) -> Span {
        self.0.extend_from_slice(bytes);
        // The optimiser must not read the original in place of the copy.
        std::hint::black_box(&mut self.0[..]);
        Span(self.0.len() - bytes.len(), self.0.len())
    }

    pub fn get(&self, Span(start, end): Span) -> &[u8] {
        &self.0[start..end]
    }
}
