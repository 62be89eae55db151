//! A node's hold on its store: who may call, the keys that are loaded, and administration.
//!
//! All tenants and tokens are in memory, and keys from their first use. A thread follows the store's
//! changes, so that serving a request never asks the database.

mod admin;
mod aliases;
mod allowance;
mod directory;
mod folder;
mod following;
mod hold;
mod keys;
mod logins;
mod open_keys;
mod progress;
mod quota;
mod roles;
mod rollback;
mod secrets;
mod space;
mod tenure;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use serde_json::json;
use warpseal_store::Store;
use warpseal_wire::{Code, Refusal};

pub(crate) use self::admin::{Chore, authorize, chore, name_of};
pub use self::admin::{FIRST_TENANT, issue_first_token};
pub(crate) use self::aliases::unknown as unknown_alias;
pub(crate) use self::allowance::Allowance;
pub use self::directory::Caller;
pub(crate) use self::directory::Directory;
use self::hold::Tenure;
pub(crate) use self::keys::{Found, KeyState, Miss, unknown as unknown_key};
pub(crate) use self::logins::{Proof, denied};
use self::open_keys::OpenKeys;
pub(crate) use self::open_keys::OpenSet;
use self::progress::Following;
pub(crate) use self::quota::units;
use self::roles::Roles;
pub(crate) use self::roles::{Queue, Role};
pub use self::rollback::Loss;
pub use self::secrets::TOKEN_PREFIX;
pub(crate) use self::secrets::{TOKEN_LETTERS, token_record};
use crate::Error;
use crate::audit::{Audit, AuditSettings, BookmarkFile, Entry, Failing};
use crate::clock::{self, Now};

/// How often the store is asked for changes. A revocation must arrive within a second.
const FOLLOWING: Duration = Duration::from_millis(200);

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
    /// How long it waits for another process to give up its name. That of a crashed node is free at
    /// once, or a few seconds later if its whole host went.
    pub patience: Duration,
    /// How many bytes must be free on its disks for a key to be added, if not the usual amount.
    pub reserve_bytes: Option<u64>,
    /// The size of the store from which no key is added.
    pub max_bytes: Option<u64>,
    /// After how many encryptions with random nonces a symmetric key is rotated. It can only be lowered.
    pub rotate_after: u64,
    /// How many tokens a role may have.
    pub logins_per_role: usize,
    /// How often expired tokens and secret ids are cleared away.
    pub clearing_time: Duration,
    /// Whether it rotates and deletes the keys that are due.
    pub keeps_agenda: bool,
    /// The command that mends a rollback of its store, for messages.
    pub replay_command: String,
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
    pub roles: Roles,
    pub open_keys: OpenKeys,
    /// How often a key that was due could not be rotated or deleted.
    pub late_rotations: AtomicU64,
    pub audit: Option<Audit>,
    settings: ControlSettings,
    following: Mutex<Following>,
    /// The uptime at which the last look at the store that succeeded began.
    seen: AtomicU64,
    reachable: AtomicBool,
    tenure: Option<Mutex<Tenure>>,
    store_id: String,
    bookmark_file: Option<BookmarkFile>,
    /// Why the node does not serve, after a rollback of its store.
    halt: RwLock<Option<String>>,
    /// Whether `halt` has a reason, for requests to read without a lock.
    is_halted: AtomicBool,
    /// Whether the last new key was refused for lack of room.
    is_short_of_space: AtomicBool,
}

impl Default for ControlSettings {
    fn default() -> Self {
        Self {
            offline_time: Duration::from_secs(300),
            cached_keys: 200_000,
            share_per_token: false,
            audit: None,
            reserve_bytes: None,
            max_bytes: None,
            rotate_after: warpseal_core::symmetric::MOST_ENCRYPTIONS / 2,
            logins_per_role: 20_000,
            clearing_time: Duration::from_secs(10),
            keeps_agenda: true,
            patience: Duration::from_secs(6),
            replay_command: "warpseal audit replay".into(),
        }
    }
}

impl Control {
    /// Reads the tenants and tokens, opens the audit log, and follows the store from then on. It fails
    /// if the store lacks a change that the mark beside the log names.
    pub fn start(store: Store, settings: ControlSettings) -> Result<Self, Error> {
        let mut control = Self::open(store, settings)?;
        let state = &control.state;
        if let Some(file) = &state.bookmark_file {
            let mend =
                |Error(why)| Error(format!("{why}; run `{}`", state.settings.replay_command));
            file.read().map_err(|why| mend(folder::unreadable(file, &why)))?;
        }
        state.look(&mut state.following.lock())?;
        state.check_rows();
        state.report_rollback().map_or(Ok(()), |report| Err(Error(report)))?;
        control.every("follow", FOLLOWING, |state| {
            let _ = state.catch_up(clock::elapsed());
            state.report_rollback().inspect(|report| tracing::error!("{report}"));
            state.directory.evict(state.settings.cached_keys);
        })?;
        control.every("tenure", FOLLOWING, State::keep_tenure)?;
        control.every("clear", control.state.settings.clearing_time, State::clear_away)?;
        if control.state.settings.keeps_agenda {
            control.every("agenda", admin::AGENDA, State::keep_agenda)?;
        }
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
            self.state
                .audit
                .iter()
                .for_each(|it| it.refused((Some(&caller), caller.origin), name, refusal));
        })
    }

    /// Seals the store under another master key. Returns the number of its rows.
    pub fn rotate_master_key(&self, master: &warpseal_store::MasterKey) -> Result<u64, Refusal> {
        self.state.audited(None, "master_key.rotate", json!({}), || {
            let rows = self.state.store.rotate_master_key(master)?;
            Ok((rows, json!({"rows": rows})))
        })
    }

    /// Whether the store has issued this token.
    pub fn has_token(&self, secret: &str) -> bool {
        matches!(self.state.directory.find(secret.as_bytes(), None, None.into()), Ok(Some(_)))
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

    /// Opens the audit log, and reads nothing else yet.
    fn open(store: Store, settings: ControlSettings) -> Result<Self, Error> {
        let (store_id, mut audit, mut tenure, mut bookmark_file) = (store.id(), None, None, None);
        let patience = settings.patience;
        if let Some(settings) = settings.audit.clone() {
            let file = bookmark_file.insert(BookmarkFile::new(&settings.folder, &store_id));
            folder::check_folder(file, &store, &settings.folder)?;
            let anchor =
                tenure.insert(Tenure::take(&store, &settings.node, patience)?).anchor.clone();
            audit = Some(Audit::open(settings, store.danger_audit_key(), anchor)?);
        }
        let state = Arc::new(State {
            store,
            directory: Directory::new(settings.share_per_token),
            roles: Roles::default(),
            open_keys: OpenKeys::default(),
            late_rotations: 0.into(),
            audit,
            settings,
            following: Following::new().into(),
            seen: 0.into(),
            reachable: true.into(),
            tenure: tenure.map(Mutex::new),
            store_id,
            bookmark_file,
            halt: None.into(),
            is_halted: false.into(),
            is_short_of_space: false.into(),
        });
        Ok(Self { state, threads: Vec::new() })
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
        let is_following = !threads.is_empty();
        threads.into_iter().for_each(|thread| _ = thread.join());
        // So that the mark has the last change.
        if is_following && self.state.is_reachable() {
            let _ = self.state.catch_up(clock::elapsed());
        }
        self.state.audit.iter().for_each(Audit::close);
        self.state.anchor();
    }
}

impl State {
    /// Whether the node may work at all.
    pub fn check(&self, now: Now) -> Result<(), Refusal> {
        self.check_not_halted()?;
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

    fn note(&self, event: &'static str, details: serde_json::Value) {
        if let Some(audit) = &self.audit {
            audit.note(Entry::new(event, None, details));
        }
    }
}
