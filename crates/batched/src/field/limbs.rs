//! Eight items' elements in 52-bit limbs, for the multiply-adds of AVX-512 IFMA.
//!
//! With N limbs, R is 2^(52 N) and the top limb counts units of u = 2^(52 (N - 1)). The *grain* g
//! is the least power of two that is above the prime and at least 256 u. It is at most R / 16.
//!
//! A value is congruent to x R, is below 2.1 g, and has limbs below 2^52:
//! - A product is below (2.1 g)^2 / R + p, which is less than 1.3 g.
//! - A sum of up to three values less up to three is within 6.3 g of zero. Its top limb, before
//!   any carry, tells the q for which it is within 3 u of [q g, (q + 1) g). A multiple of p from a
//!   table of 16 then brings it into (0, g + p + 7 u).

use std::marker::PhantomData;

use super::{Field, Indices, MOST_ITEMS, Mask, Prime, SCANNED, inverse};
use crate::carries::inverse_of_word;
use crate::integer::Integer;
use crate::vector::{LIMB, LIMB_BITS, Vector};

#[derive(Clone, Copy)]
pub(crate) struct Limbs<P, V, const N: usize>([V; N], PhantomData<P>);

impl<P: Prime, V: Vector, const N: usize> Limbs<P, V, N> {
    const PRIME: [u64; N] = split(&P::VALUE);
    const RADIX: [u64; N] = split(&Integer::power_of_two_vartime(LIMB_BITS * N, &P::VALUE));
    const RADIX_SQUARE: [u64; N] =
        split(&Integer::power_of_two_vartime(2 * LIMB_BITS * N, &P::VALUE));

    /// The prime in signed limbs, the lowest of them negative. In most primes few are not zero.
    const SIGNED: [i64; N] = {
        let (mut limbs, mut carry, mut i) = ([0; N], 0, 0);
        while i < N {
            let limb = Self::PRIME[i] as i64 + carry;
            carry = (i == 0 || i + 1 < N && limb > LIMB as i64 / 2) as i64;
            (limbs[i], i) = (limb - (carry << LIMB_BITS), i + 1);
        }
        limbs
    };

    /// -1 / p modulo 2^52.
    const INVERSE: u64 = inverse_of_word(Self::PRIME[0]).wrapping_neg() & LIMB;

    /// g is u times 2 to this power.
    const GRAIN: usize = {
        let top_bits = P::VALUE.len_vartime() - LIMB_BITS * (N - 1);
        assert!(top_bits + 4 <= LIMB_BITS);
        if top_bits < 8 { 8 } else { top_bits }
    };

    /// For each q from -8 to 7, at q modulo 16: the least multiple of p that is at least 4 u - q g.
    const MULTIPLES: [[u64; 16]; N] = {
        const fn minus(a: &Integer, b: &Integer, prime: &Integer) -> Integer {
            let difference = a.minus(b);
            let is_negative = difference.len_vartime() == 64 * crate::integer::WORDS;
            if is_negative { prime.minus(&b.minus(a)) } else { difference }
        }
        let (prime, unit) = (&P::VALUE, LIMB_BITS * (N - 1));
        let grain = Integer::power_of_two_vartime(unit + Self::GRAIN, prime);
        let margin = Integer::power_of_two_vartime(unit + 2, prime);
        // q g - 4 u modulo p.
        let mut rest = Integer::power_of_two_vartime(unit + Self::GRAIN + 3, prime);
        rest = minus(&rest, &margin, prime);
        let (mut multiples, mut q) = ([[0; 16]; N], 8_i64);
        while q > -8 {
            (rest, q) = (minus(&rest, &grain, prime), q - 1);
            let (mut limbs, mut i) = (split::<N>(&rest), 0);
            limbs[N - 1] = limbs[N - 1].wrapping_add_signed(4 - (q << Self::GRAIN));
            while i < N {
                (multiples[i][q as usize % 16], i) = (limbs[i], i + 1);
            }
        }
        multiples
    };

    #[inline(always)]
    fn each(mut limb: impl FnMut(usize) -> V) -> Self {
        let mut limbs = [V::splat(0); N];
        for (i, to) in limbs.iter_mut().enumerate() {
            *to = limb(i);
        }
        Self(limbs, PhantomData)
    }

    #[inline(always)]
    fn splat(limbs: &[u64; N]) -> Self {
        Self::each(
            #[inline(always)]
            |i| V::splat(limbs[i]),
        )
    }

    /// Carries between signed limbs, whose sum is not negative and below 2.1 g.
    #[inline(always)]
    fn carried(mut limbs: [V; N]) -> Self {
        for i in 1..N {
            limbs[i] = limbs[i].add(limbs[i - 1].shift_right(LIMB_BITS));
            limbs[i - 1] = limbs[i - 1].and(V::splat(LIMB));
        }
        V::expect_below(limbs[N - 1], (21 << Self::GRAIN) / 10);
        Self(limbs, PhantomData)
    }

    /// Divides by R. Each step adds the multiple of p that clears the lowest limb.
    #[inline(always)]
    fn reduced(mut halves: [[V; N]; 2]) -> Self {
        let (limbs, zero) = (halves.as_flattened_mut(), V::splat(0));
        for i in 0..N {
            // The multiply-adds read only the low 52 bits of a factor.
            let mut multiple = limbs[i];
            let mut carry = limbs[i].shift_right(LIMB_BITS);
            if Self::SIGNED[0] != -1 {
                multiple = zero.add_low(multiple, V::splat(Self::INVERSE));
                carry =
                    carry.sub(zero.add_high(multiple, V::splat(Self::SIGNED[0].unsigned_abs())));
            }
            for j in 1..N {
                let (factor, at) = (V::splat(Self::SIGNED[j].unsigned_abs()), i + j);
                if Self::SIGNED[j] > 0 {
                    limbs[at] = limbs[at].add_low(multiple, factor);
                    limbs[at + 1] = limbs[at + 1].add_high(multiple, factor);
                } else if Self::SIGNED[j] < 0 {
                    limbs[at] = limbs[at].sub(zero.add_low(multiple, factor));
                    limbs[at + 1] = limbs[at + 1].sub(zero.add_high(multiple, factor));
                }
            }
            limbs[i + 1] = limbs[i + 1].add(carry);
        }
        Self::carried(halves[1])
    }

    /// x itself, fully reduced, and the items for which it is zero.
    #[inline(never)]
    fn plain(&self) -> (Self, Mask) {
        V::apart(
            #[inline(always)]
            || {
                // It is at most p.
                let plain = Self::reduced([self.0, Self::zero().0]);
                let (mut is_zero, mut is_prime) = (Mask::MAX, Mask::MAX);
                for i in 0..N {
                    is_zero &= plain.0[i].equals(V::splat(0));
                    is_prime &= plain.0[i].equals(V::splat(Self::PRIME[i]));
                }
                (plain.or_if(is_prime, &Self::zero()), is_zero | is_prime)
            },
        )
    }
}

impl<P: Prime, V: Vector, const N: usize> Field for Limbs<P, V, N> {
    type Prime = P;
    const ITEMS: usize = MOST_ITEMS;
    const WORDS: usize = N;

    #[inline(always)]
    fn apart<T>(work: impl FnOnce() -> T) -> T {
        V::apart(work)
    }

    fn wipe_registers() {
        V::wipe_registers();
    }

    fn load(integer: impl Fn(usize) -> Integer) -> Self {
        let mut words = [[0; MOST_ITEMS]; N];
        for item in 0..MOST_ITEMS {
            words.iter_mut().zip(split::<N>(&integer(item))).for_each(|(to, it)| to[item] = it);
        }
        V::apart(
            #[inline(always)]
            || {
                Self::each(
                    #[inline(always)]
                    |i| V::load(&words[i]),
                )
                .times(&Self::splat(&Self::RADIX_SQUARE))
            },
        )
    }

    fn integers(&self) -> [Integer; MOST_ITEMS] {
        let (plain, mut integers) = (self.plain().0, [Integer::ZERO; MOST_ITEMS]);
        for (item, integer) in integers.iter_mut().enumerate() {
            (0..N).for_each(|i| integer.insert(LIMB_BITS * i, plain.word(item, i)));
        }
        integers
    }

    #[inline(always)]
    fn zero() -> Self {
        Self::splat(&[0; N])
    }

    #[inline(always)]
    fn one() -> Self {
        Self::splat(&Self::RADIX)
    }

    #[inline(always)]
    fn times(&self, other: &Self) -> Self {
        V::apart(
            #[inline(always)]
            || {
                let mut halves = [Self::zero().0; 2];
                let limbs = halves.as_flattened_mut();
                for i in 0..N {
                    for j in 0..N {
                        limbs[i + j] = limbs[i + j].add_low(self.0[i], other.0[j]);
                        limbs[i + j + 1] = limbs[i + j + 1].add_high(self.0[i], other.0[j]);
                    }
                }
                Self::reduced(halves)
            },
        )
    }

    #[inline(always)]
    fn square(&self) -> Self {
        V::apart(
            #[inline(always)]
            || {
                let (mut halves, a) = ([Self::zero().0; 2], &self.0);
                let limbs = halves.as_flattened_mut();
                for i in 0..N {
                    for j in 0..N {
                        if i < j {
                            limbs[i + j] = limbs[i + j].add_low(a[i], a[j]);
                            limbs[i + j + 1] = limbs[i + j + 1].add_high(a[i], a[j]);
                        }
                    }
                }
                for i in 0..N {
                    limbs[2 * i] = limbs[2 * i].add(limbs[2 * i]).add_low(a[i], a[i]);
                    limbs[2 * i + 1] = limbs[2 * i + 1].add(limbs[2 * i + 1]).add_high(a[i], a[i]);
                }
                Self::reduced(halves)
            },
        )
    }

    #[inline(always)]
    fn half(&self) -> Self {
        let (zero, one) = (V::splat(0), V::splat(1));
        let is_odd = self.0[0].and(one).equals(one);
        let even = Self::each(
            #[inline(always)]
            |i| self.0[i].add(zero.or_if(is_odd, V::splat(Self::PRIME[i]))),
        )
        .0;
        let mut half = Self::each(
            #[inline(always)]
            |i| even[i].shift_right(1),
        )
        .0;
        for i in 1..N {
            half[i - 1] = half[i - 1].add(even[i].and(one).shift_left(LIMB_BITS - 1));
        }
        Self::carried(half)
    }

    #[inline(always)]
    fn sum<const A: usize, const M: usize>(plus: [&Self; A], minus: [&Self; M]) -> Self {
        const { assert!(A <= 3 && M <= 3) };
        let sum = Self::each(
            #[inline(always)]
            |i| {
                let mut limb = V::splat(0);
                for term in plus {
                    limb = limb.add(term.0[i]);
                }
                for term in minus {
                    limb = limb.sub(term.0[i]);
                }
                limb
            },
        );
        let (q, multiples) = (sum.0[N - 1].shift_right(Self::GRAIN), &Self::MULTIPLES);
        Self::carried(
            Self::each(
                #[inline(always)]
                |i| sum.0[i].add(V::pick(&multiples[i], q)),
            )
            .0,
        )
    }

    /// A power serves all eight items at once.
    fn inverse_vartime(&self) -> Self {
        inverse(self)
    }

    #[inline(always)]
    fn or_if(&self, mask: Mask, other: &Self) -> Self {
        Self::each(
            #[inline(always)]
            |i| self.0[i].or_if(mask, other.0[i]),
        )
    }

    #[inline(always)]
    fn zeros(&self) -> Mask {
        self.plain().1
    }

    #[inline(always)]
    fn word(&self, item: usize, word: usize) -> u64 {
        self.0[word].words()[item]
    }

    #[inline(always)]
    fn gather_vartime<'a>(row: impl Fn(usize) -> &'a [u64]) -> Self {
        let mut limbs = Self::zero().0;
        for (block, limbs) in limbs.chunks_mut(MOST_ITEMS).enumerate() {
            let mut rows = [V::splat(0); MOST_ITEMS];
            for (item, to) in rows.iter_mut().enumerate() {
                *to = V::load(&row(item).as_chunks().0[block]);
            }
            limbs.copy_from_slice(&V::transpose(rows)[..limbs.len()]);
        }
        Self(limbs, PhantomData)
    }

    #[inline(always)]
    fn scan(columns: &[[u64; SCANNED]], indices: &Indices) -> Self {
        let (indices, sixteen) = (V::load(indices), V::splat(16));
        let is_late = indices.and(sixteen).equals(sixteen);
        Self::each(
            #[inline(always)]
            |i| {
                let halves = columns[i].as_chunks().0;
                V::pick(&halves[0], indices).or_if(is_late, V::pick(&halves[1], indices))
            },
        )
    }
}

#[inline(always)]
const fn split<const N: usize>(integer: &Integer) -> [u64; N] {
    let (mut limbs, mut i) = ([0; N], 0);
    while i < N {
        (limbs[i], i) = (integer.bits(LIMB_BITS * i, LIMB_BITS), i + 1);
    }
    limbs
}
