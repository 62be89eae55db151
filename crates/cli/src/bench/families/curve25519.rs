//! The rows of Curve25519. Ed25519ph and Ed25519ctx run Ed25519's kernels, and have none.

use warpseal::Scheme;

use super::row::{LibraryRow, Task, of_scheme};

pub fn rows(scheme: Scheme) -> Vec<LibraryRow> {
    match scheme {
        Scheme::Ed25519ph | Scheme::Ed25519ctx => Vec::new(),
        Scheme::Ed25519 => of_scheme(scheme, &[Task::VerifyKnownKey]),
        _ => of_scheme(scheme, &[]),
    }
}
