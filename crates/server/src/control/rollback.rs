//! What a store that was rolled back has lost, going by the audit logs, and the mending of it.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::time::UNIX_EPOCH;

use serde_json::json;
use warpseal_store::{Mark, Presence, Store, Withdrawal, Withdrawals};
use warpseal_wire::admin::Restored;
use warpseal_wire::{Code, Refusal};

use super::folder::unreadable;
use super::following::{ACCEPTED, WITHDRAWAL};
use super::{Control, ControlSettings, State};
use crate::Error;
use crate::audit::{Bookmark, BookmarkFile, Logged, read_changes};

const REPLAY: &str = "audit.replay";

/// How many undone acts an error or a line of the log names.
const MOST_NAMED: usize = 50;

/// How a store differs from what the audit logs, and the mark beside them, say of it.
pub struct Loss {
    /// Why the store is not the one that was last seen, if it is not.
    pub cause: Option<String>,
    /// The acts whose changes it lacks, oldest first.
    pub undone: Vec<String>,
    /// The logged revocations, disablings, retirements and deletions that do not hold in it.
    pub due: Restored,
    /// Whether the logs are known to have all of those.
    pub is_known_whole: bool,
    bookmark: Option<Bookmark>,
    withdrawals: Withdrawals,
    /// The store's count of changes.
    count: u64,
}

/// For each token, the time of the last act on it from before records named their change, and whether
/// that revoked it. Those records name keys and tenants only by name, and so are of no use for them.
#[derive(Default)]
struct FirstTokens(HashMap<String, (String, bool)>);

impl Loss {
    /// Compares a store with the mark in its node's audit `folder`, and with the logs at `paths`.
    pub fn find(store: &Store, folder: &Path, paths: &[PathBuf]) -> Result<Self, Error> {
        let file = BookmarkFile::new(folder, &store.id());
        let (bookmark, is_damaged) = match file.read() {
            Err(why) if why.kind() == ErrorKind::InvalidData => (None, true),
            read => (read.map_err(|why| unreadable(&file, &why))?, false),
        };
        let history = store.inspect(|it| it.history())?;
        let (mut withdrawals, mut links) = (store.recent_withdrawals()?, HashMap::new());
        let (mut acts, mut accepted_at) = (Vec::new(), String::new());
        let mut first_tokens = FirstTokens::default();
        read_changes(store.danger_audit_key(), paths, |record| {
            let Some(change) = record.change.clone() else { return first_tokens.add(record) };
            match &*record.event {
                WITHDRAWAL => {
                    record.withdrawals.into_iter().for_each(|it| withdrawals.add(it));
                    links.insert(change.hash, record.after);
                }
                _ if !history.holds(&change) => acts.push((describe(&record), change)),
                REPLAY | ACCEPTED if record.time > accepted_at => accepted_at = record.time,
                _ => {}
            }
        })?;
        first_tokens.revocations().for_each(|it| withdrawals.add(it));

        // Nodes may have made more changes while the logs were read.
        let (history, latest, presence) = store.inspect(|it| {
            let presence = bookmark.as_ref().map(|own| it.presence(&own.change)).transpose()?;
            Ok((it.history()?, it.mark()?, presence))
        })?;
        // A description begins with its time.
        acts.retain(|(act, change)| !history.holds(change) && *act > accepted_at);
        let mut undone: Vec<_> = acts.into_iter().map(|(act, _)| act).collect();
        undone.sort();
        let cause = match (&bookmark, presence) {
            (Some(Bookmark { change, .. }), Some(Presence::Lacking)) => Some(format!(
                "the store was rolled back: it lacks change {}, which was seen here",
                change.count
            )),
            (None, _) if is_damaged => Some(format!("{} is damaged", file.path().display())),
            (None, _) if !undone.is_empty() => {
                Some("the store was rolled back: it lacks changes that are logged".into())
            }
            _ => None,
        };
        let mut link = bookmark.as_ref().map(|own| own.withdrawal.clone());
        let is_known_whole = loop {
            match link {
                None => break bookmark.is_none(),
                Some(Mark { count, hash }) if hash.is_empty() => break count <= latest.count,
                Some(mark) if history.holds(&mark) => break true,
                Some(mark) => link = links.remove(&mark.hash).flatten(),
            }
        };
        Ok(Self {
            undone: if cause.is_some() { undone } else { Vec::new() },
            due: store.withdraw(&withdrawals, true)?,
            is_known_whole: is_known_whole || cause.is_none(),
            count: latest.count,
            cause,
            bookmark,
            withdrawals,
        })
    }

    /// Adds what a lost store took away, from its logs and under its audit key.
    pub fn inherit(&mut self, store: &Store, key: &[u8], paths: &[PathBuf]) -> Result<(), Error> {
        read_changes(key, paths, |record| {
            record.withdrawals.into_iter().for_each(|it| self.withdrawals.add(it));
        })?;
        self.due = store.withdraw(&self.withdrawals, true)?;
        Ok(())
    }

    /// Whether there is nothing to mend.
    pub fn is_none(&self) -> bool {
        self.cause.is_none() && self.due.changed.is_empty()
    }
}

impl FirstTokens {
    fn add(&mut self, Logged { time, event, outcome, for_token, .. }: Logged) {
        if let Some(id) = for_token.filter(|_| outcome.as_deref() == Some("done")) {
            let last = self.0.entry(id).or_default();
            *last = (time, event == "token.revoke").max(std::mem::take(last));
        }
    }

    fn revocations(self) -> impl Iterator<Item = Withdrawal> {
        self.0.into_iter().filter(|(_, (_, is_revoked))| *is_revoked).filter_map(
            |(id, (time, _))| {
                let time = humantime::parse_rfc3339(&time).ok()?.duration_since(UNIX_EPOCH).ok()?;
                Some(Withdrawal::Token { id, issue: (0, time.as_secs()) })
            },
        )
    }
}

impl Control {
    /// Applies the logged withdrawals again, accepts the loss of all else, and records that. Then
    /// nodes serve again. Returns what it applied.
    pub fn replay(store: Store, settings: ControlSettings, loss: &Loss) -> Result<Restored, Error> {
        let control = Self::open(store, settings)?;
        let state = &control.state;
        let details = json!({"lost": loss.bookmark.as_ref().map(|it| &it.change), "undone": loss.undone.len(), "partial": !loss.is_known_whole});
        let (applied, bookmark) = state.audited(None, REPLAY, details, || {
            let applied = state.store.withdraw(&loss.withdrawals, false)?;
            // Other nodes that saw the same change need not replay, unless they may know of more.
            let lost = loss.bookmark.as_ref().filter(|_| loss.is_known_whole);
            state.store.write(|it| it.accept_loss(lost.map(|it| &it.change), loss.count))?;
            let (latest, withdrawals) =
                state.store.inspect(|it| Ok((it.mark()?, it.withdrawals_after(loss.count)?)))?;
            let more = json!({"change": latest, "applied": applied.changed.len()});
            let bookmark = state.log_withdrawals(loss.bookmark.as_ref(), latest, withdrawals);
            Ok(((applied, bookmark), more))
        })?;
        if let Some(file) = &state.bookmark_file {
            file.advance(loss.bookmark.as_ref(), &bookmark)
                .map_err(|why| Error(format!("cannot write {}: {why}", file.path().display())))?;
        }
        Ok(applied)
    }
}

impl State {
    /// Fails while the store lacks a change that the node has seen.
    pub(super) fn check_not_halted(&self) -> Result<(), Refusal> {
        let why = self.is_halted.load(Relaxed).then(|| self.halt.read().clone());
        why.flatten().map_or(Ok(()), |why| Err(Refusal::new(Code::Unavailable, why)))
    }

    /// Halts if the store has its latest change, but not what recent ones took away. SQLite makes such
    /// a mix of an earlier `store.db` and the write-ahead log that a crash left.
    pub(super) fn check_rows(&self) {
        let due = self.store.recent_withdrawals().and_then(|it| self.store.withdraw(&it, true));
        // A row that cannot be read is refused when it is used.
        if self.check_not_halted().is_ok() && due.is_ok_and(|due| !due.changed.is_empty()) {
            let why = format!(
                "rows of the store were rolled back; run `{}`",
                self.settings.replay_command
            );
            self.halt(&mut self.following.lock(), None, why);
        }
    }

    /// Why the node has halted and what was undone, unless that has been said. It reads the logs.
    pub(super) fn report_rollback(&self) -> Option<String> {
        std::mem::take(&mut self.following.lock().owes_report).then_some(())?;
        let why = self.halt.read().clone()?;
        let Some(audit) = self.settings.audit.as_ref().filter(|_| !self.store.is_replaced()) else {
            return Some(why);
        };
        let undone =
            match Loss::find(&self.store, &audit.folder, std::slice::from_ref(&audit.folder)) {
                Ok(Loss { undone, due, .. }) => {
                    let due = due.changed.iter().map(ToString::to_string);
                    due.chain(undone).collect()
                }
                Err(why) => vec![format!("unknown, since {why}")],
            };
        let mut report = format!("{why}. Until then the node does not serve. Undone:");
        undone.iter().take(MOST_NAMED).for_each(|it| report += &format!("\n  {it}"));
        match undone.len() {
            0 => report += " only what other nodes had added",
            1..=MOST_NAMED => {}
            all => report += &format!("\n  and {} more", all - MOST_NAMED),
        }
        Some(report)
    }
}

fn describe(Logged { time, event, tenant, key, for_tenant, for_token, .. }: &Logged) -> String {
    let key = tenant.as_ref().zip(key.as_ref()).map(|(tenant, key)| format!("{tenant}/{key}"));
    let subject = key.as_ref().or(for_token.as_ref()).or(for_tenant.as_ref());
    format!("{time} {event} {}", subject.map_or("", String::as_str)).trim_end().into()
}
