//! What a reviewer asks: which keys a tenant has, and who may use one.

use warpseal_store::Store;
use warpseal_wire::Refusal;
use warpseal_wire::admin::{Grant, Holder, Page, Right, check_name};

use super::invalid;
use super::tenants::no_tenant;
use crate::clock::Now;
use crate::control::keys::unknown;

/// A place in the list of holders is one of these, and the last name or id that was looked at.
const ROLES: &str = "role:";
const TOKENS: &str = "token:";

pub(super) fn keys(
    store: &Store,
    tenant: &str,
    (after, limit): (&str, usize),
) -> Result<Page<String>, Refusal> {
    store.read(|it| {
        it.tenant(tenant)?.ok_or_else(|| no_tenant(tenant))?;
        Ok(Page::cut(it.key_names(tenant, after, ("", "~"), limit + 1)?, limit, |name| name))
    })
}

/// Looks at up to `limit` roles, or else tokens. A role stands for the tokens of its logins, which
/// always have its grants.
pub(super) fn holders(
    store: &Store,
    (tenant, key): (&str, &str),
    (after, limit): (Option<&str>, usize),
) -> Result<Page<Holder>, Refusal> {
    let after = after.unwrap_or(ROLES);
    let last = after.strip_prefix(ROLES).or(after.strip_prefix(TOKENS));
    let last = last.filter(|last| last.is_empty() || check_name("", last).is_ok());
    let last = last.ok_or_else(|| invalid("this is no place in the list"))?;
    let holder = |kind: &str, name: &str, own: &str, allow: &[Grant]| {
        let has = |right: &Right| {
            own == tenant && allow.iter().any(|it| it.gives(*right) && it.covers(key))
        };
        let mut holder = Holder::default();
        (holder.kind, holder.name) = (kind.into(), name.into());
        holder.rights = Right::all().filter(has).map(|right| right.to_string()).collect();
        holder
    };
    store.read(|it| {
        it.tenant(tenant)?.ok_or_else(|| no_tenant(tenant))?;
        it.key(tenant, key)?.ok_or_else(|| unknown(&key.into()))?;
        let (mut holders, now) = (Vec::new(), Now::read().seconds());
        let next = if after.starts_with(ROLES) {
            let roles = it.roles(last, limit)?;
            holders
                .extend(roles.iter().map(|(name, own, it)| holder("role", name, own, &it.allow)));
            Some(roles.get(limit - 1).map_or(TOKENS.into(), |(name, ..)| format!("{ROLES}{name}")))
        } else {
            let tokens = it.tokens(last, limit)?;
            let next = tokens.get(limit - 1).map(|(_, token)| format!("{TOKENS}{}", token.id()));
            for (own, token) in tokens {
                if !token.revoked
                    && token.login.is_none()
                    && token.expires.is_none_or(|end| now < end)
                {
                    let mut it = holder("token", token.id(), &own, &token.allow);
                    (it.operator, it.expires) = (token.operator, token.expires);
                    (it.label, it.certificate_name) = (token.label, token.certificate_name);
                    holders.push(it);
                }
            }
            next
        };
        holders.retain(|holder| holder.operator || !holder.rights.is_empty());
        Ok(Page::new(holders, next))
    })
}
