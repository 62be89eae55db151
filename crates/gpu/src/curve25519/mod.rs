//! Ed25519 and X25519 on a GPU: the kernels of each operation, in order.

pub(crate) mod field;

pub use field::Field25519;
use warpseal_core::{Curve, Kind, Operation, Scheme};

use crate::curves::launch::{NEEDS_Y, TO_PUBLIC_KEYS};
use crate::curves::plan::Plan;
use crate::curves::run::Planner;
use crate::curves::shape::Shape;

/// The family's flags, as in `kernels/scheme/launch.cuh`.
const ED25519_CTX: u32 = 16;
const ED25519_PH: u32 = 32;
const IN_SCRATCH: u32 = 64;

pub(crate) struct Curve25519;

impl Planner for Curve25519 {
    fn plan(kind: Kind, curve: &Curve) -> Option<Plan> {
        let mut plan = Plan::for_kind(kind, curve.name, "ed25519");
        match kind.operation {
            _ if kind.scheme == Scheme::X25519 => x25519(&mut plan, kind),
            Operation::Sign => sign_ed25519(&mut plan, kind),
            Operation::Verify => verify_ed25519(&mut plan, kind),
            Operation::PublicKey => {
                plan.own_step("load_private_keys", Shape::Plain, 0);
                plan.multiply_base(NEEDS_Y);
                plan.step("encode_points", Shape::Plain, 0);
            }
            _ => return None,
        }
        Some(plan)
    }
}

fn sign_ed25519(plan: &mut Plan, kind: Kind) {
    let flags = ed25519_variant(plan, kind);
    plan.own_step("load_private_keys", Shape::Plain, 0);
    if kind.derives_keys {
        plan.multiply_base(NEEDS_Y);
        plan.step("encode_points", Shape::Plain, TO_PUBLIC_KEYS);
    }
    plan.own_step("nonces", Shape::ThreeBlocks, flags);
    plan.multiply_base(NEEDS_Y);
    plan.own_step("sign", Shape::ThreeBlocks, flags);
}

fn verify_ed25519(plan: &mut Plan, kind: Kind) {
    plan.verifies(kind);
    let flags = ed25519_variant(plan, kind);
    plan.own_step("verify_scalars", Shape::ThreeBlocks, flags);
    let keys = if kind.cofactorless { "verify_keys_cofactorless" } else { "verify_keys" };
    plan.own_step(keys, Shape::Plain, 0);
    plan.step("multiply_twice_vartime", Shape::Plain, 0);
    plan.step("normalize", Shape::Inverting, NEEDS_Y);
    plan.own_step("verify_point", Shape::Plain, 0);
}

/// Has messages hashed first, if the variant wants that, and returns its flags.
fn ed25519_variant(plan: &mut Plan, kind: Kind) -> u32 {
    match kind.scheme {
        Scheme::Ed25519ph if kind.makes_digests() => {
            plan.own_step("prehash", Shape::ThreeBlocks, 0);
            ED25519_PH | IN_SCRATCH
        }
        Scheme::Ed25519ph => ED25519_PH,
        Scheme::Ed25519ctx => ED25519_CTX,
        _ => 0,
    }
}

fn x25519(plan: &mut Plan, kind: Kind) {
    if kind.operation == Operation::Agree {
        plan.step("x25519_load_peers", Shape::Plain, 0);
        plan.step("climb_ladder", Shape::ThreeBlocks, 0);
    } else {
        plan.step("x25519_load_private_keys", Shape::Plain, 0);
        plan.step("multiply_base", Shape::SecretTable, 0);
        plan.step("x25519_from_edwards", Shape::Plain, 0);
    }
    plan.step("normalize", Shape::Inverting, 0);
    plan.step("x25519_write_results", Shape::Plain, 0);
}
