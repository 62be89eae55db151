//! y^2 = x^3 + a x + b, of prime order, in Jacobian coordinates: x = X / Z^2 and y = Y / Z^3.

use std::marker::PhantomData;

use super::{Affine, Group, pairs};
use crate::field::{Field, Invert, Mask, Prime, apart, power};
use crate::integer::{Integer, Point};

pub(crate) trait Parameters: Copy + Send + Sync + 'static {
    const A: A;
    const B: Integer;
    const GENERATOR: Point;
}

/// The coefficient a, of which two values have quicker doublings.
pub(crate) enum A {
    Zero,
    MinusThree,
    Other(Integer),
}

#[derive(Clone, Copy)]
pub(crate) struct Weierstrass<C, F> {
    x: F,
    y: F,
    z: F,
    curve: PhantomData<C>,
}

impl<C: Parameters, F: Field> Weierstrass<C, F> {
    /// Only a curve with another a than 0 or -3 reads it.
    #[inline(always)]
    fn a() -> F {
        match C::A {
            A::Other(a) => F::constant(&a),
            _ => F::zero(),
        }
    }

    /// x^3 + a x + b.
    fn right_side(x: &F) -> F {
        let a = match C::A {
            A::MinusThree => F::constant(&F::Prime::VALUE.minus(&Integer::small(3))),
            _ => Self::a(),
        };
        let b = F::constant(&C::B);
        apart!(F, x.square().plus(&a).times(x).plus(&b))
    }

    /// Adds in 8 products and 3 squares, whatever a is. Returns the differences of x and of y.
    #[inline(always)]
    fn add_distinct(&mut self, [x, y]: &Affine<F>) -> [F; 2] {
        let (zz, yz) = (self.z.square(), y.times(&self.z));
        let (u, s) = (x.times(&zz), yz.times(&zz));
        let (h, r) = (u.minus(&self.x), s.minus(&self.y));
        let (hh, rr) = (h.square(), r.square());
        self.z = self.z.times(&h);
        let (hhh, v) = (h.times(&hh), self.x.times(&hh));
        let yhhh = self.y.times(&hhh);
        self.x = F::sum([&rr], [&hhh, &v, &v]);
        self.y = r.times(&v.minus(&self.x)).minus(&yhhh);
        [h, r]
    }
}

impl<C: Parameters, F: Field> Group for Weierstrass<C, F> {
    type F = F;
    type Addend = Affine<F>;

    const GENERATOR: Point = C::GENERATOR;
    const IS_PRIME: bool = true;
    const COORDINATES: usize = 2;
    const COMPLETED: usize = 1;

    #[inline(always)]
    fn from_affine(&[x, y]: &Affine<F>) -> Self {
        Self { x, y, z: F::one(), curve: PhantomData }
    }

    #[inline(always)]
    fn from_addend(addend: &Affine<F>) -> Self {
        Self::from_affine(addend)
    }

    #[inline(always)]
    fn z(&self) -> F {
        self.z
    }

    #[inline(always)]
    fn to_affine(&self, inverse: &F) -> Affine<F> {
        let (square, y) = (inverse.square(), self.y.times(inverse));
        [self.x.times(&square), y.times(&square)]
    }

    #[inline(always)]
    fn addend(point: &Affine<F>) -> Affine<F> {
        *point
    }

    #[inline(always)]
    fn blank() -> Affine<F> {
        [F::zero(); 2]
    }

    #[inline(always)]
    fn negated_if([x, y]: &Affine<F>, mask: Mask) -> Affine<F> {
        [*x, y.negated_if(mask)]
    }

    #[inline(always)]
    fn or_if(&self, mask: Mask, other: &Self) -> Self {
        let (x, y) = (self.x.or_if(mask, &other.x), self.y.or_if(mask, &other.y));
        Self { x, y, z: self.z.or_if(mask, &other.z), curve: PhantomData }
    }

    /// With the slope's numerator halved, L = (3 X^2 + a Z^4) / 2, no other term needs a factor:
    /// X' = L^2 - 2 X Y^2, Y' = L (X Y^2 - X') - Y^4 and Z' = Y Z.
    fn double(&mut self, times: usize) {
        apart!(F, {
            let a = Self::a();
            for _ in 0..times {
                let Self { x, y, z, .. } = self;
                let (first, yy) = match C::A {
                    A::Zero => (x.square(), y.square()),
                    _ => (z.square(), y.square()),
                };
                *z = y.times(z);
                let third = match C::A {
                    A::Zero => first,
                    A::MinusThree => x.minus(&first).times(&x.plus(&first)),
                    A::Other(_) => x.square(),
                };
                let (xyy, yyyy) = (x.times(&yy), yy.square());
                let l = match C::A {
                    A::Other(_) => third.plus(&first.square().times(&a)).half().plus(&third),
                    _ => third.half().plus(&third),
                };
                *x = F::sum([&l.square()], [&xyy, &xyy]);
                *y = l.times(&xyy.minus(x)).minus(&yyyy);
            }
        })
    }

    fn add(&mut self, addend: &Affine<F>) {
        apart!(F, {
            self.add_distinct(addend);
        })
    }

    fn add_any(&mut self, addend: &Affine<F>) {
        let mut twice = *self;
        twice.double(1);
        apart!(F, {
            let [h, r] = self.add_distinct(addend);
            *self = self.or_if(h.zeros() & r.zeros(), &twice);
        })
    }

    #[inline(always)]
    fn shortens(lists: usize, len: usize) -> bool {
        pairs::pays::<F>(lists, len)
    }

    fn shorten(lists: &mut [Affine<F>], len: usize, invert: Invert<F>) -> usize {
        pairs::shorten(lists, len, invert)
    }

    /// The double has some Z. Scaling x by Z^2 and y by Z^3 leads to a curve on which it is affine,
    /// and an addition does not depend on the curve. Multiplying each sum's z by Z leads back.
    fn odd_multiples(point: &Affine<F>, count: usize, mut take: impl FnMut(Self)) {
        apart!(F, {
            let mut twice = Self::from_affine(point);
            twice.double(1);
            let mut sum = Self::from_affine(&Self::from_affine(point).to_affine(&twice.z));
            take(Self::from_affine(point));
            for _ in 1..count {
                sum.add(&[twice.x, twice.y]);
                take(Self { z: sum.z.times(&twice.z), ..sum });
            }
        })
    }

    fn contains([x, y]: &Affine<F>) -> Mask {
        apart!(F, y.square().minus(&Self::right_side(x)).zeros())
    }

    /// The power (p + 1) / 4 is a square root only if p is 3 modulo 4. On P-224 this finds no point.
    fn complete(x: &F) -> Affine<F> {
        let exponent =
            const { F::Prime::VALUE.shifted(2).minus(&Integer::ZERO.minus(&Integer::ONE)) };
        [*x, power(&Self::right_side(x), &exponent)]
    }
}
