//! Curves and ECDSA by the textbook, on big integers.

use num_bigint::BigUint;

/// A point; `None` is infinity.
pub type Point = Option<(BigUint, BigUint)>;

/// The curve y^2 = x^3 + ax + b modulo p, whose generator has the prime order n.
#[allow(missing_docs)]
pub struct Curve {
    pub name: &'static str,
    pub width: usize,
    pub p: BigUint,
    pub a: BigUint,
    pub b: BigUint,
    pub n: BigUint,
    pub generator: Point,
}

/// An integer from big-endian bytes.
pub fn integer(bytes: &[u8]) -> BigUint {
    BigUint::from_bytes_be(bytes)
}

/// An integer as `width` big-endian bytes.
pub fn bytes(value: &BigUint, width: usize) -> Vec<u8> {
    let digits = value.to_bytes_be();
    [vec![0; width - digits.len()], digits].concat()
}

/// A random integer below `bound`.
pub fn below(random: &mut fastrand::Rng, bound: &BigUint) -> BigUint {
    let bytes: Vec<u8> = (0..bound.bits() / 8 + 16).map(|_| random.u8(..)).collect();
    integer(&bytes) % bound
}

/// An integer whose 32-bit limbs are mostly extreme, so that carries run far.
pub fn carry_pattern(random: &mut fastrand::Rng, width: usize) -> BigUint {
    const LIMBS: [u32; 9] = [0, 0, 1, 2, 0x7fff_ffff, 0x8000_0000, !1, !0, !0];
    let mut limb = || LIMBS.get(random.usize(..10)).copied().unwrap_or_else(|| random.u32(..));
    BigUint::new((0..width / 4).map(|_| limb()).collect())
}

impl Curve {
    /// The curve of that name. `tiny` is that of `kernels/testing/tiny.cu`.
    pub fn named(name: &'static str) -> Self {
        let (width, [p, a, b, n, x, y]) = match name {
            "tiny" => (4, ["ef", "ec", "b0", "d3", "1", "25"]),
            "p256" => (
                32,
                [
                    "ffffffff00000001000000000000000000000000ffffffffffffffffffffffff",
                    "ffffffff00000001000000000000000000000000fffffffffffffffffffffffc",
                    "5ac635d8aa3a93e7b3ebbd55769886bc651d06b0cc53b0f63bce3c3e27d2604b",
                    "ffffffff00000000ffffffffffffffffbce6faada7179e84f3b9cac2fc632551",
                    "6b17d1f2e12c4247f8bce6e563a440f277037d812deb33a0f4a13945d898c296",
                    "4fe342e2fe1a7f9b8ee7eb4a7c0f9e162bce33576b315ececbb6406837bf51f5",
                ],
            ),
            _ => panic!("the model has no curve {name}"),
        };
        let [p, a, b, n, x, y] =
            [p, a, b, n, x, y].map(|hex| BigUint::parse_bytes(hex.as_bytes(), 16).unwrap());
        Self { name, width, p, a, b, n, generator: Some((x, y)) }
    }

    /// Whether (x, y) solves the equation, with both below p.
    pub fn contains(&self, x: &BigUint, y: &BigUint) -> bool {
        *x < self.p
            && *y < self.p
            && y * y % &self.p == (x * x * x + &self.a * x + &self.b) % &self.p
    }

    /// -point.
    pub fn negate(&self, point: &Point) -> Point {
        point.as_ref().map(|(x, y)| (x.clone(), &self.p - y))
    }

    /// The sum of any two points.
    pub fn add(&self, first: &Point, second: &Point) -> Point {
        let (Some((x1, y1)), Some((x2, y2))) = (first, second) else {
            return first.clone().or(second.clone());
        };
        let p = &self.p;
        let slope = match (x1 == x2, y1 == y2) {
            (true, false) => return None,
            (true, true) => (3_u8 * x1 * x1 + &self.a) * (2_u8 * y1).modinv(p)?,
            (false, _) => (y2 + p - y1) * (x2 + p - x1).modinv(p)?,
        } % p;
        let x = (&slope * &slope + 2_u8 * p - x1 - x2) % p;
        let y = (slope * (x1 + p - &x) + p - y1) % p;
        Some((x, y))
    }

    /// k times a point.
    pub fn multiply(&self, k: &BigUint, point: &Point) -> Point {
        (0..k.bits()).rev().fold(None, |sum, bit| {
            let doubled = self.add(&sum, &sum);
            if k.bit(bit) { self.add(&doubled, point) } else { doubled }
        })
    }

    /// k times the generator.
    pub fn multiply_base(&self, k: &BigUint) -> Point {
        self.multiply(k, &self.generator)
    }

    /// The uncompressed encoding of a finite point.
    pub fn encode(&self, point: &Point) -> Vec<u8> {
        let (x, y) = point.as_ref().expect("infinity has no uncompressed encoding");
        [vec![4], bytes(x, self.width), bytes(y, self.width)].concat()
    }

    /// The nonce behind a signature of z by the key d.
    pub fn nonce(&self, d: &BigUint, z: &BigUint, signature: &[u8]) -> BigUint {
        let (r, s) = signature.split_at(self.width);
        (z + integer(r) * d) * integer(s).modinv(&self.n).unwrap() % &self.n
    }
}
