//! A node's hold on its store: who may call, the keys that are loaded, and administration.
//!
//! All tenants and tokens are in memory, and keys from their first use. A thread follows the store's
//! changes, so that serving a request never asks the database.

mod admin;
mod directory;
mod keys;
mod quota;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use warpseal_store::{Anchor, Cursor, Store};
use warpseal_wire::{Code, Refusal};

pub use self::admin::{FIRST_TENANT, issue_first_token};
pub(crate) use self::admin::{Lane, authorize, lane, name_of};
pub use self::directory::Caller;
pub(crate) use self::directory::{Directory, TOKEN_LETTERS, TOKEN_PREFIX, token_record};
pub(crate) use self::keys::{Found, Miss};
pub(crate) use self::quota::units;
use crate::Error;
use crate::audit::{Audit, AuditSettings, Entry, Failing};
use crate::clock::{self, Now};

/// How often the store is asked for changes. A revocation must arrive within a second.
const FOLLOWING: Duration = Duration::from_millis(200);

/// How often the store is told how far the audit log has come.
const ANCHORING: Duration = Duration::from_secs(10);

/// How a node uses its store.
#[derive(Clone, Debug)]
pub struct ControlSettings {
    /// How long it goes on with what it has loaded, once the store cannot be read.
    pub offline_time: Duration,
    /// How many keys it keeps loaded.
    pub cached_keys: usize,
    /// Whether each token has a fair share of the engine to itself, rather than each tenant.
    pub share_per_token: bool,
    /// Its audit log, if it keeps one.
    pub audit: Option<AuditSettings>,
}

/// A node's hold on its store. Dropping it finishes the audit log.
pub struct Control {
    pub(crate) state: Arc<State>,
    /// Each thread ends when its channel is dropped.
    threads: Vec<(mpsc::Sender<()>, JoinHandle<()>)>,
}

pub(crate) struct State {
    pub store: Store,
    pub directory: Directory,
    pub audit: Option<Audit>,
    settings: ControlSettings,
    following: Mutex<Following>,
    /// The uptime at which the last look at the store that succeeded began.
    seen: AtomicU64,
    reachable: AtomicBool,
    anchored: Mutex<Option<Anchor>>,
}

struct Following {
    cursor: Cursor,
    /// When the last look began, and how it ended.
    last: (Duration, Result<(), warpseal_store::Error>),
}

impl Default for ControlSettings {
    fn default() -> Self {
        Self {
            offline_time: Duration::from_secs(300),
            cached_keys: 200_000,
            share_per_token: false,
            audit: None,
        }
    }
}

impl Control {
    /// Reads the tenants and tokens, opens the audit log, and follows the store from then on.
    pub fn start(store: Store, settings: ControlSettings) -> Result<Self, Error> {
        let (mut audit, mut anchored) = (None, None);
        if let Some(settings) = settings.audit.clone() {
            anchored = store.read(|it| it.anchor(&settings.node))?;
            audit = Some(Audit::open(settings, store.danger_audit_key(), anchored.clone())?);
        }
        let state = Arc::new(State {
            store,
            directory: Directory::new(settings.share_per_token),
            audit,
            settings,
            following: Following { cursor: Cursor::default(), last: (Duration::ZERO, Ok(())) }
                .into(),
            seen: 0.into(),
            reachable: true.into(),
            anchored: anchored.into(),
        });
        let mut control = Self { state, threads: Vec::new() };
        control.state.look(&mut control.state.following.lock())?;
        control.every("follow", FOLLOWING, |state| {
            let _ = state.catch_up(clock::elapsed());
            state.directory.evict(state.settings.cached_keys);
        })?;
        control.every("anchor", ANCHORING, State::anchor)?;
        Ok(control)
    }

    /// Does an act for whoever holds the master key, as an operator with every right in `tenant`.
    pub fn administer(
        &self,
        tenant: &str,
        act: warpseal_wire::admin::Act,
    ) -> Result<warpseal_wire::admin::Answer, Refusal> {
        let (caller, name) = (self.state.directory.local_caller(tenant)?, name_of(&act));
        self.state.administer(&caller, act).inspect_err(|refusal| {
            self.state.audit.iter().for_each(|it| it.refused((Some(&caller), None), name, refusal));
        })
    }

    /// Seals the store under another master key. Returns the number of its rows.
    pub fn rotate_master_key(&self, master: &warpseal_store::MasterKey) -> Result<u64, Refusal> {
        self.state.audited(None, "master_key.rotate", json!({}), || {
            let rows = self.state.store.rotate_master_key(master)?;
            Ok((rows, json!({"rows": rows})))
        })
    }

    /// The key that checks, and could forge, the store's audit logs.
    pub fn danger_audit_key(&self) -> Result<&[u8], Refusal> {
        let key = self.state.store.danger_audit_key();
        self.state.audited(None, "audit.key", json!({}), || Ok((key, json!({}))))
    }

    /// Records an event of the node's own, and waits until it is on disk or cannot be.
    pub fn record(&self, event: &'static str, details: serde_json::Value) -> Result<(), Refusal> {
        let record = |audit: &Audit| audit.record(Entry::new(event, None, details), Failing::Keep);
        self.state.audit.as_ref().map_or(Ok(()), record)
    }

    /// Tells the store now how far the audit log has come. It blocks on the database, and so must
    /// not be called within an asynchronous runtime.
    pub fn anchor(&self) {
        self.state.anchor();
    }

    fn every(&mut self, name: &str, period: Duration, work: fn(&State)) -> Result<(), Error> {
        let (state, (stop, stopped)) = (self.state.clone(), mpsc::channel());
        let thread = crate::spawn(name, move || {
            while stopped.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
                work(&state);
            }
        })?;
        self.threads.push((stop, thread));
        Ok(())
    }
}

impl Drop for Control {
    fn drop(&mut self) {
        let threads: Vec<_> = self.threads.drain(..).map(|(_, thread)| thread).collect();
        threads.into_iter().for_each(|thread| _ = thread.join());
        self.state.audit.iter().for_each(Audit::close);
        self.state.anchor();
    }
}

impl State {
    /// Whether the node may work at all.
    pub fn check(&self, now: Now) -> Result<(), Refusal> {
        if self.age(now) > self.settings.offline_time {
            let time = humantime::format_duration(self.settings.offline_time);
            let why = format!("the store has been unavailable for more than {time}");
            return Err(Refusal::new(Code::Unavailable, why));
        }
        self.audit.as_ref().map_or(Ok(()), |audit| audit.check(now.uptime()))
    }

    /// How old the node's knowledge of the store is.
    pub fn age(&self, now: Now) -> Duration {
        Duration::from_millis(now.uptime().saturating_sub(self.seen.load(Relaxed)))
    }

    pub fn is_reachable(&self) -> bool {
        self.reachable.load(Relaxed)
    }

    /// Whether every change up to that moment is known.
    pub fn has_seen(&self, moment: Duration) -> bool {
        self.seen.load(Relaxed) > moment.as_millis() as u64
    }

    /// Takes in every change that was committed before `moment`. Callers that wait share one look.
    pub fn catch_up(&self, moment: Duration) -> Result<(), warpseal_store::Error> {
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

    fn look(&self, following: &mut Following) -> Result<(), warpseal_store::Error> {
        let began = clock::uptime();
        let news = self.store.read(|it| it.news(&following.cursor))?;
        if news.rolled_back {
            tracing::error!(
                "the store was rolled back: revoked tokens and deleted keys may be back"
            );
            self.note("store.rolled_back", json!({}));
        }
        following.cursor = news.cursor.clone();
        for fault in self.directory.apply(news) {
            tracing::error!("{fault}, and is refused");
            self.note("store.altered", json!({"reason": fault.to_string()}));
        }
        self.seen.store(began, Relaxed);
        Ok(())
    }

    fn note(&self, event: &'static str, details: serde_json::Value) {
        if let Some(audit) = &self.audit {
            audit.note(Entry::new(event, None, details));
        }
    }

    fn anchor(&self) {
        let Some(audit) = self.audit.as_ref().filter(|_| self.is_reachable()) else { return };
        let (head, mut anchored) = (audit.head(), self.anchored.lock());
        if head.seq > anchored.as_ref().map_or(0, |anchor| anchor.seq) {
            match self.store.write(|it| it.put_anchor(audit.node(), &head)) {
                Ok(()) => *anchored = Some(head),
                Err(why) => tracing::warn!("the audit log's anchor stays behind: {why}"),
            }
        }
    }
}
