//! The memory of a launch of ML-DSA or ML-KEM, into which tests inject faults.

use std::sync::Arc;

use super::cache::Slot;
use super::launch::Launch;
use super::plan::most_attempts;
use super::sizes::{COUNTERS, QUEUE_WORDS, Sizes};
use crate::driver::Address;
use crate::injection::{Role, Target};
use crate::staging::Staging;

/// `uncached` is the bytes of the expansions in scratch memory.
pub(super) fn of(
    staging: &Staging<'_>,
    launch: &Launch,
    sizes: &Sizes,
    (uncached, slots): (usize, &[Arc<Slot>]),
) -> Vec<Target> {
    let mut targets = staging.targets(&[
        ("seed", launch.seed, Role::Column),
        ("private keys", launch.private_keys, Role::Column),
        ("public keys", launch.public_keys, Role::Column),
        ("references", launch.references, Role::Indices),
        ("signatures or ciphertexts", launch.operands, Role::Column),
        ("inputs", launch.messages, Role::Column),
        ("ledger", launch.ledger.totals, Role::Column),
        ("outputs", launch.secrets, Role::Column),
    ]);
    let mut add = |name, address, len, role| {
        targets.extend((len > 0).then_some(Target { name, len, role, address }));
    };
    let (items, vectors) = (launch.items as usize, launch.keys as usize * sizes.vectors);
    let attempts = most_attempts(items, launch.budget as usize) * sizes.attempt;
    add("states", launch.states, items * sizes.state, Role::Plane);
    add("second outputs", launch.twin, items * sizes.output(), Role::Plane);
    add("attempts", launch.attempts, attempts, Role::Plane);
    add("private vectors", launch.vectors, vectors, Role::Plane);
    add("expansions", launch.vectors + vectors as Address, uncached, Role::Plane);
    if attempts > 0 {
        add("rounds", launch.queue, 4 * launch.items.min(COUNTERS as u32) as usize, Role::Column);
        add("queue", launch.queue + 4 * COUNTERS as Address, 4 * QUEUE_WORDS * items, Role::Column);
    }
    for address in slots.iter().filter(|slot| slot.is_filled()).flat_map(|slot| slot.addresses()) {
        add("cached expansions", address, sizes.expansion, Role::Table);
    }
    targets
}
