//! The cases of Curve25519. Those that multiply points run over both fields.

use warpseal_core::arithmetic::Group;
use warpseal_core::{Operation, Scheme};
use warpseal_gpu::{Field25519, Settings};

use crate::cases::{Case, Task, calculations, of_operations};

pub fn cases(scheme: Scheme) -> Vec<Case> {
    let has_others_keys = matches!(scheme, Scheme::Ed25519ph | Scheme::Ed25519ctx);
    let is_repeated =
        |case: &Case| has_others_keys && case.task == Task::Batch(Operation::PublicKey);
    let cases = of_operations(scheme).filter(|case| !is_repeated(case)).flat_map(in_each_field);
    cases.chain((scheme == Scheme::Ed25519).then(|| Case::special(scheme))).collect()
}

pub fn arithmetic() -> Vec<Case> {
    let forms = |case: Case| match case.task {
        Task::Calculate(_, calculation, _) if !calculation.is_scalar_multiplication() => vec![case],
        _ => in_each_field(case).into(),
    };
    calculations(Group::Edwards25519).into_iter().flat_map(forms).collect()
}

fn in_each_field(case: Case) -> [Case; 2] {
    [("integer", Field25519::Integer), ("double", Field25519::Double)].map(|(name, field)| Case {
        name: format!("{}/{name}", case.name),
        settings: Settings { field_25519: Some(field), ..case.settings },
        ..case.clone()
    })
}
