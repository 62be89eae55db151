//! The cases of ML-DSA and ML-KEM.

use warpseal_core::Scheme;

use crate::cases::{Case, Task, of_operations};

pub fn cases(scheme: Scheme) -> Vec<Case> {
    let deterministic = Case::new(scheme, "sign-deterministic", Task::SignDeterministically);
    of_operations(scheme).chain(scheme.can_be_deterministic().then_some(deterministic)).collect()
}
