//! The file beside the logs that says how far the store has come: `store-ID.mark`.
//!
//! It names no node, host or path, and all processes that use the folder share it. It is overwritten
//! in place, within one sector, so a full disk does not stop that and a crash does not tear it.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::FlockOperation::{NonBlockingLockExclusive, NonBlockingLockShared};
use serde::{Deserialize, Serialize};
use warpseal_store::Mark;

use super::files;
use super::files::BOOKMARK_EXTENSION;

const LENGTH: usize = 256;

/// How long to wait while another process writes it.
const PATIENCE: Duration = Duration::from_secs(5);

/// The last change that a node has seen. The logs beside it have every withdrawal up to that one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Bookmark {
    /// The store's id.
    pub store: String,
    #[serde(flatten)]
    pub change: Mark,
    /// The last withdrawal in the logs, whose record names the one before it in turn. The first one
    /// names, without a hash, the count from which the logs have them.
    pub withdrawal: Mark,
}

pub(crate) struct BookmarkFile(PathBuf);

impl BookmarkFile {
    pub fn new(folder: &Path, store: &str) -> Self {
        Self(folder.join(format!("store-{store}.{BOOKMARK_EXTENSION}")))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Whether the folder has the mark of another store, and none of this one.
    pub fn is_displaced(&self) -> bool {
        let files = self.0.parent().and_then(|folder| files::list(folder).ok()).unwrap_or_default();
        !files.contains(&self.0) && files.iter().any(|it| it.extension() == self.0.extension())
    }

    /// A damaged one is [`ErrorKind::InvalidData`].
    pub fn read(&self) -> io::Result<Option<Bookmark>> {
        match File::open(&self.0) {
            Ok(file) => parse(&files::lock(file, NonBlockingLockShared, PATIENCE)?),
            Err(why) if why.kind() == ErrorKind::NotFound => Ok(None),
            Err(why) => Err(why),
        }
    }

    /// Writes `new` durably, unless another process has gone further since `old` was read.
    pub fn advance(&self, old: Option<&Bookmark>, new: &Bookmark) -> io::Result<()> {
        let mut options = File::options();
        let file = options.read(true).write(true).create(true).mode(0o640).open(&self.0)?;
        let file = files::lock(file, NonBlockingLockExclusive, PATIENCE)?;
        let found = parse(&file).unwrap_or_default();
        if found.as_ref().is_some_and(|it| Some(it) != old && it.change.count >= new.change.count) {
            return Ok(());
        }
        let json = serde_json::to_string(new)?;
        file.write_all_at(format!("{json:0$}\n", LENGTH - 1).as_bytes(), 0)?;
        if found.is_some() {
            return file.sync_data();
        }
        file.set_len(LENGTH as u64).and_then(|()| file.sync_all())?;
        self.0.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())
    }
}

/// It is empty if the disk was full when it was made.
fn parse(file: &File) -> io::Result<Option<Bookmark>> {
    let mut bytes = Vec::new();
    file.take(2 * LENGTH as u64).read_to_end(&mut bytes)?;
    let damaged = |_| io::Error::new(ErrorKind::InvalidData, "it is damaged");
    (!bytes.is_empty()).then(|| serde_json::from_slice(&bytes).map_err(damaged)).transpose()
}
