//! One item's element in 64-bit words, for any processor.

use std::marker::PhantomData;

use crypto_bigint::Uint;

use super::{Field, Indices, MOST_ITEMS, Mask, Prime, SCANNED};
use crate::carries::{mask, select};
use crate::integer::Integer;
use crate::montgomery::Modulus;

/// x R modulo the prime, fully reduced. R is 2^(64 N).
#[derive(Clone, Copy)]
pub(crate) struct Words<P, const N: usize>(pub [u64; N], PhantomData<P>);

impl<P: Prime, const N: usize> Words<P, N> {
    pub const MODULUS: Modulus<N> = Modulus::new(&P::VALUE);
    pub const RADIX_SQUARE: Self = Self::radix_to(2);

    #[inline(always)]
    pub const fn new(words: [u64; N]) -> Self {
        Self(words, PhantomData)
    }

    pub const fn radix_to(exponent: usize) -> Self {
        Self::new(Integer::power_of_two_vartime(64 * N * exponent, &P::VALUE).low())
    }

    pub fn integer(&self) -> Integer {
        Integer::widened(&Self::MODULUS.divided_by_radix(&self.0, &[0; N]))
    }
}

impl<P: Prime, const N: usize> Field for Words<P, N> {
    type Prime = P;
    const ITEMS: usize = 1;
    const WORDS: usize = N;

    #[inline(never)]
    fn apart<T>(work: impl FnOnce() -> T) -> T {
        work()
    }

    fn load(integer: impl Fn(usize) -> Integer) -> Self {
        Self::RADIX_SQUARE.times(&Self::new(integer(0).low()))
    }

    #[inline(always)]
    fn integers(&self) -> [Integer; MOST_ITEMS] {
        let mut integers = [Integer::ZERO; MOST_ITEMS];
        integers[0] = self.integer();
        integers
    }

    #[inline(always)]
    fn zero() -> Self {
        Self::new([0; N])
    }

    #[inline(always)]
    fn one() -> Self {
        const { Self::radix_to(1) }
    }

    #[inline(never)]
    fn times(&self, other: &Self) -> Self {
        Self::new(Self::MODULUS.times(&self.0, &other.0))
    }

    #[inline(never)]
    fn square(&self) -> Self {
        Self::new(Self::MODULUS.square(&self.0))
    }

    #[inline(always)]
    fn half(&self) -> Self {
        Self::new(Self::MODULUS.half(&self.0))
    }

    /// Bernstein and Yang's divisions give 1 / (x R).
    #[inline(never)]
    fn inverse_vartime(&self) -> Self {
        let prime = const {
            Uint::<N>::from_words(P::VALUE.low()).to_odd().expect_copied("a prime is odd")
        };
        let inverse = Uint::from_words(self.0).invert_odd_mod_vartime(&prime).to_inner_unchecked();
        const { Self::radix_to(3) }.times(&Self::new(inverse.to_words()))
    }

    #[inline(always)]
    fn sum<const A: usize, const M: usize>(plus: [&Self; A], minus: [&Self; M]) -> Self {
        let mut sum = plus[0].0;
        for term in &plus[1..] {
            sum = Self::MODULUS.add(&sum, &term.0);
        }
        for term in minus {
            sum = Self::MODULUS.subtract(&sum, &term.0);
        }
        Self::new(sum)
    }

    #[inline(always)]
    fn or_if(&self, mask: Mask, other: &Self) -> Self {
        Self::new(select(u64::from(mask & 1), &self.0, &other.0))
    }

    #[inline(always)]
    fn zeros(&self) -> Mask {
        let any = self.0.iter().fold(0, |any, word| any | word);
        !((any | any.wrapping_neg()) >> 63) as Mask
    }

    #[inline(always)]
    fn word(&self, _: usize, word: usize) -> u64 {
        self.0[word]
    }

    #[inline(always)]
    fn gather_vartime<'a>(row: impl Fn(usize) -> &'a [u64]) -> Self {
        let mut words = [0; N];
        words.copy_from_slice(&row(0)[..N]);
        Self::new(words)
    }

    #[inline(always)]
    fn scan(columns: &[[u64; SCANNED]], indices: &Indices) -> Self {
        // A mask for each entry would cost as much as the reading. So there is one for each group of
        // entries, and one for each place in a group.
        const GROUP: usize = 8;
        let is_equal = |a: usize, b: u64| mask((a as u64 ^ b).wrapping_sub(1) >> 63);
        let places: [_; GROUP] = std::array::from_fn(|it| is_equal(it, indices[0] % GROUP as u64));
        let groups: [_; SCANNED / GROUP] =
            std::array::from_fn(|it| is_equal(it, indices[0] / GROUP as u64));
        let mut words = [0; N];
        for (word, column) in words.iter_mut().zip(&columns[..N]) {
            let mut found = [0; GROUP];
            for (entries, is_it) in column.as_chunks::<GROUP>().0.iter().zip(groups) {
                for (found, entry) in found.iter_mut().zip(entries) {
                    *found |= entry & is_it;
                }
            }
            *word = found.iter().zip(places).fold(0, |word, (found, is_it)| word | found & is_it);
        }
        Self::new(words)
    }
}
