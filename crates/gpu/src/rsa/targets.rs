//! The memory of a launch of RSA, into which tests inject faults.

use super::launch::{Launch, PLANES, SPARE_PLANE};
use crate::driver::Address;
use crate::injection::{Role, Target};
use crate::lane::Passage;
use crate::staging::Staging;

const PLANE_NAMES: [&str; PLANES] = [
    "radix squares",
    "halves",
    "primes' radix squares",
    "bases or results",
    "ones",
    "unblinding",
    "overflows",
];

pub(super) fn of(
    staging: &Staging<'_>,
    launch: &Launch,
    values: Address,
    passage: &Passage<'_>,
) -> Vec<Target> {
    let mut targets = staging.targets(&[
        ("seed", launch.seed, Role::Column),
        ("private keys", launch.private_keys, Role::Column),
        ("public keys", launch.public_keys, Role::Column),
        ("inputs", launch.inputs, Role::Column),
        ("padding", launch.padding, Role::Column),
        ("numbers", launch.numbers, Role::Column),
        ("ledger", launch.ledger.totals, Role::Column),
        ("outputs", values, Role::Column),
        ("statuses", launch.statuses, Role::Column),
    ]);
    let mut add = |name, address, len| {
        targets.extend((len > 0).then_some(Target { name, len, role: Role::Plane, address }));
    };
    let (len, is_private) = (4 * (launch.items * launch.limbs) as usize, launch.private_keys != 0);
    let plane = |index: usize| launch.workspace + (index * len) as Address;
    for (index, name) in PLANE_NAMES.into_iter().enumerate() {
        if is_private || index == 0 || index == SPARE_PLANE {
            add(name, plane(index), len);
        }
    }
    add("matrices", plane(PLANES), passage.secret_workspace.saturating_sub(PLANES * len));
    add("powers", launch.scratch, passage.secret_scratch);
    targets
}
