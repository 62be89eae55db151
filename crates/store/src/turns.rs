//! The turns of an SQLite store's writers, across processes.
//!
//! SQLite's own lock would do for transactions, but a commit goes on to checkpoint the log after it
//! has let that go. Before 3.51.3, a checkpoint that races another connection's write can lose what
//! was committed: the "WAL-reset bug". So a turn covers both.

use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;

use crate::Error;

const PAUSE: Duration = Duration::from_millis(1);

/// The turn lasts until the file is dropped. The lock is on the database's folder, since closing
/// any descriptor of the database itself would cancel SQLite's locks on it.
pub(crate) fn take(database: &Path) -> Result<File, Error> {
    let failed = |why| Error::Unavailable(format!("cannot lock {}: {why}", database.display()));
    let folder =
        database.canonicalize().and_then(|path| File::open(path.parent().unwrap_or(&path)));
    let (folder, start) = (folder.map_err(failed)?, Instant::now());
    loop {
        match flock(&folder, FlockOperation::NonBlockingLockExclusive) {
            Ok(()) => return Ok(folder),
            Err(Errno::WOULDBLOCK) if start.elapsed() < WAITING => std::thread::sleep(PAUSE),
            Err(Errno::WOULDBLOCK) => {
                return Err(Error::Unavailable("another process is still writing to it".into()));
            }
            Err(why) => return Err(failed(why.into())),
        }
    }
}

/// How long a writer waits for another process.
pub(crate) const WAITING: Duration = Duration::from_secs(8);
