//! Following the store's changes, and noticing when it has lost some.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde_json::json;
use warpseal_store::{Cursor, Error, Mark, Presence, Transaction, Withdrawal};

use super::State;
use super::progress::Following;
use super::progress::Progress;
use crate::audit::{Bookmark, Entry, Failing};
use crate::clock;

/// The event that says what a change took away.
pub(super) const WITHDRAWAL: &str = "store.withdrawal";

/// The event of a node that finds that another has replayed its log for it.
pub(super) const ACCEPTED: &str = "store.accepted";

impl State {
    /// Takes in every change that was committed before `moment`. Callers that wait share one look.
    pub fn catch_up(&self, moment: Duration) -> Result<(), Error> {
        let following = &mut *self.following.lock();
        if following.last.0 <= moment {
            let outcome = (clock::elapsed(), self.look(following));
            match (&following.last.1, &outcome.1) {
                (Ok(()), Err(why)) => {
                    tracing::error!("{why}; going on with the keys that are loaded");
                    self.note("store.lost", json!({"reason": why.to_string()}));
                }
                (Err(_), Ok(())) => {
                    tracing::info!("the store is available again");
                    self.note("store.regained", json!({}));
                }
                _ => {}
            }
            self.reachable.store(outcome.1.is_ok(), Relaxed);
            following.last = outcome;
        }
        following.last.1.clone()
    }

    pub(super) fn look(&self, following: &mut Following) -> Result<(), Error> {
        let began = clock::uptime();
        if self.store.is_replaced() {
            self.halt(following, None, "the store's file was replaced; restart the node".into());
            return Ok(());
        }
        // Before the store is read, or another process could have moved it past what is read.
        let filed = self.bookmark_file.as_ref().map_or(Ok(None), |file| file.read());
        let filed = filed.inspect_err(|why| self.file_failed(following, why)).unwrap_or_default();
        // Only a replay overwrites a bookmark that the store lacks.
        if filed.is_some() && following.halted_at.as_ref().is_some_and(|then| *then != filed) {
            following.bookmark.clone_from(&filed);
        }
        let mut known: Vec<_> = following.bookmark.iter().chain(&filed).cloned().collect();
        known.dedup();
        // The file's comes last, unless it is behind.
        known.sort_by_key(|it| it.change.count);
        let base = known.last();

        let progress = self.store.inspect(|it| progress(it, &following.cursor, &known))?;
        let Some(Progress { mut news, latest, withdrawals, is_accepted }) = progress else {
            if let Some(base) = base.filter(|base| Some(*base) != filed.as_ref()) {
                self.keep(following, filed.as_ref(), base.clone());
            }
            let why = format!("the store was rolled back; run `{}`", self.settings.replay_command);
            let filed = if following.is_file_failing { filed } else { base.cloned() };
            self.halt(following, filed, why);
            return Ok(());
        };
        self.store.expect_changes(latest.count);
        following.cursor = news.cursor.clone();
        let mut faults = self.roles.apply(&mut news);
        faults.extend(self.open_keys.apply(&mut news));
        for fault in self.directory.apply(news).into_iter().chain(faults) {
            tracing::error!("{fault}, and is refused");
            self.note("store.altered", json!({"reason": fault.to_string()}));
        }
        self.seen.store(began, Relaxed);

        if is_accepted {
            self.note(ACCEPTED, json!({"change": latest}));
        }
        let bookmark = self.log_withdrawals(base, latest, withdrawals);
        self.keep(following, filed.as_ref(), bookmark);
        if following.halted_at.take().is_some() {
            tracing::info!("the store has what was taken away again, and the node serves");
            self.halt.write().take();
            self.is_halted.store(false, Relaxed);
        }
        Ok(())
    }

    /// Records what the changes since `base` took away, whichever node made them. So one node's log
    /// is enough to apply it all again. Returns the bookmark that follows.
    pub(super) fn log_withdrawals(
        &self,
        base: Option<&Bookmark>,
        latest: Mark,
        withdrawals: Vec<(Mark, Vec<Withdrawal>)>,
    ) -> Bookmark {
        let from = |count| Mark { count, hash: String::new() };
        let mut after = match base {
            Some(base) if base.change.count >= latest.horizon() => base.withdrawal.clone(),
            Some(_) => from(latest.horizon()),
            None => from(latest.count),
        };
        let count = withdrawals.len();
        for (index, (change, withdrawals)) in withdrawals.into_iter().enumerate() {
            let details = json!({"change": change, "withdrawals": withdrawals, "after": after});
            match &self.audit {
                // One that cannot be written now is kept until it can.
                Some(audit) if index + 1 == count => {
                    _ = audit.record(Entry::new(WITHDRAWAL, None, details), Failing::Keep);
                }
                _ => self.note(WITHDRAWAL, details),
            }
            after = change;
        }
        Bookmark { store: self.store_id.clone(), change: latest, withdrawal: after }
    }

    fn keep(&self, following: &mut Following, filed: Option<&Bookmark>, bookmark: Bookmark) {
        if let Some(file) = self.bookmark_file.as_ref().filter(|_| filed != Some(&bookmark)) {
            match file.advance(filed, &bookmark) {
                Ok(()) => following.is_file_failing = false,
                Err(why) => self.file_failed(following, &why),
            }
        }
        following.bookmark = Some(bookmark);
    }

    fn file_failed(&self, following: &mut Following, why: &std::io::Error) {
        let was_failing = std::mem::replace(&mut following.is_file_failing, true);
        if let Some(file) = self.bookmark_file.as_ref().filter(|_| !was_failing) {
            tracing::error!("cannot keep the store's mark in {}: {why}", file.path().display());
        }
    }

    pub(super) fn halt(&self, following: &mut Following, filed: Option<Bookmark>, why: String) {
        if following.halted_at.replace(filed).is_none() {
            self.note("store.rolled_back", json!({"reason": why}));
            following.owes_report = true;
        }
        *self.halt.write() = Some(why);
        self.is_halted.store(true, Relaxed);
        // So that what was undone can be read.
        self.store.expect_changes(0);
    }
}

/// Nothing if the store lacks one of the `known` changes.
fn progress(
    transaction: &mut Transaction,
    cursor: &Cursor,
    known: &[Bookmark],
) -> Result<Option<Progress>, Error> {
    let latest = transaction.mark()?;
    let (mut from, mut is_accepted) = (None, false);
    for Bookmark { change, .. } in known {
        let presence =
            if *change == latest { Presence::Held } else { transaction.presence(change)? };
        (from, is_accepted) = match presence {
            Presence::Held => (Some(change.count), false),
            Presence::Accepted { at } => (Some(at), true),
            Presence::Lacking => return Ok(None),
        };
    }
    let withdrawals = transaction.withdrawals_after(from.unwrap_or(latest.count))?;
    Ok(Some(Progress { news: transaction.news(cursor)?, latest, withdrawals, is_accepted }))
}
