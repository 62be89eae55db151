//! The log's settings, and the words that its writer and its checker share.

use std::path::PathBuf;

/// After a node's name, this names the log of the commands that are run on its store directly.
pub(super) const LOCAL_SUFFIX: &str = "-local";

/// The first event of a process that goes on from the store's anchor, since its files lack that record.
pub(super) const RESUMED: &str = "audit.resumed";

/// The event that ties signatures to their caller.
pub(crate) const SIGNED: &str = "signed";

/// How a node keeps its audit log.
#[derive(Clone, Debug)]
pub struct AuditSettings {
    /// The folder of its files.
    pub folder: PathBuf,
    /// The name of its chain, which no other node of the store may have.
    pub node: String,
    /// Whether each request that uses a key gets a record, rather than each second.
    pub per_request: bool,
    /// Whether work goes on, unrecorded, while the log cannot be written.
    pub danger_continue: bool,
    /// The size in bytes from which a new file is begun.
    pub file_size: u64,
    /// Where else each record goes, once it is on disk.
    pub copy_to: Option<CopyTo>,
}

/// A second place for the records of a log.
#[derive(Clone, Debug, PartialEq)]
pub enum CopyTo {
    /// Standard output.
    Stdout,
    /// The syslog daemon whose datagram socket has this path.
    Syslog(PathBuf),
}
