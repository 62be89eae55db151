//! Scalars: the integers modulo a generator's order. A signature needs a few products of them and
//! some hundred of coordinates, so they have no vector form here.

use std::marker::PhantomData;

use crate::field::{Field, Invert, Prime, Words, inverse, invert_all};
use crate::integer::Integer;
use crate::wiped::Wiped;

/// An order n. Operands and results are below it, unless a method says otherwise.
pub trait Order: Sync {
    /// n.
    fn value(&self) -> &Integer;

    /// Any integer with no more words than n has, reduced.
    fn reduce(&self, integer: &Integer) -> Integer;

    /// A big-endian integer with up to twice the words that n has, reduced.
    fn reduce_wide(&self, bytes: &[u8]) -> Integer;

    /// a + b.
    fn add(&self, a: &Integer, b: &Integer) -> Integer;

    /// a - b.
    fn subtract(&self, a: &Integer, b: &Integer) -> Integer;

    /// a b. `b` may be any integer with no more words than n has.
    fn times(&self, a: &Integer, b: &Integer) -> Integer;

    /// Inverts each, with one inversion in all. Zero stays zero.
    fn invert_all(&self, integers: &mut [Integer]);

    /// The same for public integers.
    fn invert_all_vartime(&self, integers: &mut [Integer]);
}

pub(crate) struct Scalars<F>(pub PhantomData<F>);

impl<Q: Prime, const N: usize> Scalars<Words<Q, N>> {
    fn words(integer: &Integer) -> Words<Q, N> {
        Words::new(integer.low())
    }

    fn invert_by(integers: &mut [Integer], invert: Invert<Words<Q, N>>) {
        let mut values = Wiped::of(integers.iter().map(|it| Words::load(|_| *it)));
        invert_all(&mut values, invert);
        integers.iter_mut().zip(&*values).for_each(|(to, value)| *to = value.integer());
    }
}

impl<Q: Prime, const N: usize> Order for Scalars<Words<Q, N>> {
    fn value(&self) -> &Integer {
        &Q::VALUE
    }

    fn reduce(&self, integer: &Integer) -> Integer {
        Integer::widened(&Words::one().times(&Self::words(integer)).0)
    }

    fn reduce_wide(&self, bytes: &[u8]) -> Integer {
        let (high, low) = bytes.split_at(bytes.len().saturating_sub(8 * N));
        let high = Words::RADIX_SQUARE.times(&Self::words(&Integer::from_be(high)));
        self.add(&Integer::widened(&high.0), &self.reduce(&Integer::from_be(low)))
    }

    fn add(&self, a: &Integer, b: &Integer) -> Integer {
        Integer::widened(&Self::words(a).plus(&Self::words(b)).0)
    }

    fn subtract(&self, a: &Integer, b: &Integer) -> Integer {
        Integer::widened(&Self::words(a).minus(&Self::words(b)).0)
    }

    fn times(&self, a: &Integer, b: &Integer) -> Integer {
        Integer::widened(&Words::load(|_| *a).times(&Self::words(b)).0)
    }

    fn invert_all(&self, integers: &mut [Integer]) {
        Self::invert_by(integers, inverse);
    }

    fn invert_all_vartime(&self, integers: &mut [Integer]) {
        Self::invert_by(integers, Field::inverse_vartime);
    }
}
