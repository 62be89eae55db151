//! Making and opening a store, its transactions, and a change of its master key.

use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use aws_lc_rs::hmac;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::database::{Connection, Pool};
use crate::key_limit::KeyLimit;
use crate::row::Row;
use crate::rows::{COLUMNS, Transaction};
use crate::schema::{MIGRATIONS, Migration};
use crate::seal::{Lock, Sealer};
use crate::table::Table;
use crate::unlock::LastAttempt;
use crate::{Change, Error, Location, MasterKey, MasterSource, turns};

/// An open store, which any number of threads and processes may share.
pub struct Store {
    pub(crate) pool: Pool,
    migrations: &'static [Migration],
    pub(crate) source: MasterSource,
    sealer: Mutex<Option<Arc<Sealer>>>,
    attempt: LastAttempt,
    pub(crate) backup_attempt: LastAttempt,
    /// Writers wait here, in order, rather than poll SQLite's lock. In memory, so do readers.
    turn: Mutex<()>,
    key_limit: KeyLimit,
    audit_key: AuditKey,
    origin: Origin,
}

/// What this handle expects of the database.
#[derive(Default)]
struct Origin {
    /// Whether it has made the store.
    is_new: bool,
    /// SQLite's file when it was opened, by device and inode.
    file: Option<(u64, u64)>,
    /// With fewer changes than this, the store was rolled back.
    least_count: AtomicU64,
}

type AuditKey = Zeroizing<Vec<u8>>;

#[derive(Serialize, Deserialize)]
struct Head {
    lock: Lock,
    sequence: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Read,
    Write,
}

impl Store {
    /// Makes a store where there is none, and has `fill` write to it in the same transaction.
    pub fn create<T, E: From<Error>>(
        location: Location,
        source: MasterSource,
        fill: impl FnOnce(&mut Transaction) -> Result<T, E>,
    ) -> Result<(Self, T), E> {
        let sealer = Arc::new(Sealer::create(&source.read()?)?);
        if let Location::Sqlite(path) = &location {
            let file = std::fs::File::options().append(true).create(true).mode(0o600).open(path);
            file.map_err(|why| Error::Invalid(format!("cannot write {}: {why}", path.display())))?;
        }
        let mut store = Self::at(location, source, MIGRATIONS);
        store.origin.is_new = true;
        store.audit_key.resize(32, 0);
        warpseal_core::fill_random(&mut store.audit_key).map_err(Error::from)?;
        *store.sealer.get_mut() = Some(sealer.clone());
        let filled = store.transact(Access::Write, |connection| {
            if has_tables(connection)? {
                return Err(Error::Invalid("the database holds a store already".into()).into());
            }
            let (key_limit, changes, withdrawn) = (&store.key_limit, Vec::new(), Vec::new());
            let transaction =
                &mut Transaction { connection, key_limit, sealer, sequence: 0, changes, withdrawn };
            store.migrate(transaction, 0)?;
            let filled = fill(transaction)?;
            store.finish(transaction)?;
            Ok::<_, E>(filled)
        })?;
        Ok((store, filled))
    }

    /// Whether there is a store, whichever key it has.
    pub fn exists(location: Location) -> Result<bool, Error> {
        if matches!(&location, Location::Sqlite(path) if !path.exists()) {
            return Ok(false);
        }
        Self::at(location, MasterSource::Prompt, MIGRATIONS).transact(Access::Read, has_tables)
    }

    /// Opens a store, and brings its schema up to date. Otherwise it writes nothing.
    pub fn open(location: Location, source: MasterSource) -> Result<Self, Error> {
        Self::open_with(location, source, MIGRATIONS)
    }

    fn open_with(
        location: Location,
        source: MasterSource,
        migrations: &'static [Migration],
    ) -> Result<Self, Error> {
        let absent = |location: &dyn std::fmt::Display| {
            Error::Invalid(format!("there is no store in {location}; `warpseal init` makes one"))
        };
        if let Location::Sqlite(path) = &location
            && path.try_exists().is_ok_and(|exists| !exists)
        {
            return Err(absent(&path.display()));
        }
        let mut store = Self::at(location, source, migrations);
        let head = store.transact(Access::Read, |connection| match has_tables(connection)? {
            true => head_row(connection, Access::Read),
            false => Err(absent(&"the database")),
        })?;
        (_, _, store.audit_key) = store.open_head(&head)?;
        store.transact(Access::Read, warn_of_lost_commits)?;
        if head.version < store.version() {
            store.transact(Access::Write, |connection| {
                let (mut transaction, version) = store.begin(connection, Access::Write)?;
                store.migrate(&mut transaction, version)?;
                store.finish(&mut transaction)
            })?;
        }
        Ok(store)
    }

    /// Sets how many keys a tenant may have. Only a restore adds more.
    pub fn limit_keys(&mut self, most: u64) {
        self.key_limit.most_keys = most;
    }

    /// Runs `work` on one moment's view of the store.
    pub fn read<T, E: From<Error>>(
        &self,
        work: impl FnOnce(&mut Transaction) -> Result<T, E>,
    ) -> Result<T, E> {
        let least = self.origin.least_count.load(Relaxed);
        self.transact(Access::Read, |connection| {
            work(&mut self.current(connection, Access::Read, least)?)
        })
    }

    /// As [`read`](Self::read), but also on a store that was rolled back.
    pub fn inspect<T>(
        &self,
        work: impl FnOnce(&mut Transaction) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.transact(Access::Read, |connection| {
            // SQLite would not notice that a copy was written over the pages that it has cached.
            if matches!(self.pool.location, Location::Sqlite(_)) {
                connection.script("PRAGMA shrink_memory")?;
            }
            work(&mut self.current(connection, Access::Read, 0)?)
        })
    }

    /// From now on, reads and writes fail while the store has had fewer changes than this.
    pub fn expect_changes(&self, count: u64) {
        self.origin.least_count.store(count, Relaxed);
    }

    /// Whether another file has taken the place of SQLite's. Open connections stay with the old one.
    pub fn is_replaced(&self) -> bool {
        file_of(&self.pool.location).is_some_and(|file| Some(file) != self.origin.file)
    }

    /// Whether this handle has made the store.
    pub fn is_new(&self) -> bool {
        self.origin.is_new
    }

    /// Random, and the same in every copy of the store, wherever that is.
    pub fn id(&self) -> String {
        let key = hmac::Key::new(hmac::HMAC_SHA256, &self.audit_key);
        hex::encode(&hmac::sign(&key, b"store id").as_ref()[..8])
    }

    /// Runs `work` while no other writer does, on any node. If this succeeds, all that it wrote is
    /// on disk; if it fails, none is, unless the error is [`Error::InDoubt`].
    pub fn write<T, E: From<Error>>(
        &self,
        work: impl FnOnce(&mut Transaction) -> Result<T, E>,
    ) -> Result<T, E> {
        let least = self.origin.least_count.load(Relaxed);
        self.transact(Access::Write, |connection| {
            let transaction = &mut self.current(connection, Access::Write, least)?;
            let done = work(transaction)?;
            self.finish(transaction)?;
            self.bound_log(transaction.connection)?;
            Ok(done)
        })
    }

    /// Seals every row anew under another master key, all or nothing. Returns how many there were.
    /// From then on, no row from before can be put back.
    pub fn rotate_master_key(&self, master: &MasterKey) -> Result<u64, Error> {
        let (new, mut count) = (Arc::new(Sealer::create(master)?), 0);
        self.write(|transaction| {
            let old = std::mem::replace(&mut transaction.sealer, new.clone());
            transaction.changes.push(Change::All);
            transaction.connection.has_dropped_keys = true;
            transaction.delete_below(Table::Changes, ("", "", i64::MAX))?;
            Table::ALL.into_iter().try_for_each(|table| {
                transaction.walk(table, |transaction, rows| {
                    count += rows.len() as u64;
                    let rows = rows.into_iter().map(|row| row.resealed(table, &old, &new));
                    transaction.put_rows(table, &rows.collect::<Result<Vec<_>, _>>()?)
                })
            })
        })?;
        *self.sealer.lock() = Some(new);
        Ok(count)
    }

    /// The key of the audit logs. It outlasts every change of the master key.
    pub fn danger_audit_key(&self) -> &[u8] {
        &self.audit_key
    }

    fn at(location: Location, source: MasterSource, migrations: &'static [Migration]) -> Self {
        let (sealer, attempt, backup_attempt, turn, key_limit, audit_key) = Default::default();
        let origin = Origin { file: file_of(&location), ..Origin::default() };
        let pool = Pool::new(location);
        Self {
            pool,
            migrations,
            source,
            sealer,
            attempt,
            backup_attempt,
            turn,
            key_limit,
            audit_key,
            origin,
        }
    }

    fn version(&self) -> i64 {
        self.migrations.len() as i64
    }

    fn transact<T, E: From<Error>>(
        &self,
        access: Access,
        work: impl FnOnce(&mut Connection) -> Result<T, E>,
    ) -> Result<T, E> {
        let (takes_turn, begin) = match (&self.pool.location, access) {
            (Location::Memory, _) => (true, "BEGIN"),
            (Location::Sqlite(_), Access::Read) => (false, "BEGIN"),
            // The mode stays with the file. It is set in a writer's turn, since of two connections
            // that change it at once, SQLite fails one without waiting.
            (Location::Sqlite(_), Access::Write) => {
                (true, "PRAGMA journal_mode = WAL; BEGIN IMMEDIATE")
            }
            (_, Access::Read) => (false, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"),
            (_, Access::Write) => (false, "BEGIN ISOLATION LEVEL READ COMMITTED"),
        };
        let _turn = takes_turn.then(|| self.turn.lock());
        let _among_processes = match &self.pool.location {
            Location::Sqlite(path) if takes_turn => Some(turns::take(path)?),
            _ => None,
        };
        let mut connection = self.pool.take(begin)?;
        let mut outcome = work(&mut connection);
        if access == Access::Write {
            outcome = outcome.and_then(|done| Ok(connection.commit().map(|()| done)?));
        }
        if access == Access::Read || outcome.is_err() {
            connection.roll_back();
        }
        connection.erase_dropped_keys();
        self.pool.give_back(connection);
        outcome
    }

    /// Checks the head, and returns the schema's version too.
    fn begin<'a>(
        &'a self,
        connection: &'a mut Connection,
        access: Access,
    ) -> Result<(Transaction<'a>, i64), Error> {
        let row = head_row(connection, access)?;
        let (Head { sequence, .. }, sealer, audit_key) = self.open_head(&row)?;
        if aws_lc_rs::constant_time::verify_slices_are_equal(&audit_key, &self.audit_key).is_err() {
            return Err(Error::Unavailable("the database now holds another store".into()));
        }
        let (key_limit, changes, withdrawn) = (&self.key_limit, Vec::new(), Vec::new());
        Ok((
            Transaction { connection, key_limit, sealer, sequence, changes, withdrawn },
            row.version,
        ))
    }

    fn current<'a>(
        &'a self,
        connection: &'a mut Connection,
        access: Access,
        least_count: u64,
    ) -> Result<Transaction<'a>, Error> {
        match self.begin(connection, access)? {
            (transaction, _) if transaction.sequence < least_count => {
                Err(Error::Unavailable("it was rolled back".into()))
            }
            (transaction, version) if version == self.version() => Ok(transaction),
            _ => Err(Error::Unavailable("its schema has gone back to an older version".into())),
        }
    }

    fn open_head(&self, row: &Row) -> Result<(Head, Arc<Sealer>, AuditKey), Error> {
        if row.version > self.version() {
            let (found, known) = (row.version, self.version());
            return Err(Error::Newer { what: "store's schema", found, known });
        }
        let altered = |_| Error::Altered(row.describe(Table::Head));
        let Head { lock, .. } = serde_json::from_str(&row.body).map_err(altered)?;
        let known = self.sealer.lock().clone().filter(|sealer| sealer.lock == lock);
        let sealer = match known {
            Some(sealer) => sealer,
            None => {
                let opened = self.attempt.open_store(&self.source, &lock)?;
                self.sealer.lock().insert(opened).clone()
            }
        };
        let (head, audit_key) = row.open(&sealer, Table::Head)?;
        Ok((head, sealer, audit_key))
    }

    fn migrate(&self, transaction: &mut Transaction, from: i64) -> Result<(), Error> {
        let done = usize::try_from(from).unwrap_or(0);
        self.migrations.iter().skip(done).try_for_each(|migration| migration(transaction))?;
        transaction.changes.push(Change::All);
        let sql = format!("UPDATE warpseal_head SET version = {}", self.version());
        transaction.connection.script(&sql)
    }

    fn finish(&self, transaction: &mut Transaction) -> Result<(), Error> {
        if transaction.publish()? {
            let head =
                Head { lock: transaction.sealer.lock.clone(), sequence: transaction.sequence };
            transaction.put(Table::Head, ("", "", self.version()), &head, &self.audit_key)?;
        }
        Ok(())
    }
}

fn file_of(location: &Location) -> Option<(u64, u64)> {
    let Location::Sqlite(path) = location else { return None };
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

fn has_tables(connection: &mut Connection) -> Result<bool, Error> {
    connection.finds(match connection.is_postgres() {
        true => "SELECT 1 WHERE to_regclass('warpseal_head') IS NOT NULL",
        false => "SELECT 1 FROM sqlite_master WHERE name = 'warpseal_head'",
    })
}

/// No session can turn that setting on.
fn warn_of_lost_commits(connection: &mut Connection) -> Result<(), Error> {
    let sql = "SELECT 1 WHERE current_setting('fsync') = 'off'";
    if connection.is_postgres() && connection.finds(sql)? {
        tracing::warn!("PostgreSQL has fsync off, so a crash of its host can lose keys");
    }
    Ok(())
}

/// In PostgreSQL, its lock is what makes writers take turns.
fn head_row(connection: &mut Connection, access: Access) -> Result<Row, Error> {
    let lock = if access == Access::Write && connection.is_postgres() { "FOR UPDATE" } else { "" };
    let rows = connection.rows(&format!("SELECT {COLUMNS} FROM warpseal_head LIMIT 2 {lock}"), &[]);
    let [row] = rows?.try_into().map_err(|_| Error::Altered("the table warpseal_head".into()))?;
    Ok(row)
}

#[cfg(test)]
mod tests {
    use warpseal_core::{Key, KeyType, PrivateKey};
    use warpseal_wire::admin::Purpose;

    use super::*;
    use crate::{Cursor, KeyRecord, StoredVersion, TenantRecord};

    #[test]
    fn a_migration_runs_once_and_wholly_or_not_at_all_and_locks_older_releases_out() {
        fn second(transaction: &mut Transaction) -> Result<(), Error> {
            transaction.connection.script("CREATE TABLE added (x TEXT)")
        }
        fn failing(_: &mut Transaction) -> Result<(), Error> {
            Err(Error::Invalid("it failed".into()))
        }
        let folder = tempfile::tempdir().unwrap();
        let location = || Location::Sqlite(folder.path().join("store"));
        let source = MasterSource::Given(MasterKey::generate().unwrap());
        let fill = |it: &mut Transaction| it.put_tenant("a", &TenantRecord::default());
        let (old, ()) = Store::create(location(), source.clone(), fill).unwrap();

        let broken = Vec::leak([MIGRATIONS, &[second, failing]].concat());
        assert!(Store::open_with(location(), source.clone(), broken).is_err());
        assert!(old.read(|it| it.tenant("a")).unwrap().is_some());
        for _ in 0..2 {
            let later = Vec::leak([MIGRATIONS, &[second]].concat());
            let new = Store::open_with(location(), source.clone(), later).unwrap();
            assert!(new.read(|it| it.tenant("a")).unwrap().is_some());
        }
        let known = MIGRATIONS.len() as i64;
        let newer = Some(Error::Newer { what: "store's schema", found: known + 1, known });
        assert_eq!(old.read(|it| it.tenant("a")).err(), newer);
        assert_eq!(Store::open(location(), source).err(), newer);
    }

    #[test]
    fn a_rotation_reaches_every_row_of_a_long_table_and_a_follower_starts_afresh() {
        let key = Key::from(PrivateKey::generate(KeyType::Ed25519).unwrap());
        let policy = KeyRecord::new(&key, Purpose::Sign).unwrap();
        let entry = |index: u32| {
            (index.to_string(), policy.clone(), StoredVersion::new(&policy, &key, 0, false))
        };
        let keys: Vec<_> = (0..2345).map(entry).collect();
        let source = MasterSource::Given(MasterKey::generate().unwrap());
        let (store, ()) =
            Store::create(Location::Memory, source, |it| it.add_keys("a", &keys)).unwrap();
        let news = |cursor: &Cursor| store.read(|it| it.news(cursor)).unwrap();
        let cursor = news(&Cursor::default()).cursor;
        assert!(!news(&cursor).afresh);

        let mark = store.read(|it| it.mark()).unwrap();
        assert_eq!(store.rotate_master_key(&MasterKey::generate().unwrap()), Ok(2 * 2345 + 1));
        assert_eq!(store.read(|it| it.presence(&mark)), Ok(crate::Presence::Held));
        assert!(news(&cursor).afresh);
        for (name, ..) in &keys {
            assert_eq!(store.read(|it| it.key("a", name)).unwrap().unwrap(), policy);
            store.read(|it| it.version(("a", name, &policy), 1)).unwrap();
        }
    }

    /// Two handles on a new SQLite file, as two processes would have.
    fn shared(folder: &tempfile::TempDir) -> [Store; 2] {
        let location = Location::Sqlite(folder.path().join("store"));
        let source = MasterSource::Given(MasterKey::generate().unwrap());
        let made = Store::create(location.clone(), source.clone(), |_| Ok::<_, Error>(()));
        [made.unwrap().0, Store::open(location, source).unwrap()]
    }

    fn add_key(store: &Store, tenant: &str, name: &str) -> Result<(), Error> {
        let key = Key::from(PrivateKey::generate(KeyType::Ed25519)?);
        let policy = KeyRecord::new(&key, Purpose::Sign)?;
        store.write(|it| {
            it.put_version((tenant, name, 1), &StoredVersion::new(&policy, &key, 0, false))?;
            it.put_key(tenant, name, &policy)
        })
    }

    #[test]
    fn a_tenant_has_no_more_keys_than_the_limit_whichever_nodes_add_them() {
        let folder = tempfile::tempdir().unwrap();
        let mut nodes = shared(&folder);
        nodes.iter_mut().for_each(|node| node.limit_keys(3));
        let [first, second] = &nodes;
        for (node, name) in [(first, "1"), (second, "2"), (second, "3")] {
            add_key(node, "a", name).unwrap();
        }
        assert_eq!(
            nodes.each_ref().map(|it| add_key(it, "a", "4").err()),
            [3, 3].map(|it| Some(Error::Full(it)))
        );
        add_key(first, "a", "3").and(add_key(first, "b", "4")).unwrap();
        second.write(|it| it.delete_key("a", "1")).unwrap();
        add_key(first, "a", "4").unwrap();
    }

    #[test]
    fn no_write_begins_while_another_process_has_the_turn() {
        let folder = tempfile::tempdir().unwrap();
        let [first, second] = shared(&folder);
        let turn = turns::take(&folder.path().join("store")).unwrap();
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| add_key(&first, "a", "b"));
            std::thread::sleep(std::time::Duration::from_millis(200));
            assert_eq!(second.read(|it| it.key("a", "b")), Ok(None));
            drop(turn);
            writer.join().unwrap().unwrap();
        });
    }

    #[test]
    fn a_look_for_a_store_writes_nothing_and_so_fails_beside_no_other_maker() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("store");
        let location = || Location::Sqlite(path.clone());
        std::fs::write(&path, "").unwrap();
        let maker = Pool::new(location()).take("BEGIN IMMEDIATE").unwrap();
        assert_eq!(Store::exists(location()), Ok(false));
        drop(maker);
        assert_eq!(std::fs::read(&path).unwrap(), b"");

        let source = MasterSource::Given(MasterKey::generate().unwrap());
        let _store = Store::create(location(), source, |_| Ok::<_, Error>(())).unwrap();
        assert!(folder.path().join("store-wal").exists());
    }

    #[test]
    fn nothing_is_written_after_sqlite_has_rolled_back_by_itself() {
        let folder = tempfile::tempdir().unwrap();
        let [store, _] = shared(&folder);
        let outcome = store.write(|it| {
            it.connection.script("PRAGMA max_page_count = 50")?;
            assert!(it.put(Table::Anchors, ("", "a", 0), &(), &vec![0; 1 << 20]).is_err());
            it.put_tenant("a", &TenantRecord::default())
        });
        assert!(matches!(outcome, Err(Error::Unavailable(_))), "{outcome:?}");
        assert_eq!(store.read(|it| it.tenant("a")), Ok(None));
        add_key(&store, "a", "b").unwrap();
    }

    #[test]
    fn a_deleted_key_is_left_in_no_file_of_sqlite() {
        let folder = tempfile::tempdir().unwrap();
        let [store, _other] = shared(&folder);
        add_key(&store, "a", "b").unwrap();
        let seal =
            store.read(|it| it.row(Table::KeyVersions, ("a", "b", 1))).unwrap().unwrap().seal;
        let is_there = || {
            let files =
                ["store", "store-wal"].map(|it| std::fs::read(folder.path().join(it)).unwrap());
            files.concat().windows(seal.len()).any(|window| window == seal)
        };
        assert!(is_there());
        store.write(|it| it.delete_key("a", "b")).unwrap();
        assert!(!is_there());
    }

    #[test]
    fn a_follower_that_misses_a_change_starts_afresh() {
        let source = MasterSource::Given(MasterKey::generate().unwrap());
        let change = |it: &mut Transaction| it.put_tenant("a", &TenantRecord::default());
        let (store, ()) = Store::create(Location::Memory, source, change).unwrap();
        let news = |cursor: &Cursor| store.read(|it| it.news(cursor)).unwrap();
        for hide in [
            "DELETE FROM warpseal_changes",
            "UPDATE warpseal_changes SET body = '{\"tenant\":\"b\"}'",
        ] {
            let cursor = news(&Cursor::default()).cursor;
            (0..2).for_each(|_| store.write(change).unwrap());
            assert!(!news(&cursor).afresh && news(&cursor).tenants.len() == 2);
            let hide = |it: &mut Transaction| {
                it.connection.script(&format!("{hide} WHERE version = {}", it.sequence - 1))
            };
            store.write(hide).unwrap();
            assert!(news(&cursor).afresh);
        }
    }
}
