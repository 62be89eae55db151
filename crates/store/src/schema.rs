//! The tables, and the steps by which they came to be.
//!
//! All have the same five columns: `tenant`, `name` and `version` place a row, `body` is JSON, and
//! `seal` authenticates the four and holds the row's secret, if it has one.

use crate::Error;
use crate::rows::Transaction;

/// Takes a store from one version of the schema to the next, within a transaction.
pub(crate) type Migration = fn(&mut Transaction) -> Result<(), Error>;

/// A store's version is the number of these that it has been through. Only ever add to the end.
pub(crate) const MIGRATIONS: &[Migration] = &[first_tables, second_tables, third_tables];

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

fn third_tables(transaction: &mut Transaction) -> Result<(), Error> {
    create_tables(transaction, &["roles", "secret_ids", "agenda", "open_keys", "aliases"])?;
    transaction.connection.script(
        "CREATE UNIQUE INDEX warpseal_role_names ON warpseal_roles (name); \
         CREATE UNIQUE INDEX warpseal_accessors ON warpseal_secret_ids (name); \
         CREATE INDEX warpseal_agenda_times ON warpseal_agenda (version)",
    )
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
