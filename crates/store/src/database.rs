//! Blocking connections to either database, for statements that both understand.

use std::path::PathBuf;
use std::time::Duration;

use parking_lot::Mutex;
use sqlx::postgres::{PgConnectOptions, PgConnection};
use sqlx::sqlite::{SqliteConnectOptions, SqliteConnection, SqliteJournalMode, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection as _, Row as _};
use tokio::runtime::Runtime;

use crate::rows::Row;
use crate::{Error, turns};

/// How long PostgreSQL may take to accept a connection, and to answer a statement.
const CONNECTING: Duration = Duration::from_secs(3);
const ANSWERING: Duration = Duration::from_secs(10);

/// How long a writer waits for another process.
pub(crate) const WAITING: Duration = Duration::from_secs(8);

/// A writer that has gone silent is cut off, or it would hold up all the others. A commit that was
/// acknowledged must be on disk, and on that of any synchronous standby, whatever the database's
/// default is or becomes.
const SESSION: &str = "SET lock_timeout = '8s'; SET idle_in_transaction_session_timeout = '6s'; \
    SELECT set_config('synchronous_commit', CASE current_setting('synchronous_commit') \
    WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, false)";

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
    Postgres(PgConnection),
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
            Some(("postgres" | "postgresql", _)) => match url.parse::<PgConnectOptions>() {
                Ok(_) => Ok(Self::Postgres(url.into())),
                Err(why) => {
                    Err(Error::Invalid(format!("the PostgreSQL URL cannot be read: {why}")))
                }
            },
            _ => Err(Error::Invalid("a store's URL is sqlite:PATH or postgres://...".into())),
        }
    }

    /// Whether the database is at an address of this host.
    pub fn is_on_this_host(&self) -> bool {
        let Self::Postgres(url) = self else { return true };
        url.parse::<PgConnectOptions>().is_ok_and(|it| {
            it.get_socket().is_some() || std::net::UdpSocket::bind((it.get_host(), 0)).is_ok()
        })
    }
}

impl Pool {
    pub fn new(location: Location) -> Self {
        Self { location, idle: Mutex::default() }
    }

    /// A connection on which `begin` has succeeded.
    pub fn take(&self, begin: &str) -> Result<Connection, Error> {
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

/// Evaluates a future of sqlx for whichever driver it is.
macro_rules! run {
    ($self:ident, |$connection:ident| $future:expr) => {{
        let (driver, runtime) = $self.driver.as_mut().expect("it is there until the drop");
        let outcome = match driver {
            _ if $self.broken || $self.has_failed => {
                Err(std::io::Error::other("an earlier statement failed").into())
            }
            Driver::Sqlite($connection) => runtime.block_on($future),
            Driver::Postgres($connection) => runtime.block_on(within(ANSWERING, $future)),
        };
        $self.has_failed = outcome.is_err();
        $self.broken |= outcome.is_err() && $self.is_postgres();
        outcome
    }};
}

macro_rules! bound {
    ($sql:expr, $values:expr) => {
        $values.iter().fold(sqlx::query($sql), |query, value| match *value {
            Value::Text(text) => query.bind(text),
            Value::Number(number) => query.bind(number),
            Value::Bytes(bytes) => query.bind(bytes),
        })
    };
}

impl Connection {
    fn open(location: &Location) -> Result<Self, Error> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|why| Error::Unavailable(why.to_string()))?;
        let sqlite = SqliteConnectOptions::new().disable_statement_logging();
        let driver = runtime.block_on(async {
            Ok(match location {
                Location::Memory => Driver::Sqlite(sqlite.in_memory(true).connect().await?),
                Location::Sqlite(path) => {
                    let options = sqlite
                        .filename(path)
                        .journal_mode(SqliteJournalMode::Wal)
                        .synchronous(SqliteSynchronous::Full)
                        .pragma("secure_delete", "on")
                        .busy_timeout(WAITING);
                    Driver::Sqlite(options.connect().await?)
                }
                Location::Postgres(url) => {
                    let options = url.parse::<PgConnectOptions>()?.disable_statement_logging();
                    let options = options.application_name("warpseal");
                    Driver::Postgres(within(CONNECTING, options.connect()).await?)
                }
            })
        });
        let driver = driver.map_err(unavailable)?;
        let (broken, has_failed, has_dropped_keys) = Default::default();
        let mut connection =
            Self { driver: Some((driver, runtime)), broken, has_failed, has_dropped_keys };
        if connection.is_postgres() {
            connection.script(SESSION)?;
            // It may lag by any time, and a node would take what it read there for current.
            if connection.finds("SELECT 1 WHERE pg_is_in_recovery()")? {
                return Err(Error::Unavailable(
                    "the database is a standby, not the primary".into(),
                ));
            }
        }
        Ok(connection)
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self.driver, Some((Driver::Postgres(_), _)))
    }

    /// Runs statements that take no values.
    pub fn script(&mut self, sql: &str) -> Result<(), Error> {
        self.raw(sql).map_err(unavailable)
    }

    pub fn commit(&mut self) -> Result<(), Error> {
        let is_sent = !self.has_failed;
        self.raw("COMMIT").map_err(|error| {
            match error.as_database_error().and_then(|error| error.code()) {
                _ if !is_sent => unavailable(error),
                Some(code) if code == SQLITE_FULL => unavailable(error),
                _ => Error::InDoubt(cause(&error)),
            }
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
        run!(self, |connection| async { bound!(sql, values).execute(connection).await.map(drop) })
            .map_err(unavailable)
    }

    /// Runs a query for one integer.
    pub fn number(&mut self, sql: &str, values: &[Value]) -> Result<i64, Error> {
        run!(self, |connection| async {
            bound!(sql, values).fetch_one(connection).await?.try_get(0)
        })
        .map_err(unavailable)
    }

    /// Whether a query finds anything.
    pub fn finds(&mut self, sql: &str) -> Result<bool, Error> {
        run!(self, |connection| async {
            Ok(!sqlx::query(sql).fetch_all(connection).await?.is_empty())
        })
        .map_err(unavailable)
    }

    /// Runs a query for the five columns that every table has. SQLite lets a column hold any type,
    /// and a value of the wrong one reads as empty, which no seal matches.
    pub fn rows(&mut self, sql: &str, values: &[Value]) -> Result<Vec<Row>, Error> {
        run!(self, |connection| async {
            let rows = bound!(sql, values).fetch_all(connection).await?;
            let rows = rows.iter().map(|row| Row {
                tenant: row.try_get(0).unwrap_or_default(),
                name: row.try_get(1).unwrap_or_default(),
                version: row.try_get(2).unwrap_or_default(),
                body: row.try_get(3).unwrap_or_default(),
                seal: row.try_get(4).unwrap_or_default(),
            });
            Ok(rows.collect())
        })
        .map_err(unavailable)
    }

    fn raw(&mut self, sql: &str) -> Result<(), sqlx::Error> {
        run!(self, |connection| async { sqlx::raw_sql(sql).execute(connection).await.map(drop) })
    }
}

impl Drop for Connection {
    /// Waits until SQLite has closed the file, which sqlx leaves to a thread that the process's exit
    /// would cut short.
    fn drop(&mut self) {
        let Some((driver, runtime)) = self.driver.take() else { return };
        if let Driver::Sqlite(connection) = driver {
            // An asynchronous caller may drop a store, and its thread cannot enter another runtime.
            let close = || runtime.block_on(connection.close());
            std::thread::scope(|scope| {
                drop(std::thread::Builder::new().spawn_scoped(scope, close))
            });
        }
        runtime.shutdown_background();
    }
}

async fn within<T>(
    time: Duration,
    future: impl Future<Output = Result<T, sqlx::Error>>,
) -> Result<T, sqlx::Error> {
    let silent = |_| std::io::Error::other(format!("the database was silent for {time:?}"));
    tokio::time::timeout(time, future).await.map_err(silent)?
}

fn cause(error: &sqlx::Error) -> String {
    match error {
        sqlx::Error::Database(error) => error.message().into(),
        sqlx::Error::Io(error) => error.to_string(),
        other => other.to_string(),
    }
}

fn unavailable(error: sqlx::Error) -> Error {
    Error::Unavailable(cause(&error))
}
