//! Backups: JSON Lines, each line a part that is sealed under the store's master key.
//!
//! A part holds whole keys, so that it can be read from any node at any time, and restored by itself.
//! Withdrawals come first, so that a deletion frees its name for the key that has taken it since.
//! Whoever fetches a backup learns nothing from it without the master key.

use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};
use warpseal_wire::admin::{BackupPart, RestoreOptions, RestoredPart, check_name};

use crate::database::Value;
use crate::error::BACKUP;
use crate::merge::{Carry, Merge};
use crate::row::Row;
use crate::rows::Transaction;
use crate::seal::{Lock, Sealer};
use crate::table::Table;
use crate::{
    Error, KeyRecord, Mark, MasterKey, Presence, RoleRecord, SecretIdRecord, Store, TokenRecord,
    VersionRecord, Withdrawal,
};

/// Format 1 has no withdrawals, and its rows no stamps. Format 2 has no roles.
const FORMAT: i64 = 3;

/// What a backup has, in its order. Key versions come with their keys.
const TABLES: [Table; 6] = [
    Table::Withdrawals,
    Table::Tenants,
    Table::Tokens,
    Table::Roles,
    Table::SecretIds,
    Table::Keys,
];

/// A part is full with this many tenants, tokens or key versions.
const FULL: usize = 256;

/// Or with this many bytes in the rows of its keys, which long descriptions and tags make.
const FULL_BYTES: usize = 1 << 20;

/// No part has more rows, though a key with many versions overfills its own.
const MOST_ROWS: usize = 2048;

const SUCCEEDING: &str = "succeeding:";

/// What to do with a part of a backup.
#[derive(Clone, Copy)]
pub struct RestoreMode<'a> {
    /// The backup's master key, if that is not the store's own.
    pub master: Option<&'a MasterKey>,
    /// Whether only to check the part, and to find the keys that `options` name.
    pub check_only: bool,
    /// What the caller asks for.
    pub options: &'a RestoreOptions,
    /// What the reply to the part before has handed on.
    pub carry: Option<&'a str>,
}

#[derive(Serialize, Deserialize)]
struct Line {
    warpseal_backup: i64,
    id: String,
    index: u64,
    last: bool,
    lock: Lock,
    /// The store's id, and its latest change. Format 1 has neither.
    #[serde(default)]
    store: Option<(String, Mark)>,
    sealed: String,
}

/// What a backup shows of its store without the master key. Nothing vouches for it.
pub struct BackupOrigin(Line);

impl BackupOrigin {
    /// Of any line of a backup.
    pub fn of(line: &[u8]) -> Option<Self> {
        serde_json::from_slice(line).ok().map(Self)
    }

    /// Format 1 can tell only while the master key is the same.
    pub fn is_of_same_store(&self, other: &Self) -> bool {
        match (&self.0.store, &other.0.store) {
            (Some((own, _)), Some((other, _))) => own == other,
            _ => self.0.lock == other.0.lock,
        }
    }

    /// The place from which to ask for a backup that is to replace this one. It is the start, and a
    /// store that has lost a change of this one refuses it.
    pub fn succession(&self) -> Option<String> {
        self.0.store.as_ref().map(|store| format!("{SUCCEEDING}{}", json(store)))
    }
}

/// A row with its own seal still on, so that no secret is ever in a buffer of JSON.
#[derive(Serialize, Deserialize)]
struct Entry(Table, String, String, i64, String, String);

/// Where the next part begins.
#[derive(Serialize, Deserialize)]
struct Position {
    id: String,
    index: u64,
    /// Of the master key, which must not change on the way.
    check: String,
    table: Table,
    after: (String, String),
}

impl Store {
    /// The first part of a backup, or the one that `after` asks for.
    pub fn backup(&self, after: Option<&str>) -> Result<BackupPart, Error> {
        let replaced = after.and_then(|after| after.strip_prefix(SUCCEEDING));
        let after = after.filter(|_| replaced.is_none());
        self.read(|transaction| {
            if let Some(replaced) = replaced {
                let (id, mark): (String, Mark) = serde_json::from_str(replaced)
                    .map_err(|_| Error::Invalid("this is no place in a backup".into()))?;
                if id == self.id() && transaction.presence(&mark)? != Presence::Held {
                    let why =
                        "the backup that would be replaced has changes that this store has lost";
                    return Err(Error::Invalid(format!("{why}; keep it, and name another file")));
                }
            }
            let sealer = transaction.sealer.clone();
            let mut at = Position::read(after, &sealer.lock)?;
            if after.is_none() && transaction.select(at.table, "1 = 1", &[], 1)?.is_empty() {
                at.table = Table::Tenants;
            }
            let (table, index) = (at.table, at.index);
            let mut rows = transaction.select_after(table, (&at.after.0, &at.after.1, 0), FULL)?;
            let mut is_done = rows.len() < FULL;
            let versions = match table {
                Table::Keys => transaction.versions_of(&mut rows, &mut is_done)?,
                _ => Vec::new(),
            };
            (at.table, at.after) = match rows.last() {
                Some(last) if !is_done => (table, (last.tenant.clone(), last.name.clone())),
                _ => (transaction.table_after(table)?, Default::default()),
            };
            rows.retain(|row| !is_transient(table, row, &sealer));
            at.index = index.saturating_add(1);

            let rows = rows.into_iter().map(|row| (table, row));
            let all = rows.chain(versions.into_iter().map(|row| (Table::KeyVersions, row)));
            let entries = all.map(|(table, row)| {
                row.secret(&sealer, table)?;
                let seal = BASE64_STANDARD.encode(row.seal);
                Ok(Entry(table, row.tenant, row.name, row.version, row.body, seal))
            });
            let entries = json(&entries.collect::<Result<Vec<_>, Error>>()?);
            let (id, last, lock) =
                (at.id.clone(), is_done && table == Table::Keys, sealer.lock.clone());
            let (store, sealed) = (Some((self.id(), transaction.mark()?)), String::new());
            let mut line = Line { warpseal_backup: FORMAT, id, index, last, lock, store, sealed };
            let sealed = sealer.seal(&[line.context().as_bytes()], entries.as_bytes())?;
            line.sealed = BASE64_STANDARD.encode(sealed);
            let next = (!last).then(|| BASE64_URL_SAFE_NO_PAD.encode(json(&at)));
            Ok(BackupPart { part: json(&line), next })
        })
    }

    /// Adds what a part holds and the store lacks, and takes away what it says was taken away.
    pub fn restore(&self, part: &str, mode: RestoreMode) -> Result<RestoredPart, Error> {
        let RestoreMode { master, check_only, options, carry } = mode;
        let line = Line::read(part)?;
        let sealer = self.sealer_of(&line.lock, master)?;
        let altered = || Error::Altered(format!("part {} of the backup", line.index));
        let sealed = BASE64_STANDARD.decode(&line.sealed).map_err(|_| altered())?;
        let entries = sealer.open(&[line.context().as_bytes()], &sealed).ok_or_else(altered)?;
        let entries: Vec<Entry> = serde_json::from_slice(&entries).map_err(|_| altered())?;
        let rows = entries.into_iter().map(|Entry(table, tenant, name, version, body, seal)| {
            let seal = BASE64_STANDARD.decode(seal).ok()?;
            Some((table, Row { tenant, name, version, body, seal }))
        });
        let rows = rows.collect::<Option<Vec<_>>>();
        let rows = rows.filter(|rows| is_whole(rows, &sealer)).ok_or_else(altered)?;
        let keys = rows.iter().filter(|(table, _)| *table == Table::Keys).map(|(_, row)| row);
        let found = keys.filter(|key| options.names(&key.tenant, &key.name));
        let found = found.map(|key| format!("{}/{}", key.tenant, key.name)).collect();

        let merge = |transaction: &mut Transaction| {
            let mut merge = Merge::new(transaction, options, Carry::read(carry)?);
            merge.part(&rows, &sealer).map(|()| merge.finish())
        };
        let (restored, added, carry) = match (check_only, options.dry_run) {
            (true, _) => Default::default(),
            (_, true) => self.read(merge)?,
            (_, false) => {
                self.write(|it| merge(it).and_then(|done| it.pause_agenda().map(|()| done)))?
            }
        };
        let Line { id: backup, index, last, .. } = line;
        Ok(RestoredPart { backup, index, last, restored, found, carry, added })
    }

    fn sealer_of(&self, lock: &Lock, master: Option<&MasterKey>) -> Result<Arc<Sealer>, Error> {
        let master = master.cloned().map_or_else(|| self.source.read(), Ok)?;
        self.backup_attempt.open(&master, lock).ok_or(Error::WrongMasterKey(BACKUP))
    }
}

impl Transaction<'_> {
    /// The next table that has rows. That of keys always ends a backup.
    fn table_after(&mut self, table: Table) -> Result<Table, Error> {
        for next in TABLES.into_iter().skip_while(|it| *it != table).skip(1) {
            if !self.select(next, "1 = 1", &[], 1)?.is_empty() {
                return Ok(next);
            }
        }
        Ok(Table::Keys)
    }

    /// Keeps as many of `keys` as fill a part, and returns all their versions.
    fn versions_of(&mut self, keys: &mut Vec<Row>, is_done: &mut bool) -> Result<Vec<Row>, Error> {
        let (mut due, mut bytes) = (Vec::new(), 0);
        for index in 0..keys.len() {
            let (record, _): (KeyRecord, _) = keys[index].open(&self.sealer, Table::Keys)?;
            let versions = record.oldest..=record.latest;
            bytes += keys[index].body.len();
            if index > 0 && (due.len() + versions.clone().count() > FULL || bytes > FULL_BYTES) {
                keys.truncate(index);
                *is_done = false;
                break;
            }
            due.extend(versions.map(|version| (index, i64::from(version), record.identity())));
        }
        let (Some(first), Some(last)) = (keys.first(), keys.last()) else { return Ok(Vec::new()) };
        let range =
            [&first.tenant, &first.name, &last.tenant, &last.name].map(|it| Value::Text(it));
        let condition = "(tenant, name) >= ($1, $2) AND (tenant, name) <= ($3, $4)";
        let mut found = self.select(Table::KeyVersions, condition, &range, usize::MAX)?.into_iter();
        let take = |(index, version, id): (usize, i64, String)| {
            let due = Row { version, ..keys[index].clone() };
            let is_of_key = |row: &Row| {
                let opened = row.open::<VersionRecord>(&self.sealer, Table::KeyVersions);
                opened.is_ok_and(|(record, _)| record.key == id)
            };
            let row = found.find(|row| row.row_id() == due.row_id()).filter(is_of_key);
            row.ok_or_else(|| Error::Altered(due.describe(Table::KeyVersions)))
        };
        due.into_iter().map(take).collect()
    }
}

/// Logins, and secret ids whose uses are counted, stay out of backups, so no restore brings one back.
fn is_transient(table: Table, row: &Row, sealer: &Sealer) -> bool {
    match table {
        Table::Tokens => {
            row.open::<TokenRecord>(sealer, table).is_ok_and(|it| it.0.login.is_some())
        }
        Table::SecretIds => {
            row.open::<SecretIdRecord>(sealer, table).is_ok_and(|it| it.0.uses_left.is_some())
        }
        _ => false,
    }
}

/// Whether a server could have written these rows. Their seals do not show it, since whoever restores
/// may bring a master key of their own.
fn is_whole(rows: &[(Table, Row)], sealer: &Sealer) -> bool {
    let is_name = |name: &str| check_name("", name).is_ok();
    let has_versions = |row: &Row, key: KeyRecord| {
        let own = rows.iter().filter(|(table, other)| {
            *table == Table::KeyVersions && (&other.tenant, &other.name) == (&row.tenant, &row.name)
        });
        key.labels.check().is_ok()
            && key.oldest > 0
            && key.oldest <= key.latest.min(key.min_version)
            && own.map(|(_, row)| row.version).eq((key.oldest..=key.latest).map(i64::from))
    };
    let is_sound = |(table, row): &(Table, Row)| match (*table, row.version) {
        _ if is_transient(*table, row, sealer) => false,
        (Table::Withdrawals, 0) => {
            row.open::<Withdrawal>(sealer, *table).is_ok_and(|(it, _)| it.is_sound())
        }
        (Table::Tenants, 0) => row.name.is_empty(),
        (Table::Tokens, 0) => {
            let token = row.open::<TokenRecord>(sealer, *table);
            is_name(&row.name) && token.is_ok_and(|(token, _)| token.id() == row.name)
        }
        (Table::Roles, 0) => {
            let role = row.open::<RoleRecord>(sealer, *table);
            is_name(&row.name) && role.is_ok_and(|(role, _)| is_name(&role.id))
        }
        (Table::SecretIds, 0) => {
            let secret_id = row.open::<SecretIdRecord>(sealer, *table);
            is_name(&row.name) && secret_id.is_ok_and(|(it, _)| it.accessor() == row.name)
        }
        (Table::Keys, 0) => {
            is_name(&row.name)
                && row.open(sealer, *table).is_ok_and(|(key, _)| has_versions(row, key))
        }
        (table, _) => table == Table::KeyVersions,
    };
    rows.len() <= MOST_ROWS && rows.iter().all(|row| is_name(&row.1.tenant) && is_sound(row))
}

impl Line {
    fn read(text: &str) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Version {
            warpseal_backup: i64,
        }
        let unreadable = |_| Error::Invalid("this is not a whole line of a Warpseal backup".into());
        match serde_json::from_str(text).map_err(unreadable)? {
            Version { warpseal_backup: found } if found > FORMAT => {
                Err(Error::Newer { what: BACKUP, found, known: FORMAT })
            }
            _ => serde_json::from_str(text).map_err(unreadable),
        }
    }

    fn context(&self) -> String {
        format!("backup {} {} {} {}", self.warpseal_backup, self.index, self.last, self.id)
    }
}

impl Position {
    fn read(text: Option<&str>, lock: &Lock) -> Result<Self, Error> {
        let Some(text) = text else {
            let (id, check) = (crate::random_hex::<16>()?, lock.check.clone());
            let (table, after) = (Table::Withdrawals, Default::default());
            return Ok(Self { id, index: 0, check, table, after });
        };
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(text).unwrap_or_default();
        let is_backed_up = |it: &Self| TABLES.contains(&it.table);
        match serde_json::from_slice(&bytes).ok().filter(is_backed_up) {
            Some(position) if position.check == lock.check => Ok(position),
            Some(_) => Err(Error::Invalid("the master key changed during the backup".into())),
            None => Err(Error::Invalid("this is no place in a backup".into())),
        }
    }
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("these types have only text for keys")
}

#[cfg(test)]
mod tests {
    use warpseal_core::{Key, KeyType, PrivateKey};
    use warpseal_wire::admin::Purpose;

    use super::*;
    use crate::StoredVersion;

    #[test]
    fn a_part_that_no_server_wrote_is_not_whole() {
        let sealer = &Sealer::create(&MasterKey::generate().unwrap()).unwrap();
        let key = Key::from(PrivateKey::generate(KeyType::P256).unwrap());
        let part = |name: &str, latest: u32| {
            let policy = KeyRecord { latest, ..KeyRecord::new(&key, Purpose::Sign).unwrap() };
            let version = StoredVersion::new(&policy, &key, 0, false).record;
            let version = Row::sealed(sealer, Table::KeyVersions, ("a", name, 1), &version, &[]);
            let policy = Row::sealed(sealer, Table::Keys, ("a", name, 0), &policy, &[]);
            [(Table::Keys, policy.unwrap()), (Table::KeyVersions, version.unwrap())]
        };
        assert!(is_whole(&part("b", 1), sealer));
        for rows in [&part("b", u32::MAX)[..], &part("b", 0), &part("b\n", 1), &part("b", 1)[..1]] {
            assert!(!is_whole(rows, sealer));
        }
        assert!(!is_whole(&[(Table::Head, part("b", 1)[0].1.clone())], sealer));
    }
}
