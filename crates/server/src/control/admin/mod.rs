//! Administrative acts: who may do each, and their records.

mod agenda;
mod aliases;
mod deletion;
mod keys;
mod material;
mod perform;
mod refusal;
mod restricted;
mod review;
mod roles;
mod tenants;
mod upkeep;
mod wear;
mod wrapping;

use warpseal_wire::admin::{
    Act, LONGEST_PAGE, NewVersion, RestoreOptions, Right, UpkeepChange, check_alias, check_name,
};
use warpseal_wire::{Code, Refusal};

pub(super) use self::agenda::ROUND as AGENDA;
use self::refusal::invalid;
pub use self::tenants::{FIRST_TENANT, issue_first_token};
use super::Caller;

/// Work that blocks has workers by its kind, so that no flood of one holds up another.
#[derive(Clone, Copy)]
pub(crate) enum Chore {
    /// Reading keys for their first use.
    Loading,
    /// Generating and parsing keys, which may take seconds.
    Making,
    /// The other acts on keys.
    Keeping,
    /// Operators' acts, among them revocation.
    Operating,
}

/// What an act does to the store.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    None,
    Adds,
    MayTakeAway,
}

fn effect(act: &Act) -> Effect {
    match act {
        Act::ShowKey { .. } | Act::ShowToken { .. } | Act::ExportKey { .. } => Effect::None,
        Act::ListKeys(_) | Act::ListTenants(_) | Act::ListTokens(_) => Effect::None,
        Act::ShowRole { .. } | Act::ListRoles(_) | Act::ListSecretIds { .. } => Effect::None,
        Act::ReviewKeys { .. } | Act::ReviewKey { .. } => Effect::None,
        Act::ListAliases { .. } => Effect::None,
        Act::Backup { .. } | Act::Restore { check_only: true, .. } => Effect::None,
        Act::Restore { options, .. } if options.dry_run => Effect::None,
        Act::CreateKey(_) | Act::RotateKey(_) | Act::CertifyKey { .. } => Effect::Adds,
        Act::CreateTenant { .. } | Act::CreateToken(_) | Act::CreateSecretId { .. } => Effect::Adds,
        Act::CreateAlias { .. } => Effect::Adds,
        Act::UpdateAlias { .. } | Act::DeleteAlias { .. } => Effect::MayTakeAway,
        Act::ScheduleDeletion { .. } | Act::CancelDeletion { .. } => Effect::MayTakeAway,
        Act::UpdateToken(_) | Act::SetRole(_) => Effect::MayTakeAway,
        Act::DeleteRole { .. } | Act::RevokeSecretId { .. } => Effect::MayTakeAway,
        Act::UpdateKey(_) | Act::TrimKey { .. } | Act::DeleteKey { .. } => Effect::MayTakeAway,
        Act::UpdateTenant(_) | Act::DeleteTenant { .. } => Effect::MayTakeAway,
        Act::RevokeToken { .. } | Act::Restore { .. } => Effect::MayTakeAway,
    }
}

pub(crate) fn chore(caller: &Caller, act: &Act) -> Chore {
    match act {
        Act::CreateKey(_) | Act::RotateKey(_) | Act::ExportKey { .. } => Chore::Making,
        Act::Backup { .. } | Act::Restore { .. } => Chore::Making,
        _ if caller.is_operator() => Chore::Operating,
        _ => Chore::Keeping,
    }
}

/// Its name in the protocol and in the audit log.
pub(crate) fn name_of(act: &Act) -> &'static str {
    match act {
        Act::CreateKey(_) => "key.create",
        Act::ShowKey { .. } => "key.show",
        Act::ListKeys(_) => "key.list",
        Act::RotateKey(_) => "key.rotate",
        Act::UpdateKey(_) => "key.update",
        Act::CertifyKey { .. } => "key.certify",
        Act::TrimKey { .. } => "key.trim",
        Act::DeleteKey { .. } => "key.delete",
        Act::ScheduleDeletion { .. } => "key.schedule_deletion",
        Act::CancelDeletion { .. } => "key.cancel_deletion",
        Act::ExportKey { .. } => "key.export",
        Act::CreateAlias { .. } => "alias.create",
        Act::UpdateAlias { .. } => "alias.update",
        Act::DeleteAlias { .. } => "alias.delete",
        Act::ListAliases { .. } => "alias.list",
        Act::CreateTenant { .. } => "tenant.create",
        Act::ListTenants(_) => "tenant.list",
        Act::UpdateTenant(_) => "tenant.update",
        Act::DeleteTenant { .. } => "tenant.delete",
        Act::CreateToken(_) => "token.create",
        Act::ShowToken { .. } => "token.show",
        Act::ListTokens(_) => "token.list",
        Act::RevokeToken { .. } => "token.revoke",
        Act::UpdateToken(_) => "token.update",
        Act::SetRole(_) => "role.set",
        Act::ShowRole { .. } => "role.show",
        Act::ListRoles(_) => "role.list",
        Act::DeleteRole { .. } => "role.delete",
        Act::CreateSecretId { .. } => "secret_id.create",
        Act::ListSecretIds { .. } => "secret_id.list",
        Act::RevokeSecretId { .. } => "secret_id.revoke",
        Act::ReviewKeys { .. } => "review.keys",
        Act::ReviewKey { .. } => "review.key",
        Act::Backup { .. } => "backup",
        Act::Restore { .. } => "restore",
    }
}

/// The one place that says who may do what. It also checks every name, before any is recorded or
/// reaches the database.
pub(crate) fn authorize(caller: &Caller, act: &Act) -> Result<(), Refusal> {
    let on_key = |right, name: &str| check_name("key", name).and(caller.require(right, Some(name)));
    let operator = || match caller.is_operator() {
        true => Ok(()),
        false => Err(Refusal::new(Code::Forbidden, "only an operator's token may do this")),
    };
    let on_tenant = |name: &str| operator().and(check_name("tenant", name));
    let on_role = |name: &str| operator().and(check_name("role", name));
    let reviewer = || match caller.is_operator() || caller.token.record.reviewer {
        true => Ok(()),
        false => Err(Refusal::new(
            Code::Forbidden,
            "only an operator's token, or a reviewer's, may do this",
        )),
    };
    let on_token = |id: &str, of_others: Result<(), Refusal>| match *caller.token.id == *id {
        true => Ok(()),
        false => of_others.and(tenants::check_id(id)),
    };
    // One shows a key to the world. The other can fill the audit log's disk, or keep a signer out of it.
    let on_upkeep = |change: UpkeepChange| match change.open_jwks.or(change.evidence) {
        Some(_) if !caller.is_operator() => Err(Refusal::new(
            Code::Forbidden,
            "only an operator's token may set open_jwks or evidence",
        )),
        _ => Ok(()),
    };
    match act {
        Act::CreateKey(new) => {
            let right = if new.key_file.is_some() { Right::Import } else { Right::Create };
            on_key(right, &new.name).and(on_upkeep(new.upkeep))
        }
        Act::ShowKey { name } => on_key(Right::Read, name),
        Act::ListKeys(_) => caller.require(Right::Read, None),
        Act::RotateKey(NewVersion { name, key_file: None, .. }) => on_key(Right::Rotate, name),
        Act::RotateKey(NewVersion { name, .. }) => {
            on_key(Right::Rotate, name).and(on_key(Right::Import, name))
        }
        Act::UpdateKey(update) => on_key(Right::Update, &update.name).and(on_upkeep(update.upkeep)),
        Act::CertifyKey { name, .. } => on_key(Right::Update, name),
        Act::TrimKey { name, .. } | Act::DeleteKey { name } => on_key(Right::Delete, name),
        // It passes the guard of `deletable`, so it needs the right that lifts that too.
        Act::ScheduleDeletion { name, .. } => {
            on_key(Right::Delete, name).and(on_key(Right::Update, name))
        }
        Act::CancelDeletion { name } => on_key(Right::Update, name),
        Act::ExportKey { name, .. } => on_key(Right::Export, name),
        // Only the store knows which key loses an alias, so the act checks the right on that one.
        Act::CreateAlias { name, key } | Act::UpdateAlias { name, key } => {
            check_alias(name).and(on_key(Right::Update, key))
        }
        Act::DeleteAlias { name } => check_alias(name).and(caller.require(Right::Update, None)),
        Act::ListAliases { key: Some(key), .. } => on_key(Right::Read, key),
        Act::ListAliases { key: None, .. } => caller.require(Right::Read, None),
        Act::CreateTenant { name, .. } | Act::DeleteTenant { name } => on_tenant(name),
        Act::UpdateTenant(update) => on_tenant(&update.name),
        Act::CreateToken(new) => on_tenant(&new.tenant).and_then(|()| tenants::check_token(new)),
        Act::ShowToken { id } => id.as_deref().map_or(Ok(()), |id| on_token(id, reviewer())),
        Act::RevokeToken { id } => on_token(id, operator()),
        Act::UpdateToken(update) => operator().and(tenants::check_update(update)),
        Act::SetRole(new) => {
            on_role(&new.name).and(on_tenant(&new.tenant)).and_then(|()| roles::check(new))
        }
        Act::DeleteRole { name } | Act::CreateSecretId { role: name, .. } => on_role(name),
        Act::RevokeSecretId { role, accessor } => on_role(role).and(tenants::check_id(accessor)),
        Act::ShowRole { name } | Act::ListSecretIds { role: name, .. } => {
            reviewer().and(check_name("role", name))
        }
        Act::ReviewKeys { tenant, .. } => reviewer().and(check_name("tenant", tenant)),
        Act::ReviewKey { tenant, name, .. } => {
            reviewer().and(check_name("tenant", tenant)).and(check_name("key", name))
        }
        Act::ListTenants(_) | Act::ListTokens(_) | Act::ListRoles(_) => reviewer(),
        Act::Backup { .. } => operator(),
        Act::Restore { options, .. } => operator().and(check_restore(options)),
    }
}

fn check_restore(options: &RestoreOptions) -> Result<(), Refusal> {
    match options.named().count() > LONGEST_PAGE as usize {
        true => Err(invalid(format!("a restore names up to {LONGEST_PAGE} keys"))),
        false => options.check(),
    }
}
