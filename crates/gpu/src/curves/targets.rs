//! The memory of a launch on a curve, into which tests inject faults.

use super::launch::{Launch, PLANES, TableRef};
use super::plan::Plan;
use super::shape::CurveKernels;
use crate::driver::Address;
use crate::injection::{Role, Target};
use crate::staging::Staging;

const PLANE_NAMES: [&str; PLANES] = [
    "scalar",
    "x",
    "y",
    "zz",
    "zzz",
    "receipt",
    "affine x",
    "affine y",
    "second scalar",
    "base x",
    "base y",
    "digest",
];

pub(super) fn of(
    staging: &Staging<'_>,
    curve: CurveKernels,
    plan: &Plan,
    launch: &Launch,
) -> Vec<Target> {
    let mut targets = staging.targets(&[
        ("seed", launch.seed, Role::Column),
        ("private keys", launch.private_keys, Role::Column),
        ("public keys", launch.public_keys, Role::Column),
        ("key indices", launch.key_indices, Role::Indices),
        ("inputs", launch.inputs, Role::Column),
        ("messages", launch.messages.bytes, Role::Column),
        ("contexts", launch.contexts.bytes, Role::Column),
        ("signatures", launch.signatures, Role::Column),
        ("ledger", launch.ledger.totals, Role::Column),
        ("outputs", launch.outputs, Role::Column),
        ("statuses", launch.statuses, Role::Column),
    ]);
    let mut add = |name, role, address: Address, len| {
        targets.extend((address != 0).then_some(Target { name, len, role, address }));
    };
    let (items, plane_len) = (launch.items as usize, launch.items as usize * curve.stride());
    for (index, name) in PLANE_NAMES.into_iter().cycle().take(plan.sets() * PLANES).enumerate() {
        let len = if name == "receipt" { 4 * items } else { plane_len };
        add(name, Role::Plane, launch.workspace + (index * plane_len) as Address, len);
    }
    add("own keys", Role::Plane, launch.own_keys, items * plan.own_key_len);
    if plan.steps.iter().any(|step| step.kernel.step == "prehash") {
        add("prehashes", Role::Plane, launch.scratch, 64 * items);
    }
    let (name, TableRef { entries, window }) = match plan.needs_public_table() {
        true => ("public table", launch.table),
        false => ("secret table", launch.secret_table),
    };
    add(name, Role::Table, entries, curve.table_bytes(window));
    if let Some((column, len)) = staging.columns.iter().find(|it| it.0 == launch.key_tables) {
        let all =
            staging.read(*column, *len).as_chunks().0.iter().map(|it| Address::from_ne_bytes(*it));
        add(
            "key's table",
            Role::Table,
            all.max().unwrap_or_default(),
            curve.table_bytes(launch.key_window),
        );
    }
    targets
}
