//! One field of every item of a batch, in one buffer.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use zeroize::Zeroizing;

use crate::Error;

/// A sequence of byte strings in one shared buffer, cheap to clone.
///
/// Items of one width reach a GPU by plain copies, and are the fastest.
///
/// ```
/// # use warpseal_core::Column;
/// let digests = Column::from(vec![[0_u8; 32]; 1000]);
/// let messages: Column = ["one", "three"].into_iter().collect();
/// assert_eq!((digests.width(), messages.get(1)), (Some(32), Some(&b"three"[..])));
/// ```
#[derive(Clone, Default)]
pub struct Column {
    bytes: Bytes,
    len: usize,
    width: usize,
    /// Where each item starts, and the last ends, unless all are `width` long.
    offsets: Option<Arc<[usize]>>,
}

impl Column {
    /// Items of `width` bytes each, back to back. `bytes` is not copied: it may be a `Vec<u8>`, or
    /// any buffer through [`Bytes::from_owner`].
    pub fn fixed(width: usize, bytes: impl Into<Bytes>) -> Result<Self, Error> {
        let bytes = bytes.into();
        if width == 0 || bytes.len() % width != 0 {
            let len = bytes.len();
            return Err(Error::InvalidBatch(format!("{len} bytes are not items of {width} each")));
        }
        Ok(Self { len: bytes.len() / width, bytes, width, offsets: None })
    }

    /// As [`fixed`](Self::fixed), but wiped when the last clone is dropped.
    pub fn secret(width: usize, bytes: Vec<u8>) -> Result<Self, Error> {
        Self::fixed(width, Bytes::from_owner(Zeroizing::new(bytes)))
    }

    /// Items of the given lengths, back to back.
    pub fn variable(
        lengths: impl IntoIterator<Item = usize>,
        bytes: impl Into<Bytes>,
    ) -> Result<Self, Error> {
        let bytes = bytes.into();
        let mut offsets = vec![0_usize];
        for length in lengths {
            offsets.push(offsets[offsets.len() - 1].saturating_add(length));
        }
        match offsets[offsets.len() - 1] {
            total if total == bytes.len() => Ok(Self::from_offsets(offsets, bytes)),
            total => Err(Error::InvalidBatch(format!(
                "the lengths add up to {total} bytes, but there are {}",
                bytes.len()
            ))),
        }
    }

    pub(crate) fn from_offsets(offsets: Vec<usize>, bytes: Bytes) -> Self {
        let len = offsets.len() - 1;
        let width = offsets.get(1).copied().unwrap_or(0);
        let uniform = offsets.windows(2).all(|pair| pair[1] - pair[0] == width);
        Self { bytes, len, width, offsets: (!uniform).then(|| offsets.into()) }
    }

    /// `len` items of `width` bytes, which may be zero.
    #[doc(hidden)]
    pub fn uniform(len: usize, width: usize, bytes: Bytes) -> Self {
        assert_eq!(bytes.len(), len * width);
        Self { bytes, len, width, offsets: None }
    }

    /// The number of items.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no items.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The length of every item, if they are all equal.
    pub fn width(&self) -> Option<usize> {
        self.offsets.is_none().then_some(self.width)
    }

    /// One item.
    pub fn get(&self, index: usize) -> Option<&[u8]> {
        (index < self.len).then(|| self.item(index))
    }

    /// The items in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> + DoubleEndedIterator + Clone {
        (0..self.len).map(|index| self.item(index))
    }

    /// All items, back to back.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Some of the items, without copying them.
    ///
    /// # Panics
    /// If the range reaches past the end, as with a slice.
    pub fn slice(&self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len, "range out of bounds");
        let first = self.offset(range.start);
        let shifted = |all: &Arc<[usize]>| {
            all[range.start..=range.end].iter().map(|offset| offset - first).collect()
        };
        Self {
            bytes: self.bytes.slice(first..self.offset(range.end)),
            len: range.len(),
            width: self.width,
            offsets: self.offsets.as_ref().map(shifted),
        }
    }

    /// The same items, in a copy of its bytes.
    pub(crate) fn with_bytes(&self, bytes: Bytes) -> Self {
        assert_eq!(bytes.len(), self.bytes.len());
        Self { bytes, ..self.clone() }
    }

    /// The lengths of the shortest and of the longest item.
    pub(crate) fn extremes(&self) -> (usize, usize) {
        let spread = |(least, most): (usize, usize), item: &[u8]| {
            (least.min(item.len()), most.max(item.len()))
        };
        self.width().map_or_else(|| self.iter().fold((usize::MAX, 0), spread), |len| (len, len))
    }

    pub(crate) fn item(&self, index: usize) -> &[u8] {
        self.span(index..index + 1)
    }

    pub(crate) fn span(&self, items: Range<usize>) -> &[u8] {
        &self.bytes[self.offset(items.start)..self.offset(items.end)]
    }

    fn offset(&self, index: usize) -> usize {
        self.offsets.as_ref().map_or(index * self.width, |offsets| offsets[index])
    }
}

impl<const WIDTH: usize> From<Vec<[u8; WIDTH]>> for Column {
    fn from(items: Vec<[u8; WIDTH]>) -> Self {
        Self::uniform(items.len(), WIDTH, items.into_flattened().into())
    }
}

impl<T: AsRef<[u8]>> FromIterator<T> for Column {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let (mut bytes, mut offsets) = (Vec::new(), vec![0]);
        for item in items {
            bytes.extend_from_slice(item.as_ref());
            offsets.push(bytes.len());
        }
        Self::from_offsets(offsets, bytes.into())
    }
}

/// Shows only the shape, since the items may be secret.
impl fmt::Debug for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Column").field("len", &self.len).field("width", &self.width()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slice_of_uneven_items_keeps_them_whole() {
        let column: Column = ["a", "", "bcd", "ef"].into_iter().collect();
        assert!(column.slice(1..4).iter().eq([&b""[..], b"bcd", b"ef"]));
        assert_eq!(column.get(4), None);
    }

    #[test]
    fn bytes_must_match_the_stated_shape() {
        assert!(Column::fixed(3, vec![0; 7]).is_err());
        assert!(Column::fixed(0, vec![]).is_err());
        assert!(Column::variable([1, 2], vec![0; 4]).is_err());
        assert!(Column::variable([usize::MAX, 5], vec![0; 4]).is_err());
        assert_eq!(Column::variable([0, 0], vec![]).unwrap().len(), 2);
    }
}
