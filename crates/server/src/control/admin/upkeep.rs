//! The rules for a key's rotation, publishing and evidence.

use warpseal::Operation;
use warpseal_store::{KeyRecord, Transaction};
use warpseal_wire::admin::UpkeepChange;
use warpseal_wire::{Code, Refusal};

use super::invalid;
use crate::clock::Now;

/// As in Vault. A period that was meant in days would else use up a key's versions within hours.
const SHORTEST_PERIOD: u64 = 3600;
const LONGEST_TIME: u64 = 100 * 365 * 24 * 3600;

/// Of one tenant. Every node holds them in memory.
const MOST_OPEN_KEYS: u64 = 1000;

/// Applies a change to a policy whose latest version is in the store.
pub(super) fn change(
    transaction: &mut Transaction,
    (tenant, name): (&str, &str),
    policy: &mut KeyRecord,
    change: UpkeepChange,
) -> Result<(), Refusal> {
    let (old, new) = (policy.upkeep, change.applied_to(policy.upkeep));
    let signs = policy.purpose.allows(Operation::Sign);
    if new.auto_rotate_period.max(new.publish_ahead) > LONGEST_TIME {
        return Err(invalid("auto_rotate_period and publish_ahead are at most 100 years"));
    } else if (1..SHORTEST_PERIOD).contains(&new.auto_rotate_period) {
        return Err(invalid("auto_rotate_period is 0, for never, or at least an hour"));
    } else if !policy.private && (new.auto_rotate_period > 0 || new.evidence) {
        return Err(invalid("a public key has no auto_rotate_period, and no evidence"));
    } else if !signs && (new.publish_ahead > 0 || new.open_jwks || new.evidence) {
        return Err(invalid("publish_ahead, open_jwks and evidence are for keys that sign"));
    }
    let scheme = policy.options.scheme.or(policy.key_type.scheme_for(Operation::Sign));
    if new.open_jwks && scheme.and_then(|it| it.jose_algorithm(policy.options.hash)).is_none() {
        return Err(invalid("JWS has no algorithm for this key, so it cannot be in an open JWKS"));
    }
    if new.open_jwks && !old.open_jwks && transaction.count_open_keys(tenant)? >= MOST_OPEN_KEYS {
        let why = format!("the tenant has {MOST_OPEN_KEYS} open keys; close some");
        return Err(Refusal::new(Code::Conflict, why));
    }
    policy.upkeep = new;
    policy.rotated = match new.auto_rotate_period {
        0 => 0,
        _ => transaction.version((tenant, name, policy), policy.latest)?.record.created,
    };
    Ok(())
}

/// Gives a policy its next version.
pub(super) fn note_version(policy: &mut KeyRecord, created: u64) {
    forget_the_ready(policy);
    policy.latest += 1;
    if policy.upkeep.auto_rotate_period > 0 {
        policy.rotated = created;
    }
    if policy.upkeep.publish_ahead > 0 {
        policy.waiting.push((policy.latest, created));
    }
}

/// So that no later change makes a version wait again once it has begun to sign.
pub(super) fn forget_the_ready(policy: &mut KeyRecord) {
    let current = policy.current_version(Now::read().seconds());
    policy.waiting.retain(|(version, _)| *version > current);
}

/// An exported key signs unrecorded, and so does one that is made anew under the same name.
pub(super) fn check_no_evidence(name: &str, policy: &KeyRecord) -> Result<(), Refusal> {
    let why = || format!("the key {name:?} keeps evidence; an operator must end that first");
    if policy.upkeep.evidence { Err(Refusal::new(Code::Forbidden, why())) } else { Ok(()) }
}
