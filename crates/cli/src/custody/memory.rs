//! Remembers a custodian's last answer.
//!
//! A store whose key no longer fits asks for it in every transaction. Without this, a node would
//! flood its custodian, lock a token with a wrong PIN, and hold the database's locks during a hang.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use warpseal_store::MasterKey;

/// The time between two questions, while no file has changed.
const PAUSE: Duration = Duration::from_secs(5);

/// How long a caller waits for a newer answer, before it takes the one that there is.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Memory {
    state: Mutex<State>,
    answered: Condvar,
}

pub struct Answer {
    pub key: anyhow::Result<MasterKey>,
    /// Whether asking again is of no use until a file changes.
    pub is_final: bool,
}

#[derive(Default)]
struct State {
    last: Option<(Answer, Instant)>,
    /// Of the files, when the last question began.
    stamps: Vec<Option<Stamp>>,
    is_asking: bool,
}

/// A file's inode, length, and the time of its last change.
type Stamp = (u64, u64, i64, i64);

impl Memory {
    /// Only the first call waits for `ask` to end. `files` are what the answer depends on.
    pub fn key<'a>(
        self: &Arc<Self>,
        files: impl IntoIterator<Item = &'a Path>,
        ask: impl FnOnce() -> Answer + Send + 'static,
    ) -> Result<MasterKey, String> {
        let (stamps, mut state) = (Vec::from_iter(files.into_iter().map(stamp)), self.state.lock());
        let is_old = |(answer, at): &(Answer, Instant)| !answer.is_final && at.elapsed() > PAUSE;
        match &state.last {
            None => (state.last, state.stamps) = (Some((ask(), Instant::now())), stamps),
            Some(last) if !state.is_asking && (is_old(last) || state.stamps != stamps) => {
                let this = self.clone();
                let asking = std::thread::Builder::new().spawn(move || this.note(ask()));
                asking.map_err(|why| format!("cannot start a thread: {why}"))?;
                (state.is_asking, state.stamps) = (true, stamps);
                self.answered.wait_while_for(&mut state, |state| state.is_asking, PATIENCE);
            }
            Some(_) => {}
        }
        let (answer, _) = state.last.as_ref().expect("the first call has set it");
        answer.key.as_ref().cloned().map_err(|why| format!("{why:#}"))
    }

    fn note(&self, answer: Answer) {
        let mut state = self.state.lock();
        (state.last, state.is_asking) = (Some((answer, Instant::now())), false);
        self.answered.notify_all();
    }
}

fn stamp(path: &Path) -> Option<Stamp> {
    path.metadata().ok().map(|it| (it.ino(), it.len(), it.ctime(), it.ctime_nsec()))
}
