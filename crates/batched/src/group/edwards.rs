//! Edwards25519: -x^2 + y^2 = 1 + d x^2 y^2, in the extended coordinates of Hisil, Wong, Carter and
//! Dawson. x = X / Z, y = Y / Z and x y = T / Z. The formulas cover all points of the curve.

use super::{Affine, Group};
use crate::field::{Field, Mask, Prime, apart, power};
use crate::integer::{Integer, Point};

const D: Integer =
    Integer::from_hex("52036cee2b6ffe738cc740797779e89800700a4d4141d8ab75eb4dca135978a3");
const ROOT_OF_MINUS_ONE: Integer =
    Integer::from_hex("2b8324804fc1df0b2b4d00993dfbd7a72f431806ad2fe478c4ee1b274a0ea0b0");

#[derive(Clone, Copy)]
pub(crate) struct Edwards<F> {
    x: F,
    y: F,
    z: F,
    t: F,
}

impl<F: Field> Edwards<F> {
    /// Adds a point that is given by y + x, y - x and 2 d x y, each times its z. `zz` is the product
    /// of that z and its own.
    #[inline(always)]
    fn add_scaled(&mut self, [sum, difference, product]: &[F; 3], zz: &F) {
        let (a, b) = (self.y.minus(&self.x).times(difference), self.y.plus(&self.x).times(sum));
        let c = self.t.times(product);
        let (e, h) = (b.minus(&a), b.plus(&a));
        let (f, g) = (F::sum([zz, zz], [&c]), F::sum([zz, zz, &c], []));
        *self = Self { x: e.times(&f), y: g.times(&h), z: f.times(&g), t: e.times(&h) };
    }

    #[inline(always)]
    fn scaled(x: &F, y: &F, t: &F) -> [F; 3] {
        let twice_d = F::constant(&const { D.doubled_vartime(&F::Prime::VALUE) });
        [y.plus(x), y.minus(x), t.times(&twice_d)]
    }

    /// y^2 - 1 and d y^2 + 1, whose quotient is x^2.
    fn fraction(y: &F) -> [F; 2] {
        apart!(F, {
            let yy = y.square();
            [yy.minus(&F::one()), yy.times(&F::constant(&D)).plus(&F::one())]
        })
    }
}

impl<F: Field> Group for Edwards<F> {
    type F = F;
    /// y + x, y - x and 2 d x y.
    type Addend = [F; 3];

    const GENERATOR: Point = Point {
        x: Integer::from_hex("216936d3cd6e53fec0a4e231fdd6dc5c692cc7609525a7b2c9562d608f25d51a"),
        y: Integer::from_hex("6666666666666666666666666666666666666666666666666666666666666658"),
    };
    const IS_PRIME: bool = false;
    const COORDINATES: usize = 3;
    const COMPLETED: usize = 0;

    #[inline(always)]
    fn from_affine(&[x, y]: &Affine<F>) -> Self {
        Self { x, y, z: F::one(), t: x.times(&y) }
    }

    #[inline(always)]
    fn from_addend([sum, difference, _]: &[F; 3]) -> Self {
        Self::from_affine(&[sum.minus(difference).half(), sum.plus(difference).half()])
    }

    #[inline(always)]
    fn z(&self) -> F {
        self.z
    }

    #[inline(always)]
    fn to_affine(&self, inverse: &F) -> Affine<F> {
        [self.x.times(inverse), self.y.times(inverse)]
    }

    #[inline(always)]
    fn addend([x, y]: &Affine<F>) -> [F; 3] {
        Self::scaled(x, y, &x.times(y))
    }

    #[inline(always)]
    fn blank() -> [F; 3] {
        [F::zero(); 3]
    }

    #[inline(always)]
    fn negated_if([sum, difference, product]: &[F; 3], mask: Mask) -> [F; 3] {
        [sum.or_if(mask, difference), difference.or_if(mask, sum), product.negated_if(mask)]
    }

    #[inline(always)]
    fn or_if(&self, mask: Mask, other: &Self) -> Self {
        let (x, y) = (self.x.or_if(mask, &other.x), self.y.or_if(mask, &other.y));
        Self { x, y, z: self.z.or_if(mask, &other.z), t: self.t.or_if(mask, &other.t) }
    }

    /// A doubling does not read T, so only the last one makes it.
    fn double(&mut self, times: usize) {
        apart!(F, {
            for left in (0..times).rev() {
                let (xx, yy, zz) = (self.x.square(), self.y.square(), self.z.square());
                let xy = self.x.times(&self.y);
                let (g, h) = (yy.minus(&xx), yy.plus(&xx));
                let (e, f) = (xy.plus(&xy), F::sum([&zz, &zz], [&g]));
                (self.y, self.z, self.x) = (g.times(&h), f.times(&g), e.times(&f));
                if left == 0 {
                    self.t = e.times(&h);
                }
            }
        })
    }

    fn add(&mut self, addend: &[F; 3]) {
        apart!(F, self.add_scaled(addend, &{ self.z }))
    }

    fn add_any(&mut self, addend: &[F; 3]) {
        self.add(addend);
    }

    fn odd_multiples(point: &Affine<F>, count: usize, mut take: impl FnMut(Self)) {
        apart!(F, {
            let mut sum = Self::from_affine(point);
            let mut twice = sum;
            twice.double(1);
            let addend = Self::scaled(&twice.x, &twice.y, &twice.t);
            take(sum);
            for _ in 1..count {
                sum.add_scaled(&addend, &sum.z.times(&twice.z));
                take(sum);
            }
        })
    }

    fn contains([x, y]: &Affine<F>) -> Mask {
        let [u, v] = Self::fraction(y);
        apart!(F, x.square().times(&v).minus(&u).zeros())
    }

    /// p is 5 modulo 8, so the square of u (u v)^((p - 5) / 8) is u / v or its negative.
    fn complete(y: &F) -> Affine<F> {
        let [u, v] = Self::fraction(y);
        let x = u.times(&power(&u.times(&v), &const { F::Prime::VALUE.shifted(3) }));
        let other = x.times(&F::constant(&ROOT_OF_MINUS_ONE));
        apart!(F, [other.or_if(Self::contains(&[x, *y]), &x), *y])
    }
}
