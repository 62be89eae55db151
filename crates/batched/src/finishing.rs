//! The two products that finish an ECDSA signature whose nonce was computed ahead of time.
//!
//! A modulus of four words has a vector form, in five limbs of 52 bits. Their radix is 16 R, so one
//! factor of each product is loaded sixteenfold.

use crate::carries::Words;
use crate::curves::Instructions;
use crate::montgomery::Modulus;
use crate::vector::{LIMB, LIMB_BITS, Vector};

/// How many signatures are finished at once.
pub const FINISHED_AT_ONCE: usize = 8;

impl<const N: usize> Modulus<N> {
    /// (a b / R + c) d / R, for the `[a, b, c, d]` of each of the first `count` items. a and d are
    /// below the modulus, and c is below twice that.
    #[inline(always)]
    pub fn finish(
        &self,
        instructions: Instructions,
        items: &[[Words<N>; 4]; FINISHED_AT_ONCE],
        count: usize,
    ) -> [Words<N>; FINISHED_AT_ONCE] {
        match instructions {
            #[cfg(target_arch = "x86_64")]
            Instructions::Ifma if N == WORDS && crate::vector::Avx512::is_there() => {
                self.finish_in::<crate::vector::Avx512>(items)
            }
            #[cfg(feature = "testing")]
            Instructions::Model if N == WORDS => self.finish_in::<crate::vector::Model>(items),
            _ => {
                let mut results = [[0; N]; FINISHED_AT_ONCE];
                for (result, [a, b, c, d]) in results.iter_mut().zip(&items[..count]) {
                    *result = self.times(&self.add(&self.times(a, b), &self.lowered(c, 0)), d);
                }
                results
            }
        }
    }

    fn finish_in<V: Vector>(&self, items: &[[Words<N>; 4]; 8]) -> [Words<N>; 8] {
        let mut results = [[0; N]; 8];
        V::apart(
            #[inline(always)]
            || {
                let (mut rows, mut modulus) = ([[V::splat(0); 8]; 2], [V::splat(0); WORDS]);
                for (item, operands) in items.iter().enumerate() {
                    let halves = operands.as_flattened().as_chunks().0;
                    (rows[0][item], rows[1][item]) = (V::load(&halves[0]), V::load(&halves[1]));
                }
                for (to, word) in modulus.iter_mut().zip(&self.words) {
                    *to = V::splat(*word);
                }
                let (ab, cd) = (V::transpose(rows[0]), V::transpose(rows[1]));
                let (m, inverse) = (limbs(&modulus, 0), V::splat(self.inverse));
                let (a, b) = (limbs(&ab[..WORDS], 4), limbs(&ab[WORDS..], 0));
                let (c, d) = (limbs(&cd[..WORDS], 0), limbs(&cd[WORDS..], 4));

                // The first product is below 2 m, the sum below 3 R, and so the second below 4 m.
                let mut sum = product(&a, &b, &m, inverse);
                for i in 0..LIMBS {
                    sum[i] = sum[i].add(c[i]);
                }
                let result = product(&carried(sum), &d, &m, inverse);
                let result = lowered(lowered(carried(result), &limbs(&modulus, 1)), &m);
                result[LIMBS - 1].expect_below(1 << (LIMB_BITS - 4));
                for (to, row) in results.iter_mut().zip(&V::transpose(words(&result))) {
                    to.copy_from_slice(&row.words()[..N]);
                }
            },
        );
        V::wipe_registers();
        results
    }
}

const WORDS: usize = 4;
const LIMBS: usize = 5;

/// From the lowest.
type Limbs<V> = [V; LIMBS];

/// The limbs of an integer times 2^`shift`, which is at most 16.
#[inline(always)]
fn limbs<V: Vector>(words: &[V], shift: usize) -> Limbs<V> {
    let mut limbs = [V::splat(0); LIMBS];
    limbs[0] = words[0].shift_left(shift).and(V::splat(LIMB));
    for i in 1..LIMBS {
        // Limb i begins with this many top bits of word i - 1.
        let top = 64 * i + shift - LIMB_BITS * i;
        limbs[i] = words[i - 1].shift_right(64 - top).and(V::splat((1 << top) - 1));
        if i < WORDS {
            limbs[i] = limbs[i].add(words[i].shift_left(top)).and(V::splat(LIMB));
        }
    }
    limbs
}

/// The words of an integer below R, and zeros after them.
#[inline(always)]
fn words<V: Vector>(limbs: &Limbs<V>) -> [V; 8] {
    let mut words = [V::splat(0); 8];
    for i in 0..WORDS {
        let spent = (64 - LIMB_BITS) * i;
        words[i] = limbs[i].shift_right(spent).add(limbs[i + 1].shift_left(LIMB_BITS - spent));
    }
    words
}

/// a b / (16 R) modulo m, below that quotient plus m, and without its carries. `inverse` is -1 / m
/// modulo 2^52.
#[inline(always)]
fn product<V: Vector>(a: &Limbs<V>, b: &Limbs<V>, m: &Limbs<V>, inverse: V) -> Limbs<V> {
    let (zero, mut sum) = (V::splat(0), [V::splat(0); LIMBS]);
    for factor in b {
        let low = sum[0].add_low(a[0], *factor);
        let multiple = zero.add_low(low, inverse);
        let carry = low.add_low(m[0], multiple).shift_right(LIMB_BITS);
        for i in 0..LIMBS {
            sum[i] = match i + 1 < LIMBS {
                true => sum[i + 1].add_low(a[i + 1], *factor).add_low(m[i + 1], multiple),
                false => zero,
            };
            sum[i] = sum[i].add(zero.add_high(a[i], *factor).add_high(m[i], multiple));
        }
        sum[0] = sum[0].add(carry);
    }
    sum
}

/// Leaves all limbs below 2^52 but the top one, which keeps the sign.
#[inline(always)]
fn carried<V: Vector>(mut limbs: Limbs<V>) -> Limbs<V> {
    for i in 1..LIMBS {
        limbs[i] = limbs[i].add(limbs[i - 1].shift_right(LIMB_BITS));
        limbs[i - 1] = limbs[i - 1].and(V::splat(LIMB));
    }
    limbs
}

/// x - bound, or x where that is negative.
#[inline(always)]
fn lowered<V: Vector>(mut x: Limbs<V>, bound: &Limbs<V>) -> Limbs<V> {
    let mut difference = x;
    for i in 0..LIMBS {
        difference[i] = x[i].sub(bound[i]);
    }
    let difference = carried(difference);
    let fits = difference[LIMBS - 1].shift_right(63).equals(V::splat(0));
    for i in 0..LIMBS {
        x[i] = x[i].or_if(fits, difference[i]);
    }
    x
}
