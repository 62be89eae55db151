//! Ed25519 and X25519 on a GPU: the kernels of each operation, in order.

pub(crate) mod field;

pub use field::Field25519;
use warpseal_core::{Curve, Kind, Operation, Scheme};

use crate::curves::launch::{NEEDS_Y, TO_OWN_KEYS};
use crate::curves::plan::Plan;
use crate::curves::run::Planner;
use crate::curves::shape::Shape;

/// The family's flags, as in `kernels/scheme/launch.cuh`.
const ED25519_CTX: u32 = 16;
const ED25519_PH: u32 = 32;
const IN_SCRATCH: u32 = 64;
const COFACTORLESS: u32 = 128;

pub(crate) struct Curve25519;

impl Planner for Curve25519 {
    fn plan(kind: Kind, curve: &Curve) -> Option<Plan> {
        let mut plan = Plan::for_kind(kind, curve.name, "ed25519");
        match kind.operation {
            _ if kind.scheme == Scheme::X25519 => x25519(&mut plan, kind),
            Operation::Sign => sign_ed25519(&mut plan, kind, curve),
            Operation::Verify => verify_ed25519(&mut plan, kind),
            Operation::PublicKey => ed25519_public_keys(&mut plan, 0),
            _ => return None,
        }
        Some(plan)
    }

    fn plan_without_tables(kind: Kind, curve: &Curve) -> Option<Plan> {
        (kind.operation == Operation::Verify).then(|| {
            let mut plan = Plan::for_kind(kind, curve.name, "ed25519");
            let rule = begin_verifying(&mut plan, kind);
            // Its threads take unequal times, and another launch fills the gaps.
            plan.takes_turns = false;
            for step in ["verify_short_scalars", "multiply_thrice_vartime", "verify_short_point"] {
                plan.own_step(step, Shape::Plain, 0);
            }
            plan.own_check("verify_short_check", Shape::Plain, rule);
            plan
        })
    }
}

fn ed25519_public_keys(plan: &mut Plan, flags: u32) {
    plan.own_step("load_private_keys", Shape::Plain, 0);
    plan.repeat_last();
    plan.multiply_base(NEEDS_Y);
    plan.step("encode_points", Shape::Plain, flags);
    plan.own_check("check_public_keys", Shape::Tracing, flags);
}

fn sign_ed25519(plan: &mut Plan, kind: Kind, curve: &Curve) {
    if kind.derives_keys {
        plan.own_key_len = curve.point_len();
        plan.in_second_set(|plan| ed25519_public_keys(plan, TO_OWN_KEYS));
    }
    let flags = ed25519_variant(plan, kind);
    plan.own_step("expand_keys", Shape::Plain, 0);
    plan.repeat_last();
    plan.own_step("nonces", Shape::ThreeBlocks, flags);
    plan.repeat_last();
    plan.multiply_base(NEEDS_Y);
    plan.own_step("sign", Shape::ThreeBlocks, flags);
    plan.own_check("check", Shape::Tracing, flags);
}

/// Returns the flags of the rule.
fn begin_verifying(plan: &mut Plan, kind: Kind) -> u32 {
    plan.verifies(kind);
    let flags = ed25519_variant(plan, kind);
    plan.own_step("verify_scalars", Shape::ThreeBlocks, flags);
    plan.repeat_last();
    let rule = if kind.cofactorless { COFACTORLESS } else { 0 };
    plan.own_step("verify_keys", Shape::Plain, rule);
    rule
}

fn verify_ed25519(plan: &mut Plan, kind: Kind) {
    let rule = begin_verifying(plan, kind);
    plan.step("multiply_twice_vartime", Shape::Plain, 0);
    plan.step("normalize", Shape::Inverting, NEEDS_Y);
    plan.own_step("verify_point", Shape::Plain, 0);
    plan.own_check("verify_check", Shape::Plain, rule);
}

/// Has messages hashed first, if the variant wants that, and returns its flags.
fn ed25519_variant(plan: &mut Plan, kind: Kind) -> u32 {
    match kind.scheme {
        Scheme::Ed25519ph if kind.makes_digests() => {
            plan.own_step("prehash", Shape::ThreeBlocks, 0);
            plan.repeat_last();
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
        plan.step("normalize", Shape::Inverting, 0);
        plan.check("x25519_check_secrets", Shape::Plain, 0);
    } else {
        plan.step("x25519_load_private_keys", Shape::Plain, 0);
        plan.repeat_last();
        plan.step("multiply_base", Shape::SecretTable, 0);
        plan.step("x25519_from_edwards", Shape::Inverting, 0);
        plan.check("x25519_check_public_keys", Shape::Tracing, 0);
    }
    plan.step("x25519_write_results", Shape::Plain, 0);
}
