//! Signatures by each scheme's equations, with the choices that edge cases need.

use num_bigint::BigUint;
use warpseal_core::{Algorithm, Column, Hash, Inputs};

use super::maker::Maker;
use crate::selftest::trial::Case;

impl Maker {
    pub fn is(&self, algorithm: Algorithm) -> bool {
        self.scheme.algorithm() == algorithm
    }

    /// Where the scheme takes digests of only one length, that is the curve's width.
    pub fn digest_len(&self) -> Option<usize> {
        self.scheme.default_hash().digest_len().filter(|_| !self.is(Algorithm::Ecdsa))
    }

    pub fn inputs(&self, digests: Column) -> Inputs {
        match self.scheme.algorithm() {
            Algorithm::Bip340 => Inputs::messages(Hash::None, digests),
            Algorithm::Ecdsa => Inputs::digests(Hash::None, digests),
            _ => Inputs::digests(self.scheme.default_hash(), digests),
        }
    }

    pub fn public_key(&self, d: &BigUint) -> Vec<u8> {
        match self.is(Algorithm::Eckcdsa) {
            true => self.point(&self.divide(&1_u8.into(), d)),
            false => self.point(d),
        }
    }

    /// With a low s, where that matters.
    pub fn usual(&self) -> Case {
        match self.is(Algorithm::Bip340) {
            true => self.signed(&self.arbitrary(1), &self.arbitrary(2), vec![7; 32]),
            false => self.with_s(&(self.arbitrary(3) / 2_u8)),
        }
    }

    /// The signature by the key d with the nonce k.
    pub fn signed(&self, d: &BigUint, k: &BigUint, digest: Vec<u8>) -> Case {
        let (n, x) = (&self.n, self.x(&self.point(k)));
        let z = self.integer(&digest);
        let (r, s) = match self.scheme.algorithm() {
            Algorithm::Bip340 => (x, self.bip340_s(d, &self.with_even_y(k), &digest)),
            Algorithm::Sm2 => {
                let r = (z + x) % n;
                (r.clone(), self.divide(&(k + n - r * d % n), &(d + 1_u8)))
            }
            Algorithm::Eckcdsa => {
                let r = self.hash_of(&x);
                (r.clone(), d * (k + n - (r ^ z) % n) % n)
            }
            _ => (&x % n, self.divide(&(z + &x * d), k)),
        };
        Case::valid(self.public_key(d), digest, self.join(&r, &s))
    }

    /// A signature whose verifier computes u1 G + u2 `key` and expects this x, by the choice of its
    /// digest. BIP-340 allows none.
    pub fn forge(&self, key: Vec<u8>, x: &BigUint, u1: &BigUint, u2: &BigUint) -> Case {
        let n = &self.n;
        let (z, r, s) = match self.scheme.algorithm() {
            Algorithm::Sm2 => {
                let r = (u2 + n - u1) % n;
                ((&r + n - x % n) % n, r, u1.clone())
            }
            Algorithm::Eckcdsa => (self.hash_of(x) ^ u1, self.hash_of(x), u2.clone()),
            _ => {
                let s = self.divide(x, u2);
                (u1 * &s % n, x % n, s)
            }
        };
        Case::valid(key, self.digest(&z), self.join(&r, &s))
    }

    /// A valid signature with this s.
    pub fn with_s(&self, s: &BigUint) -> Case {
        let (n, d, k) = (&self.n, self.arbitrary(1), self.arbitrary(2));
        let x = self.x(&self.point(&k));
        let rest = |u2: BigUint| ((&k + n - &u2 * &d % n) % n, u2);
        let (u1, u2) = match self.scheme.algorithm() {
            Algorithm::Sm2 => (s.clone(), self.divide(&(&k + n - s), &d)),
            Algorithm::Eckcdsa => rest(s.clone()),
            _ => rest(self.divide(&x, s)),
        };
        self.forge(self.point(&d), &x, &u1, &u2)
    }

    /// A signature for which the verifier finds `point` and expects `x`, by the choice of its key.
    pub fn finding(&self, point: &[u8], x: &BigUint) -> Case {
        let (u1, u2) = (self.arbitrary(7), self.arbitrary(8));
        let over_u2 = |numerator: BigUint| self.divide(&numerator, &u2);
        let key = self.combine(&over_u2(&self.n - &u1), &over_u2(1_u8.into()), point);
        self.forge(key, x, &u1, &u2)
    }

    /// A valid signature under a key whose secret nobody need know.
    pub fn for_key(&self, key: Vec<u8>) -> Case {
        let (u1, u2) = (self.arbitrary(9), self.arbitrary(10));
        let x = self.x(&self.combine(&u1, &u2, &key));
        self.forge(key, &x, &u1, &u2)
    }

    pub fn join(&self, r: &BigUint, s: &BigUint) -> Vec<u8> {
        [self.bytes(r), self.bytes(s)].concat()
    }

    pub fn split(&self, signature: &[u8]) -> (BigUint, BigUint) {
        let (r, s) = signature.split_at(self.curve.width);
        (BigUint::from_bytes_be(r), BigUint::from_bytes_be(s))
    }

    /// EC-KCDSA's r.
    fn hash_of(&self, x: &BigUint) -> BigUint {
        let hash = self.scheme.default_hash().digest(&self.bytes(x));
        BigUint::from_bytes_be(&hash.expect("the scheme has a hash"))
    }
}
