//! BIP-340's equation, and the edge cases that only it has.

use num_bigint::BigUint;
use warpseal_core::Hash;
use warpseal_core::Status::{InvalidPublicKey, InvalidSignature};

use super::maker::Maker;
use crate::selftest::trial::{Case, VALID};

fn sha256(bytes: &[u8]) -> Vec<u8> {
    Hash::Sha256.digest(bytes).expect("it is a hash")
}

impl Maker {
    /// k or -k, whichever has a point with an even y.
    pub fn with_even_y(&self, k: &BigUint) -> BigUint {
        if self.point(k)[64].is_multiple_of(2) { k.clone() } else { &self.n - k }
    }

    pub fn bip340_s(&self, d: &BigUint, k: &BigUint, message: &[u8]) -> BigUint {
        (k + self.challenge_times_key(&self.x(&self.point(k)), d, message)) % &self.n
    }

    fn challenge_times_key(&self, r: &BigUint, d: &BigUint, message: &[u8]) -> BigUint {
        let tag = sha256(b"BIP0340/challenge");
        let e = sha256(&[&tag, &tag, &self.bytes(r), &self.point(d)[1..33], message].concat());
        BigUint::from_bytes_be(&e) * self.with_even_y(d) % &self.n
    }

    pub fn bip340_cases(&self) -> Vec<Case> {
        let (n, good) = (&self.n, self.usual());
        let (d, odd_k) = (self.arbitrary(1), n - self.with_even_y(&self.arbitrary(2)));
        let wrong = |what, r: &BigUint, s: &BigUint| {
            Case { signature: self.join(r, s), ..good.clone() }.named(what, InvalidSignature)
        };
        let to_infinity = |what, r| wrong(what, r, &self.challenge_times_key(r, &d, &good.digest));
        let keyed =
            |what, key: &[u8], status| Case { key: key.into(), ..good.clone() }.named(what, status);
        let (zero, one) = (BigUint::ZERO, BigUint::from(1_u8));
        let no_y = self.compressed_without_y(1);
        let small = self.x(&self.point_from(one.clone()));
        vec![
            keyed("an x-only key", &good.key[1..33], VALID),
            keyed("an x-only key with no point", &no_y[1..], InvalidPublicKey),
            keyed("an x-only key with x + p", &self.bytes(&(small + &self.p)), InvalidPublicKey),
            keyed("a short x-only key", &good.key[2..33], InvalidPublicKey),
            self.signed(&(n - &d), &odd_k, vec![1]).named("the negated key", VALID),
            wrong(
                "R with an odd y",
                &self.x(&self.point(&odd_k)),
                &self.bip340_s(&d, &odd_k, &good.digest),
            ),
            wrong("an r with no point", &self.x(&no_y), &one),
            to_infinity("R infinite, r = 0", &zero),
            to_infinity("R infinite, r = 1", &one),
        ]
    }
}
