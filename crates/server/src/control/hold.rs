//! A node's hold on its name.

use std::time::{Duration, Instant};

use warpseal_store::{Anchor, Lease, Store};

use crate::Error;

pub(super) struct Tenure {
    pub(super) lease: Lease,
    /// What the store was last told.
    pub anchor: Option<Anchor>,
    /// What it may have been told since.
    pub(super) in_doubt: Vec<Anchor>,
    pub(super) anchored_at: Instant,
    pub(super) is_anchor_failing: bool,
    pub(super) state: Hold,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Hold {
    Held,
    /// The store could not be asked, or another process has the lease.
    Lapsed,
    /// Another process has gone on with the chain, so this one never can.
    Superseded,
}

impl Tenure {
    pub fn take(store: &Store, node: &str, patience: Duration) -> Result<Self, Error> {
        let lease = store.lease(node, patience)?.ok_or_else(|| {
            Error(format!(
                "another process is running on this store as the node {node:?}; give each its own \
                 server.node"
            ))
        })?;
        Ok(Self {
            lease,
            anchor: store.read(|it| it.anchor(node))?,
            in_doubt: Vec::new(),
            anchored_at: Instant::now(),
            is_anchor_failing: false,
            state: Hold::Held,
        })
    }
}
