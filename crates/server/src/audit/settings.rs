//! The log's settings, and the words that its writer and its checker share.

use std::path::PathBuf;

/// After a node's name, this names the log of the commands that are run on its store directly.
pub(super) const LOCAL_SUFFIX: &str = "-local";

/// The first event of a process that goes on from the store's anchor, since its files lack that record.
pub(super) const RESUMED: &str = "audit.resumed";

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
}
