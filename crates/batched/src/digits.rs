//! Scalars as odd digits with a sign. None is zero, so every digit adds a point, and no sum is
//! infinity on its way.
//!
//! An odd k below 2^t is a sum of t terms +2^i or -2^i. The signs are the bits of (k + 2^t - 1) / 2,
//! which are those of k from the second on, and a top bit that is set. A window of w such bits with
//! the value v is the digit 2 v - (2^w - 1).

use crate::field::{Field, Indices, MOST_ITEMS, Mask};
use crate::integer::Integer;

/// The scalars of a value's items, in windows of `WIDTH` bits.
pub(crate) struct Digits<const WIDTH: usize> {
    signs: [Integer; MOST_ITEMS],
    items: usize,
    pub windows: usize,
    /// The items whose digits all have the opposite sign.
    negated: Mask,
    /// The items whose digits make one more than their scalar.
    pub raised: Mask,
}

/// Each item's digit is 2 `indices` + 1, or its negative.
pub(crate) struct Digit {
    pub indices: Indices,
    pub negative: Mask,
}

pub(crate) const fn windows(order: &Integer, width: usize) -> usize {
    order.len_vartime().div_ceil(width)
}

impl<const WIDTH: usize> Digits<WIDTH> {
    /// `scalars` are below `order`, and the last is repeated to fill the value. If the point
    /// `has_that_order`, an even k becomes the negative of n - k. Otherwise it becomes k + 1.
    #[inline(always)]
    pub fn new<F: Field>(scalars: &[Integer], order: &Integer, has_that_order: bool) -> Self {
        let (windows, mut evens) = (windows(order, WIDTH), 0);
        let mut signs = [Integer::ZERO; MOST_ITEMS];
        for (item, signs) in signs[..F::ITEMS].iter_mut().enumerate() {
            let scalar = &scalars[item.min(scalars.len() - 1)];
            let is_even = scalar.parity() ^ 1;
            evens |= is_even << item;
            // The lowest bit is not read.
            *signs =
                if has_that_order { scalar.or_if(is_even, &order.minus(scalar)) } else { *scalar };
            signs.insert(WIDTH * windows, 1);
        }
        let (negated, raised) = if has_that_order { (evens, 0) } else { (0, evens) };
        Self { signs, items: F::ITEMS, windows, negated, raised }
    }

    #[inline(always)]
    pub fn at(&self, window: usize) -> Digit {
        let mut digit = Digit { indices: [0; MOST_ITEMS], negative: self.negated };
        for item in 0..self.items {
            let value = self.signs[item].bits(1 + WIDTH * window, WIDTH);
            let flip = (value >> (WIDTH - 1)).wrapping_sub(1);
            digit.indices[item] = (value ^ flip) & ((1 << (WIDTH - 1)) - 1);
            digit.negative ^= (flip as Mask & 1) << item;
        }
        digit
    }
}
