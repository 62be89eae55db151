//! The tables, and the steps by which they came to be.
//!
//! All have the same five columns: `tenant`, `name` and `version` place a row, `body` is JSON, and
//! `seal` authenticates the four and holds the row's secret, if it has one.

use crate::Error;
use crate::rows::Transaction;

/// Takes a store from one version of the schema to the next, within a transaction.
pub(crate) type Migration = fn(&mut Transaction) -> Result<(), Error>;

/// A store's version is the number of these that it has been through. Only ever add to the end.
pub(crate) const MIGRATIONS: &[Migration] = &[first_tables, second_tables];

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Table {
    /// One row: the schema's version, the lock, the number of changes, and the audit key.
    Head,
    Tenants,
    Tokens,
    Keys,
    KeyVersions,
    /// The latest changes, by number, for the other nodes to follow.
    Changes,
    /// How far each node's audit log has come.
    Anchors,
    /// For each tenant that has asked for one, the key under which it wraps imports; and by their
    /// hashes, the wrapped keys that it has imported.
    WrappingKeys,
    /// What was taken from keys, tenants and tokens that have no row of their own.
    Withdrawals,
    /// For each of the latest transactions, its hash and what it took away; and the lost changes
    /// that an operator has accepted.
    History,
}

impl Table {
    /// All but the head.
    pub const ALL: [Self; 9] = [
        Self::Tenants,
        Self::Tokens,
        Self::Keys,
        Self::KeyVersions,
        Self::Changes,
        Self::Anchors,
        Self::WrappingKeys,
        Self::Withdrawals,
        Self::History,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Head => "warpseal_head",
            Self::Tenants => "warpseal_tenants",
            Self::Tokens => "warpseal_tokens",
            Self::Keys => "warpseal_keys",
            Self::KeyVersions => "warpseal_key_versions",
            Self::Changes => "warpseal_changes",
            Self::Anchors => "warpseal_anchors",
            Self::WrappingKeys => "warpseal_wrapping_keys",
            Self::Withdrawals => "warpseal_withdrawals",
            Self::History => "warpseal_history",
        }
    }
}

fn first_tables(transaction: &mut Transaction) -> Result<(), Error> {
    let tables = [
        "head",
        "tenants",
        "tokens",
        "keys",
        "key_versions",
        "changes",
        "anchors",
        "wrapping_keys",
    ];
    create_tables(transaction, &tables)?;
    let index = "CREATE UNIQUE INDEX warpseal_token_ids ON warpseal_tokens (name)";
    transaction.connection.script(index)
}

fn second_tables(transaction: &mut Transaction) -> Result<(), Error> {
    create_tables(transaction, &["withdrawals", "history"])?;
    transaction.remember_first_deletions()
}

fn create_tables(transaction: &mut Transaction, tables: &[&str]) -> Result<(), Error> {
    let connection = &mut *transaction.connection;
    let (name, bytes, ending) = match connection.is_postgres() {
        true => ("TEXT COLLATE \"C\"", "BYTEA", ""),
        false => ("TEXT", "BLOB", "WITHOUT ROWID"),
    };
    tables.iter().try_for_each(|table| {
        connection.script(&format!(
            "CREATE TABLE warpseal_{table} (tenant {name} NOT NULL, name {name} NOT NULL, \
             version BIGINT NOT NULL, body TEXT NOT NULL, seal {bytes} NOT NULL, \
             PRIMARY KEY (tenant, name, version)) {ending}"
        ))
    })
}
