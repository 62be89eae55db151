//! What every form of a field offers.

use crate::integer::Integer;

/// The most items that a value has.
pub(crate) const MOST_ITEMS: usize = 8;

/// A bit for each item of a value. It may be secret. Bits beyond the items mean nothing.
pub(crate) type Mask = u8;

/// A small integer for each item of a value.
pub(crate) type Indices = [u64; MOST_ITEMS];

/// The entries among which a secret index picks.
pub(crate) const SCANNED: usize = 32;

pub(crate) trait Prime: Copy + Send + Sync + 'static {
    const VALUE: Integer;
}

/// An element for each of `ITEMS` items.
pub(crate) trait Field: Copy + Send + Sync + 'static {
    type Prime: Prime;
    const ITEMS: usize;
    /// The words in which a table stores one item's element.
    const WORDS: usize;

    /// Runs `work` in a function of its own, which may use the field's instructions. Code that
    /// should use them too is inlined into `work`, and `work` itself into that function.
    fn apart<T>(work: impl FnOnce() -> T) -> T;

    /// Clears the registers that only these instructions use.
    fn wipe_registers() {}

    /// Takes each item's integer, which is below the prime.
    fn load(integer: impl Fn(usize) -> Integer) -> Self;

    /// An integer below the prime for each item, and zeros after them.
    fn integers(&self) -> [Integer; MOST_ITEMS];

    fn zero() -> Self;
    fn one() -> Self;
    fn times(&self, other: &Self) -> Self;
    fn square(&self) -> Self;
    fn half(&self) -> Self;

    /// For a public value, of which no item is zero.
    fn inverse_vartime(&self) -> Self;

    /// One to three terms, less up to three others.
    fn sum<const P: usize, const M: usize>(plus: [&Self; P], minus: [&Self; M]) -> Self;

    /// `other` for the items of `mask`, and else itself.
    fn or_if(&self, mask: Mask, other: &Self) -> Self;

    fn zeros(&self) -> Mask;

    /// One of the `WORDS` of an item's element.
    fn word(&self, item: usize, word: usize) -> u64;

    /// Reads each item's element from the start of a public row. Rows have 8 more words than that.
    fn gather_vartime<'a>(row: impl Fn(usize) -> &'a [u64]) -> Self;

    /// Picks each item's element by a secret index. There is a column for each word.
    fn scan(columns: &[[u64; SCANNED]], indices: &Indices) -> Self;

    fn constant(integer: &Integer) -> Self {
        Self::load(|_| *integer)
    }

    #[inline(always)]
    fn plus(&self, other: &Self) -> Self {
        Self::sum([self, other], [])
    }

    #[inline(always)]
    fn minus(&self, other: &Self) -> Self {
        Self::sum([self], [other])
    }

    #[inline(always)]
    fn negated_if(&self, mask: Mask) -> Self {
        self.or_if(mask, &Self::zero().minus(self))
    }
}

/// Runs an expression by [`Field::apart`].
macro_rules! apart {
    ($field:ty, $work:expr) => {
        <$field>::apart(
            #[inline(always)]
            || $work,
        )
    };
}
pub(crate) use apart;
