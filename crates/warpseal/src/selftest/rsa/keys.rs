//! Fixed keys, since making one takes seconds. They protect nothing.

use std::sync::LazyLock;

use der::Encode;
use der::asn1::UintRef;
use num_bigint::BigUint;
use warpseal_core::{KeyType, PrivateKey};

use crate::selftest::trial::number;

/// Two primes for each usual size, the greater first. Their top three bits are set.
const PRIMES: [[&str; 2]; 3] = [
    [
        "f5f237169d50218391a047a34acfdbf14775a95944a1d696056357b3bce8340ec829cf00a1cc1c8c884de0f6\
         0f38c50e6c55e6e7ec9266a6eeb65906f2991fac53659aef2108502ea98af1b7e8da8d4e2356e11f9a7d45f8\
         1240871fd5b67d6305d5f25023ec07b3d369c20d673264d91ec09729c05232098b815a65dce9e7c9",
        "ebf54dc1f0bcd4f1d813d6386dd7d9f71307f0d70266b84bc1000c79b710f4f4930c621f4ef07b5ad01c0011\
         59e07b942ca58d9fcf8fd9e5253f601be8ae8be9466a66c67004b5c1fff999165dc69430de76db87f5980a8b\
         15ccf7790a59909cbe710037d09d9eaaed8f2cf36b55fb053395ba5e43532896c02de312e1cca997",
    ],
    [
        "f33b318f8a739a7e9553adb41bff6bb269ea2e0e69430e723d4614bb879443623a8ab79095626086be541db2\
         c8f96b3462f87a9583fce0fdafaa7911ab35e2186dabed8846b2c286f6d2c006028aefb4a4ecf3ec10771505\
         93ff78db4efa1e5668bb99a60f3aabc7fc7b8140c0b005ea150558c7af5c1cb4194c07fdf9d8992e02541df2\
         e2e22ccd3cb77a737009a9c2881a2789e4b3fb6ba3b0be5ee59db66910ce043444820ac6e7323adcca3e103c\
         9b43832b27a1db56c3fe66d11a8f140f",
        "e100db152953d4747368ca8c43e55f66498347740de1b83e3a90c9529abfc9d400cf1eed8823085abd34fadb\
         2903d2474d5a820c49dd71103cd42dfcc3468bfb2094835cc26431de5f544d7af4ddcf2b25884ea9a5d159e7\
         4592c30c11268e01760f44257fd0596e0cc64a264dc4118ceefb85f183c355ad6b2a5a5d3814c98401e39066\
         5b085b846dfae46c4d5250397588701a83b69c0c804110624e78e9567421e23f8336723404e7e23663060c3a\
         67d3d55d014e812424bcd3eddec8c423",
    ],
    [
        "f939afeb8d34b6ba354023c02d1f6bb753e3ec512cd2da3c6c3287b559e07e3cf2c21d8fcea9afdb5004bc6c\
         a227274c56b1850469a2e14b3588554720104f2d0ec9726f74cea092b2ba4a15da681cfc9db8f9d8f5c2f4cd\
         ba6c3ef49116214969f43bdcfa33199c561dc3cac8f486286ac25f593bce0aa5d60147eda9b4dbf39adc80cd\
         0abd16a3c3e130317ac8ee18b15a7ab04ecaa68ffab6a16e7be049bba280207c98af5cf468fe47a97084764f\
         06eff36482363fbb8a0fcbc438df43d66295b88ab52ed8727157ab74587f1cac1a4e762c1feef8767a38e68f\
         320a0cc168bc0ae34a22c2f59a682bb6027541ea6be81b3061c6a15c57638e69194b9efb",
        "e96606d7dc2dd46746b6a6cd57530bee2eb1be86ce5f32d32af7cb8750d1f13d57463fdebcf49e1eacd703c9\
         f9ed4bfc0d00ad5a3e6a707ebe48f4b969b76144445a5a37217e68b05de5440f432bed7a9283a3b33ade7eb6\
         c5a557d89b1a5555553e7cb1b137553cec045a1c429d19966d4d452bd380b7c58b042c83d797a613e1b91efb\
         193a151b9593a9cccd655bb2bf8e48adab3f4a1db49a2f8cdc1f26f4c7619ac3b28cc365d9136fbe6bcb39c5\
         a40755475c81fb440f5bb6ae6dafaf13578773694f529c8873b06c2853bc052534d63f8d959a39807f46ab01\
         f6457be4b258bfd3ce6856857b7c2836908c4d3f2f9664c374c1d105f12f21d86754b8a1",
    ],
];

/// The greatest prime below 2^64.
const LARGE_EXPONENT: u64 = u64::MAX - 58;

/// The keys with e = 65537, by size.
pub(super) static USUAL: LazyLock<[Model; 3]> =
    LazyLock::new(|| PRIMES.map(|[p, q]| Model::new(p, q, 65537)));

/// For each size, a key with e = 3, and one with p < q and a 64-bit exponent.
pub(super) static UNUSUAL: LazyLock<[[Model; 2]; 3]> =
    LazyLock::new(|| PRIMES.map(|[p, q]| [Model::new(p, q, 3), Model::new(q, p, LARGE_EXPONENT)]));

/// A key, and its numbers.
pub(super) struct Model {
    pub key: PrivateKey,
    pub n: BigUint,
    e: BigUint,
    d: BigUint,
}

impl Model {
    fn new(p: &str, q: &str, e: u64) -> Self {
        let (p, q, e, fits) = (number(p), number(q), BigUint::from(e), "the primes were chosen so");
        let (n, d) = (&p * &q, e.modinv(&((&p - 1_u8) * (&q - 1_u8))).expect(fits));
        let (dp, dq, inverse) = (&d % (&p - 1_u8), &d % (&q - 1_u8), q.modinv(&p).expect(fits));
        let numbers =
            [&BigUint::ZERO, &n, &e, &d, &p, &q, &dp, &dq, &inverse].map(BigUint::to_bytes_be);
        let integers = numbers.each_ref().map(|bytes| UintRef::new(bytes).expect(fits));
        let key =
            PrivateKey::from_bytes(KeyType::Rsa, &integers.to_der().expect(fits)).expect(fits);
        Self { key, n, e, d }
    }

    /// The bytes in the modulus.
    pub fn len(&self) -> usize {
        self.n.bits() as usize / 8
    }

    pub fn bytes(&self, value: &BigUint) -> Vec<u8> {
        let digits = value.to_bytes_be();
        [vec![0; self.len() - digits.len()], digits].concat()
    }

    pub fn sign(&self, encoded: &[u8]) -> Vec<u8> {
        self.bytes(&BigUint::from_bytes_be(encoded).modpow(&self.d, &self.n))
    }

    pub fn encrypt(&self, encoded: &[u8]) -> Vec<u8> {
        self.bytes(&BigUint::from_bytes_be(encoded).modpow(&self.e, &self.n))
    }
}
