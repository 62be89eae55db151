//! Merging tenants and tokens.

use super::{Merge, Subject};
use crate::database::Value;
use crate::events::Terms;
use crate::standing::TenantStanding;
use crate::{Error, TenantRecord, TokenRecord, Withdrawal};

impl Merge<'_, '_> {
    pub(super) fn tenant(&mut self, name: &str, mut theirs: TenantRecord) -> Result<(), Error> {
        let (subject, held) = (Subject("tenant", name), self.held_tenant(name)?);
        let like = Withdrawal::Tenant { name: name.into(), standing: theirs.standing() };
        if let Some(Withdrawal::Tenant { standing, .. }) = self.transaction.remembered(&like)? {
            if standing.deleted {
                self.carry.deleted_tenants.insert(name.into());
                // A revived key needs a tenant. It is a new one, so the old one's deletion holds.
                if held.is_none() && self.options.revives_a_key_of(name) {
                    return self.add_tenant(name, &TenantRecord::new(theirs.quota)?);
                }
                self.leave_out(subject, "it was deleted");
                return Ok(());
            }
            theirs.set_disabled(theirs.standing().merged(&standing).disabled);
        }
        let Some(held) = held else { return self.add_tenant(name, &theirs) };
        self.restored.kept += 1;
        if !self.options.only.is_empty() {
            return Ok(());
        }
        // Another tenant of this name gets the backup's tokens, so a disabling holds for it too.
        let (mut merged, ours, other) =
            (held.clone(), held.standing().disabled, theirs.standing().disabled);
        if held.id == theirs.id {
            merged.set_disabled(ours.max(other));
            if theirs.changed.quota > held.changed.quota {
                (merged.quota, merged.changed.quota) = (theirs.quota, theirs.changed.quota);
            }
        } else if other.value {
            merged.set_disabled(ours.max(other));
        }
        self.update_tenant(name, &held, &merged)
    }

    /// Returns whether the store has that tenant.
    pub(super) fn withdraw_tenant(
        &mut self,
        name: &str,
        standing: &TenantStanding,
    ) -> Result<bool, Error> {
        let Some(held) = self.held_tenant(name)?.filter(|held| held.id == standing.id) else {
            return Ok(false);
        };
        let subject = Subject("tenant", name);
        if standing.deleted && !self.has_keys(name)? {
            self.change(subject, "deleted");
            self.carry.gone_tenants.extend(self.options.dry_run.then(|| name.into()));
            return self.write(|it| it.delete_tenant(name)).map(|()| true);
        }
        let mut merged = held.clone();
        merged.set_disabled(held.standing().disabled.tightened(standing.disabled));
        if standing.deleted && merged.disabled {
            self.conflict(subject, "its deletion, since it has keys that were not deleted with it");
        }
        self.update_tenant(name, &held, &merged).map(|()| true)
    }

    /// Whether a key or token of the backup has a tenant to go to.
    pub(super) fn has_tenant(&mut self, name: &str, is_revived: bool) -> Result<bool, Error> {
        if self.carry.deleted_tenants.contains(name) && !is_revived {
            return Ok(false);
        }
        if self.known_tenant != name
            && !self.carry.new_tenants.contains(name)
            && self.held_tenant(name)?.is_none()
        {
            if !is_revived && self.transaction.has_deleted_tenant(name)? {
                return Ok(false);
            }
            // A tenant that was made while the backup was taken has only its keys and tokens in it.
            self.add_tenant(name, &TenantRecord::new(None)?)?;
        }
        name.clone_into(&mut self.known_tenant);
        Ok(true)
    }

    pub(super) fn token(&mut self, tenant: &str, theirs: TokenRecord) -> Result<(), Error> {
        let (id, issue) = (theirs.id(), theirs.issue());
        let (subject, held) = (Subject("token", id), self.transaction.token(id)?);
        let held = held.map(|(_, held)| held);
        let TokenRecord { revised, allow, expires, .. } = theirs.clone();
        let terms = Terms { issue, revised, allow, expires };
        if let Some(held) = held.as_ref().filter(|held| held.issue() >= issue) {
            self.restored.kept += 1;
            if theirs.revoked {
                self.withdraw_token(id, issue)?;
            } else if held.revoked || held.issue() > issue {
                self.leave_out(subject, "it was revoked");
            } else {
                self.revise_token(id, &terms)?;
            }
            return Ok(());
        }
        let remembered =
            self.transaction.remembered(&Withdrawal::Token { id: id.into(), issue })?;
        let is_withdrawn =
            matches!(remembered, Some(Withdrawal::Token { issue: last, .. }) if last >= issue);
        // A revoked token needs no tenant, and is stored so that it stays revoked.
        let revoked = theirs.revoked || is_withdrawn || !self.has_tenant(tenant, false)?;
        if revoked && !theirs.revoked {
            self.leave_out(subject, "it was revoked");
        } else if held.is_some() {
            self.change(subject, if revoked { "revoked" } else { "replaced by its later issue" });
        } else {
            self.restored.tokens += 1;
            self.add(subject, format!("{tenant}/{id}"));
        }
        self.write(|it| it.put_token(tenant, id, &TokenRecord { revoked, ..theirs.clone() }))?;
        match self.transaction.remembered(&Withdrawal::Terms { id: id.into(), terms })? {
            Some(Withdrawal::Terms { terms, .. }) => self.revise_token(id, &terms).map(drop),
            _ => Ok(()),
        }
    }

    /// Gives a token these terms, unless it has later ones. Returns whether the store has that issue
    /// of it, or a later one.
    pub(super) fn revise_token(&mut self, id: &str, terms: &Terms) -> Result<bool, Error> {
        let Some((tenant, held)) = self.transaction.token(id)? else { return Ok(false) };
        let (Terms { issue, revised, allow, expires }, held_issue) = (terms.clone(), held.issue());
        if held_issue == issue && held.revised < revised && !held.revoked {
            self.change(Subject("token", id), "given its later grants and end");
            let record = TokenRecord { revised, allow, expires, ..held };
            self.write(|it| it.revise_token(&tenant, &record))?;
        }
        Ok(held_issue >= issue)
    }

    /// Returns whether the store has that issue of the token, or a later one.
    pub(super) fn withdraw_token(&mut self, id: &str, issue: (u64, u64)) -> Result<bool, Error> {
        let Some((tenant, held)) = self.transaction.token(id)? else { return Ok(false) };
        let held_issue = held.issue();
        if held_issue <= issue && !held.revoked {
            self.change(Subject("token", id), "revoked");
            self.write(|it| it.put_token(&tenant, id, &TokenRecord { revoked: true, ..held }))?;
        }
        Ok(held_issue >= issue)
    }

    fn held_tenant(&mut self, name: &str) -> Result<Option<TenantRecord>, Error> {
        Ok(self.transaction.tenant(name)?.filter(|_| !self.carry.gone_tenants.contains(name)))
    }

    fn has_keys(&mut self, tenant: &str) -> Result<bool, Error> {
        let sql = "SELECT COUNT(*) FROM warpseal_keys WHERE tenant = $1";
        let count = self.transaction.connection.number(sql, &[Value::Text(tenant)])?;
        // '0' is the character after '/'.
        let gone = self.carry.gone_keys.range(format!("{tenant}/")..format!("{tenant}0"));
        Ok(count as usize > gone.count())
    }

    fn add_tenant(&mut self, name: &str, record: &TenantRecord) -> Result<(), Error> {
        self.restored.tenants += 1;
        self.add(Subject("tenant", name), format!("{name}/"));
        self.carry.new_tenants.extend(self.options.dry_run.then(|| name.into()));
        self.write(|it| it.write_tenant(name, record))
    }

    fn update_tenant(
        &mut self,
        name: &str,
        held: &TenantRecord,
        merged: &TenantRecord,
    ) -> Result<(), Error> {
        let subject = Subject("tenant", name);
        if merged.disabled != held.disabled {
            self.change(subject, if merged.disabled { "disabled" } else { "enabled" });
        }
        if merged.quota != held.quota {
            self.change(subject, "given its later quota");
        }
        if merged == held { Ok(()) } else { self.write(|it| it.write_tenant(name, merged)) }
    }
}
