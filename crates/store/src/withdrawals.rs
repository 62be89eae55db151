//! What was taken away, by the identity of what it was taken from.
//!
//! A key, tenant or token that the store has carries this in its own row. For one that is gone, or
//! was never here, a row of `warpseal_withdrawals` does, so that no restore brings it back.

use std::collections::BTreeMap;

use warpseal_wire::admin::{RestoreOptions, Restored, check_name};

use crate::database::Value;
use crate::events::Withdrawal;
use crate::merge::{Carry, Merge};
use crate::rows::Transaction;
use crate::standing::{KeyStanding, MOST_FINGERPRINTS, Stamped, TenantStanding, stamp_after};
use crate::table::Table;
use crate::{Change, Error, Store};

/// How many changes, and how many of their withdrawals, count as recent.
const RECENT: u64 = 1000;

/// The sum of many withdrawals, in whichever order they were added.
#[derive(Default)]
pub struct Withdrawals(BTreeMap<(&'static str, String), Withdrawal>);

impl Withdrawals {
    /// Adds one, unless no server could have written it.
    pub fn add(&mut self, withdrawal: Withdrawal) {
        if withdrawal.is_sound() {
            let (identity, known) = (withdrawal.identity(), self.0.remove(&withdrawal.identity()));
            self.0.insert(identity, known.iter().fold(withdrawal, Withdrawal::merged));
        }
    }
}

impl Store {
    /// The withdrawals of its latest changes. They hold, unless a part of it was rolled back.
    pub fn recent_withdrawals(&self) -> Result<Withdrawals, Error> {
        let changes =
            self.inspect(|it| it.withdrawals_after(it.sequence.saturating_sub(RECENT)))?;
        let mut recent = Withdrawals::default();
        let all = changes.into_iter().flat_map(|(_, withdrawals)| withdrawals);
        all.rev().take(RECENT as usize).for_each(|it| recent.add(it));
        Ok(recent)
    }

    /// Applies those that do not hold already, or in a dry run only says which they are.
    pub fn withdraw(&self, withdrawals: &Withdrawals, dry_run: bool) -> Result<Restored, Error> {
        let (mut all, mut options, mut carry) =
            (Restored::default(), RestoreOptions::default(), None::<String>);
        options.dry_run = dry_run;
        // A transaction's withdrawals must fit a line of the audit log.
        for some in Vec::from_iter(withdrawals.0.values()).chunks(256) {
            let merge = |transaction: &mut Transaction| {
                let mut merge = Merge::new(transaction, &options, Carry::read(carry.as_deref())?);
                some.iter()
                    .try_for_each(|&it| merge.withdrawal(it.clone()))
                    .map(|()| merge.finish())
            };
            let restored;
            (restored, _, carry) = if dry_run { self.read(merge) } else { self.write(merge) }?;
            all.append(restored);
        }
        Ok(all)
    }
}

impl Withdrawal {
    /// Its kind and identity, which are its row's tenant and name. Keys sort before tenants, so a
    /// tenant's keys are deleted before it is.
    pub(crate) fn identity(&self) -> (&'static str, String) {
        match self {
            Self::Key { tenant, name, standing } => {
                ("key", format!("{tenant}/{name}/{}", standing.id))
            }
            Self::Tenant { name, standing } => ("tenant", format!("{name}/{}", standing.id)),
            Self::Token { id, .. } => ("token", id.clone()),
            Self::Terms { id, .. } => ("terms", id.clone()),
            Self::Role { name, id, .. } => ("role", format!("{name}/{id}")),
            Self::SecretId { accessor, .. } => ("secret_id", accessor.clone()),
        }
    }

    /// With another one of the same identity.
    pub(crate) fn merged(mut self, other: &Self) -> Self {
        match (&mut self, other) {
            (Self::Key { standing, .. }, Self::Key { standing: other, .. }) => {
                *standing = standing.merged(other);
            }
            (Self::Tenant { standing, .. }, Self::Tenant { standing: other, .. }) => {
                *standing = standing.merged(other);
            }
            (Self::Token { issue, .. }, Self::Token { issue: other, .. }) => {
                *issue = *other.max(issue);
            }
            (Self::Terms { terms, .. }, Self::Terms { terms: other, .. })
                if (other.issue, other.revised) > (terms.issue, terms.revised) =>
            {
                terms.clone_from(other);
            }
            (Self::Role { before, .. }, Self::Role { before: other, .. }) => {
                *before = *other.max(before);
            }
            (Self::SecretId { uses_left, .. }, Self::SecretId { uses_left: other, .. }) => {
                *uses_left = *other.min(uses_left);
            }
            _ => {}
        }
        self
    }

    /// Whether a server could have written it.
    pub(crate) fn is_sound(&self) -> bool {
        let is_name = |name: &str| check_name("", name).is_ok();
        match self {
            Self::Key { tenant, name, standing: KeyStanding { id, trimmed, .. } } => {
                [tenant, name, id].into_iter().chain(trimmed).all(|it| is_name(it))
                    && trimmed.len() <= MOST_FINGERPRINTS
            }
            Self::Tenant { name, standing } => {
                is_name(name) && (standing.id.is_empty() || is_name(&standing.id))
            }
            Self::Token { id, .. } | Self::Terms { id, .. } => is_name(id),
            Self::Role { name, id, .. } | Self::SecretId { role: name, accessor: id, .. } => {
                is_name(name) && is_name(id)
            }
        }
    }
}

impl Transaction<'_> {
    /// The withdrawal of the same identity as `like`, if the store has a row for one.
    pub(crate) fn remembered(&mut self, like: &Withdrawal) -> Result<Option<Withdrawal>, Error> {
        let (kind, identity) = like.identity();
        self.get(Table::Withdrawals, (kind, &identity, 0))
    }

    /// Adds a row for a withdrawal, or merges it into the one that there is.
    pub(crate) fn remember(&mut self, withdrawal: Withdrawal) -> Result<(), Error> {
        let known = self.remembered(&withdrawal)?;
        let merged = known.iter().fold(withdrawal, Withdrawal::merged);
        if known.as_ref() == Some(&merged) {
            return Ok(());
        }
        let (kind, identity) = merged.identity();
        self.put(Table::Withdrawals, (kind, &identity, 0), &merged, &[])?;
        self.withdrawn.push(merged);
        Ok(())
    }

    /// Removes the row of this identity, once the key's own row has taken over.
    pub(crate) fn forget(&mut self, like: &Withdrawal) -> Result<(), Error> {
        let (kind, identity) = like.identity();
        self.delete_below(Table::Withdrawals, (kind, &identity, i64::MAX))
    }

    /// Schema 1 kept no record of deletions. But its latest changes name what they changed, and
    /// whatever of that is gone was deleted.
    pub(crate) fn remember_first_deletions(&mut self) -> Result<(), Error> {
        let deleted = Stamped { at: stamp_after(0), value: true };
        self.walk(Table::Changes, |this, rows| {
            for row in rows {
                match row.open(&this.sealer, Table::Changes).map(|(change, _)| change) {
                    Ok(Change::Key(tenant, name))
                        if this.row(Table::Keys, (&tenant, &name, 0))?.is_none() =>
                    {
                        let standing = KeyStanding::of_unknown_key(deleted);
                        this.remember(Withdrawal::Key { tenant, name, standing })?;
                    }
                    Ok(Change::Tenant(name))
                        if this.row(Table::Tenants, (&name, "", 0))?.is_none() =>
                    {
                        let standing =
                            TenantStanding { id: String::new(), deleted: true, disabled: deleted };
                        this.remember(Withdrawal::Tenant { name, standing })?;
                    }
                    _ => {}
                }
            }
            Ok(())
        })
    }

    /// Whether any tenant of this name was deleted.
    pub(crate) fn has_deleted_tenant(&mut self, name: &str) -> Result<bool, Error> {
        // '0' is the character after '/'.
        let (from, to) = (format!("{name}/"), format!("{name}0"));
        let (condition, range) = ("tenant = 'tenant' AND name >= $1 AND name < $2", [&from, &to]);
        let range = range.map(|it| Value::Text(it));
        for row in self.select(Table::Withdrawals, condition, &range, usize::MAX)? {
            let (withdrawal, _) = row.open(&self.sealer, Table::Withdrawals)?;
            if matches!(withdrawal, Withdrawal::Tenant { standing, .. } if standing.deleted) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
