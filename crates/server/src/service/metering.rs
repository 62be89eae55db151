//! What administrative acts cost of a tenant's quota. The figures are part of what a quota means,
//! and docs/operations.md repeats them.

use warpseal_wire::admin::Act;
use warpseal_wire::{Code, Refusal};

use crate::clock::Now;
use crate::control::Caller;

const READING: u64 = 1;
const CHANGING: u64 = 100;
pub(super) const MAKING: u64 = 1000;

pub(super) fn cost(act: &Act) -> u64 {
    match act {
        // A token that has leaked may be what spends the quota.
        Act::RevokeToken { .. } => 0,
        Act::ShowKey { .. } | Act::ListKeys(_) | Act::ShowToken { .. } => READING,
        Act::ListAliases { .. } => READING,
        Act::ShowRole { .. } | Act::ReviewKeys { .. } | Act::ReviewKey { .. } => READING,
        Act::CreateKey(_) | Act::RotateKey(_) | Act::ExportKey { .. } => MAKING,
        _ => CHANGING,
    }
}

/// Operators pay nothing. An act cannot be split as a batch can, so its cost is halved until the
/// quota can hold it.
pub(super) fn charge(caller: &Caller, mut units: u64, now: Now) -> Result<(), Refusal> {
    let quota = &caller.token.tenant.quota;
    while units > 0 && !caller.is_operator() {
        match quota.take(units, now) {
            Err(refusal) if refusal.code == Code::TooLarge => units /= 2,
            taken => return taken.map(|_| quota.count(units)),
        }
    }
    Ok(())
}
