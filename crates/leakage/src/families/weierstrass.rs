//! The cases of the Weierstrass curves. SM2's key exchange is batch arithmetic on a card.

use warpseal_core::arithmetic::{Calculation, Group};
use warpseal_core::{Algorithm, Operation, Scheme};
use warpseal_gpu::arithmetic::Method;

use crate::cases::{Case, SHA2, Task, calculation, calculations, of_operations};

pub fn cases(scheme: Scheme) -> Vec<Case> {
    let algorithm = scheme.algorithm();
    let mut cases = Vec::new();
    for case in of_operations(scheme) {
        match (algorithm, case.task) {
            // The curve's signature scheme has the same keys.
            (Algorithm::Ecdh, Task::Batch(Operation::PublicKey)) => {}
            (Algorithm::Eckcdsa, Task::Batch(Operation::Sign)) => {
                cases.extend(SHA2.map(|hash| case.clone().with_hash(hash)));
            }
            _ => cases.push(case),
        }
    }
    if scheme.offers(Operation::Recover) {
        cases.push(Case::new(scheme, "sign/recoverable", Task::SignRecoverably));
    }
    let deterministic = || Case::new(scheme, "sign/deterministic", Task::SignDeterministically);
    match algorithm {
        Algorithm::Ecdsa => cases.extend(SHA2.map(|hash| deterministic().with_hash(hash))),
        Algorithm::Bip340 => cases.push(deterministic()),
        _ => {}
    }
    let may_spread = scheme.can_presign() && scheme.curve().is_some_and(|curve| curve.width <= 32);
    cases.extend(may_spread.then(|| Case::special(scheme)));
    cases.extend(scheme.can_presign().then(|| Case::new(scheme, "presign", Task::Presign)));
    cases
}

pub fn arithmetic() -> Vec<Case> {
    let of_group = |&group: &Group| {
        let affine = [Calculation::MultiplyBase, Calculation::Multiply];
        calculations(group)
            .into_iter()
            .chain(affine.map(|it| calculation(group, it, Method::Affine)))
    };
    let groups = Group::ALL.iter().filter(|group| group.curve().is_weierstrass());
    let hashing = Case::new(Scheme::EcdhP256, "hash_to_curve", Task::HashToCurve);
    groups.flat_map(of_group).chain([hashing]).collect()
}
