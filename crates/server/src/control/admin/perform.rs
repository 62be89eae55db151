//! Carries out an act, and records it.

use serde_json::{Value, json};
use warpseal::Derivation;
use warpseal_store::{MasterKey, RestoreMode};
use warpseal_wire::admin::{
    Act, Answer, KeyUpdate, LONGEST_PAGE, NewToken, NewVersion, Paging, TenantUpdate, TokenUpdate,
    check_name,
};
use warpseal_wire::{Code, Refusal};

use super::{Effect, aliases, authorize, effect, invalid, keys, name_of, review, roles, tenants};
use crate::audit::{Entry, Failing, Use, discretion};
use crate::clock;
use crate::clock::Now;
use crate::control::{Caller, State};

/// What the log says of an act before it is done, and never a secret. Nothing, if it only looks.
fn particulars(act: &Act) -> Option<Value> {
    Some(match act {
        Act::ShowKey { .. } | Act::ShowToken { .. } => return None,
        Act::ListKeys(_) | Act::ListTenants(_) | Act::ListTokens(_) => return None,
        Act::ShowRole { .. } | Act::ListRoles(_) | Act::ListSecretIds { .. } => return None,
        Act::ReviewKeys { .. } | Act::ReviewKey { .. } | Act::ListAliases { .. } => return None,
        Act::CreateKey(new) => json!({
            "key": new.name,
            "imported": new.key_file.is_some(),
            "exportable": new.exportable,
            "options": new.options,
            "upkeep": Some(new.upkeep).filter(|it| *it != Default::default()),
        }),
        Act::RotateKey(new) => json!({"key": new.name, "imported": new.key_file.is_some()}),
        Act::UpdateKey(update) => json!({
            "key": update.name,
            "disabled": update.disabled,
            "deletable": update.deletable,
            "min_version": update.min_version,
            "min_signing_version": update.min_signing_version,
            "options": update.options,
            "upkeep": Some(update.upkeep).filter(|it| *it != Default::default()),
            "object_id": update.object_id,
            "described": update.description.as_ref().map(|_| true),
            "tags": Some(update.tags.len()).filter(|count| *count > 0),
        }),
        Act::ScheduleDeletion { name, wait } => json!({"key": name, "wait": wait}),
        Act::CancelDeletion { name } => json!({"key": name}),
        Act::CreateAlias { name, key } | Act::UpdateAlias { name, key } => {
            json!({"key": key, "alias": name})
        }
        Act::DeleteAlias { name } => json!({"alias": name}),
        Act::CertifyKey { name, .. } | Act::DeleteKey { name } | Act::ExportKey { name, .. } => {
            json!({"key": name})
        }
        Act::TrimKey { name, below } => json!({"key": name, "below": below}),
        Act::CreateTenant { name, quota } => json!({"for_tenant": name, "quota": quota}),
        Act::UpdateTenant(it) => {
            json!({"for_tenant": it.name, "quota": it.quota, "disabled": it.disabled})
        }
        Act::DeleteTenant { name } => json!({"for_tenant": name}),
        Act::CreateToken(new) => json!({
            "for_tenant": new.tenant,
            "allow": new.allow,
            "operator": new.operator,
            "reviewer": new.reviewer.then_some(true),
            "label": new.label,
            "certificate_name": new.certificate_name,
            "aws": new.aws.then_some(true),
        }),
        Act::RevokeToken { id } => json!({"for_token": id}),
        Act::UpdateToken(it) => json!({"for_token": it.id, "allow": it.allow, "ttl": it.ttl}),
        Act::SetRole(new) => roles::particulars(new),
        Act::DeleteRole { name } | Act::CreateSecretId { role: name, .. } => json!({"role": name}),
        Act::RevokeSecretId { role, accessor } => json!({"role": role, "accessor": accessor}),
        Act::Backup { .. } => json!({}),
        Act::Restore { check_only, options, .. } => {
            // The store may not have the keys that they name. What is added is logged afterwards.
            let (only, revive) = (options.only.len(), options.revive.len());
            let counts = json!({"dry_run": options.dry_run, "only": only, "revive": revive});
            json!({"check_only": check_only, "options": (!options.is_plain()).then_some(counts)})
        }
    })
}

/// What the log adds once it is done.
fn consequences(answer: &Answer) -> Value {
    match answer {
        Answer::Key(key) => json!({
            "key_type": key.key_type.name(),
            "purpose": key.purpose,
            "version": key.version_numbers().next_back(),
            "derivation": Some(key.derivation).filter(|it| *it != Derivation::None).map(Derivation::name),
            "public_key_sha256": key.versions.last().map(|it| keys::fingerprint(&it.public_key)),
            "deletion_date": key.deletion_date,
        }),
        Answer::Alias(alias) => json!({"key": alias.key}),
        Answer::Exported(key) => json!({"version": key.version}),
        Answer::Issued(it) => {
            json!({"for_token": it.description.id, "expires": it.description.expires})
        }
        Answer::SecretId(it) => {
            json!({"accessor": it.accessor, "expires": it.expires, "uses": it.uses_left})
        }
        Answer::Backup(part) => json!({"last": part.next.is_none()}),
        Answer::Restored(part) => {
            json!({"part": part.index, "restored": part.restored, "added": part.added})
        }
        _ => json!({}),
    }
}

impl State {
    /// Does an act, if the store's present state allows the caller to. It blocks.
    pub fn administer(&self, caller: &Caller, act: Act) -> Result<Answer, Refusal> {
        authorize(caller, &act)?;
        self.catch_up(clock::elapsed())?;
        let (name, now) = (name_of(&act), Now::read());
        caller.check(now).and(self.check(now))?;
        // Its grants may just have changed.
        authorize(caller, &act)?;
        // Before the act is recorded, or the records of refused ones would fill the disk.
        if matches!(
            act,
            Act::CreateKey(_)
                | Act::RotateKey(_)
                | Act::CertifyKey { .. }
                | Act::CreateAlias { .. }
        ) {
            self.check_space()?;
        }
        let Some(particulars) = particulars(&act) else {
            let answer = self.perform(caller, act)?;
            let key = match &answer {
                Answer::Key(key) => {
                    Some((&*key.name, key.latest_version, crate::control::keys::next_number()))
                }
                _ => None,
            };
            let looked = || std::iter::once(Use { operation: name, key, items: 1 });
            self.audit.iter().for_each(|audit| audit.used(caller, now, looked()));
            return Ok(answer);
        };
        self.check_subject(caller, &act)?;
        self.audited(Some(caller), name, particulars, || {
            let effect = effect(&act);
            let answer = self.perform(caller, act)?;
            let mut consequences = consequences(&answer);
            // Before the reply the change holds here, and what it took away is in the log.
            let seen = self.catch_up(clock::elapsed()).map_err(Refusal::from);
            match (seen.and(self.check_not_halted()), effect) {
                (_, Effect::None) | (Err(_), Effect::Adds) => {}
                (Ok(()), _) => {
                    let following = self.following.lock();
                    consequences["change"] =
                        json!(following.bookmark.as_ref().map(|it| &it.change));
                }
                (Err(why), Effect::MayTakeAway) => {
                    let why = format!("the change was made, but may not last: {}", why.message);
                    return Err(Refusal::new(Code::InDoubt, why));
                }
            }
            Ok((answer, consequences))
        })
    }

    /// Refuses an act on what the store does not have, before its name is recorded.
    pub(super) fn check_subject(&self, caller: &Caller, act: &Act) -> Result<(), Refusal> {
        // A row that was altered is there, and the act says what is wrong with it.
        if let Act::UpdateAlias { name, .. } | Act::DeleteAlias { name } = act {
            let found = self.store.read(|it| it.alias(&caller.token.tenant.name, name));
            if found.is_ok_and(|found| found.is_none_or(|(key, _)| !caller.has_any_right(&key))) {
                return Err(crate::control::aliases::unknown(name));
            }
        }
        let (is_absent, refusal) = match act {
            Act::RotateKey(NewVersion { name, .. })
            | Act::UpdateKey(KeyUpdate { name, .. })
            | Act::CertifyKey { name, .. }
            | Act::TrimKey { name, .. }
            | Act::DeleteKey { name }
            | Act::ScheduleDeletion { name, .. }
            | Act::CancelDeletion { name }
            | Act::CreateAlias { key: name, .. }
            | Act::UpdateAlias { key: name, .. }
            | Act::ExportKey { name, .. } => {
                let found = self.store.read(|it| it.key(&caller.token.tenant.name, name));
                (matches!(found, Ok(None)), crate::control::keys::unknown(&name.as_str().into()))
            }
            Act::UpdateTenant(TenantUpdate { name, .. })
            | Act::DeleteTenant { name }
            | Act::CreateToken(NewToken { tenant: name, .. }) => (
                matches!(self.store.read(|it| it.tenant(name)), Ok(None)),
                tenants::no_tenant(name),
            ),
            Act::DeleteRole { name }
            | Act::CreateSecretId { role: name, .. }
            | Act::RevokeSecretId { role: name, .. } => {
                (matches!(self.store.read(|it| it.role(name)), Ok(None)), roles::no_role(name))
            }
            Act::RevokeToken { id } | Act::UpdateToken(TokenUpdate { id, .. }) => {
                (matches!(self.store.read(|it| it.token(id)), Ok(None)), tenants::no_token(id))
            }
            _ => return Ok(()),
        };
        if is_absent { Err(refusal) } else { Ok(()) }
    }

    /// Records an act before it is done, so that none is ever done unrecorded, and again after.
    pub fn audited<T>(
        &self,
        caller: Option<&Caller>,
        event: &'static str,
        mut details: Value,
        act: impl FnOnce() -> Result<(T, Value), Refusal>,
    ) -> Result<T, Refusal> {
        let Some(audit) = &self.audit else { return act().map(|(done, _)| done) };
        details["outcome"] = "begun".into();
        // The subject of any other act is in the store.
        let unsure = |details: &Value| match event.ends_with(".create") || event == "role.set" {
            true => discretion::without_keys(details),
            false => details.clone(),
        };
        audit.record(Entry::new(event, caller, unsure(&details)), Failing::Drop)?;
        let (outcome, word, mut more) = match act() {
            Ok((done, more)) => (Ok(done), "done", more),
            Err(refusal) => {
                if refusal.code != Code::InDoubt {
                    details = unsure(&details);
                }
                let is_named = |name: &str| details["key"] == name || details["for_tenant"] == name;
                let reason = discretion::reason(&refusal.message, is_named);
                let more = json!({"code": refusal.code.name(), "reason": reason});
                let word = if refusal.code == Code::InDoubt { "in_doubt" } else { "failed" };
                (Err(refusal), word, more)
            }
        };
        details["outcome"] = word.into();
        if let (Some(details), Some(more)) = (details.as_object_mut(), more.as_object_mut()) {
            details.append(more);
        }
        let recorded = audit.record(Entry::new(event, caller, details), Failing::Keep);
        let why = "the act was done, but the audit log cannot say so yet, so its reply is withheld";
        outcome
            .and_then(|done| recorded.map(|()| done).map_err(|_| Refusal::new(Code::InDoubt, why)))
    }

    pub(super) fn perform(&self, caller: &Caller, act: Act) -> Result<Answer, Refusal> {
        let store = &self.store;
        let keys = keys::Keys { store, tenant: &caller.token.tenant.name };
        let done = |()| Answer::Done {};
        match act {
            Act::CreateKey(new) => keys.create(new).map(Answer::Key),
            Act::ShowKey { name } => keys.show(&name).map(Answer::Key),
            Act::ListKeys(paging) => keys.list(caller, page(&paging)?).map(Answer::Keys),
            Act::RotateKey(new) => keys.rotate(new).map(Answer::Key),
            Act::UpdateKey(update) => keys.update(update).map(Answer::Key),
            Act::CertifyKey { name, version, certificates } => {
                keys.certify(&name, version, certificates).map(Answer::Key)
            }
            Act::TrimKey { name, below } => keys.trim(&name, below).map(Answer::Key),
            Act::DeleteKey { name } => keys.delete(&name).map(done),
            Act::ExportKey { name, version } => keys.export(&name, version).map(Answer::Exported),
            Act::ScheduleDeletion { name, wait } => {
                keys.schedule(&name, Some(wait)).map(Answer::Key)
            }
            Act::CancelDeletion { name } => keys.schedule(&name, None).map(Answer::Key),
            Act::CreateAlias { name, key } => {
                aliases::create(store, caller, &name, &key).map(Answer::Alias)
            }
            Act::UpdateAlias { name, key } => {
                aliases::update(store, caller, &name, &key).map(Answer::Alias)
            }
            Act::DeleteAlias { name } => aliases::delete(store, caller, &name).map(Answer::Alias),
            Act::ListAliases { key, page } => {
                aliases::list(store, caller, key.as_deref(), &page).map(Answer::Aliases)
            }
            Act::CreateTenant { name, quota } => {
                tenants::create(store, name, quota).map(Answer::Tenant)
            }
            Act::ListTenants(paging) => tenants::list(store, page(&paging)?).map(Answer::Tenants),
            Act::UpdateTenant(update) => tenants::update(store, caller, update).map(Answer::Tenant),
            Act::DeleteTenant { name } => tenants::delete(store, caller, &name).map(done),
            Act::CreateToken(new) => store.write(|it| tenants::issue(it, new)).map(Answer::Issued),
            Act::ShowToken { id } => {
                tenants::show_token(store, id.as_deref().unwrap_or(&caller.token.id))
                    .map(Answer::Token)
            }
            Act::ListTokens(paging) => {
                tenants::list_tokens(store, page(&paging)?).map(Answer::Tokens)
            }
            Act::RevokeToken { id } => tenants::revoke(store, &id).map(Answer::Token),
            Act::UpdateToken(update) => tenants::update_token(store, update).map(Answer::Token),
            Act::SetRole(new) => Ok(Answer::Role(roles::set(store, *new)?.into())),
            Act::ShowRole { name } => Ok(Answer::Role(roles::show(store, name)?.into())),
            Act::ListRoles(paging) => roles::list(store, page(&paging)?).map(Answer::Roles),
            Act::DeleteRole { name } => roles::delete(store, &name).map(done),
            Act::CreateSecretId { role, limits } => {
                roles::create_secret_id(store, &role, limits).map(Answer::SecretId)
            }
            Act::ListSecretIds { role, page: paging } => {
                roles::list_secret_ids(store, &role, page(&paging)?).map(Answer::SecretIds)
            }
            Act::RevokeSecretId { role, accessor } => {
                roles::revoke_secret_id(store, &role, &accessor).map(done)
            }
            Act::ReviewKeys { tenant, page: paging } => {
                review::keys(store, &tenant, page(&paging)?).map(Answer::Keys)
            }
            Act::ReviewKey { tenant, name, page: mut paging } => {
                let (after, (_, limit)) = (paging.after.take(), page(&paging)?);
                review::holders(store, (&tenant, &name), (after.as_deref(), limit))
                    .map(Answer::Holders)
            }
            Act::Backup { after } => Ok(Answer::Backup(store.backup(after.as_deref())?)),
            Act::Restore { part, master_key, check_only, options, carry } => {
                let master = master_key.map(|key| MasterKey::new(key.expose()));
                let (master, options, carry) = (master.as_ref(), &options, carry.as_deref());
                let mode = RestoreMode { master, check_only, options, carry };
                Ok(Answer::Restored(store.restore(&part, mode)?))
            }
        }
    }
}

/// The name to go on after, and the most entries.
fn page(Paging { after, limit, .. }: &Paging) -> Result<(&str, usize), Refusal> {
    let (after, limit) = (after.as_deref().unwrap_or_default(), limit.unwrap_or(LONGEST_PAGE));
    if !after.is_empty() {
        check_name("page's", after)?;
    }
    match (1..=LONGEST_PAGE).contains(&limit) {
        true => Ok((after, limit as usize)),
        false => Err(invalid(format!("a page has 1 to {LONGEST_PAGE} entries"))),
    }
}
