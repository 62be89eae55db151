//! Keys, tenants and tokens in SQLite or PostgreSQL. Every call blocks.
//!
//! The database is not trusted. Each row carries a seal under the master key, which covers its place
//! and its content and holds its secret, and nothing is read without checking that seal.
//!
//! The records are the stored format: a member may be added only with a default, and one that an
//! older release must not overlook needs a migration.
//!
//! This crate is internal; the schema and the backup format are what is kept stable.

mod access_key;
mod aliases;
mod anchors;
mod backup;
mod changes;
mod database;
mod error;
mod events;
mod footprint;
mod history;
mod key_limit;
mod keys;
mod labels;
mod lease;
mod lineage;
mod master;
mod merge;
mod postgres;
mod roles;
mod row;
mod rows;
mod schema;
mod seal;
mod standing;
mod store;
mod table;
mod tenants;
mod text;
mod turns;
mod unlock;
mod upkeep;
mod withdrawals;

pub use access_key::AccessKey;
pub use anchors::Anchor;
pub use backup::{BackupOrigin, RestoreMode};
pub use changes::{Cursor, News};
pub use database::Location;
pub use error::Error;
pub use events::Change;
pub use events::Withdrawal;
pub use footprint::{Disk, Footprint};
pub use history::{History, Mark, Presence};
pub use keys::{KeyRecord, StoredVersion, VersionRecord, is_same_secret};
pub use labels::{Claim, Labels};
pub use lease::{Lease, Renewal};
pub use lineage::{EarlierKey, Lineage, user_folder};
pub use master::{Custodian, MasterKey, MasterSource};
pub use roles::{RoleRecord, SecretIdRecord};
pub use rows::Transaction;
pub use seal::SHORTEST_PASSPHRASE;
pub use standing::stamp_after;
pub use store::Store;
pub use tenants::{LoginRecord, TenantRecord, TokenRecord};
pub use upkeep::OpenKey;
pub use withdrawals::Withdrawals;

/// Random bytes, in hex.
pub fn random_hex<const BYTES: usize>() -> Result<String, Error> {
    let mut bytes = zeroize::Zeroizing::new([0; BYTES]);
    warpseal_core::fill_random(&mut *bytes)?;
    Ok(hex::encode(&bytes[..]))
}
