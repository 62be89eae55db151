//! A transaction, and the sealed rows that it reads and writes.

use std::fmt::Write as _;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use zeroize::Zeroizing;

use crate::database::{Connection, Value};
use crate::key_limit::KeyLimit;
use crate::row::Row;
use crate::seal::Sealer;
use crate::table::Table;
use crate::{Change, Error, Withdrawal};

pub(crate) const COLUMNS: &str = "tenant, name, version, body, seal";

/// The rows of one statement, and of one step through a table.
const AT_ONCE: usize = 100;

/// A consistent view of a store. In one that writes, no other writer runs.
pub struct Transaction<'a> {
    pub(crate) connection: &'a mut Connection,
    pub(crate) key_limit: &'a KeyLimit,
    pub(crate) sealer: Arc<Sealer>,
    /// The number of the latest change.
    pub(crate) sequence: u64,
    /// What nodes must forget once this is committed.
    pub(crate) changes: Vec<Change>,
    /// What it takes away, and gives back of that.
    pub(crate) withdrawn: Vec<Withdrawal>,
}

/// A row's tenant, name and version.
pub(crate) type RowKey<'a> = (&'a str, &'a str, i64);

impl Row {
    pub fn sealed(
        sealer: &Sealer,
        table: Table,
        (tenant, name, version): RowKey,
        body: &impl Serialize,
        secret: &[u8],
    ) -> Result<Self, Error> {
        let body = serde_json::to_string(body).expect("records have only text for keys");
        Self { tenant: tenant.into(), name: name.into(), version, body, seal: Vec::new() }
            .with_seal(sealer, table, secret)
    }

    /// Its body and its secret, if the seal holds.
    pub fn open<T: DeserializeOwned>(
        &self,
        sealer: &Sealer,
        table: Table,
    ) -> Result<(T, Zeroizing<Vec<u8>>), Error> {
        let secret = self.secret(sealer, table)?;
        let body = serde_json::from_str(&self.body).map_err(|why| {
            Error::Invalid(format!("{} is from a newer release: {why}", self.describe(table)))
        })?;
        Ok((body, secret))
    }

    /// The same row under another master key.
    pub fn resealed(self, table: Table, from: &Sealer, to: &Sealer) -> Result<Self, Error> {
        let secret = self.secret(from, table)?;
        self.with_seal(to, table, &secret)
    }

    pub fn secret(&self, sealer: &Sealer, table: Table) -> Result<Zeroizing<Vec<u8>>, Error> {
        self.with_context(table, |context| sealer.open(context, &self.seal))
            .ok_or_else(|| Error::Altered(self.describe(table)))
    }

    pub fn row_id(&self) -> RowKey<'_> {
        (&self.tenant, &self.name, self.version)
    }

    pub fn describe(&self, table: Table) -> String {
        let short = |text: &str| text.chars().take(128).collect::<String>();
        let (tenant, name, version) = (short(&self.tenant), short(&self.name), self.version);
        let what = match table {
            Table::Head => "the store itself".into(),
            Table::Tenants => format!("the tenant {tenant:?}"),
            Table::Tokens => format!("the token {name:?}"),
            Table::Roles => format!("the role {name:?}"),
            Table::SecretIds => format!("the secret id {name:?}"),
            Table::Keys | Table::Agenda | Table::OpenKeys => {
                format!("the key {name:?} of {tenant:?}")
            }
            Table::Aliases => format!("the alias {name:?} of {tenant:?}"),
            Table::KeyVersions => format!("version {version} of the key {name:?} of {tenant:?}"),
            Table::Changes | Table::History => format!("change {version}"),
            Table::WrappingKeys => format!("the wrapping key of {tenant:?}"),
            Table::Anchors => format!("the node {name:?}"),
            Table::Withdrawals => format!("the withdrawal {name:?}"),
        };
        format!("the row of {what} in {}", table.name())
    }

    fn with_seal(self, sealer: &Sealer, table: Table, secret: &[u8]) -> Result<Self, Error> {
        Ok(Self { seal: self.with_context(table, |context| sealer.seal(context, secret))?, ..self })
    }

    fn with_context<T>(&self, table: Table, then: impl FnOnce(&[&[u8]]) -> T) -> T {
        let Self { tenant, name, version, body, .. } = self;
        let (table, version) = (table.name().as_bytes(), &version.to_be_bytes());
        then(&[table, tenant.as_bytes(), name.as_bytes(), version, body.as_bytes()])
    }
}

impl Transaction<'_> {
    /// The rows that meet a condition, in the order of their places.
    pub(crate) fn select(
        &mut self,
        table: Table,
        condition: &str,
        values: &[Value],
        limit: usize,
    ) -> Result<Vec<Row>, Error> {
        let (table, limit_at) = (table.name(), values.len() + 1);
        let sql = format!(
            "SELECT {COLUMNS} FROM {table} WHERE {condition} \
             ORDER BY tenant, name, version LIMIT ${limit_at}"
        );
        let limit = Value::Number(limit.try_into().unwrap_or(i64::MAX));
        self.connection.rows(&sql, &[values, &[limit]].concat())
    }

    pub(crate) fn select_after(
        &mut self,
        table: Table,
        after: RowKey,
        limit: usize,
    ) -> Result<Vec<Row>, Error> {
        self.select(table, "(tenant, name, version) > ($1, $2, $3)", &values(after), limit)
    }

    pub(crate) fn row(&mut self, table: Table, row_id: RowKey) -> Result<Option<Row>, Error> {
        let condition = "tenant = $1 AND name = $2 AND version = $3";
        let row = self.select(table, condition, &values(row_id), 1)?.pop();
        // The seal is checked against the place that was asked for, whatever the database says.
        let (tenant, name, version) = (row_id.0.into(), row_id.1.into(), row_id.2);
        Ok(row.map(|row| Row { tenant, name, version, ..row }))
    }

    pub(crate) fn get<T: DeserializeOwned>(
        &mut self,
        table: Table,
        row_id: RowKey,
    ) -> Result<Option<T>, Error> {
        self.row(table, row_id)?.map(|row| Ok(row.open(&self.sealer, table)?.0)).transpose()
    }

    /// In a table whose names are unique: the record of this name, and its row's tenant.
    pub(crate) fn named<T: DeserializeOwned>(
        &mut self,
        table: Table,
        name: &str,
    ) -> Result<Option<(String, T)>, Error> {
        let Some(row) = self.select(table, "name = $1", &[Value::Text(name)], 1)?.pop() else {
            return Ok(None);
        };
        let row = Row { name: name.into(), ..row };
        let (record, _) = row.open(&self.sealer, table)?;
        Ok(Some((row.tenant, record)))
    }

    /// In such a table, the rows whose names follow `after`.
    pub(crate) fn named_after(
        &mut self,
        table: Table,
        after: &str,
        limit: usize,
    ) -> Result<Vec<Row>, Error> {
        let table = table.name();
        let sql = format!("SELECT {COLUMNS} FROM {table} WHERE name > $1 ORDER BY name LIMIT $2");
        self.connection.rows(&sql, &[Value::Text(after), Value::Number(limit as i64)])
    }

    /// Hands over every row of a table, some at a time.
    pub(crate) fn walk(
        &mut self,
        table: Table,
        mut visit: impl FnMut(&mut Self, Vec<Row>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut last = Row { version: i64::MIN, ..Row::default() };
        loop {
            let rows = self.select_after(table, last.row_id(), 10 * AT_ONCE)?;
            match rows.last() {
                None => return Ok(()),
                Some(row) if row.row_id() > last.row_id() => last = row.clone(),
                Some(row) => return Err(Error::Altered(row.describe(table))),
            }
            visit(self, rows)?;
        }
    }

    pub(crate) fn put(
        &mut self,
        table: Table,
        row_id: RowKey,
        body: &impl Serialize,
        secret: &[u8],
    ) -> Result<(), Error> {
        self.put_rows(table, &[Row::sealed(&self.sealer, table, row_id, body, secret)?])
    }

    /// Adds rows, or replaces those in their places.
    pub(crate) fn put_rows(&mut self, table: Table, rows: &[Row]) -> Result<(), Error> {
        for rows in rows.chunks(AT_ONCE) {
            let mut sql = format!("INSERT INTO {} ({COLUMNS}) VALUES ", table.name());
            let mut all = Vec::new();
            for row in rows {
                let [a, b, c, d, e] = std::array::from_fn(|index| all.len() + index + 1);
                let comma = if all.is_empty() { "" } else { ", " };
                let _ = write!(sql, "{comma}(${a}, ${b}, ${c}, ${d}, ${e})");
                all.extend(values(row.row_id()));
                all.extend([Value::Text(&row.body), Value::Bytes(&row.seal)]);
            }
            sql += " ON CONFLICT (tenant, name, version) \
                    DO UPDATE SET body = excluded.body, seal = excluded.seal";
            self.connection.execute(&sql, &all)?;
        }
        Ok(())
    }

    /// Removes the rows of this tenant and name whose versions are below the place's.
    pub(crate) fn delete_below(&mut self, table: Table, row_id: RowKey) -> Result<(), Error> {
        let sql = format!(
            "DELETE FROM {} WHERE tenant = $1 AND name = $2 AND version < $3",
            table.name()
        );
        self.connection.has_dropped_keys |=
            matches!(table, Table::KeyVersions | Table::WrappingKeys);
        self.connection.execute(&sql, &values(row_id))
    }
}

fn values((tenant, name, version): RowKey<'_>) -> [Value<'_>; 3] {
    [Value::Text(tenant), Value::Text(name), Value::Number(version)]
}

impl Transaction<'_> {
    /// Fails unless the tenant may have another key.
    pub(crate) fn check_key_limit(&mut self, tenant: &str) -> Result<(), Error> {
        let KeyLimit { most_keys, counts } = self.key_limit;
        let now = self.sequence + self.changes.len() as u64;
        let known = counts.lock().get(tenant).copied();
        let bound = known.and_then(|(count, then)| Some(count + now.checked_sub(then)?));
        if bound.is_some_and(|bound| bound < *most_keys) {
            return Ok(());
        }
        let sql = "SELECT COUNT(*) FROM warpseal_keys WHERE tenant = $1";
        let count = self.connection.number(sql, &[Value::Text(tenant)])? as u64;
        counts.lock().insert(tenant.into(), (count, self.sequence));
        if count < *most_keys { Ok(()) } else { Err(Error::Full(*most_keys)) }
    }
}
