//! The Weierstrass curves: their vectors and their self-tests.

mod given_nonces;
mod scheme_vectors;
mod vectors;

use warpseal::Scheme;

use crate::self_test;

// Each algorithm has one curve here, and `slow_self_tests` has them all.

#[test]
fn a_self_test_of_ecdsa_passes_on_every_tier() {
    self_test(&[Scheme::EcdsaSecp256k1]);
}

#[test]
fn a_self_test_of_ecdh_passes_on_every_tier() {
    self_test(&[Scheme::EcdhP256]);
}

#[test]
fn a_self_test_of_sm2_passes_on_every_tier() {
    self_test(&[Scheme::Sm2]);
}

#[test]
fn a_self_test_of_the_schnorr_schemes_passes_on_every_tier() {
    self_test(&[Scheme::Bip340, Scheme::EckcdsaP224]);
}
