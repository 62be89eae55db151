//! Whether a node's audit folder can be used with its store.

use std::path::Path;

use warpseal_store::Store;

use crate::Error;
use crate::audit::BookmarkFile;

/// Fails if the folder is another store's, so that nothing is written there.
pub(super) fn check_folder(file: &BookmarkFile, store: &Store, folder: &Path) -> Result<(), Error> {
    match file.is_displaced() && !store.is_new() {
        true => Err(Error(format!(
            "the audit log in {} is that of another store, and this one lacks its changes; put \
             that store back, or give this one another audit.dir",
            folder.display()
        ))),
        false => Ok(()),
    }
}

pub(super) fn unreadable(file: &BookmarkFile, why: &std::io::Error) -> Error {
    Error(format!("cannot read {}: {why}", file.path().display()))
}
