//! Refusing new keys while the disks still have room for signing, revocations and a backup.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use warpseal_store::{Disk, Footprint};
use warpseal_wire::{Code, Refusal};

use super::State;

/// What is kept free for the audit log and for revocations, but at most a quarter of a disk.
const RESERVE: u64 = 256 << 20;

/// A backup is in Base64 and JSON, and so up to this many times as large as its store.
const BACKUP_FACTOR: u64 = 2;

impl State {
    /// Fails if logins and renewals, each of which is recorded, would use up the audit log's reserve.
    pub(super) fn check_space_for_logins(&self) -> Result<(), Refusal> {
        let why = "the audit folder's disk is full but for the room that store.reserve_bytes keeps \
                   for signing, revocations and a backup, so nobody logs in or renews";
        if self.is_audit_short() { Err(Refusal::new(Code::Unavailable, why)) } else { Ok(()) }
    }

    fn is_audit_short(&self) -> bool {
        self.settings.audit.as_ref().is_some_and(|audit| self.is_short(&audit.folder, 0))
    }

    fn is_short(&self, path: &Path, for_backup: u64) -> bool {
        Disk::of(path).is_some_and(|Disk { size, free }| {
            free < self.settings.reserve_bytes.unwrap_or(RESERVE.min(size / 4) + for_backup)
        })
    }

    /// Fails unless the store may grow. The messages never vary, so the audit log sums a flood of them.
    pub(super) fn check_space(&self) -> Result<(), Refusal> {
        let Footprint { bytes, path } = self.store.footprint()?;
        let why = if self.settings.max_bytes.is_some_and(|most| bytes >= most) {
            Some("the store has reached store.max_bytes, so no key is added")
        } else if path.is_some_and(|path| self.is_short(&path, BACKUP_FACTOR * bytes)) {
            Some(
                "the store's disk is full but for the room that store.reserve_bytes keeps for \
                 signing, revocations and a backup, so no key is added",
            )
        } else if self.is_audit_short() {
            Some(
                "the audit folder's disk is full but for the room that store.reserve_bytes keeps \
                 for signing, revocations and a backup, so no key is added",
            )
        } else {
            None
        };
        let was_short = self.is_short_of_space.swap(why.is_some(), Relaxed);
        let Some(why) = why else { return Ok(()) };
        if !was_short {
            tracing::warn!("{why}");
        }
        Err(Refusal::new(Code::Unavailable, why))
    }
}
