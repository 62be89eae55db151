//! How far a key or a tenant may be used, in a form that can be merged with another copy's.
//!
//! Each setting carries the time of its last change, and the later one holds. So backups and logs
//! give the same result in any order.

use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// How many of a key's trimmed versions are remembered by their fingerprints.
pub(crate) const MOST_FINGERPRINTS: usize = 64;

/// A setting, and when it was changed. The greater of two is the later. If their times are equal, as
/// in all rows of schema 1, it is the stricter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Stamped<T> {
    /// Microseconds since 1970, or 0 if it was never changed.
    pub at: u64,
    pub value: T,
}

/// What has been taken from a key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyStanding {
    /// The key's random id, which a later key of the same name does not have.
    pub(crate) id: String,
    pub(crate) deleted: Stamped<bool>,
    pub(crate) disabled: Stamped<bool>,
    pub(crate) min_version: Stamped<u32>,
    pub(crate) min_signing_version: Stamped<u32>,
    /// The second for which its deletion is scheduled, or 0.
    #[serde(default, skip_serializing_if = "Stamped::is_unset")]
    pub(crate) deletion: Stamped<u64>,
    /// The versions below this one were trimmed.
    pub(crate) oldest: u32,
    /// The fingerprints of the last of those, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) trimmed: Vec<String>,
}

/// What has been taken from a tenant. A deleted one counts as disabled too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TenantStanding {
    /// The tenant's random id, or nothing if it dates from schema 1.
    pub(crate) id: String,
    pub(crate) deleted: bool,
    pub(crate) disabled: Stamped<bool>,
}

/// The present time, but after `previous` even if the clock has gone back.
pub fn stamp_after(previous: u64) -> u64 {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    (now.as_micros() as u64).max(previous.saturating_add(1))
}

/// The stamp of a setting that was `old` since `at`, and is now `new`.
pub(crate) fn restamped<T: PartialEq>(at: u64, old: T, new: T) -> u64 {
    if old == new { at } else { stamp_after(at) }
}

impl<T: Copy + Ord> Stamped<T> {
    /// A change to `value`, made now.
    pub fn changed_to(self, value: T) -> Self {
        Self { at: stamp_after(self.at), value }
    }

    /// The later of the two, unless that would allow more than this one does.
    pub fn tightened(self, other: Self) -> Self {
        if other.value >= self.value { self.max(other) } else { self }
    }
}

impl Stamped<u64> {
    fn is_unset(&self) -> bool {
        *self == Self::default()
    }
}

impl KeyStanding {
    /// Of a key that was deleted under schema 1, which left its name but not its id.
    pub(crate) fn of_unknown_key(deleted: Stamped<bool>) -> Self {
        let (id, oldest, trimmed) = ("unknown".into(), 1, Vec::new());
        let (disabled, min_version, min_signing_version, deletion) = Default::default();
        Self { id, deleted, disabled, min_version, min_signing_version, deletion, oldest, trimmed }
    }

    /// Of each setting, the later.
    pub(crate) fn merged(&self, other: &Self) -> Self {
        let most_trimmed = std::cmp::max_by_key(other, self, |it| (it.oldest, it.trimmed.len()));
        Self {
            id: self.id.clone(),
            deleted: self.deleted.max(other.deleted),
            disabled: self.disabled.max(other.disabled),
            min_version: self.min_version.max(other.min_version),
            min_signing_version: self.min_signing_version.max(other.min_signing_version),
            deletion: self.deletion.max(other.deletion),
            oldest: most_trimmed.oldest,
            trimmed: most_trimmed.trimmed.clone(),
        }
    }

    /// As [`merged`](Self::merged), but nothing is allowed that this one forbids. A deletion
    /// that was cancelled later is cancelled here too: that allows no use, and saves the key.
    pub(crate) fn tightened(&self, other: &Self) -> Self {
        Self {
            disabled: self.disabled.tightened(other.disabled),
            min_version: self.min_version.tightened(other.min_version),
            min_signing_version: self.min_signing_version.tightened(other.min_signing_version),
            ..self.merged(other)
        }
    }

    /// Only what it says of the versions below `version`.
    pub(crate) fn below(mut self, version: u32) -> Self {
        let surplus = self.oldest.saturating_sub(version) as usize;
        self.trimmed.truncate(self.trimmed.len().saturating_sub(surplus));
        for number in
            [&mut self.oldest, &mut self.min_version.value, &mut self.min_signing_version.value]
        {
            *number = version.min(*number);
        }
        self
    }

    /// The fingerprint of a trimmed version, if it is remembered.
    pub(crate) fn fingerprint(&self, version: u32) -> Option<&str> {
        let age = self.oldest.checked_sub(version)? as usize;
        self.trimmed.get(self.trimmed.len().checked_sub(age)?).map(String::as_str)
    }
}

impl TenantStanding {
    pub(crate) fn merged(&self, other: &Self) -> Self {
        let (deleted, disabled) = (self.deleted | other.deleted, self.disabled.max(other.disabled));
        Self { id: self.id.clone(), deleted, disabled }
    }
}

/// Since 1970.
pub(crate) fn seconds_now() -> u64 {
    stamp_after(0) / 1_000_000
}
