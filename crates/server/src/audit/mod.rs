//! The audit log: JSON Lines, one keyed hash chain for each node.
//!
//! One thread writes. Administrative acts wait for it, a bounded time. Uses of keys and refusals are
//! counted in the calling thread's own tally, which the writer collects, so they never wait for a disk.

mod bookmark;
mod chain;
mod changes;
mod copy;
pub(crate) mod discretion;
mod entry;
mod files;
mod question;
mod request_ids;
mod settings;
mod signature;
mod tally;
mod verify;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use warpseal_store::Anchor;
use warpseal_wire::{Code, Refusal};

pub(crate) use self::bookmark::{Bookmark, BookmarkFile};
use self::chain::Chain;
pub(crate) use self::changes::{Logged, read_changes};
use self::copy::Copier;
pub(crate) use self::entry::Entry;
use self::files::{Files, Sink};
pub use self::question::Question;
pub(crate) use self::question::mark_of;
pub(crate) use self::settings::SIGNED;
pub use self::settings::{AuditSettings, CopyTo};
use self::settings::{LOCAL_SUFFIX, RESUMED};
pub use self::signature::public_key;
use self::tally::Tallies;
pub(crate) use self::tally::Use;
pub use self::verify::{AuditKey, Scope, Verdict, verify};
use crate::Error;
use crate::clock::{Now, uptime};
use crate::control::Caller;
use crate::origin::Origin;

/// How often the tallies are collected, and a failed write is tried again.
const ROUND: Duration = Duration::from_millis(250);

/// A writer that has been silent for this long counts as failed.
const STALLED: Duration = Duration::from_secs(5);

pub(crate) struct Audit {
    shared: Arc<Shared>,
    messages: mpsc::Sender<Message>,
    writer: Mutex<Option<JoinHandle<()>>>,
}

struct Shared {
    settings: AuditSettings,
    tallies: Tallies,
    copier: Option<Copier>,
    failing: AtomicBool,
    /// Why nothing may be written for now.
    suspension: Mutex<Option<&'static str>>,
    /// The [`uptime`] of the writer's last round.
    heartbeat: AtomicU64,
    /// The last record that is on disk.
    head: Mutex<Anchor>,
}

/// What becomes of an entry that cannot be written at once.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Failing {
    /// It announces an act, which then does not happen.
    Drop,
    /// It tells of what has happened.
    Keep,
}

/// It is told whether the write succeeded.
type Waiter = Box<dyn FnOnce(bool) + Send>;

enum Message {
    Record(Vec<Entry>, Failing, Option<Waiter>),
    Close(Waiter),
}

impl Audit {
    /// Goes on from the node's last record, or from `anchor` if the files lack that.
    pub fn open(
        settings: AuditSettings,
        key: &[u8],
        anchor: Option<Anchor>,
    ) -> Result<Self, Error> {
        let (files, chain) = Files::open(&settings, key, anchor)?;
        let is_resumed = files.is_resumed;
        let audit = Self::start(settings, chain, files)?;
        if is_resumed {
            audit.note(Entry::new(RESUMED, None, json!({})));
        }
        Ok(audit)
    }

    fn start(
        settings: AuditSettings,
        chain: Chain,
        sink: impl Sink + Send + 'static,
    ) -> Result<Self, Error> {
        let shared = Arc::new(Shared {
            tallies: Tallies::new(settings.per_request),
            copier: settings.copy_to.clone().map(Copier::start).transpose()?,
            settings,
            failing: false.into(),
            suspension: None.into(),
            heartbeat: uptime().into(),
            head: chain.head.clone().into(),
        });
        let ((messages, inbox), writer) = (mpsc::channel(), shared.clone());
        let writer = crate::spawn("audit", move || writer.write(chain, sink, &inbox))?;
        Ok(Self { shared, messages, writer: Some(writer).into() })
    }

    pub fn node(&self) -> &str {
        &self.shared.settings.node
    }

    pub fn head(&self) -> Anchor {
        self.shared.head.lock().clone()
    }

    /// With a reason, every write fails from now on. With none, they are tried again.
    pub fn suspend(&self, why: Option<&'static str>) {
        let before = std::mem::replace(&mut *self.shared.suspension.lock(), why);
        if let Some(why) = why.filter(|_| before != why) {
            tracing::error!("{why}");
            self.shared.failing.store(true, Relaxed);
        }
    }

    /// How many records were given up for good.
    pub fn lost(&self) -> u64 {
        self.shared.tallies.lost.load(Relaxed)
    }

    /// How many records are missing from the copy.
    pub fn uncopied(&self) -> u64 {
        self.shared.copier.as_ref().map_or(0, Copier::missed)
    }

    pub fn is_writing(&self, uptime: u64) -> bool {
        let silence = uptime.saturating_sub(self.shared.heartbeat.load(Relaxed));
        !self.shared.failing.load(Relaxed) && silence < STALLED.as_millis() as u64
    }

    /// Whether work may be done.
    pub fn check(&self, uptime: u64) -> Result<(), Refusal> {
        match self.shared.settings.danger_continue || self.is_writing(uptime) {
            true => Ok(()),
            false => Err(match *self.shared.suspension.lock() {
                Some(why) => Refusal::new(Code::Unavailable, why),
                None => unwritable(),
            }),
        }
    }

    /// Whether this thread's tally can take another use of the caller's.
    pub fn check_room(&self, caller: &Caller) -> Result<(), Refusal> {
        match self.shared.settings.danger_continue || self.shared.tallies.has_room(caller) {
            true => Ok(()),
            false => Err(Refusal::new(Code::Busy, "busy: the audit log is behind")),
        }
    }

    pub fn used<'a>(&self, caller: &Caller, now: Now, uses: impl Iterator<Item = Use<'a>>) {
        self.shared.tallies.used(caller, now, uses, self.shared.settings.danger_continue);
    }

    pub fn refused(
        &self,
        (caller, origin): (Option<&Caller>, Origin),
        request: &'static str,
        refusal: &Refusal,
    ) {
        self.shared.tallies.refused(caller, origin, request, refusal);
    }

    /// Queues an entry, and does not wait for it.
    pub fn note(&self, entry: Entry) {
        let _ = self.messages.send(Message::Record(vec![entry], Failing::Keep, None));
    }

    /// Returns once an entry is on disk.
    pub fn record(&self, entry: Entry, failing: Failing) -> Result<(), Refusal> {
        let goes_on = self.shared.settings.danger_continue;
        if goes_on && !self.is_writing(uptime()) {
            self.shared.tallies.lost.fetch_add(1, Relaxed);
            return Ok(());
        }
        let (tell, told) = mpsc::sync_channel(1);
        let failing = if goes_on { Failing::Keep } else { failing };
        let waiter: Waiter = Box::new(move |done| _ = tell.send(done));
        let _ = self.messages.send(Message::Record(vec![entry], failing, Some(waiter)));
        if told.recv_timeout(STALLED) == Ok(true) || goes_on { Ok(()) } else { Err(unwritable()) }
    }

    /// Returns once entries are on disk, without blocking. No setting lets it go on without that.
    pub async fn record_evidence(&self, entries: Vec<Entry>) -> Result<(), Refusal> {
        let (tell, told) = tokio::sync::oneshot::channel();
        if self.is_writing(uptime()) {
            let waiter: Waiter = Box::new(move |done| _ = tell.send(done));
            let _ = self.messages.send(Message::Record(entries, Failing::Keep, Some(waiter)));
            if matches!(tokio::time::timeout(STALLED, told).await, Ok(Ok(true))) {
                return Ok(());
            }
        }
        Err(unwritable())
    }

    /// Writes all that is left, unless the disk hangs.
    pub fn close(&self) {
        let (Some(writer), (tell, told)) = (self.writer.lock().take(), mpsc::sync_channel(1))
        else {
            return;
        };
        let _ = self.messages.send(Message::Close(Box::new(move |done| _ = tell.send(done))));
        let outcome = told.recv_timeout(STALLED);
        if outcome != Ok(true) {
            tracing::error!("the last records of the audit log could not be written");
        }
        if outcome != Err(RecvTimeoutError::Timeout) {
            let _ = writer.join();
        }
        self.shared.copier.iter().for_each(Copier::drain);
    }
}

impl Shared {
    fn write(&self, mut chain: Chain, mut sink: impl Sink, inbox: &mpsc::Receiver<Message>) {
        let (mut due, mut collected, mut lost, mut closing) = (Vec::new(), uptime(), 0, false);
        while !closing {
            let first = inbox.recv_timeout(ROUND);
            closing = matches!(first, Err(RecvTimeoutError::Disconnected));
            let (mut waiting, was_failing) = (Vec::new(), self.failing.load(Relaxed));
            for message in first.into_iter().chain(inbox.try_iter()) {
                match message {
                    Message::Record(entries, failing, tell) => {
                        due.extend(entries.into_iter().map(|entry| (entry, failing)));
                        waiting.extend(tell);
                    }
                    Message::Close(tell) => {
                        closing = true;
                        waiting.push(tell);
                    }
                }
            }
            // While writes fail, the tallies keep their counts, within their own bounds.
            if closing || !was_failing && uptime() - collected >= ROUND.as_millis() as u64 / 2 {
                let mut entries = self.tallies.collect(closing);
                let newly_lost = self.tallies.lost.load(Relaxed) - lost;
                if newly_lost > 0 {
                    entries.push(Entry::new("audit.lost", None, json!({"records": newly_lost})));
                }
                due.splice(..0, entries.into_iter().map(|entry| (entry, Failing::Keep)));
                (collected, lost) = (uptime(), lost + newly_lost);
            }

            let (lines, head) = chain.lines(due.iter().map(|(entry, _)| entry));
            let suspension = *self.suspension.lock();
            let written = match suspension {
                Some(why) => Err(std::io::Error::other(why)),
                None if due.is_empty() => Ok(()),
                None => sink.append(chain.head.seq + 1, &lines),
            };
            match &written {
                Ok(()) => {
                    if !due.is_empty() {
                        chain.unsigned = Default::default();
                        self.copier.as_ref().inspect(|it| it.copy(lines, due.len() as u64));
                    }
                    (*self.head.lock(), chain.head, due) = (head.clone(), head, Vec::new());
                    if was_failing {
                        tracing::info!("the audit log is written again");
                    }
                }
                Err(why) => {
                    due.retain(|(_, failing)| *failing == Failing::Keep);
                    if !was_failing {
                        tracing::error!("the audit log cannot be written: {why}");
                        let details = json!({"reason": why.to_string()});
                        due.push((Entry::new("audit.failed", None, details), Failing::Keep));
                    }
                }
            }
            self.failing.store(written.is_err(), Relaxed);
            self.heartbeat.store(uptime(), Relaxed);
            waiting.into_iter().for_each(|tell| tell(written.is_ok()));
        }
    }
}

fn unwritable() -> Refusal {
    Refusal::new(Code::Unavailable, "the audit log cannot be written")
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;

    /// A disk that hangs while the test holds its lock.
    impl Sink for Arc<Mutex<Vec<u8>>> {
        fn append(&mut self, _: u64, lines: &[u8]) -> std::io::Result<()> {
            self.lock().extend(lines);
            Ok(())
        }
    }

    #[test]
    fn a_disk_that_hangs_is_a_refusal_and_nobody_hangs_with_it() {
        let settings = AuditSettings {
            folder: Default::default(),
            node: "node".into(),
            per_request: false,
            danger_continue: false,
            file_size: u64::MAX,
            copy_to: None,
        };
        let disk = Arc::new(Mutex::new(Vec::new()));
        let audit = Audit::start(settings, Chain::new(b"key", "node"), disk.clone()).unwrap();
        let record = |event| audit.record(Entry::new(event, None, json!({})), Failing::Keep);
        record("before").unwrap();

        let (hanging, start) = (disk.lock(), Instant::now());
        assert_eq!(record("during"), Err(unwritable()));
        assert!(start.elapsed() < 2 * STALLED);
        assert_eq!(audit.check(uptime() + 1), Err(unwritable()));
        drop(hanging);
        record("after").unwrap();
        audit.check(uptime()).unwrap();
        assert_eq!(disk.lock().iter().filter(|byte| **byte == b'\n').count(), 3);
    }
}
