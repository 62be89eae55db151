//! The arithmetic from which edge cases are built.

use num_bigint::BigUint;
use warpseal_core::Status::InvalidPrivateKey;
use warpseal_core::{Curve, Scheme, Status};

pub(super) struct Maker {
    pub scheme: Scheme,
    pub curve: &'static Curve,
    pub p: BigUint,
    pub n: BigUint,
    /// 2 to the power of the curve's width in bits.
    pub radix: BigUint,
}

impl Maker {
    pub fn new(scheme: Scheme) -> Self {
        let curve = scheme.curve().expect("every scheme of the family has one");
        let radix = BigUint::from(1_u8) << (8 * curve.width);
        Self {
            scheme,
            curve,
            p: BigUint::from_bytes_be(curve.prime),
            n: BigUint::from_bytes_be(curve.order),
            radix,
        }
    }

    /// Private keys at and beyond the ends of their range, each with its name and status.
    pub fn private_keys(&self) -> [(&'static str, Vec<u8>, Status); 8] {
        let (n, key) = (&self.n, self.bytes(&self.arbitrary(1)));
        [
            ("the private key 1", self.bytes(&1_u8.into()), Status::Ok),
            ("the private key 0", self.bytes(&BigUint::ZERO), InvalidPrivateKey),
            ("the private key n - 1", self.bytes(&(n - 1_u8)), Status::Ok),
            ("the private key n", self.bytes(n), InvalidPrivateKey),
            ("the private key 2", self.bytes(&2_u8.into()), Status::Ok),
            ("a private key of all ones", self.bytes(&(&self.radix - 1_u8)), InvalidPrivateKey),
            ("a short private key", key[1..].into(), InvalidPrivateKey),
            ("a long private key", [&[0], &key[..]].concat(), InvalidPrivateKey),
        ]
    }

    /// A fixed scalar with no special form.
    pub fn arbitrary(&self, seed: u32) -> BigUint {
        BigUint::from(seed + 2).modpow(&BigUint::from(12_345_u32), &self.n)
    }

    pub fn divide(&self, a: &BigUint, b: &BigUint) -> BigUint {
        a * b.modinv(&self.n).expect("no case divides by zero") % &self.n
    }

    pub fn point(&self, k: &BigUint) -> Vec<u8> {
        self.curve.multiply_base(&self.bytes(k)).expect("every scalar here is in range")
    }

    /// u G + v Q.
    pub fn combine(&self, u: &BigUint, v: &BigUint, q: &[u8]) -> Vec<u8> {
        let second = self.curve.multiply(&self.bytes(v), q);
        second
            .and_then(|second| self.curve.add(&self.point(u), &second))
            .expect("the sum is finite")
    }

    /// The first point whose x is at least this.
    pub fn point_from(&self, mut x: BigUint) -> Vec<u8> {
        loop {
            match self.curve.decompress(&[&[2], &self.bytes(&x)[..]].concat()) {
                Some(point) => return point,
                None => x += 1_u8,
            }
        }
    }

    /// The encoding of a compressed point whose x is the first from `least` on that is off the curve.
    pub fn compressed_without_y(&self, least: u32) -> Vec<u8> {
        let mut all = (least..).map(|x| [&[2], &self.bytes(&x.into())[..]].concat());
        all.find(|point| self.curve.decompress(point).is_none()).expect("half of all are")
    }

    pub fn x(&self, point: &[u8]) -> BigUint {
        BigUint::from_bytes_be(&point[1..=self.curve.width])
    }

    /// The digest of the curve's width that stands for this integer.
    pub fn digest(&self, integer: &BigUint) -> Vec<u8> {
        self.bytes(&(integer << self.curve.spare_bits()))
    }

    /// The integer that ECDSA makes of a digest: its leftmost bits.
    pub fn integer(&self, digest: &[u8]) -> BigUint {
        BigUint::from_bytes_be(digest)
            >> (8 * digest.len()).saturating_sub(self.curve.bits as usize)
    }

    pub fn bytes(&self, value: &BigUint) -> Vec<u8> {
        let digits = value.to_bytes_be();
        [vec![0; self.curve.width - digits.len()], digits].concat()
    }
}
