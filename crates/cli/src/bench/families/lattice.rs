//! The rows of ML-DSA and ML-KEM.

use warpseal::{Operation, Scheme};

use super::row::{LibraryRow, Task, of_scheme};

pub fn rows(scheme: Scheme) -> Vec<LibraryRow> {
    match scheme.offers(Operation::Sign) {
        true => {
            of_scheme(scheme, &[Task::SignDeterministic, Task::VerifyKnownKey, Task::PublicKey])
        }
        false => of_scheme(scheme, &[Task::PublicKey]),
    }
}
