//! What can fail a call to the store.

use warpseal_wire::{Code, Refusal};

/// Why a call failed. No message holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The database cannot be reached, or cannot write. Nothing was changed.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    /// The database failed while it committed.
    #[error("the store failed while committing, so the change may or may not have been made: {0}")]
    InDoubt(String),
    /// The master key is not the one that sealed this store, or this backup.
    #[error("wrong master key: it does not open the {0}")]
    WrongMasterKey(&'static str),
    /// A later release wrote this.
    #[error(
        "the {what} has version {found}, newer than the {known} that this release knows; upgrade"
    )]
    Newer {
        /// The store's schema, or a backup.
        what: &'static str,
        /// Its version.
        found: i64,
        /// The latest that this release reads.
        known: i64,
    },
    /// Something does not match its seal.
    #[error("{0} was altered or damaged")]
    Altered(String),
    /// A tenant may have no further key.
    #[error(
        "the tenant has reached the limit of {0} keys; delete some, or raise store.keys_per_tenant"
    )]
    Full(u64),
    /// A setting or an argument is wrong.
    #[error("{0}")]
    Invalid(String),
}

impl From<warpseal_core::Error> for Error {
    fn from(error: warpseal_core::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::InDoubt(_) => Code::InDoubt,
            Error::Full(_) => Code::TooLarge,
            Error::Altered(_) => Code::Altered,
            Error::Invalid(_) | Error::WrongMasterKey(BACKUP) => Code::InvalidRequest,
            Error::Newer { what: BACKUP, .. } => Code::Unsupported,
            _ => Code::Unavailable,
        };
        Self::new(code, error.to_string())
    }
}

pub(crate) const BACKUP: &str = "backup";
