//! Acts on aliases. Changing one is changing each key that gains or loses it.

use warpseal_store::{Claim, KeyRecord, Store, Transaction, stamp_after};
use warpseal_wire::admin::{Alias, LONGEST_PAGE, Page, Paging, Right, check_alias};
use warpseal_wire::{Code, Refusal};

use super::deletion::check_not_pending;
use super::invalid;
use crate::clock::Now;
use crate::control::aliases::{holder, unknown};
use crate::control::{Caller, unknown_key};

pub(super) fn create(
    store: &Store,
    caller: &Caller,
    name: &str,
    key: &str,
) -> Result<Alias, Refusal> {
    let tenant = &*caller.token.tenant.name;
    store.write(|it| match holder(it, tenant, name)? {
        Some(_) => Err(Refusal::new(Code::Conflict, "the alias exists")),
        None => give(it, (tenant, key), name, None),
    })
}

pub(super) fn update(
    store: &Store,
    caller: &Caller,
    name: &str,
    key: &str,
) -> Result<Alias, Refusal> {
    store.write(|it| {
        let (_, claim, from) = take(it, caller, name)?;
        give(it, (&caller.token.tenant.name, key), name, Some((claim, &from)))
    })
}

pub(super) fn delete(store: &Store, caller: &Caller, name: &str) -> Result<Alias, Refusal> {
    store.write(|it| take(it, caller, name).map(|(key, claim, _)| claim.describe(name, &key)))
}

/// Only those of keys that the caller may read, and no hint of the others.
pub(super) fn list(
    store: &Store,
    caller: &Caller,
    key: Option<&str>,
    paging: &Paging,
) -> Result<Page<Alias>, Refusal> {
    let (tenant, limit) = (&*caller.token.tenant.name, paging.limit.unwrap_or(LONGEST_PAGE));
    paging.after.as_deref().map_or(Ok(()), check_alias)?;
    if !(1..=LONGEST_PAGE).contains(&limit) {
        return Err(invalid(format!("a page has 1 to {LONGEST_PAGE} entries")));
    }
    let (after, limit) = (paging.after.as_deref().unwrap_or_default(), limit as usize);
    let aliases = store.read(|it| {
        let Some(key) = key else {
            let grants = caller.grants(Right::Read);
            let is_readable = |key: &str| grants.iter().any(|grant| grant.covers(key));
            return Ok(it.aliases(tenant, (after, limit + 1), &is_readable)?);
        };
        let policy = it.key(tenant, key)?.ok_or_else(|| unknown_key(&key.into()))?;
        let mut own = Vec::new();
        for (name, claim) in policy.labels.aliases.iter().filter(|(name, _)| name.as_str() > after)
        {
            if it.alias(tenant, name)?.is_some_and(|(holder, _)| holder == key) {
                own.push(claim.describe(name, key));
            }
        }
        Ok::<_, Refusal>(own)
    })?;
    Ok(Page::cut(aliases, limit, |alias| &alias.name))
}

/// Takes an alias off its key. Returns that key's name, its claim and its policy.
fn take(
    it: &mut Transaction,
    caller: &Caller,
    name: &str,
) -> Result<(String, Claim, KeyRecord), Refusal> {
    let tenant = &*caller.token.tenant.name;
    let found = holder(it, tenant, name)?.filter(|(key, _)| caller.has_any_right(key));
    let (key, mut policy) = found.ok_or_else(|| unknown(name))?;
    caller.require(Right::Update, Some(&key))?;
    // Programs that use the alias would go on to sign unrecorded.
    if policy.upkeep.evidence && !caller.is_operator() {
        let why =
            format!("the key {key:?} keeps evidence, so only an operator takes an alias off it");
        return Err(Refusal::new(Code::Forbidden, why));
    }
    let claim = policy.labels.aliases.remove(name).ok_or_else(|| unknown(name))?;
    it.put_key(tenant, &key, &policy)?;
    Ok((key, claim, policy))
}

/// `from` is the claim and the policy of the key that the alias has just left.
fn give(
    it: &mut Transaction,
    (tenant, key): (&str, &str),
    name: &str,
    from: Option<(Claim, &KeyRecord)>,
) -> Result<Alias, Refusal> {
    let mut policy = it.key(tenant, key)?.ok_or_else(|| unknown_key(&key.into()))?;
    check_not_pending(key, &policy)?;
    let kind = |key: &KeyRecord| (key.purpose, key.key_type.is_symmetric());
    if from.is_some_and(|(_, from)| kind(from) != kind(&policy)) {
        return Err(invalid(
            "an alias moves only between keys of one purpose that are both symmetric or both not",
        ));
    }
    let earlier = from.map(|(claim, _)| claim).or(it.alias(tenant, name)?.map(|(_, claim)| claim));
    let claim = Claim {
        created: from.map_or(Now::read().seconds(), |(claim, _)| claim.created),
        stamp: stamp_after(earlier.map_or(0, |claim| claim.stamp)),
    };
    policy.labels.aliases.insert(name.into(), claim);
    policy.labels.check()?;
    it.put_key(tenant, key, &policy)?;
    Ok(claim.describe(name, key))
}
