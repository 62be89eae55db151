//! Bringing into a store what another copy of it knows. What was taken away in either stays away.

mod keys;
mod roles;
mod tenants;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use warpseal_wire::admin::{RestoreNote, RestoreOptions, Restored};

use crate::row::Row;
use crate::rows::Transaction;
use crate::seal::Sealer;
use crate::table::Table;
use crate::{Error, TokenRecord, Withdrawal};

pub(crate) struct Merge<'a, 'b> {
    transaction: &'a mut Transaction<'b>,
    options: &'a RestoreOptions,
    carry: Carry,
    restored: Restored,
    /// The tenants, tokens and keys that were added, as `TENANT/NAME`.
    added: Vec<String>,
    /// Written together at the end.
    new_keys: Vec<Row>,
    new_versions: Vec<Row>,
    /// The tenant that was last found to exist.
    known_tenant: String,
}

/// What a part of a backup must know of the parts before it. The client hands it on, so that any node
/// can take any part.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Carry {
    /// The backup's tenants that were deleted since. A later tenant may have the same name.
    deleted_tenants: BTreeSet<String>,
    /// The rest is what a dry run would have done by now. Keys are `TENANT/NAME`.
    gone_keys: BTreeSet<String>,
    gone_tenants: BTreeSet<String>,
    new_tenants: BTreeSet<String>,
    /// By name.
    gone_roles: BTreeSet<String>,
    /// By id.
    new_roles: BTreeSet<String>,
}

/// What a note is about: its kind and its name.
#[derive(Clone, Copy)]
struct Subject<'a>(&'static str, &'a str);

impl Carry {
    pub fn read(text: Option<&str>) -> Result<Self, Error> {
        let invalid = |_| Error::Invalid("the carry is not one that a restore has given".into());
        text.map_or_else(|| Ok(Self::default()), serde_json::from_str).map_err(invalid)
    }
}

impl<'a, 'b> Merge<'a, 'b> {
    /// In a dry run it only reads.
    pub fn new(
        transaction: &'a mut Transaction<'b>,
        options: &'a RestoreOptions,
        carry: Carry,
    ) -> Self {
        let (restored, added, new_keys, new_versions, known_tenant) = Default::default();
        Self { transaction, options, carry, restored, added, new_keys, new_versions, known_tenant }
    }

    /// Takes in the rows of a part of a backup, which are sealed by `from`.
    pub fn part(&mut self, rows: &[(Table, Row)], from: &Sealer) -> Result<(), Error> {
        let is_all = self.options.only.is_empty();
        for (table, row) in rows {
            match *table {
                Table::Withdrawals => self.withdrawal(row.open(from, *table)?.0)?,
                Table::Tenants if is_all || self.options.names_a_key_of(&row.tenant) => {
                    self.tenant(&row.tenant, row.open(from, *table)?.0)?;
                }
                Table::Tokens if is_all => {
                    self.token(&row.tenant, TokenRecord::open(row, from)?)?
                }
                Table::Roles if is_all => {
                    self.role(&row.tenant, &row.name, row.open(from, *table)?.0)?;
                }
                Table::SecretIds if is_all => {
                    self.secret_id(&row.tenant, row.open(from, *table)?.0)?;
                }
                Table::Keys if self.options.wants(&row.tenant, &row.name) => {
                    let own = rows.iter().filter(|(table, other)| {
                        *table == Table::KeyVersions
                            && (&other.tenant, &other.name) == (&row.tenant, &row.name)
                    });
                    self.key(row, &own.map(|(_, row)| row).collect::<Vec<_>>(), from)?;
                }
                _ => {}
            }
        }
        self.transaction.put_rows(Table::Keys, &self.new_keys)?;
        self.transaction.put_rows(Table::KeyVersions, &self.new_versions)
    }

    /// Applies a withdrawal to what it names, or remembers it if the store does not have that. It
    /// allows nothing that the store forbids, unless an operator has since revised a token so.
    pub fn withdrawal(&mut self, withdrawal: Withdrawal) -> Result<(), Error> {
        let is_applied = match &withdrawal {
            Withdrawal::Key { tenant, name, standing } if self.options.wants(tenant, name) => {
                self.withdraw_key(tenant, name, standing)?
            }
            _ if !self.options.only.is_empty() => return Ok(()),
            Withdrawal::Tenant { name, standing } => self.withdraw_tenant(name, standing)?,
            Withdrawal::Token { id, issue } => self.withdraw_token(id, *issue)?,
            Withdrawal::Terms { id, terms } => self.revise_token(id, terms)?,
            Withdrawal::Role { name, id, before } => self.withdraw_role(name, id, *before)?,
            Withdrawal::SecretId { role, accessor, uses_left } => {
                self.withdraw_secret_id((role, accessor), *uses_left)?
            }
            Withdrawal::Key { .. } => return Ok(()),
        };
        if is_applied { Ok(()) } else { self.write(|it| it.remember(withdrawal)) }
    }

    /// What came of it, the names of what it added, and the carry for the next part.
    pub fn finish(self) -> (Restored, Vec<String>, Option<String>) {
        let carry = (self.carry != Carry::default())
            .then(|| serde_json::to_string(&self.carry).expect("it holds only text"));
        (self.restored, if self.options.dry_run { Vec::new() } else { self.added }, carry)
    }

    fn write(
        &mut self,
        work: impl FnOnce(&mut Transaction) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if self.options.dry_run { Ok(()) } else { work(self.transaction) }
    }

    /// Only a dry run names what it adds, which may be millions.
    fn add(&mut self, subject: Subject, name: String) {
        if self.options.dry_run {
            self.change(subject, "added");
        }
        self.added.push(name);
    }

    fn change(&mut self, Subject(kind, name): Subject, what: impl Into<String>) {
        self.restored.changed.push(RestoreNote::new(kind, name, what.into()));
    }

    fn leave_out(&mut self, Subject(kind, name): Subject, why: impl Into<String>) {
        self.restored.left_out.push(RestoreNote::new(kind, name, why.into()));
    }

    /// Leaves out what an operator must settle.
    fn conflict(&mut self, subject: Subject, why: impl Into<String>) {
        self.restored.conflicts.push(subject.1.into());
        self.leave_out(subject, why);
    }
}
