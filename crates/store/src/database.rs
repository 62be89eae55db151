//! Blocking connections to either database, for statements that both understand.

use std::path::PathBuf;
use std::time::Duration;

use parking_lot::Mutex;
use sqlx::sqlite::{SqliteConnectOptions, SqliteConnection, SqliteRow, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection as _, Row as _};
use tokio::runtime::Runtime;
use tokio_postgres::Client;
use tokio_postgres::types::{FromSqlOwned, ToSql, Type};

use crate::postgres::{self, Session, Settings};
use crate::row::Row;
use crate::turns::WAITING;
use crate::{Error, turns};

/// How long PostgreSQL may take to answer a statement.
const ANSWERING: Duration = Duration::from_secs(10);

/// A writer that has gone silent is cut off, or it would hold up all the others. A commit that was
/// acknowledged must be on disk, and on that of any synchronous standby, whatever the database's
/// default is or becomes. Each transaction sets these, so they hold behind any pool.
const TRANSACTION: &str = "SET LOCAL lock_timeout = '8s'; \
    SET LOCAL idle_in_transaction_session_timeout = '6s'; \
    SELECT set_config('synchronous_commit', CASE current_setting('synchronous_commit') \
    WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, true)";

const SQLITE_FULL: &str = "13";

/// Where a store is.
#[derive(Clone)]
pub enum Location {
    /// In this process, until it ends.
    Memory,
    /// In an SQLite file.
    Sqlite(PathBuf),
    /// In PostgreSQL, at a URL that may hold a password.
    Postgres(String),
}

#[derive(Clone, Copy)]
pub(crate) enum Value<'a> {
    Text(&'a str),
    Number(i64),
    Bytes(&'a [u8]),
}

pub(crate) struct Connection {
    /// There until the connection is dropped.
    driver: Option<(Driver, Runtime)>,
    /// Whether it is in a state that is not known, and must not be used again.
    broken: bool,
    /// Whether a statement of its transaction has failed. SQLite may then have rolled back by itself,
    /// and would commit each later statement alone.
    has_failed: bool,
    /// Whether its transaction deletes or replaces sealed keys.
    pub has_dropped_keys: bool,
}

enum Driver {
    Sqlite(SqliteConnection),
    Postgres(Session),
}

/// A row of a query's result.
enum Record {
    Sqlite(SqliteRow),
    Postgres(tokio_postgres::Row),
}

/// Why a statement failed.
struct Failure {
    cause: String,
    /// Whether SQLite found the disk full, after which it has surely not committed.
    is_full: bool,
}

/// Idle connections. There are never more than there were callers at once.
pub(crate) struct Pool {
    pub location: Location,
    idle: Mutex<Vec<Connection>>,
}

impl Location {
    /// Reads `sqlite:PATH`, with a relative path taken from `folder`, or a PostgreSQL URL.
    pub fn parse(url: &str, folder: &std::path::Path) -> Result<Self, Error> {
        match url.split_once(':') {
            Some(("sqlite", path)) if !path.is_empty() => {
                Ok(Self::Sqlite(folder.join(path.strip_prefix("//").unwrap_or(path))))
            }
            Some(("postgres" | "postgresql", _)) => {
                Settings::read(url).map(|_| Self::Postgres(url.into()))
            }
            _ => Err(Error::Invalid("a store's URL is sqlite:PATH or postgres://...".into())),
        }
    }

    /// Whether the database is at an address of this host.
    pub fn is_on_this_host(&self) -> bool {
        let Self::Postgres(url) = self else { return true };
        Settings::read(url).is_ok_and(|settings| settings.is_on_this_host())
    }
}

impl Pool {
    pub fn new(location: Location) -> Self {
        Self { location, idle: Mutex::default() }
    }

    /// A connection on which `begin` has succeeded.
    pub fn take(&self, begin: &str) -> Result<Connection, Error> {
        let begin = &match self.location {
            Location::Postgres(_) => format!("{begin}; {TRANSACTION}"),
            _ => begin.into(),
        };
        let spare = self.idle.lock().pop();
        if let Some(mut connection) = spare {
            match connection.script(begin) {
                Ok(()) => return Ok(connection),
                // The database may have restarted, and then the others are dead too.
                Err(_) if connection.broken => drop(std::mem::take(&mut *self.idle.lock())),
                Err(error) => {
                    connection.roll_back();
                    if matches!(self.location, Location::Memory) {
                        self.give_back(connection);
                    }
                    return Err(error);
                }
            }
        }
        let mut connection = Connection::open(&self.location)?;
        connection.script(begin).map(|()| connection)
    }

    pub fn give_back(&self, connection: Connection) {
        if !connection.broken {
            self.idle.lock().push(connection);
        }
    }
}

impl Drop for Pool {
    /// Moves SQLite's write-ahead log into the database, so that after the last process that one
    /// file is whole. The turn covers the closing too: two processes that closed at the same moment
    /// would each leave the log to the other.
    fn drop(&mut self) {
        if let Location::Sqlite(path) = &self.location
            && !self.idle.get_mut().is_empty()
        {
            let turn = turns::take(path);
            // Closing does this too, but reports no failure, and not while another program has the file.
            if turn.is_ok()
                && let Err(why) = self.idle.get_mut()[0].script("PRAGMA wal_checkpoint(PASSIVE)")
            {
                tracing::warn!("the last changes stay in {}-wal, since {why}", path.display());
            }
            self.idle.get_mut().clear();
        }
    }
}

impl Connection {
    fn open(location: &Location) -> Result<Self, Error> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|why| Error::Unavailable(why.to_string()))?;
        let driver = match runtime.block_on(Driver::open(location)) {
            Ok(driver) => Some((driver, runtime)),
            Err(error) => {
                // A look-up of the host's name may still be hanging.
                runtime.shutdown_background();
                return Err(error);
            }
        };
        Ok(Self { driver, broken: false, has_failed: false, has_dropped_keys: false })
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self.driver, Some((Driver::Postgres(_), _)))
    }

    /// Runs statements that take no values.
    pub fn script(&mut self, sql: &str) -> Result<(), Error> {
        Ok(self.raw(sql)?)
    }

    pub fn commit(&mut self) -> Result<(), Error> {
        let is_sent = !self.has_failed;
        self.raw("COMMIT").map_err(|failure| match is_sent && !failure.is_full {
            true => Error::InDoubt(failure.cause),
            false => failure.into(),
        })
    }

    /// SQLite has rolled back by itself after some failures, and then objects to this.
    pub fn roll_back(&mut self) {
        self.has_failed = false;
        let _ = self.raw("ROLLBACK");
        (self.has_failed, self.has_dropped_keys) = (false, false);
    }

    /// After a commit. SQLite overwrites a deleted row only in its log: the old page stays in the
    /// database until a checkpoint, and in the log until that is emptied. A reader may put this off.
    pub fn erase_dropped_keys(&mut self) {
        if std::mem::take(&mut self.has_dropped_keys) && !self.is_postgres() {
            let _ = self.raw("PRAGMA wal_checkpoint(TRUNCATE)");
            self.has_failed = false;
        }
    }

    pub fn execute(&mut self, sql: &str, values: &[Value]) -> Result<(), Error> {
        self.query(sql, values).map(drop)
    }

    /// Runs a query for one integer.
    pub fn number(&mut self, sql: &str, values: &[Value]) -> Result<i64, Error> {
        let number = self.query(sql, values)?.first().and_then(|record| record.get(0));
        number.ok_or_else(|| Error::Unavailable("a query for a number gave none".into()))
    }

    /// Whether a query finds anything.
    pub fn finds(&mut self, sql: &str) -> Result<bool, Error> {
        Ok(!self.query(sql, &[])?.is_empty())
    }

    /// Runs a query for the five columns that every table has. SQLite lets a column hold any type,
    /// and a value of the wrong one reads as empty, which no seal matches.
    pub fn rows(&mut self, sql: &str, values: &[Value]) -> Result<Vec<Row>, Error> {
        let rows = self.query(sql, values)?.into_iter().map(|record| Row {
            tenant: record.get(0).unwrap_or_default(),
            name: record.get(1).unwrap_or_default(),
            version: record.get(2).unwrap_or_default(),
            body: record.get(3).unwrap_or_default(),
            seal: record.get(4).unwrap_or_default(),
        });
        Ok(rows.collect())
    }

    fn query(&mut self, sql: &str, values: &[Value]) -> Result<Vec<Record>, Error> {
        let sqlite = async |connection: &mut SqliteConnection| {
            let query = values.iter().fold(sqlx::query(sql), |query, value| match *value {
                Value::Text(text) => query.bind(text),
                Value::Number(number) => query.bind(number),
                Value::Bytes(bytes) => query.bind(bytes),
            });
            Ok(query.fetch_all(connection).await?.into_iter().map(Record::Sqlite).collect())
        };
        let postgres = async |client: &Client| {
            let typed = values.iter().map(|value| match value {
                Value::Text(text) => (text as &(dyn ToSql + Sync), Type::TEXT),
                Value::Number(number) => (number as _, Type::INT8),
                Value::Bytes(bytes) => (bytes as _, Type::BYTEA),
            });
            let rows = client.query_typed(sql, &typed.collect::<Vec<_>>()).await?;
            Ok(rows.into_iter().map(Record::Postgres).collect())
        };
        Ok(self.run(sqlite, postgres)?)
    }

    fn raw(&mut self, sql: &str) -> Result<(), Failure> {
        self.run(
            async |connection| sqlx::raw_sql(sql).execute(connection).await.map(drop),
            async |client| client.batch_execute(sql).await,
        )
    }

    /// Runs whichever of the two fits the database.
    fn run<T>(
        &mut self,
        sqlite: impl AsyncFnOnce(&mut SqliteConnection) -> Result<T, sqlx::Error>,
        postgres: impl AsyncFnOnce(&Client) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T, Failure> {
        let (driver, runtime) = self.driver.as_mut().expect("it is there until the drop");
        let outcome = match driver {
            _ if self.broken || self.has_failed => Err(Failure::of("an earlier statement failed")),
            Driver::Sqlite(connection) => runtime.block_on(sqlite(connection)).map_err(Into::into),
            Driver::Postgres(session) => runtime.block_on(async {
                let answer = tokio::time::timeout(ANSWERING, postgres(&session.client)).await;
                let silent = |_| Failure::of(format!("the database was silent for {ANSWERING:?}"));
                answer.map_err(silent)?.map_err(|error| Failure::of(postgres::cause(&error)))
            }),
        };
        self.has_failed = outcome.is_err();
        self.broken |= outcome.is_err() && self.is_postgres();
        outcome
    }
}

impl Drop for Connection {
    /// Waits until SQLite has closed the file, which sqlx leaves to a thread that the process's exit
    /// would cut short.
    fn drop(&mut self) {
        let Some((driver, runtime)) = self.driver.take() else { return };
        // An asynchronous caller may drop a store, and its thread cannot enter another runtime.
        let close = || runtime.block_on(driver.close());
        std::thread::scope(|scope| drop(std::thread::Builder::new().spawn_scoped(scope, close)));
        runtime.shutdown_background();
    }
}

impl Driver {
    async fn open(location: &Location) -> Result<Self, Error> {
        let sqlite = SqliteConnectOptions::new().disable_statement_logging();
        let options = match location {
            Location::Memory => sqlite.in_memory(true),
            Location::Sqlite(path) => sqlite
                .filename(path)
                .synchronous(SqliteSynchronous::Full)
                .pragma("secure_delete", "on")
                .busy_timeout(WAITING),
            Location::Postgres(url) => {
                return Settings::read(url)?.connect().await.map(Self::Postgres);
            }
        };
        Ok(Self::Sqlite(options.connect().await.map_err(Failure::from)?))
    }

    async fn close(self) {
        match self {
            Self::Sqlite(connection) => drop(connection.close().await),
            Self::Postgres(session) => session.close().await,
        }
    }
}

impl Record {
    fn get<T>(&self, column: usize) -> Option<T>
    where
        T: FromSqlOwned + sqlx::Type<sqlx::Sqlite> + for<'a> sqlx::Decode<'a, sqlx::Sqlite>,
    {
        match self {
            Self::Sqlite(row) => row.try_get(column).ok(),
            Self::Postgres(row) => row.try_get(column).ok(),
        }
    }
}

impl Failure {
    fn of(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), is_full: false }
    }
}

impl From<sqlx::Error> for Failure {
    fn from(error: sqlx::Error) -> Self {
        match error {
            sqlx::Error::Database(error) => Self {
                cause: error.message().into(),
                is_full: error.code().is_some_and(|code| code == SQLITE_FULL),
            },
            sqlx::Error::Io(error) => Self::of(error.to_string()),
            other => Self::of(other.to_string()),
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Unavailable(failure.cause)
    }
}
