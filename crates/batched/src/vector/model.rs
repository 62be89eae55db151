//! The same instructions a word at a time, so that any processor tests the code above them. No
//! word steers a branch or an address here either, so memcheck can watch that code.
//!
//! Nothing is inlined, which keeps the build short.

use std::array::from_fn;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{LIMB, LIMB_BITS, Vector};
use crate::carries::mask;

/// Counts the values that have passed their stated bound. Asserting at once would branch.
static EXCESS: AtomicU64 = AtomicU64::new(0);

/// Whether every value of the model so far was within the bound that its code states.
pub fn model_kept_its_bounds() -> bool {
    EXCESS.load(Ordering::Relaxed) == 0
}

#[derive(Clone, Copy)]
pub(crate) struct Model([u64; 8]);

impl Model {
    fn with(self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        Self(from_fn(|i| combine(self.0[i], other.0[i])))
    }
}

fn product(a: u64, b: u64) -> u128 {
    u128::from(a & LIMB).wrapping_mul(u128::from(b & LIMB))
}

fn is_zero(word: u64) -> u64 {
    (!word & word.wrapping_sub(1)) >> 63
}

impl Vector for Model {
    #[inline(never)]
    fn apart<T>(work: impl FnOnce() -> T) -> T {
        work()
    }

    #[inline(never)]
    fn splat(word: u64) -> Self {
        Self([word; 8])
    }

    #[inline(never)]
    fn load(words: &[u64; 8]) -> Self {
        Self(*words)
    }

    fn words(&self) -> &[u64; 8] {
        &self.0
    }

    #[inline(never)]
    fn add(self, other: Self) -> Self {
        self.with(other, u64::wrapping_add)
    }

    #[inline(never)]
    fn sub(self, other: Self) -> Self {
        self.with(other, u64::wrapping_sub)
    }

    #[inline(never)]
    fn and(self, other: Self) -> Self {
        self.with(other, |a, b| a & b)
    }

    #[inline(never)]
    fn shift_left(self, bits: usize) -> Self {
        Self(self.0.map(|word| word << bits))
    }

    #[inline(never)]
    fn shift_right(self, bits: usize) -> Self {
        Self(self.0.map(|word| (word as i64 >> bits) as u64))
    }

    #[inline(never)]
    fn add_low(self, a: Self, b: Self) -> Self {
        self.with(a.with(b, |a, b| product(a, b) as u64 & LIMB), u64::wrapping_add)
    }

    #[inline(never)]
    fn add_high(self, a: Self, b: Self) -> Self {
        self.with(a.with(b, |a, b| (product(a, b) >> LIMB_BITS) as u64), u64::wrapping_add)
    }

    #[inline(never)]
    fn equals(self, other: Self) -> u8 {
        (0..8).fold(0, |bits, i| bits | mask(is_zero(self.0[i] ^ other.0[i])) as u8 & 1 << i)
    }

    #[inline(never)]
    fn or_if(self, bits: u8, other: Self) -> Self {
        Self(from_fn(|i| self.0[i] ^ (self.0[i] ^ other.0[i]) & mask(u64::from(bits >> i & 1))))
    }

    #[inline(never)]
    fn pick(entries: &[u64; 16], indices: Self) -> Self {
        let all = || entries.iter().zip(0..);
        Self(indices.0.map(|index| {
            all().fold(0, |found, (entry, at)| found | entry & mask(is_zero(index & 15 ^ at)))
        }))
    }

    #[inline(never)]
    fn transpose(rows: [Self; 8]) -> [Self; 8] {
        from_fn(|column| Self(rows.map(|row| row.0[column])))
    }

    #[inline(never)]
    fn expect_below(self, bound: u64) {
        let excess = self.0.iter().fold(0, |any, word| any | word | !word.wrapping_sub(bound));
        EXCESS.fetch_add(excess >> 63, Ordering::Relaxed);
    }
}
