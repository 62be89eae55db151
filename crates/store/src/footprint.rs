//! How much of which disk a store takes.

use std::path::{Path, PathBuf};

use crate::database::Connection;
use crate::{Error, Location, Store};

/// With less than this free, SQLite's write-ahead log is kept short. It usually grows to 4 MiB.
const SCARCE: u64 = 16 << 20;

const SQLITE_BYTES: &str = "SELECT (page_count - freelist_count) * page_size \
    FROM pragma_page_count, pragma_freelist_count, pragma_page_size";

const POSTGRES_BYTES: &str = "SELECT SUM(pg_total_relation_size(name::regclass))::bigint \
    FROM unnest(ARRAY['warpseal_keys', 'warpseal_key_versions', 'warpseal_withdrawals']) AS name";

/// As a row's first column. PostgreSQL shows it only to `pg_read_all_settings` and superusers.
const POSTGRES_FOLDER: &str = "SELECT setting, '', 0::bigint, '', ''::bytea FROM pg_settings \
    WHERE name = 'data_directory' AND inet_server_addr() IS NOT DISTINCT FROM inet_client_addr()";

/// A store's size and place.
#[derive(Default)]
pub struct Footprint {
    /// All of an SQLite store, or PostgreSQL's tables of keys.
    pub bytes: u64,
    /// A path on the disk that holds it, if that is known and on this host.
    pub path: Option<PathBuf>,
}

/// The size of a file system, and what an ordinary user may still write to it.
pub struct Disk {
    /// In bytes.
    pub size: u64,
    /// In bytes.
    pub free: u64,
}

impl Disk {
    /// Nothing if it cannot be asked, or tells no size.
    pub fn of(path: &Path) -> Option<Self> {
        let facts = rustix::fs::statvfs(path).ok().filter(|facts| facts.f_blocks > 0)?;
        let bytes = |blocks: u64| blocks.saturating_mul(facts.f_frsize);
        Some(Self { size: bytes(facts.f_blocks), free: bytes(facts.f_bavail) })
    }
}

impl Store {
    /// Its size and place now.
    pub fn footprint(&self) -> Result<Footprint, Error> {
        self.read(|transaction| {
            let connection = &mut *transaction.connection;
            let (sql, path) = match &self.pool.location {
                Location::Memory => return Ok(Footprint::default()),
                Location::Sqlite(path) => (SQLITE_BYTES, Some(path.clone())),
                Location::Postgres(_) => {
                    let folder = connection.rows(POSTGRES_FOLDER, &[])?.pop();
                    (POSTGRES_BYTES, folder.map(|row| row.tenant.into()))
                }
            };
            Ok(Footprint { bytes: connection.number(sql, &[])? as u64, path })
        })
    }

    /// Before a commit. On a disk that is nearly full, the log would take the room that is kept for
    /// revocations before SQLite began to reuse it.
    pub(crate) fn bound_log(&self, connection: &mut Connection) -> Result<(), Error> {
        let Location::Sqlite(path) = &self.pool.location else { return Ok(()) };
        let pages = if Disk::of(path).is_some_and(|disk| disk.free < SCARCE) { 16 } else { 1000 };
        connection.script(&format!("PRAGMA wal_autocheckpoint = {pages}"))
    }
}
