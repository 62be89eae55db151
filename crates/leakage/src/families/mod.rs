//! The cases, as each family lists them.

mod curve25519;
mod lattice;
mod rsa;
mod weierstrass;

use warpseal_core::{Family, Scheme};

use crate::cases::Case;

impl Case {
    /// All of them.
    pub fn all() -> Vec<Self> {
        let schemes = Scheme::ALL.iter().flat_map(|&scheme| match scheme.family() {
            Family::Weierstrass => weierstrass::cases(scheme),
            Family::Curve25519 => curve25519::cases(scheme),
            Family::Rsa => rsa::cases(scheme),
            Family::Lattice => lattice::cases(scheme),
            // Only AWS-LC touches these keys, and it has constant-time tests of its own.
            Family::Symmetric => Vec::new(),
        });
        weierstrass::arithmetic()
            .into_iter()
            .chain(curve25519::arithmetic())
            .chain(schemes)
            .collect()
    }
}
