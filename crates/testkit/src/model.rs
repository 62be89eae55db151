//! Curves and ECDSA by the textbook, on big integers.

use num_bigint::BigUint;

pub(crate) const EDWARDS_PRIME: &str =
    "7fffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffed";
pub(crate) const EDWARDS_ORDER: &str =
    "1000000000000000000000000000000014def9dea2f79cd65812631a5cf5d3ed";

/// The product's curves.
pub const CURVES: [&str; 7] =
    ["p224", "p256", "p384", "p521", "secp256k1", "brainpoolp256r1", "sm2"];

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
            "p224" => (
                28,
                [
                    "ffffffffffffffffffffffffffffffff000000000000000000000001",
                    "fffffffffffffffffffffffffffffffefffffffffffffffffffffffe",
                    "b4050a850c04b3abf54132565044b0b7d7bfd8ba270b39432355ffb4",
                    "ffffffffffffffffffffffffffff16a2e0b8f03e13dd29455c5c2a3d",
                    "b70e0cbd6bb4bf7f321390b94a03c1d356c21122343280d6115c1d21",
                    "bd376388b5f723fb4c22dfe6cd4375a05a07476444d5819985007e34",
                ],
            ),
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
            "p384" => (
                48,
                [
                    "ffffffffffffffffffffffffffffffffffffffffffffffff\
                     fffffffffffffffeffffffff0000000000000000ffffffff",
                    "ffffffffffffffffffffffffffffffffffffffffffffffff\
                     fffffffffffffffeffffffff0000000000000000fffffffc",
                    "b3312fa7e23ee7e4988e056be3f82d19181d9c6efe814112\
                     0314088f5013875ac656398d8a2ed19d2a85c8edd3ec2aef",
                    "ffffffffffffffffffffffffffffffffffffffffffffffff\
                     c7634d81f4372ddf581a0db248b0a77aecec196accc52973",
                    "aa87ca22be8b05378eb1c71ef320ad746e1d3b628ba79b98\
                     59f741e082542a385502f25dbf55296c3a545e3872760ab7",
                    "3617de4a96262c6f5d9e98bf9292dc29f8f41dbd289a147c\
                     e9da3113b5f0b8c00a60b1ce1d7e819d7a431d7c90ea0e5f",
                ],
            ),
            "p521" => (
                66,
                [
                    "1fffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff\
                     fffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff",
                    "1fffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff\
                     ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffc",
                    "051953eb9618e1c9a1f929a21a0b68540eea2da725b99b315f3b8b489918ef109e\
                     156193951ec7e937b1652c0bd3bb1bf073573df883d2c34f1ef451fd46b503f00",
                    "1fffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff\
                     a51868783bf2f966b7fcc0148f709a5d03bb5c9b8899c47aebb6fb71e91386409",
                    "0c6858e06b70404e9cd9e3ecb662395b4429c648139053fb521f828af606b4d3db\
                     aa14b5e77efe75928fe1dc127a2ffa8de3348b3c1856a429bf97e7e31c2e5bd66",
                    "11839296a789a3bc0045c8a5fb42c7d1bd998f54449579b446817afbd17273e662\
                     c97ee72995ef42640c550b9013fad0761353c7086a272c24088be94769fd16650",
                ],
            ),
            "secp256k1" => (
                32,
                [
                    "fffffffffffffffffffffffffffffffffffffffffffffffffffffffefffffc2f",
                    "0",
                    "7",
                    "fffffffffffffffffffffffffffffffebaaedce6af48a03bbfd25e8cd0364141",
                    "79be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798",
                    "483ada7726a3c4655da4fbfc0e1108a8fd17b448a68554199c47d08ffb10d4b8",
                ],
            ),
            "brainpoolp256r1" => (
                32,
                [
                    "a9fb57dba1eea9bc3e660a909d838d726e3bf623d52620282013481d1f6e5377",
                    "7d5a0975fc2c3057eef67530417affe7fb8055c126dc5c6ce94a4b44f330b5d9",
                    "26dc5c6ce94a4b44f330b5d9bbd77cbf958416295cf7e1ce6bccdc18ff8c07b6",
                    "a9fb57dba1eea9bc3e660a909d838d718c397aa3b561a6f7901e0e82974856a7",
                    "8bd2aeb9cb7e57cb2c4b482ffc81b7afb9de27e1e3bd23c23a4453bd9ace3262",
                    "547ef835c3dac4fd97f8461a14611dc9c27745132ded8e545c1d54c72f046997",
                ],
            ),
            "sm2" => (
                32,
                [
                    "fffffffeffffffffffffffffffffffffffffffff00000000ffffffffffffffff",
                    "fffffffeffffffffffffffffffffffffffffffff00000000fffffffffffffffc",
                    "28e9fa9e9d9f5e344d5a9e4bcf6509a7f39789f515ab8f92ddbcbd414d940e93",
                    "fffffffeffffffffffffffffffffffff7203df6b21c6052b53bbf40939d54123",
                    "32c4ae2c1f1981195f9904466a39c9948fe30bbff2660be1715a4589334c74c7",
                    "bc3736a2f4f6779c59bdcee36b692153d0a9877cc62a474002df32e52139f0a0",
                ],
            ),
            // Only its two moduli: `edwards` has its points.
            "curve25519" => (32, [EDWARDS_PRIME, "0", "0", EDWARDS_ORDER, "0", "0"]),
            _ => panic!("the model has no curve {name}"),
        };
        let [p, a, b, n, x, y] =
            [p, a, b, n, x, y].map(|hex| BigUint::parse_bytes(hex.as_bytes(), 16).unwrap());
        Self { name, width, p, a, b, n, generator: Some((x, y)) }
    }

    /// The bytes of an integer on the card, which holds it in whole limbs.
    pub fn limb_bytes(&self) -> usize {
        self.width.next_multiple_of(4)
    }

    /// The factor by which the kernels hold a residue modulo `m`: 1 where they reduce by folding.
    pub fn radix(&self, m: &BigUint) -> BigUint {
        BigUint::from(1_u8)
            << if matches!(self.name, "secp256k1" | "curve25519" | "p521") && *m == self.p {
                0
            } else {
                8 * self.limb_bytes()
            }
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
