//! How far each node's audit log has come.

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::rows::Transaction;
use crate::table::Table;

/// A record that a node's audit log is known to hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Anchor {
    /// Its number.
    pub seq: u64,
    /// Its keyed hash.
    pub mac: String,
    /// A hash of its line that needs no key. The first release kept none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub hash: String,
}

impl Transaction<'_> {
    /// How far a node's audit log is known to have come.
    pub fn anchor(&mut self, node: &str) -> Result<Option<Anchor>, Error> {
        self.get(Table::Anchors, ("", node, 0))
    }

    /// That of every node.
    pub fn anchors(&mut self) -> Result<Vec<(String, Anchor)>, Error> {
        let rows = self.select(Table::Anchors, "tenant = ''", &[], usize::MAX)?;
        rows.into_iter()
            .map(|row| Ok((row.name.clone(), row.open(&self.sealer, Table::Anchors)?.0)))
            .collect()
    }

    /// Records how far a node's audit log has come.
    pub fn put_anchor(&mut self, node: &str, anchor: &Anchor) -> Result<(), Error> {
        self.put(Table::Anchors, ("", node, 0), anchor, &[])
    }
}
