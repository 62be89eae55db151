//! Powers with a public exponent, and inverses that share one.

use super::{Field, Prime, apart};
use crate::integer::Integer;
use crate::wiped::Wiped;

/// The exponents here are mostly long runs of ones. Each is made of runs of 1, 2, 4 ... 32.
pub(crate) fn power<F: Field>(base: &F, exponent: &Integer) -> F {
    let squared = |value: &F, times: usize| {
        apart!(F, {
            let mut value = *value;
            for _ in 0..times {
                value = value.square();
            }
            value
        })
    };
    let mut runs = [*base; 6];
    for i in 1..runs.len() {
        runs[i] = squared(&runs[i - 1], 1 << (i - 1)).times(&runs[i - 1]);
    }
    let (mut result, mut left) = (None, exponent.len_vartime());
    while left > 0 {
        let is_next = |len: usize| len <= left && exponent.bits(left - len, len) == (1 << len) - 1;
        let run = (0..runs.len()).take_while(|run| is_next(1 << run)).last();
        let len = run.map_or(1, |run| 1 << run);
        result = match (result.map(|it| squared(&it, len)), run.map(|run| &runs[run])) {
            (Some(result), Some(run)) => Some(result.times(run)),
            (result, run) => result.or(run.copied()),
        };
        left -= len;
    }
    result.unwrap_or(F::one())
}

/// How a value that is not zero is inverted: by [`inverse`], or by [`Field::inverse_vartime`].
pub(crate) type Invert<F> = fn(&F) -> F;

pub(crate) fn inverse<F: Field>(value: &F) -> F {
    power(value, &const { F::Prime::VALUE.minus(&Integer::small(2)) })
}

/// Inverts every value, with three products each and one inversion in all. Zero stays zero, and
/// disturbs no other.
pub(crate) fn invert_all<F: Field>(values: &mut [F], invert: Invert<F>) {
    if values.is_empty() {
        return;
    }
    apart!(F, {
        let (mut before, mut product) = (Wiped::with_capacity(values.len()), F::one());
        for value in &mut *values {
            let zeros = value.zeros();
            *value = value.or_if(zeros, &F::one());
            before.push(product.or_if(zeros, &F::zero()));
            product = product.times(value);
        }
        let mut inverse = invert(&product);
        for (value, before) in values.iter_mut().zip(&*before).rev() {
            (*value, inverse) = (inverse.times(before), inverse.times(value));
        }
    })
}
