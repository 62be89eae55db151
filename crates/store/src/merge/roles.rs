//! Merging roles and secret ids.

use super::{Merge, Subject};
use crate::{Error, RoleRecord, SecretIdRecord, Withdrawal};

impl Merge<'_, '_> {
    pub(super) fn role(
        &mut self,
        tenant: &str,
        name: &str,
        theirs: RoleRecord,
    ) -> Result<(), Error> {
        let subject = Subject("role", name);
        let like = Withdrawal::Role { name: name.into(), id: theirs.id.clone(), before: 0 };
        let is_withdrawn = matches!(
            self.transaction.remembered(&like)?,
            Some(Withdrawal::Role { before, .. }) if theirs.changed < before
        );
        match self.held_role(name)? {
            Some((own, held)) if held.id == theirs.id && own == tenant => {
                self.restored.kept += 1;
                if theirs.changed <= held.changed {
                    return Ok(());
                }
                self.change(subject, "replaced by its later revision");
            }
            _ if is_withdrawn || !self.has_tenant(tenant, false)? => {
                self.leave_out(subject, "it was deleted, or changed since");
                return Ok(());
            }
            Some(_) => {
                self.conflict(subject, "the store has another role of this name");
                return Ok(());
            }
            None => {
                self.change(subject, "added");
                self.carry.new_roles.extend(self.options.dry_run.then(|| theirs.id.clone()));
            }
        }
        self.write(|it| it.write_role(tenant, name, &theirs))
    }

    /// Returns whether the store has that role. An outdated one is removed, since a withdrawal does
    /// not say what took its place.
    pub(super) fn withdraw_role(
        &mut self,
        name: &str,
        id: &str,
        before: u64,
    ) -> Result<bool, Error> {
        let Some((_, held)) = self.held_role(name)?.filter(|(_, held)| held.id == id) else {
            return Ok(false);
        };
        if held.changed < before {
            let why = if before == u64::MAX { "deleted" } else { "deleted, as it is outdated" };
            self.change(Subject("role", name), why);
            self.carry.gone_roles.extend(self.options.dry_run.then(|| name.into()));
            self.write(|it| it.remove_role(name, before))?;
        }
        Ok(true)
    }

    pub(super) fn secret_id(&mut self, role: &str, theirs: SecretIdRecord) -> Result<(), Error> {
        let (accessor, subject) = (theirs.accessor(), Subject("secret id", theirs.accessor()));
        let like =
            Withdrawal::SecretId { role: role.into(), accessor: accessor.into(), uses_left: None };
        let has_role = self.carry.new_roles.contains(&theirs.role_id)
            || self.held_role(role)?.is_some_and(|(_, held)| held.id == theirs.role_id);
        if !has_role || self.transaction.remembered(&like)?.is_some() {
            self.leave_out(subject, "it was revoked, or its role is left out");
        } else if self.transaction.secret_id(accessor)?.is_some() {
            self.restored.kept += 1;
        } else {
            self.restored.tokens += 1;
            self.add(subject, format!("{role}/{accessor}"));
            self.write(|it| it.put_secret_id(role, &theirs))?;
        }
        Ok(())
    }

    /// Returns whether there is nothing to remember: no backup has a secret id whose uses are counted.
    pub(super) fn withdraw_secret_id(
        &mut self,
        (role, accessor): (&str, &str),
        uses_left: Option<u64>,
    ) -> Result<bool, Error> {
        let subject = Subject("secret id", accessor);
        match (self.transaction.secret_id(accessor)?, uses_left) {
            (Some((role, _)), None) => {
                self.change(subject, "revoked");
                self.write(|it| it.revoke_secret_id(&role, accessor).map(drop))?;
            }
            (Some((role, held)), Some(left)) if held.uses_left.is_some_and(|own| own > left) => {
                self.change(subject, format!("left with {left} uses"));
                self.write(|it| it.spend_secret_id(&role, held, left))?;
            }
            (None, None) => {
                for token in self.transaction.logins(role, |login| login.subject == accessor)? {
                    self.withdraw_token(token.id(), token.issue())?;
                }
                return Ok(false);
            }
            _ => {}
        }
        Ok(true)
    }

    fn held_role(&mut self, name: &str) -> Result<Option<(String, RoleRecord)>, Error> {
        Ok(self.transaction.role(name)?.filter(|_| !self.carry.gone_roles.contains(name)))
    }
}
