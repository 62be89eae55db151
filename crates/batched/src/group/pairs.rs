//! Affine additions on a Weierstrass curve, many at a time. With the inversion shared, one takes
//! 6 products where a Jacobian one takes 11.

use super::Affine;
use crate::field::{Field, Invert, apart};
use crate::wiped::Wiped;

/// With fewer additions than this, their inversion costs more than they save.
const FEWEST: usize = 80;

/// Whether it shortens so many lists of this length. With IFMA, storing the points costs as much as
/// the products that it saves.
pub(super) fn pays<F: Field>(lists: usize, len: usize) -> bool {
    F::ITEMS == 1 && len > 2 && lists * (len / 2) >= FEWEST
}

/// `points` are lists of `len` each. While that pays, neighbours in each list are replaced by their
/// sum, and the lists move together. Returns their new length, which is at least 2.
///
/// No run of neighbours may have the x of the run beside it, unless the two are the whole list.
pub(super) fn shorten<F: Field>(
    points: &mut [Affine<F>],
    mut len: usize,
    invert: Invert<F>,
) -> usize {
    let lists = points.len() / len;
    let mut factors = Wiped::of((0..lists * (len / 2)).map(|_| F::zero()));
    while pays::<F>(lists, len) {
        add_neighbours(&mut points[..lists * len], len, &mut factors, invert);
        len = len.div_ceil(2);
    }
    len
}

fn add_neighbours<F: Field>(
    points: &mut [Affine<F>],
    len: usize,
    factors: &mut [F],
    invert: Invert<F>,
) {
    let (lists, pairs, new_len) = (points.len() / len, len / 2, len.div_ceil(2));
    apart!(F, {
        // Each slope's numerator is multiplied by the denominators of all later pairs.
        let mut product = F::one();
        for list in (0..lists).rev() {
            for pair in (0..pairs).rev() {
                let [[x1, y1], [x2, y2]] = [0, 1].map(|at| &points[list * len + 2 * pair + at]);
                factors[list * pairs + pair] = y2.minus(y1).times(&product);
                product = product.times(&x2.minus(x1));
            }
        }
        // The inverse of the denominators from the present pair on. A sum is written where the
        // points have been read already.
        let mut rest = invert(&product);
        for list in 0..lists {
            for pair in 0..pairs {
                let [[x1, y1], [x2, _]] = [0, 1].map(|at| &points[list * len + 2 * pair + at]);
                let slope = factors[list * pairs + pair].times(&rest);
                rest = rest.times(&x2.minus(x1));
                let x = F::sum([&slope.square()], [x1, x2]);
                points[list * new_len + pair] = [x, slope.times(&x1.minus(&x)).minus(y1)];
            }
            if len % 2 == 1 {
                points[list * new_len + pairs] = points[list * len + len - 1];
            }
        }
    })
}
