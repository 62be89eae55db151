//! Montgomery's arithmetic in 64-bit words, modulo any odd integer.
//!
//! crypto-bigint's product loops over slices, and took a quarter of a busy server's time. Here the
//! number of words is a constant, so all of it unrolls, and a constant modulus folds in.

use crate::carries::{Words, add, add_word, inverse_of_word, mask, product, subtract};
use crate::integer::Integer;

/// An odd modulus. Results are below it, and so are operands unless a method says otherwise. R is
/// 2^(64 N).
pub struct Modulus<const N: usize> {
    pub(crate) words: Words<N>,
    /// -1 / m modulo 2^64.
    pub(crate) inverse: u64,
    /// (m + 1) / 2^64, if that is whole. It needs fewer products, and fewest if it is sparse.
    rounded_up: Option<Words<N>>,
    /// For an m of R - c or R / 2 - c with a c of one word: c, and whether it is the second.
    deficit: Option<(u64, bool)>,
    radix_square: Words<N>,
}

impl<const N: usize> Modulus<N> {
    /// `modulus` is public, and fits `N` words.
    pub const fn new(modulus: &Integer) -> Self {
        let next = Integer(add(&modulus.0, &Integer::ONE.0).0);
        let is_half = modulus.0[N - 1] == u64::MAX >> 1;
        let (mut is_near, mut i) = (N > 1 && (is_half || modulus.0[N - 1] == u64::MAX), 1);
        while i + 1 < N {
            (is_near, i) = (is_near && modulus.0[i] == u64::MAX, i + 1);
        }
        Self {
            deficit: if is_near { Some((modulus.0[0].wrapping_neg(), is_half)) } else { None },
            words: modulus.low(),
            inverse: inverse_of_word(modulus.0[0]).wrapping_neg(),
            rounded_up: if next.0[0] == 0 { Some(next.shifted(64).low()) } else { None },
            radix_square: Integer::power_of_two_vartime(128 * N, modulus).low(),
        }
    }

    /// x R, for any x.
    #[inline(always)]
    pub fn montgomery_form(&self, x: &Words<N>) -> Words<N> {
        self.times(&self.radix_square, x)
    }

    /// a b / R. Only `a` must be below the modulus.
    #[inline(always)]
    pub fn times(&self, a: &Words<N>, b: &Words<N>) -> Words<N> {
        let (mut low, mut high) = ([0; N], [0; N]);
        for i in 0..N {
            (low[i], high) = shifted_down(add_row(&high, a, b[i]));
        }
        self.divided_by_radix(&low, &high)
    }

    /// a a / R.
    #[inline(always)]
    pub(crate) fn square(&self, a: &Words<N>) -> Words<N> {
        let mut halves = [[0; N]; 2];
        let words = halves.as_flattened_mut();
        // Each product of two different words once, then doubled, and then the words' own squares.
        for i in 0..N - 1 {
            let (mut row, mut high, mut carry) = ([0; N], 0, false);
            for j in i + 1..N {
                let product = product(a[i], a[j]);
                (row[j], carry) = add_word(product.0, high, carry);
                high = product.1;
            }
            (high, carry) = (add_word(high, 0, carry).0, false);
            for j in i + 1..N {
                (words[i + j], carry) = add_word(words[i + j], row[j], carry);
            }
            words[i + N] = add_word(high, 0, carry).0;
        }
        let mut carry = false;
        for word in &mut *words {
            (*word, carry) = add_word(*word, *word, carry);
        }
        carry = false;
        for i in 0..N {
            let (low, high) = product(a[i], a[i]);
            (words[2 * i], carry) = add_word(words[2 * i], low, carry);
            (words[2 * i + 1], carry) = add_word(words[2 * i + 1], high, carry);
        }
        self.divided_by_radix(&halves[0], &halves[1])
    }

    /// `high` + `low` / R, for any `low`. Its quotient is at most the modulus.
    #[inline(always)]
    pub(crate) fn divided_by_radix(&self, low: &Words<N>, high: &Words<N>) -> Words<N> {
        let mut rest = *low;
        for _ in 0..N {
            let multiple = rest[0].wrapping_mul(self.inverse);
            rest = match (&self.rounded_up, self.deficit) {
                (Some(rounded_up), _) => add_row(&shifted_down((rest, 0)).1, rounded_up, rest[0]).0,
                // The low word of c times the multiple cancels that of the rest.
                (None, Some((deficit, is_half))) => {
                    let (mut power, mut excess) = ([0; N], [0; N]);
                    power[N - 1] = multiple >> u32::from(is_half);
                    power[N - 2] = if is_half { multiple << 63 } else { 0 };
                    excess[0] = product(multiple, deficit).1;
                    subtract(&add(&shifted_down((rest, 0)).1, &power).0, &excess).0
                }
                (None, None) => shifted_down(add_row(&rest, &self.words, multiple)).1,
            };
        }
        self.add(&rest, high)
    }

    /// a + b. One of them may equal the modulus.
    #[inline(always)]
    pub fn add(&self, a: &Words<N>, b: &Words<N>) -> Words<N> {
        let (sum, carry) = add(a, b);
        self.lowered(&sum, carry)
    }

    /// a - b.
    #[inline(always)]
    pub fn subtract(&self, a: &Words<N>, b: &Words<N>) -> Words<N> {
        let (difference, borrow) = subtract(a, b);
        self.raised_if(borrow, &difference).0
    }

    /// x / 2.
    #[inline(always)]
    pub(crate) fn half(&self, x: &Words<N>) -> Words<N> {
        let (mut even, top) = self.raised_if(x[0] & 1, x);
        for i in 0..N {
            even[i] = even[i] >> 1 | if i + 1 < N { even[i + 1] } else { top } << 63;
        }
        even
    }

    /// `top` R + x, which is below twice the modulus, reduced.
    #[inline(always)]
    pub fn lowered(&self, x: &Words<N>, top: u64) -> Words<N> {
        let (difference, borrow) = subtract(x, &self.words);
        self.raised_if(borrow ^ top, &difference).0
    }

    #[inline(always)]
    fn raised_if(&self, bit: u64, x: &Words<N>) -> (Words<N>, u64) {
        let (mut addend, mask) = (self.words, mask(bit));
        for word in &mut addend {
            *word &= mask;
        }
        add(x, &addend)
    }
}

/// Splits the lowest word from the rest, for words with one more above them.
#[inline(always)]
fn shifted_down<const N: usize>((words, top): (Words<N>, u64)) -> (u64, Words<N>) {
    let mut rest = [top; N];
    rest[..N - 1].copy_from_slice(&words[1..]);
    (words[0], rest)
}

/// sum + a factor, as its low words and the one above them. Two plain chains of carries compile to
/// half the instructions that sums of 128 bits do.
#[inline(always)]
fn add_row<const N: usize>(sum: &Words<N>, a: &Words<N>, factor: u64) -> (Words<N>, u64) {
    let (mut row, mut high, mut carry) = ([0; N], 0, false);
    for i in 0..N {
        let product = product(a[i], factor);
        (row[i], carry) = add_word(product.0, high, carry);
        high = product.1;
    }
    let high = add_word(high, 0, carry).0;
    let (low, carry) = add(sum, &row);
    (low, add_word(high, 0, carry != 0).0)
}
