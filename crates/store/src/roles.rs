//! Roles, their secret ids, and the tokens of their logins.

use serde::{Deserialize, Serialize};
use warpseal_wire::admin::{Grant, LoginMethod};

use crate::database::Value;
use crate::rows::Transaction;
use crate::table::Table;
use crate::{Change, Error, LoginRecord, TokenRecord, Withdrawal, stamp_after};

/// Who may log in, and what token they get. Its row has its tenant and its name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct RoleRecord {
    /// Random, so that a later role of the same name is another.
    pub id: String,
    pub allow: Vec<Grant>,
    pub reviewer: bool,
    pub ttl: u64,
    pub max_ttl: u64,
    pub method: LoginMethod,
    /// When it was last changed, in microseconds since 1970. The store keeps this up to date.
    pub changed: u64,
}

/// A secret id. Its row has its role's name and its accessor.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct SecretIdRecord {
    /// SHA-256 of the secret, in hex. It begins with the accessor.
    pub hash: String,
    pub role_id: String,
    pub created: u64,
    pub expires: Option<u64>,
    /// No backup has one whose uses are counted, since a restore would give them back.
    pub uses_left: Option<u64>,
}

impl SecretIdRecord {
    /// What names it in lists and in the audit log.
    pub fn accessor(&self) -> &str {
        self.hash.get(..TokenRecord::ID_DIGITS).unwrap_or_default()
    }

    /// Whether it has expired by this second.
    pub fn has_expired(&self, now: u64) -> bool {
        self.expires.is_some_and(|end| now >= end)
    }
}

/// Whether all who could log in under the `old` rules are among those of the `new` ones.
fn admits_all_of(new: &LoginMethod, old: &LoginMethod) -> bool {
    let covers = |new: &[String], old: &[String]| old.iter().all(|it| new.contains(it));
    match (new, old) {
        (LoginMethod::AppRole(_), LoginMethod::AppRole(_)) => true,
        (LoginMethod::Certificate { names }, LoginMethod::Certificate { names: old }) => {
            covers(names, old)
        }
        (LoginMethod::Jwt(new), LoginMethod::Jwt(old)) => {
            let was_met = |(name, values): (&String, &Vec<String>)| {
                old.claims.get(name).is_some_and(|old| covers(values, old))
            };
            new.issuer == old.issuer
                && covers(&new.audiences, &old.audiences)
                && new.claims.iter().all(was_met)
        }
        _ => false,
    }
}

impl Transaction<'_> {
    /// The role of this name, and its tenant.
    pub fn role(&mut self, name: &str) -> Result<Option<(String, RoleRecord)>, Error> {
        self.named(Table::Roles, name)
    }

    /// Up to `limit` roles whose names follow `after`, each with its name and its tenant.
    pub fn roles(
        &mut self,
        after: &str,
        limit: usize,
    ) -> Result<Vec<(String, String, RoleRecord)>, Error> {
        let rows = self.named_after(Table::Roles, after, limit)?.into_iter();
        rows.map(|row| {
            let (record, _) = row.open(&self.sealer, Table::Roles)?;
            Ok((row.name, row.tenant, record))
        })
        .collect()
    }

    /// Adds or replaces a role, and stamps it if that changes it.
    pub fn put_role(&mut self, tenant: &str, name: &str, record: &RoleRecord) -> Result<(), Error> {
        let held = self.role(name)?.map(|(_, held)| held);
        let record =
            RoleRecord { changed: held.as_ref().map_or(0, |it| it.changed), ..record.clone() };
        if held.as_ref() == Some(&record) {
            return Ok(());
        }
        self.write_role(
            tenant,
            name,
            &RoleRecord { changed: stamp_after(record.changed), ..record },
        )
    }

    /// With the stamp that it has. If it shuts anyone out, its tokens are revoked, or a former holder
    /// would get what it grants from now on. Otherwise they take its grants, and if anything else has
    /// changed they are renewed no further.
    pub(crate) fn write_role(
        &mut self,
        tenant: &str,
        name: &str,
        record: &RoleRecord,
    ) -> Result<(), Error> {
        if let Some((_, held)) = self.role(name)? {
            let (id, before) = (record.id.clone(), record.changed);
            self.withdrawn.push(Withdrawal::Role { name: name.into(), id, before });
            if !admits_all_of(&record.method, &held.method) {
                self.end_logins(name, |_| true)?;
            }
            let may_renew = (&held.method, held.ttl, held.max_ttl)
                == (&record.method, record.ttl, record.max_ttl);
            for mut token in self.logins(name, |_| true)? {
                (token.allow, token.reviewer) = (record.allow.clone(), record.reviewer);
                if let Some(login) = token.login.as_mut().filter(|_| !may_renew) {
                    login.ends = token.expires.unwrap_or_default();
                }
                self.put_token(tenant, token.id(), &token)?;
            }
        }
        self.changes.push(Change::Role(name.into()));
        self.put(Table::Roles, (tenant, name, 0), record, &[])
    }

    /// Removes a role for good, with its secret ids and its tokens.
    pub fn delete_role(&mut self, name: &str) -> Result<(), Error> {
        self.remove_role(name, u64::MAX)
    }

    /// As [`delete_role`](Self::delete_role), but a revision from `before` on may be restored.
    pub(crate) fn remove_role(&mut self, name: &str, before: u64) -> Result<(), Error> {
        let Some((tenant, RoleRecord { id, .. })) = self.role(name)? else { return Ok(()) };
        self.end_logins(name, |_| true)?;
        for row in self.select(Table::SecretIds, "tenant = $1", &[Value::Text(name)], usize::MAX)? {
            self.remove_secret_id(name, &row.name)?;
        }
        self.remember(Withdrawal::Role { name: name.into(), id, before })?;
        self.changes.push(Change::Role(name.into()));
        self.delete_below(Table::Roles, (&tenant, name, i64::MAX))
    }

    /// Removes a tenant for good, with its roles, and revokes its tokens.
    pub fn delete_tenant(&mut self, name: &str) -> Result<(), Error> {
        for row in self.select(Table::Roles, "tenant = $1", &[Value::Text(name)], usize::MAX)? {
            self.delete_role(&row.name)?;
        }
        self.remove_tenant(name)
    }

    /// The secret id with this accessor, and its role's name.
    pub fn secret_id(&mut self, accessor: &str) -> Result<Option<(String, SecretIdRecord)>, Error> {
        self.named(Table::SecretIds, accessor)
    }

    /// Up to `limit` of a role's secret ids, whose accessors follow `after`.
    pub fn secret_ids(
        &mut self,
        role: &str,
        after: &str,
        limit: usize,
    ) -> Result<Vec<SecretIdRecord>, Error> {
        let values = [role, after].map(Value::Text);
        let rows = self.select(Table::SecretIds, "tenant = $1 AND name > $2", &values, limit)?;
        rows.iter().map(|row| Ok(row.open(&self.sealer, Table::SecretIds)?.0)).collect()
    }

    /// Adds a secret id to a role.
    pub fn put_secret_id(&mut self, role: &str, record: &SecretIdRecord) -> Result<(), Error> {
        self.changes.push(Change::SecretId(record.accessor().into()));
        self.put(Table::SecretIds, (role, record.accessor(), 0), record, &[])
    }

    /// Leaves a secret id with so many uses, and removes it if that is none.
    pub fn spend_secret_id(
        &mut self,
        role: &str,
        record: SecretIdRecord,
        uses_left: u64,
    ) -> Result<(), Error> {
        self.withdrawn.push(Withdrawal::SecretId {
            role: role.into(),
            accessor: record.accessor().into(),
            uses_left: Some(uses_left),
        });
        match uses_left {
            0 => self.remove_secret_id(role, record.accessor()),
            _ => self.put_secret_id(role, &SecretIdRecord { uses_left: Some(uses_left), ..record }),
        }
    }

    /// Removes a role's secret id for good, with the tokens that it has logged in, which may outlast
    /// it. Returns whether there was any of these.
    pub fn revoke_secret_id(&mut self, role: &str, accessor: &str) -> Result<bool, Error> {
        let is_held = self.row(Table::SecretIds, (role, accessor, 0))?.is_some();
        let ended = self.end_logins(role, |login| login.subject == accessor)?;
        if is_held || ended > 0 {
            self.remember(Withdrawal::SecretId {
                role: role.into(),
                accessor: accessor.into(),
                uses_left: None,
            })?;
            self.remove_secret_id(role, accessor)?;
        }
        Ok(is_held || ended > 0)
    }

    /// Removes a secret id if it has expired. Returns whether it did.
    pub fn clear_secret_id(&mut self, accessor: &str, now: u64) -> Result<bool, Error> {
        match self.secret_id(accessor)?.filter(|(_, record)| record.has_expired(now)) {
            Some((role, _)) => self.remove_secret_id(&role, accessor).map(|()| true),
            None => Ok(false),
        }
    }

    fn remove_secret_id(&mut self, role: &str, accessor: &str) -> Result<(), Error> {
        self.changes.push(Change::SecretId(accessor.into()));
        self.delete_below(Table::SecretIds, (role, accessor, i64::MAX))
    }

    /// Returns how many there were. The caller's own withdrawal stands for theirs.
    fn end_logins(
        &mut self,
        role: &str,
        is_meant: impl Fn(&LoginRecord) -> bool,
    ) -> Result<usize, Error> {
        let tokens = self.logins(role, is_meant)?;
        tokens.iter().try_for_each(|token| self.remove_token(token.id())).map(|()| tokens.len())
    }

    /// Some of a role's tokens. A row that was altered is passed over, since no node accepts it.
    pub(crate) fn logins(
        &mut self,
        role: &str,
        is_meant: impl Fn(&LoginRecord) -> bool,
    ) -> Result<Vec<TokenRecord>, Error> {
        let Some((tenant, RoleRecord { id, .. })) = self.role(role)? else { return Ok(Vec::new()) };
        let is_meant = |login: &LoginRecord| login.role_id == id && is_meant(login);
        let rows =
            self.select(Table::Tokens, "tenant = $1", &[Value::Text(&tenant)], usize::MAX)?;
        let tokens = rows.into_iter().filter_map(|row| Some(self.open_token(row).ok()?.1));
        Ok(tokens.filter(|it| !it.revoked && it.login.as_ref().is_some_and(is_meant)).collect())
    }
}

#[cfg(test)]
mod tests {
    use warpseal_wire::admin::JwtRules;

    use super::*;

    #[test]
    fn rules_that_shut_anyone_out_are_told_from_wider_ones() {
        let jwt = |claims: &[(&str, &[&str])]| {
            let mut rules = JwtRules::default();
            for (name, values) in claims {
                rules.claims.insert((*name).into(), values.iter().map(|it| (*it).into()).collect());
            }
            LoginMethod::Jwt(rules)
        };
        let old = jwt(&[("sub", &["dev"])]);
        assert!(admits_all_of(&jwt(&[("sub", &["release", "dev"])]), &old));
        assert!(!admits_all_of(&jwt(&[("sub", &["release"])]), &old));
        assert!(!admits_all_of(&jwt(&[("sub", &["dev"]), ("ref", &["main"])]), &old));
        let named = |name: &str| LoginMethod::Certificate { names: vec![name.into()] };
        assert!(
            admits_all_of(&named("a"), &named("a")) && !admits_all_of(&named("a"), &named("b"))
        );
    }
}
