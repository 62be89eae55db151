//! The library's rows, as each family lists them.

mod curve25519;
mod lattice;
mod row;
mod rsa;
mod weierstrass;

use warpseal::Scheme;
use warpseal_core::Family;

pub use self::row::{LibraryRow, Task};

pub fn rows() -> Vec<LibraryRow> {
    let of = |&scheme: &Scheme| match scheme.family() {
        Family::Weierstrass => weierstrass::rows(scheme),
        Family::Curve25519 => curve25519::rows(scheme),
        Family::Rsa => rsa::rows(scheme),
        Family::Lattice => lattice::rows(scheme),
        Family::Symmetric => Vec::new(),
    };
    Scheme::ALL.iter().flat_map(of).collect()
}
