//! The checks that a tier must pass: a short form before a GPU's first launch, and a full one.

mod curve25519;
mod curves;
mod engine;
mod family;
mod lattice;
mod rsa;
mod symmetric;
mod trial;
mod weierstrass;

pub(crate) use curve25519::ORDER_8;
use warpseal_core::{Family, Scheme};

use self::family::Tests;

/// The tests of a scheme's family.
pub(crate) fn of(scheme: Scheme) -> &'static dyn Tests {
    match scheme.family() {
        Family::Weierstrass => &weierstrass::Weierstrass,
        Family::Curve25519 => &curve25519::Curve25519,
        Family::Rsa => &rsa::Rsa,
        Family::Lattice => &lattice::Lattice,
        Family::Symmetric => &symmetric::Symmetric,
    }
}
