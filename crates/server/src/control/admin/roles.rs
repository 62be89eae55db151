//! Acts on roles and secret ids.

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::{Value, json};
use warpseal_store::{RoleRecord, SecretIdRecord, Store, Transaction, random_hex};
use warpseal_wire::admin::{LoginMethod, NewRole, Page, Quoted, Role, SecretId, SecretIdLimits};
use warpseal_wire::{Code, Refusal};

use super::invalid;
use super::tenants::{LONGEST_TTL, USUAL_TTL, check_rights, is_certificate_name, no_tenant};
use crate::clock::Now;
use crate::control::secrets::{Presented, hash, new_secret};
use crate::jwt::{DEFAULT_LEEWAY, KeySource, check_rules};

const HOUR: u64 = 3600;
const DAY: u64 = 24 * HOUR;

/// Of a role's method as JSON, with its keys.
const LONGEST_METHOD: usize = 32 << 10;

/// So that a page of roles fits a frame.
const MOST_LISTED: usize = 100;

pub(super) fn check(new: &NewRole) -> Result<(), Refusal> {
    check_rights(&new.allow, false, new.reviewer)?;
    let (ttl, max_ttl) = lifetimes(new);
    if ttl == 0 || ttl > max_ttl || max_ttl > LONGEST_TTL {
        return Err(invalid("a role's ttl is from a second up to its max_ttl, of up to 100 years"));
    }
    if json!(new.method).to_string().len() > LONGEST_METHOD {
        let most = LONGEST_METHOD >> 10;
        return Err(invalid(format!("a role's keys, claims and names have up to {most} KiB")));
    }
    let is_pattern = |name: &String| {
        let exact = name
            .strip_suffix("/*")
            .filter(|it| it.split_once("://").is_some_and(|it| !it.1.is_empty()));
        is_certificate_name(name) && !exact.unwrap_or(name).contains('*')
    };
    match &new.method {
        LoginMethod::AppRole(limits) if limits.ttl.is_some_and(|ttl| ttl > LONGEST_TTL) => {
            Err(invalid("a secret id expires within 100 years, or never"))
        }
        LoginMethod::Jwt(rules) => {
            check_rules(rules).and_then(|()| KeySource::new(rules)).map(drop).map_err(invalid)
        }
        LoginMethod::Certificate { names } if names.is_empty() || !names.iter().all(is_pattern) => {
            Err(invalid("a certificate role needs DNS names or URIs; only a URI may end in /*"))
        }
        _ => Ok(()),
    }
}

/// What the log says of a role. A hash stands for its keys.
pub(super) fn particulars(new: &NewRole) -> Value {
    let (mut method, (ttl, max_ttl)) = (new.method.clone(), lifetimes(new));
    if let LoginMethod::Jwt(rules) = &mut method {
        for text in rules.keys.iter_mut().chain(&mut rules.jwks_ca) {
            *text = format!("sha256:{}", hex::encode(digest(&SHA256, text.as_bytes())));
        }
    }
    json!({
        "role": new.name, "for_tenant": new.tenant, "allow": new.allow, "reviewer": new.reviewer,
        "ttl": ttl, "max_ttl": max_ttl, "method": method,
    })
}

pub(super) fn set(store: &Store, new: NewRole) -> Result<Role, Refusal> {
    let (ttl, max_ttl) = lifetimes(&new);
    let NewRole { name, tenant, allow, reviewer, mut method, .. } = new;
    match &mut method {
        LoginMethod::AppRole(limits) => {
            *limits = SecretIdLimits::new(limits.ttl.or(Some(USUAL_TTL)), limits.uses.or(Some(0)));
        }
        LoginMethod::Jwt(rules) => rules.leeway = rules.leeway.or(Some(DEFAULT_LEEWAY)),
        _ => {}
    }
    store.write(|it| {
        it.tenant(&tenant)?.ok_or_else(|| no_tenant(&tenant))?;
        let id = match it.role(&name)? {
            None => random_hex::<16>()?,
            Some((own, held)) if own == tenant && held.method.name() == method.name() => held.id,
            Some((own, held)) => {
                let kind = held.method.name();
                let why = format!("the role {name:?} is of the tenant {own:?} and the method {kind}, which never change");
                return Err(Refusal::new(Code::Conflict, why));
            }
        };
        let record = RoleRecord { id, allow, reviewer, ttl, max_ttl, method, changed: 0 };
        it.put_role(&tenant, &name, &record)?;
        Ok(role((name, tenant, record)))
    })
}

pub(super) fn show(store: &Store, name: String) -> Result<Role, Refusal> {
    let (tenant, record) = store.read(|it| held(it, &name))?;
    Ok(role((name, tenant, record)))
}

pub(super) fn list(store: &Store, (after, limit): (&str, usize)) -> Result<Page<Role>, Refusal> {
    let limit = limit.min(MOST_LISTED);
    let roles = store.read(|it| it.roles(after, limit + 1))?;
    Ok(Page::cut(roles.into_iter().map(role).collect(), limit, |role| &role.name))
}

pub(super) fn delete(store: &Store, name: &str) -> Result<(), Refusal> {
    store.write(|it| held(it, name).and_then(|_| Ok(it.delete_role(name)?)))
}

pub(super) fn create_secret_id(
    store: &Store,
    role: &str,
    asked: SecretIdLimits,
) -> Result<SecretId, Refusal> {
    // In both, 0 stands for no limit.
    let within = |name: &str, asked: Option<u64>, most: Option<u64>| match (asked, most) {
        (Some(asked), Some(most @ 1..)) if !(1..=most).contains(&asked) => {
            Err(invalid(format!("a secret id's {name} cannot be more than its role's {most}")))
        }
        _ => Ok(asked.or(most).filter(|limit| *limit > 0)),
    };
    store.write(|it| {
        let (_, RoleRecord { id: role_id, method: LoginMethod::AppRole(most), .. }) =
            held(it, role)?
        else {
            return Err(invalid(format!("the role {role:?} is no AppRole, and has no secret ids")));
        };
        let (secret, created) = (new_secret()?, Now::read().seconds());
        let record = SecretIdRecord {
            hash: hash(secret.expose().as_bytes(), Presented::SecretId),
            role_id,
            created,
            expires: within("ttl", asked.ttl, most.ttl)?.map(|ttl| created + ttl.min(LONGEST_TTL)),
            uses_left: within("uses", asked.uses, most.uses)?,
        };
        it.put_secret_id(role, &record)?;
        let mut issued = secret_id(record);
        issued.secret_id = Some(secret);
        Ok(issued)
    })
}

pub(super) fn list_secret_ids(
    store: &Store,
    role: &str,
    (after, limit): (&str, usize),
) -> Result<Page<SecretId>, Refusal> {
    let found = store
        .read(|it| held(it, role).and_then(|_| Ok(it.secret_ids(role, after, limit + 1)?)))?;
    Ok(Page::cut(found.into_iter().map(secret_id).collect(), limit, |it| &it.accessor))
}

pub(super) fn revoke_secret_id(store: &Store, role: &str, accessor: &str) -> Result<(), Refusal> {
    let absent = || Refusal::new(Code::NotFound, format!("the role has no secret id {accessor:?}"));
    store.write(|it| it.revoke_secret_id(role, accessor)?.then_some(()).ok_or_else(absent))
}

pub(super) fn no_role(name: &str) -> Refusal {
    Refusal::new(Code::NotFound, format!("there is no role {}", Quoted(name)))
}

fn held(transaction: &mut Transaction, name: &str) -> Result<(String, RoleRecord), Refusal> {
    transaction.role(name)?.ok_or_else(|| no_role(name))
}

/// Its `ttl` and `max_ttl`. The default of either gives way to the other.
fn lifetimes(new: &NewRole) -> (u64, u64) {
    let ttl = new.ttl.unwrap_or(HOUR.min(new.max_ttl.unwrap_or(HOUR)));
    (ttl, new.max_ttl.unwrap_or(DAY.max(ttl)))
}

fn role((name, tenant, record): (String, String, RoleRecord)) -> Role {
    let mut role = Role::new(name, record.id, tenant, record.method);
    role.allow = record.allow.iter().map(ToString::to_string).collect();
    (role.reviewer, role.ttl, role.max_ttl) = (record.reviewer, record.ttl, record.max_ttl);
    role
}

fn secret_id(record: SecretIdRecord) -> SecretId {
    let mut it = SecretId::default();
    (it.accessor, it.created) = (record.accessor().into(), record.created);
    (it.expires, it.uses_left) = (record.expires, record.uses_left);
    it
}
