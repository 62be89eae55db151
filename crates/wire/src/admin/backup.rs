//! What is said of backups and of restoring them.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::check_name;
use crate::refusal::Refusal;

/// One line of a backup.
#[derive(Debug, Serialize, Deserialize)]
pub struct BackupPart {
    /// The line, without its end.
    pub part: String,
    /// What asks for the next one, unless this is the last.
    pub next: Option<String>,
}

/// How to restore. A key is named as `TENANT/NAME`, or as `NAME` if the backup has only one such.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
#[non_exhaustive]
pub struct RestoreOptions {
    /// Whether only to say what would change.
    pub dry_run: bool,
    /// If there are any, only these keys and those of `revive` are restored, with their tenants.
    pub only: Vec<String>,
    /// The keys to bring back although they were deleted.
    pub revive: Vec<String>,
}

/// Where a line stands in its backup, and what came of it.
#[derive(Debug, Serialize, Deserialize)]
pub struct RestoredPart {
    /// The same for all lines of a backup.
    pub backup: String,
    /// Counted from 0.
    pub index: u64,
    /// Whether it ends the backup.
    pub last: bool,
    /// What came of it.
    pub restored: Restored,
    /// Its keys that the options name, as `TENANT/NAME`.
    #[serde(default)]
    pub found: Vec<String>,
    /// What must be sent with the next line.
    #[serde(default)]
    pub carry: Option<String>,
    /// For the audit log: the tenants, tokens and keys that were added, as `TENANT/NAME`.
    #[serde(skip)]
    pub added: Vec<String>,
}

/// What a restore did, or in a dry run would do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Restored {
    /// The keys that were added.
    pub keys: u64,
    /// The tenants that were added.
    pub tenants: u64,
    /// The tokens and secret ids that were added.
    pub tokens: u64,
    /// The keys, tenants and tokens that the store had already.
    pub kept: u64,
    /// Those of `left_out` that an operator must settle, such as a key whose name another has taken,
    /// or one that the options name. A key is `TENANT/NAME`.
    pub conflicts: Vec<String>,
    /// Whatever the backup has and the store did not take.
    #[serde(default)]
    pub left_out: Vec<RestoreNote>,
    /// What became of keys, tenants and tokens that the store had. A dry run also lists what it adds.
    #[serde(default)]
    pub changed: Vec<RestoreNote>,
}

/// What a restore has to say of one key, tenant or token.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RestoreNote {
    /// `key`, `tenant`, `token`, `role` or `secret id`.
    pub kind: String,
    /// A key's `TENANT/NAME`, a tenant's name or a token's id.
    pub name: String,
    /// For people.
    pub note: String,
}

#[doc(hidden)]
impl RestoreOptions {
    pub fn is_plain(&self) -> bool {
        *self == Self::default()
    }

    /// The names as they were given.
    pub fn named(&self) -> impl Iterator<Item = &String> {
        self.only.iter().chain(&self.revive)
    }

    pub fn check(&self) -> Result<(), Refusal> {
        let mut parts = self.named().flat_map(|name| name.splitn(2, '/'));
        parts.try_for_each(|part| check_name("key", part))
    }

    pub fn names(&self, tenant: &str, name: &str) -> bool {
        self.named().any(|given| stands_for(given, tenant, name))
    }

    pub fn wants(&self, tenant: &str, name: &str) -> bool {
        self.only.is_empty() || self.names(tenant, name)
    }

    pub fn revives(&self, tenant: &str, name: &str) -> bool {
        self.revive.iter().any(|given| stands_for(given, tenant, name))
    }

    pub fn names_a_key_of(&self, tenant: &str) -> bool {
        self.named().any(|given| is_of(given, tenant))
    }

    pub fn revives_a_key_of(&self, tenant: &str) -> bool {
        self.revive.iter().any(|given| is_of(given, tenant))
    }
}

impl Restored {
    /// Adds what came of another part.
    #[doc(hidden)]
    pub fn append(&mut self, other: Self) {
        self.keys += other.keys;
        self.tenants += other.tenants;
        self.tokens += other.tokens;
        self.kept += other.kept;
        self.conflicts.extend(other.conflicts);
        self.left_out.extend(other.left_out);
        self.changed.extend(other.changed);
    }
}

impl RestoreNote {
    #[doc(hidden)]
    pub fn new(kind: &str, name: &str, note: String) -> Self {
        Self { kind: kind.into(), name: name.into(), note }
    }
}

impl fmt::Display for RestoreNote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, name, note } = self;
        match &**kind {
            "key" => write!(f, "{name}: {note}"),
            _ => write!(f, "the {kind} {name}: {note}"),
        }
    }
}

fn stands_for(given: &str, tenant: &str, name: &str) -> bool {
    given == name || given.split_once('/') == Some((tenant, name))
}

fn is_of(given: &str, tenant: &str) -> bool {
    given.split_once('/').is_some_and(|(own, _)| own == tenant)
}
