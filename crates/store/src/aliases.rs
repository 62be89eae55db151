//! The index from aliases to keys. It has a row for each claim, with the claim's stamp for a version.

use warpseal_wire::admin::Alias;

use crate::Error;
use crate::database::Value;
use crate::events::Change;
use crate::labels::{Claim, Labels};
use crate::row::Row;
use crate::rows::{RowKey, Transaction};
use crate::table::Table;

/// The rows of one step through the index.
const AT_ONCE: usize = 256;

impl Transaction<'_> {
    /// The name of the key that has the latest claim to an alias, and that claim.
    pub fn alias(&mut self, tenant: &str, name: &str) -> Result<Option<(String, Claim)>, Error> {
        let values = [tenant, name].map(Value::Text);
        let mut rows =
            self.select(Table::Aliases, "tenant = $1 AND name = $2", &values, usize::MAX)?;
        let Some(row) = rows.pop() else { return Ok(None) };
        let row = Row { tenant: tenant.into(), name: name.into(), ..row };
        Ok(Some(row.open(&self.sealer, Table::Aliases)?.0))
    }

    /// Up to `limit` of a tenant's aliases that follow `after`, and whose keys `is_wanted` picks.
    pub fn aliases(
        &mut self,
        tenant: &str,
        (after, limit): (&str, usize),
        is_wanted: &dyn Fn(&str) -> bool,
    ) -> Result<Vec<Alias>, Error> {
        let (mut found, mut after) = (Vec::new(), after.to_owned());
        while found.len() < limit {
            let values = [tenant, &after].map(Value::Text);
            let rows =
                self.select(Table::Aliases, "tenant = $1 AND name > $2", &values, AT_ONCE)?;
            let Some(last) = rows.last().map(|row| row.name.clone()).filter(|it| *it > after)
            else {
                break;
            };
            for claims in rows.chunk_by(|one, other| one.name == other.name) {
                let row = Row { tenant: tenant.into(), ..claims[claims.len() - 1].clone() };
                // The last name may have later claims than were read.
                let latest: Option<(String, Claim)> = match row.name == last {
                    true => self.alias(tenant, &last)?,
                    false => Some(row.open(&self.sealer, Table::Aliases)?.0),
                };
                let wanted = latest.filter(|(key, _)| is_wanted(key));
                found.extend(wanted.map(|(key, claim)| claim.describe(&row.name, &key)));
            }
            after = last;
        }
        found.truncate(limit);
        Ok(found)
    }

    /// Brings the index up to date with a key. A claim that is given up takes the earlier ones with
    /// it, so that an alias never falls back to a key that it had left.
    pub(crate) fn index_aliases(
        &mut self,
        (tenant, key): (&str, &str),
        [before, after]: [Option<&Labels>; 2],
    ) -> Result<(), Error> {
        for (own, other, is_added) in [(before, after, false), (after, before, true)] {
            for (name, claim) in own.iter().flat_map(|labels| &labels.aliases) {
                if other.is_some_and(|other| other.aliases.get(name) == Some(claim)) {
                    continue;
                }
                let stamp = i64::try_from(claim.stamp).unwrap_or(i64::MAX).min(i64::MAX - 1);
                match is_added {
                    true => self.put(Table::Aliases, (tenant, name, stamp), &(key, claim), &[])?,
                    false => self.give_up((tenant, name, stamp), key)?,
                }
                self.changes.push(Change::Alias(tenant.into(), name.clone()));
            }
        }
        Ok(())
    }

    /// Removes a claim of `key` and all earlier ones. Those also leave their keys' rows, from which
    /// a backup would bring them back.
    fn give_up(&mut self, (tenant, name, stamp): RowKey, key: &str) -> Result<(), Error> {
        let values = [Value::Text(tenant), Value::Text(name), Value::Number(stamp)];
        let condition = "tenant = $1 AND name = $2 AND version < $3";
        let earlier = self.select(Table::Aliases, condition, &values, usize::MAX)?;
        self.delete_below(Table::Aliases, (tenant, name, stamp + 1))?;
        for row in earlier {
            let ((other, claim), _): ((String, Claim), _) =
                row.open(&self.sealer, Table::Aliases)?;
            let Some(before) = self.key(tenant, &other)?.filter(|_| other != key) else { continue };
            let mut record = before.clone();
            // One tick beats a copy that still has the claim, and no real later change in a backup.
            record.past.labels += 1;
            if record.labels.aliases.remove(name) == Some(claim) {
                self.write_key((tenant, &other), Some(&before), &record)?;
            }
        }
        Ok(())
    }
}
