//! The rows of the Weierstrass curves. The most used schemes also have variants.

use warpseal::Scheme;

use super::row::{LibraryRow, Task, of_scheme};

pub fn rows(scheme: Scheme) -> Vec<LibraryRow> {
    let variants: &[Task] = match scheme {
        Scheme::EcdsaP256 => &[Task::SignDeterministic, Task::SignMessage, Task::VerifyKnownKey],
        Scheme::EcdsaSecp256k1 => &[Task::SignDeterministic, Task::VerifyKnownKey],
        Scheme::Sm2 => &[Task::SignMessage, Task::VerifyKnownKey],
        _ => &[],
    };
    of_scheme(scheme, variants)
}
