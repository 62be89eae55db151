//! The lease on a node's name.
//!
//! It is a lock that ends with its process, so a node that has crashed can start again at once: on a
//! file beside SQLite's, or an advisory lock of a PostgreSQL session. No copy of a store carries it.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use aws_lc_rs::digest::{SHA256, digest};
use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;

use crate::database::Connection;
use crate::{Error, Location, Store};

const PAUSE: Duration = Duration::from_millis(20);

/// PostgreSQL ends the session of a host that has been silent for five seconds. Behind a pool, whose
/// host would answer in its place, it does after a minute. A release that lacks a setting skips it.
const SESSION: &str = "SELECT set_config(name, value, false) FROM pg_settings JOIN (VALUES \
    ('tcp_keepalives_idle', '2'), ('tcp_keepalives_interval', '1'), ('tcp_keepalives_count', '3'), \
    ('tcp_user_timeout', '5000'), ('idle_session_timeout', '60000')) AS wanted (name, value) \
    USING (name)";

/// A restart of PostgreSQL ends every lease. Those who had one get a moment to take it again.
const IS_JUST_STARTED: &str =
    "SELECT 1 WHERE pg_postmaster_start_time() BETWEEN now() - interval '1 second' AND now()";

/// The sole right to a name. It ends when this is dropped.
pub struct Lease {
    name: String,
    lock: Option<Lock>,
}

enum Lock {
    /// No other process can open the store.
    Needless,
    File(#[allow(dead_code)] File),
    Session(Box<Connection>),
}

/// What has become of a lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Renewal {
    /// It has lasted.
    Kept,
    /// It had lapsed, and is held again. Another may have had it meanwhile.
    Regained,
    /// It has lapsed, and another has it.
    Lost,
}

impl Store {
    /// Takes the lease on a node's name, unless another still has it once `patience` is over.
    pub fn lease(&self, name: &str, patience: Duration) -> Result<Option<Lease>, Error> {
        let (start, mut session) = (Instant::now(), self.session()?);
        while session.as_mut().map_or(Ok(false), |it| it.finds(IS_JUST_STARTED))? {
            std::thread::sleep(PAUSE);
        }
        loop {
            match self.try_lock(name, &mut session)? {
                None if start.elapsed() < patience => std::thread::sleep(PAUSE),
                None => return Ok(None),
                lock => return Ok(Some(Lease { name: name.into(), lock })),
            }
        }
    }

    /// Checks a lease, and takes it again if it has lapsed. This must be done every few seconds.
    pub fn renew(&self, lease: &mut Lease) -> Result<Renewal, Error> {
        let has_lasted = match &mut lease.lock {
            Some(Lock::Session(connection)) => connection.script("SELECT 1").is_ok(),
            lock => lock.is_some(),
        };
        if has_lasted {
            return Ok(Renewal::Kept);
        }
        lease.lock = None;
        lease.lock = self.try_lock(&lease.name, &mut self.session()?)?;
        Ok(if lease.lock.is_some() { Renewal::Regained } else { Renewal::Lost })
    }

    /// A connection that never goes back to the pool, if the store is in PostgreSQL.
    fn session(&self) -> Result<Option<Connection>, Error> {
        let is_postgres = matches!(self.pool.location, Location::Postgres(_));
        is_postgres.then(|| self.pool.take(SESSION)).transpose()
    }

    /// A lock that is taken keeps the session.
    fn try_lock(
        &self,
        name: &str,
        session: &mut Option<Connection>,
    ) -> Result<Option<Lock>, Error> {
        match (&self.pool.location, session.as_mut()) {
            (Location::Sqlite(database), _) => lock_file(database, name),
            (_, None) => Ok(Some(Lock::Needless)),
            (_, Some(connection)) => {
                let hash = digest(&SHA256, format!("{} {name}", self.id()).as_bytes());
                let key = hex::encode(&hash.as_ref()[..8]);
                let sql = format!("SELECT 1 WHERE pg_try_advisory_lock(x'{key}'::bigint)");
                let is_taken = connection.finds(&sql)?;
                Ok(session.take_if(|_| is_taken).map(|it| Lock::Session(it.into())))
            }
        }
    }
}

fn lock_file(database: &Path, name: &str) -> Result<Option<Lock>, Error> {
    let attempt = || {
        let mut path = database.canonicalize()?.into_os_string();
        path.push(format!(".{name}.lease"));
        let file = File::options().append(true).create(true).mode(0o600).open(path)?;
        match flock(&file, FlockOperation::NonBlockingLockExclusive) {
            Err(Errno::WOULDBLOCK) => Ok(None),
            locked => Ok(locked.map(|()| Some(Lock::File(file)))?),
        }
    };
    attempt().map_err(|why: std::io::Error| {
        Error::Unavailable(format!("cannot take a lease beside {}: {why}", database.display()))
    })
}
