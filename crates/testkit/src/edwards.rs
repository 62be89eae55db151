//! Edwards25519 by the textbook, on big integers.

use num_bigint::BigUint;

/// x and y.
pub type Point = (BigUint, BigUint);

/// The curve -x^2 + y^2 = 1 + d x^2 y^2 modulo p, whose generator has the prime order n.
#[allow(missing_docs)]
pub struct Edwards {
    pub p: BigUint,
    pub n: BigUint,
    d: BigUint,
}

/// An integer as 32 little-endian bytes.
pub fn bytes(value: &BigUint) -> Vec<u8> {
    crate::model::bytes(value, 32).into_iter().rev().collect()
}

impl Default for Edwards {
    fn default() -> Self {
        let [p, n] = [crate::model::EDWARDS_PRIME, crate::model::EDWARDS_ORDER]
            .map(|hex| BigUint::parse_bytes(hex.as_bytes(), 16).unwrap());
        let d = (&p - 121_665_u32) * BigUint::from(121_666_u32).modinv(&p).unwrap() % &p;
        Self { p, n, d }
    }
}

impl Edwards {
    fn divide(&self, a: BigUint, b: BigUint) -> BigUint {
        a * b.modinv(&self.p).unwrap() % &self.p
    }

    /// The point with this y and an even x, if there is one.
    pub fn with_y(&self, y: BigUint) -> Option<Point> {
        let p = &self.p;
        let square = self.divide(&y * &y + p - 1_u8, &self.d * &y * &y + 1_u8);
        let root = square.modpow(&((p + 3_u8) / 8_u8), p);
        let other = &root * BigUint::from(2_u8).modpow(&(p / 4_u8), p) % p;
        let x = [root, other].into_iter().find(|x| x * x % p == square)?;
        Some((if x.bit(0) { p - x } else { x }, y))
    }

    /// The generator.
    pub fn generator(&self) -> Point {
        self.with_y(self.divide(4_u8.into(), 5_u8.into())).unwrap()
    }

    /// The sum of any two points.
    pub fn add(&self, (x1, y1): &Point, (x2, y2): &Point) -> Point {
        let c = &self.d * x1 * x2 * y1 * y2 % &self.p;
        (
            self.divide(x1 * y2 + y1 * x2, &c + 1_u8),
            self.divide(y1 * y2 + x1 * x2, &self.p + 1_u8 - c),
        )
    }

    /// k times a point.
    pub fn multiply(&self, k: &BigUint, point: &Point) -> Point {
        (0..k.bits()).rev().fold((0_u8.into(), 1_u8.into()), |sum, bit| {
            let doubled = self.add(&sum, &sum);
            if k.bit(bit) { self.add(&doubled, point) } else { doubled }
        })
    }

    /// The encoding of RFC 8032.
    pub fn encode(&self, (x, y): &Point) -> Vec<u8> {
        bytes(&(y + ((x % 2_u8) << 255)))
    }
}
