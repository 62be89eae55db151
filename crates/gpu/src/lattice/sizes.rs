//! The bytes that an item and a key take in each of a lane's buffers, and so how many fit a launch.
//!
//! | Buffer | Holds, in order |
//! |---|---|
//! | Staging | The inputs, and the first pass's outputs |
//! | Workspace | The items' states, the second pass's outputs, and signing's queue |
//! | Scratch | Signing's attempts and its keys' vectors, and the expansions that are not cached |

use warpseal_core::lattice::{MU_LEN, ParameterSet, SECRET_LEN};
use warpseal_core::{Kind, Operation};

use crate::ledger::QUAD;
use crate::limits::Limits;

/// The counters at the start of signing's queue, as in `Round` in `kernels/lattice/dsa_sign.cuh`.
pub(super) const COUNTERS: usize = 64;

/// The words that the queue has for each item.
pub(super) const QUEUE_WORDS: usize = 3;

/// The second pass works this many bytes further on. A stuck bit then meets another value there, even
/// in a launch of one item.
pub(super) const SHIFT: usize = 256;

/// What the tables of references, addresses and fresh keys have for an item and for a key.
const REFERENCE: usize = 8;
const KEY_TABLES: usize = 2 * 8 + 4;

/// Private operations mostly have few keys, and keep one part in this many of a buffer for them. A
/// batch with more takes several launches.
const KEYS_SHARE: usize = 16;

/// A polynomial of ML-DSA, unpacked.
const POLYNOMIAL: usize = 1024;

/// Zero where the operation has no such thing.
#[derive(Clone, Copy)]
pub(super) struct Sizes {
    pub operand: usize,
    pub message: usize,
    pub secret: usize,
    /// The public part of a value, and its record.
    pub value: usize,
    pub record: usize,
    /// These two are upper bounds, which the emulated device holds against the kernels' structs.
    pub state: usize,
    pub attempt: usize,
    pub public_key: usize,
    pub private_key: usize,
    pub vectors: usize,
    pub expansion: usize,
    has_few_keys: bool,
}

/// The hash and the matrix of a key, as `Expansion` in `kernels/lattice/expansion.cuh`.
pub(super) fn expansion(set: &ParameterSet) -> usize {
    MU_LEN + set.rows * set.columns * if set.signs() { POLYNOMIAL } else { POLYNOMIAL / 2 }
}

/// The attempts that a round of signing spreads over its items, if they are fewer: about two warps
/// for each that the card runs at once.
pub(super) fn budget(limits: Limits) -> usize {
    limits.wave / 16
}

impl Sizes {
    pub fn of(set: &ParameterSet, kind: Kind) -> Self {
        use Operation::{Decapsulate, Encapsulate, PublicKey, Sign, Verify};
        let (&ParameterSet { rows, columns, value_len, public_len, .. }, operation) =
            (set, kind.operation);
        let only = |is_needed: bool, bytes: usize| if is_needed { bytes } else { 0 };
        let secret = only(kind.has_secret_values(), SECRET_LEN);
        let value = kind.longest_value() - secret;
        let state = match operation {
            Sign => 2 * MU_LEN + QUAD,
            Verify => 2 * MU_LEN + QUAD + rows * (32 + 192),
            _ if set.signs() => 2 * MU_LEN + (rows + columns) * 128,
            _ => 3 * SECRET_LEN + (2 * rows + 1) * 192 + value_len,
        };
        Self {
            operand: only(
                matches!(operation, Verify | Decapsulate),
                value_len.next_multiple_of(QUAD),
            ),
            // A count, and then mu, or two bytes, the context, the message and SHAKE's suffix.
            message: only(operation.has_signatures(), 8 + kind.max_len + 8),
            secret,
            value,
            record: value.next_multiple_of(QUAD) + QUAD,
            state,
            attempt: only(operation == Sign, 256 + columns * 640 + rows * (POLYNOMIAL + 192 + 32)),
            public_key: only(operation != PublicKey, public_len),
            private_key: match operation {
                Sign => set.expanded_len,
                // s, which is as long as the public key's t, and z.
                Decapsulate => public_len,
                Verify | Encapsulate => 0,
                _ => 32,
            },
            vectors: only(operation == Sign, 2 * rows * POLYNOMIAL),
            expansion: expansion(set),
            has_few_keys: matches!(operation, Sign | Decapsulate),
        }
    }

    pub fn output(&self) -> usize {
        self.secret + self.record
    }

    /// The most items of a launch, and the most keys.
    pub fn capacity(&self, limits: Limits) -> (usize, usize) {
        let (staged, scratch) = (limits.staged_bytes(), limits.scratch_bytes() - SHIFT);
        let item = self.operand + self.message + self.output() + REFERENCE;
        let key = self.public_key + self.private_key + KEY_TABLES;
        let in_workspace = (limits.workspace_bytes() - SHIFT - 4 * COUNTERS)
            / (self.state + self.output() + 4 * QUEUE_WORDS);
        if !self.has_few_keys {
            let items = in_workspace.min(staged / (item + key)).min(scratch / self.expansion);
            return (items, items);
        }
        let [(keys_staged, items_staged), (keys_scratch, items_scratch)] =
            [staged, scratch].map(|all| (all / KEYS_SHARE, all - all / KEYS_SHARE));
        let attempts = items_scratch.checked_div(self.attempt).unwrap_or(usize::MAX);
        let keys = (keys_staged / key).min(keys_scratch / (self.expansion + self.vectors));
        (in_workspace.min(items_staged / item).min(attempts), keys)
    }
}
