//! Which changes a store has been through, so that an earlier copy of it can be told from itself.
//!
//! Each transaction that changes something leaves a row with a hash that no other history has, and
//! with what it took away. Unlike the rows that nodes follow, these outlast a new master key.

use std::collections::BTreeMap;

use aws_lc_rs::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use crate::rows::Transaction;
use crate::table::Table;
use crate::{Change, Error, Withdrawal};

/// For how many changes the rows are kept.
const KEPT: u64 = 100_000;

/// A moment of a store's history.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// How many changes there had been.
    pub count: u64,
    /// Of the last one.
    pub hash: String,
}

/// What a store knows of a [`Mark`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// It has been through that change, or it is too long ago to tell.
    Held,
    /// It lost that change, and an operator has accepted that.
    Accepted {
        /// The store's count of changes before the lost withdrawals were applied again.
        at: u64,
    },
    /// It lacks that change.
    Lacking,
}

/// All the marks that a store held at one moment.
pub struct History {
    count: u64,
    hashes: BTreeMap<u64, String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Step {
    hash: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    withdrawals: Vec<Withdrawal>,
}

impl Mark {
    /// The count from which a store at this mark still has its history.
    pub fn horizon(&self) -> u64 {
        self.count.saturating_sub(KEPT)
    }
}

impl History {
    /// Whether the store had been through that change, or it is too long ago to tell.
    pub fn holds(&self, mark: &Mark) -> bool {
        mark.count < self.count.saturating_sub(KEPT)
            || self.hashes.get(&mark.count) == Some(&mark.hash)
    }
}

impl Transaction<'_> {
    /// The latest change.
    pub fn mark(&mut self) -> Result<Mark, Error> {
        Ok(Mark { count: self.sequence, hash: self.hash_at(self.sequence)? })
    }

    /// Whether the store has been through that change.
    pub fn presence(&mut self, mark: &Mark) -> Result<Presence, Error> {
        let Mark { count, hash } = mark;
        if *count < self.sequence.saturating_sub(KEPT)
            || *count <= self.sequence && self.hash_at(*count)? == *hash
        {
            return Ok(Presence::Held);
        }
        let accepted = self.get(Table::History, ("accepted", hash, *count as i64))?;
        Ok(accepted.map_or(Presence::Lacking, |at| Presence::Accepted { at }))
    }

    /// Makes a change of its own, so that the store's history is again one that no other has. With
    /// `lost`, it also tells other nodes that all withdrawals up to that mark hold again since `at`.
    pub fn accept_loss(&mut self, lost: Option<&Mark>, at: u64) -> Result<(), Error> {
        self.changes.push(Change::All);
        self.pause_agenda()?;
        let Some(Mark { count, hash }) = lost else { return Ok(()) };
        self.put(Table::History, ("accepted", hash, *count as i64), &at, &[])
    }

    /// All its marks.
    pub fn history(&mut self) -> Result<History, Error> {
        let mut hashes = BTreeMap::new();
        self.steps_after(0, |count, step| drop(hashes.insert(count, step.hash)))?;
        Ok(History { count: self.sequence, hashes })
    }

    /// What each change after this count took away, if it took anything.
    pub fn withdrawals_after(&mut self, count: u64) -> Result<Vec<(Mark, Vec<Withdrawal>)>, Error> {
        let mut found = Vec::new();
        self.steps_after(count, |count, Step { hash, withdrawals }| {
            if !withdrawals.is_empty() {
                found.push((Mark { count, hash }, withdrawals));
            }
        })?;
        Ok(found)
    }

    /// Ends a transaction whose last change has this seal, which is random.
    pub(crate) fn extend_history(&mut self, seal: &[u8]) -> Result<(), Error> {
        let hash = hex::encode(&digest(&SHA256, seal).as_ref()[..16]);
        let step = Step { hash, withdrawals: std::mem::take(&mut self.withdrawn) };
        self.put(Table::History, ("", "", self.sequence as i64), &step, &[])?;
        match self.sequence.checked_sub(KEPT) {
            Some(horizon) => self.delete_below(Table::History, ("", "", horizon as i64)),
            None => Ok(()),
        }
    }

    /// Empty if the row is gone or altered, which then counts as a rollback and is mended as one.
    fn hash_at(&mut self, count: u64) -> Result<String, Error> {
        let row = self.row(Table::History, ("", "", count as i64))?;
        let step = row.and_then(|row| row.open::<Step>(&self.sealer, Table::History).ok());
        Ok(step.unwrap_or_default().0.hash)
    }

    fn steps_after(&mut self, count: u64, mut visit: impl FnMut(u64, Step)) -> Result<(), Error> {
        let mut after = count as i64;
        while after < self.sequence as i64 {
            let mut rows = self.select_after(Table::History, ("", "", after), 1000)?;
            rows.retain(|row| row.tenant.is_empty() && row.version > after);
            let Some(last) = rows.last() else { break };
            after = last.version;
            for row in rows.iter().filter(|row| row.version <= self.sequence as i64) {
                if let Ok((step, _)) = row.open(&self.sealer, Table::History) {
                    visit(row.version as u64, step);
                }
            }
        }
        Ok(())
    }
}
