//! Two indexes of the keys: when something is due for one, and which are open to all. They only
//! point at keys. What is done or shown follows from the key's own row.

use crate::database::Value;
use crate::events::Change;
use crate::rows::{COLUMNS, RowKey, Transaction};
use crate::standing::seconds_now;
use crate::table::Table;
use crate::{Error, KeyRecord};

/// The seconds for which nothing is due after a restore or a replay. A later backup may have the
/// version that a rotation would make anew, as another key under the same number.
const PAUSE: u64 = 24 * 3600;

/// The seconds that are left to cancel a scheduled deletion that comes from a copy of the store. The
/// copy may not know that it was cancelled.
pub(crate) const RESPITE: u64 = 7 * 24 * 3600;

/// The row that says until when.
const PAUSED: RowKey = ("", "", i64::MAX);

/// A key that callers without a token may read.
pub struct OpenKey {
    /// Its policy.
    pub record: KeyRecord,
    /// The versions that are not retired.
    pub versions: Vec<(u32, warpseal_core::PublicKey)>,
}

impl Transaction<'_> {
    /// Up to `limit` keys that are [due](KeyRecord::due) by this second, as tenant and name.
    pub fn due_keys(&mut self, now: u64, limit: usize) -> Result<Vec<(String, String)>, Error> {
        if self.get(Table::Agenda, PAUSED)?.is_some_and(|until: u64| now < until) {
            return Ok(Vec::new());
        }
        let table = Table::Agenda.name();
        let sql =
            format!("SELECT {COLUMNS} FROM {table} WHERE version <= $1 ORDER BY version LIMIT $2");
        let rows = self.connection.rows(&sql, &[now as i64, limit as i64].map(Value::Number))?;
        Ok(rows.into_iter().map(|row| (row.tenant, row.name)).collect())
    }

    /// Has no key fall due for a day, if any has a schedule.
    pub(crate) fn pause_agenda(&mut self) -> Result<(), Error> {
        match self.select(Table::Agenda, "name > ''", &[], 1)?.is_empty() {
            true => Ok(()),
            false => self.put(Table::Agenda, PAUSED, &(seconds_now() + PAUSE), &[]),
        }
    }

    /// Whether [`due_keys`](Self::due_keys) would list this one.
    pub fn is_due(&mut self, (tenant, name): (&str, &str), now: u64) -> Result<bool, Error> {
        let values = [Value::Text(tenant), Value::Text(name), Value::Number(now as i64)];
        let condition = "tenant = $1 AND name = $2 AND version <= $3";
        Ok(!self.select(Table::Agenda, condition, &values, 1)?.is_empty())
    }

    /// Sets when a key is next looked at, until its policy gives another date.
    pub fn put_due(&mut self, (tenant, name): (&str, &str), due: Option<u64>) -> Result<(), Error> {
        self.delete_below(Table::Agenda, (tenant, name, i64::MAX))?;
        due.map_or(Ok(()), |due| self.put(Table::Agenda, (tenant, name, due as i64), &(), &[]))
    }

    /// Puts a key's deletion off by a week. Its stamp stays, so a later backup's cancelling still wins.
    pub fn put_off_deletion(&mut self, tenant: &str, name: &str) -> Result<(), Error> {
        let Some(before) = self.key(tenant, name)? else { return Ok(()) };
        let deletion = before.deletion.map(|_| seconds_now() + RESPITE);
        self.write_key((tenant, name), Some(&before), &KeyRecord { deletion, ..before.clone() })
    }

    /// How many keys of a tenant are open.
    pub fn count_open_keys(&mut self, tenant: &str) -> Result<u64, Error> {
        let sql = format!("SELECT COUNT(*) FROM {} WHERE tenant = $1", Table::OpenKeys.name());
        Ok(self.connection.number(&sql, &[Value::Text(tenant)])? as u64)
    }

    /// Nothing unless there is such a key, and it is open.
    pub(crate) fn open_key(&mut self, tenant: &str, name: &str) -> Result<Option<OpenKey>, Error> {
        let Some(record) = self.key(tenant, name)?.filter(|it| it.upkeep.open_jwks) else {
            return Ok(None);
        };
        let versions = (record.min_version.max(record.oldest)..=record.latest).map(|number| {
            Ok((number, self.version((tenant, name, &record), number)?.public_key()?))
        });
        let versions = versions.collect::<Result<_, Error>>()?;
        Ok(Some(OpenKey { record, versions }))
    }

    /// Brings both indexes, and that of aliases, up to date with a key that is added, changed or removed.
    pub(crate) fn index_key(
        &mut self,
        (tenant, name): (&str, &str),
        before: Option<&KeyRecord>,
        after: Option<&KeyRecord>,
    ) -> Result<(), Error> {
        self.index_aliases((tenant, name), [before, after].map(|it| it.map(|key| &key.labels)))?;
        let due = after.and_then(KeyRecord::due);
        if due != before.and_then(KeyRecord::due) {
            // A key that a change makes overdue falls due now. An earlier date is one that was missed.
            let earliest = before.map_or(0, |_| seconds_now());
            self.put_due((tenant, name), due.map(|due| due.max(earliest)))?;
        }
        match [before, after].map(|it| it.is_some_and(|key| key.upkeep.open_jwks)) {
            [false, false] => return Ok(()),
            [_, true] => self.put(Table::OpenKeys, (tenant, name, 0), &(), &[])?,
            [true, false] => self.delete_below(Table::OpenKeys, (tenant, name, i64::MAX))?,
        }
        self.changes.push(Change::OpenKey(tenant.into(), name.into()));
        Ok(())
    }
}
