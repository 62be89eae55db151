//! How a node learns what the others have changed.
//!
//! Writers take turns, so changes are numbered without gaps. A node that cannot account for each one
//! since its last look, because they were pruned, altered or rolled back, starts afresh.

use serde::de::DeserializeOwned;

use crate::database::Value;
use crate::events::Change;
use crate::row::Row;
use crate::rows::Transaction;
use crate::table::Table;
use crate::{Error, OpenKey, RoleRecord, SecretIdRecord, TenantRecord, TokenRecord};

/// How many changes are kept.
const KEPT: u64 = 10_000;

/// How far a node has followed.
#[derive(Clone, Debug, Default)]
pub struct Cursor {
    sequence: u64,
    /// That change's seal, which no other history has.
    seal: Vec<u8>,
}

/// What has changed since a [`Cursor`]. A row that is gone is `None`, and one that was altered an
/// error.
#[derive(Default)]
pub struct News {
    /// Where to go on from.
    pub cursor: Cursor,
    /// Whether these are all tenants, tokens, roles, secret ids and open keys, and every key and alias may have changed.
    pub afresh: bool,
    /// Tenants by name.
    pub tenants: Vec<(String, Checked<TenantRecord>)>,
    /// Tokens by id, each with its tenant.
    pub tokens: Vec<(String, Checked<(String, TokenRecord)>)>,
    /// Roles by name, each with its tenant.
    pub roles: Vec<(String, Checked<(String, RoleRecord)>)>,
    /// Secret ids by accessor, each with its role's name.
    pub secret_ids: Vec<(String, Checked<(String, SecretIdRecord)>)>,
    /// Keys by tenant and name.
    pub keys: Vec<(String, String)>,
    /// Aliases by tenant and name.
    pub aliases: Vec<(String, String)>,
    /// Open keys by tenant and name.
    pub open_keys: Vec<((String, String), Checked<OpenKey>)>,
}

type Checked<T> = Result<Option<T>, Error>;

impl Transaction<'_> {
    /// What has changed since `cursor`.
    pub fn news(&mut self, cursor: &Cursor) -> Result<News, Error> {
        let latest = self.row(Table::Changes, ("", "", self.sequence as i64))?.unwrap_or_default();
        let mut news = News {
            cursor: Cursor { sequence: self.sequence, seal: latest.seal },
            ..News::default()
        };
        if (news.cursor.sequence, &news.cursor.seal) == (cursor.sequence, &cursor.seal) {
            return Ok(news);
        }
        let Some(changes) = self.changes_since(cursor)? else {
            news.afresh = true;
            return self.read_all(&mut news).map(|()| news);
        };
        for change in changes {
            match change {
                Change::Tenant(name) => {
                    let record = reachable(self.tenant(&name))?;
                    news.tenants.push((name, record));
                }
                Change::Token(id) => {
                    let record = reachable(self.token(&id))?;
                    news.tokens.push((id, record));
                }
                Change::Role(name) => {
                    let record = reachable(self.role(&name))?;
                    news.roles.push((name, record));
                }
                Change::SecretId(accessor) => {
                    let record = reachable(self.secret_id(&accessor))?;
                    news.secret_ids.push((accessor, record));
                }
                Change::Key(tenant, name) => news.keys.push((tenant, name)),
                Change::Alias(tenant, name) => news.aliases.push((tenant, name)),
                Change::OpenKey(tenant, name) => {
                    let key = reachable(self.open_key(&tenant, &name))?;
                    news.open_keys.push(((tenant, name), key));
                }
                Change::Withdrawals | Change::All => {}
            }
        }
        Ok(news)
    }

    /// Nothing unless each is accounted for, and names what it changed.
    fn changes_since(&mut self, cursor: &Cursor) -> Result<Option<Vec<Change>>, Error> {
        let condition = "tenant = '' AND name = '' AND version >= $1";
        let from = [Value::Number(cursor.sequence as i64)];
        let rows = self.select(Table::Changes, condition, &from, 2 * KEPT as usize)?;
        let numbers = cursor.sequence as i64..=self.sequence as i64;
        if !rows.iter().map(|row| row.version).eq(numbers)
            || rows.first().is_none_or(|row| row.seal != cursor.seal)
        {
            return Ok(None);
        }
        let open = |row: &Row| row.open(&self.sealer, Table::Changes).ok().map(|(it, _)| it);
        Ok(rows[1..].iter().map(|row| open(row).filter(|it| *it != Change::All)).collect())
    }

    fn read_all(&mut self, news: &mut News) -> Result<(), Error> {
        self.walk(Table::Tenants, |this, rows| {
            news.tenants.extend(rows.into_iter().map(|row| {
                let record = row.open(&this.sealer, Table::Tenants).map(|(it, _)| Some(it));
                (row.tenant, record)
            }));
            Ok(())
        })?;
        self.walk(Table::OpenKeys, |this, rows| {
            for Row { tenant, name, .. } in rows {
                let key = reachable(this.open_key(&tenant, &name))?;
                news.open_keys.push(((tenant, name), key));
            }
            Ok(())
        })?;
        self.walk(Table::Tokens, |this, rows| {
            news.tokens.extend(
                rows.into_iter().map(|row| (row.name.clone(), this.open_token(row).map(Some))),
            );
            Ok(())
        })?;
        self.read_named(Table::Roles, &mut news.roles)?;
        self.read_named(Table::SecretIds, &mut news.secret_ids)
    }

    fn read_named<T: DeserializeOwned>(
        &mut self,
        table: Table,
        all: &mut Vec<(String, Checked<(String, T)>)>,
    ) -> Result<(), Error> {
        self.walk(table, |this, rows| {
            all.extend(rows.into_iter().map(|row| {
                let record = row.open(&this.sealer, table).map(|(it, _)| Some((row.tenant, it)));
                (row.name, record)
            }));
            Ok(())
        })
    }

    /// Numbers and writes this transaction's changes. Returns whether there were any.
    pub(crate) fn publish(&mut self) -> Result<bool, Error> {
        if self.changes.is_empty() && !self.withdrawn.is_empty() {
            self.changes.push(Change::Withdrawals);
        }
        let mut rows = Vec::new();
        for change in std::mem::take(&mut self.changes) {
            self.sequence += 1;
            let row_id = ("", "", self.sequence as i64);
            rows.push(Row::sealed(&self.sealer, Table::Changes, row_id, &change, &[])?);
        }
        let Some(last) = rows.last() else { return Ok(false) };
        self.put_rows(Table::Changes, &rows)?;
        if self.sequence > KEPT {
            self.delete_below(Table::Changes, ("", "", (self.sequence - KEPT) as i64))?;
        }
        self.extend_history(&last.seal).map(|()| true)
    }
}

/// Tells a fault of one row, which stays with that row, from a fault of the database.
fn reachable<T>(read: Checked<T>) -> Result<Checked<T>, Error> {
    match read {
        Err(error @ Error::Unavailable(_)) => Err(error),
        read => Ok(read),
    }
}
