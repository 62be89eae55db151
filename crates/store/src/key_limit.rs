//! The limit on a tenant's keys.

use std::collections::HashMap;

use parking_lot::Mutex;

pub(crate) struct KeyLimit {
    pub most_keys: u64,
    /// For each tenant, how many keys it had at which change. Counting reads them all. But a change
    /// adds at most one, on whichever node, so a count bounds the later ones.
    pub counts: Mutex<HashMap<String, (u64, u64)>>,
}

impl Default for KeyLimit {
    fn default() -> Self {
        Self { most_keys: 2_000_000, counts: Mutex::default() }
    }
}
