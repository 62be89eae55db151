//! Acts on tenants and tokens.

use warpseal_store::{AccessKey, Store, TenantRecord, TokenRecord, Transaction, stamp_after};
use warpseal_wire::admin::{
    Grant, IssuedToken, NewToken, Page, Quoted, Tenant, TenantUpdate, Token, TokenUpdate,
};
use warpseal_wire::{Code, Refusal};

use super::invalid;
use crate::clock::Now;
use crate::control::secrets::{access_key_id, new_secret, new_secret_access_key};
use crate::control::{Caller, token_record};

/// The tenant that a new store has.
pub const FIRST_TENANT: &str = "default";

pub(super) const USUAL_TTL: u64 = 90 * 24 * 3600;
pub(super) const LONGEST_TTL: u64 = 100 * 365 * 24 * 3600;
const MOST_GRANTS: usize = 64;
const LONGEST_TEXT: usize = 255;

/// Fills a new store: its first tenant, and an operator's token with every right, which never expires.
pub fn issue_first_token(transaction: &mut Transaction) -> Result<IssuedToken, Refusal> {
    transaction.put_tenant(FIRST_TENANT, &TenantRecord::new(None)?)?;
    let mut new = NewToken::new(FIRST_TENANT, ["all".parse()?]);
    (new.operator, new.ttl, new.label) = (true, Some(0), Some("the first token".into()));
    issue(transaction, new)
}

pub(super) fn create(store: &Store, name: String, quota: Option<u64>) -> Result<Tenant, Refusal> {
    store.write(|it| {
        if it.tenant(&name)?.is_some() {
            return Err(Refusal::new(Code::Conflict, format!("the tenant {name:?} exists")));
        }
        let record = TenantRecord::new(quota.filter(|quota| *quota > 0))?;
        it.put_tenant(&name, &record)?;
        Ok(tenant((name, record)))
    })
}

pub(super) fn list(store: &Store, (after, limit): (&str, usize)) -> Result<Page<Tenant>, Refusal> {
    let tenants = store.read(|it| it.tenants(after, limit + 1))?;
    Ok(Page::cut(tenants.into_iter().map(tenant).collect(), limit, |tenant| &tenant.name))
}

pub(super) fn update(
    store: &Store,
    caller: &Caller,
    update: TenantUpdate,
) -> Result<Tenant, Refusal> {
    let TenantUpdate { name, quota, disabled, .. } = update;
    if disabled == Some(true) {
        check_not_own(caller, &name)?;
    }
    store.write(|it| {
        let mut record = it.tenant(&name)?.ok_or_else(|| no_tenant(&name))?;
        record.quota = quota.or(record.quota).filter(|quota| *quota > 0);
        record.disabled = disabled.unwrap_or(record.disabled);
        it.put_tenant(&name, &record)?;
        Ok(tenant((name, record)))
    })
}

pub(super) fn delete(store: &Store, caller: &Caller, name: &str) -> Result<(), Refusal> {
    check_not_own(caller, name)?;
    store.write(|it| {
        it.tenant(name)?.ok_or_else(|| no_tenant(name))?;
        match it.key_names(name, "", ("", "~"), 1)?.is_empty() {
            true => Ok(it.delete_tenant(name)?),
            false => {
                Err(Refusal::new(Code::Conflict, format!("the tenant {name:?} still has keys")))
            }
        }
    })
}

pub(super) fn check_id(id: &str) -> Result<(), Refusal> {
    match id.len() == TokenRecord::ID_DIGITS && id.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        true => Ok(()),
        false => {
            Err(invalid("a token's id or an accessor is 20 hex digits, and not the token itself"))
        }
    }
}

pub(super) fn check_token(new: &NewToken) -> Result<(), Refusal> {
    let is_plain = |text: &String| text.len() <= LONGEST_TEXT && !text.contains(char::is_control);
    check_rights(&new.allow, new.operator, new.reviewer)?;
    check_ttl(new.ttl)?;
    Err(invalid(if !new.label.iter().all(is_plain) {
        format!("a label has up to {LONGEST_TEXT} bytes, and no control characters")
    } else if new.aws && (new.reviewer || new.certificate_name.is_some()) {
        "neither a reviewer's token nor a certificate's has an access key".into()
    } else if !new.certificate_name.iter().all(|name| is_certificate_name(name)) {
        format!(
            "a certificate's name is a DNS name or a URI of up to {LONGEST_TEXT} ASCII characters"
        )
    } else {
        return Ok(());
    }))
}

pub(super) fn check_rights(allow: &[Grant], operator: bool, reviewer: bool) -> Result<(), Refusal> {
    Err(invalid(if allow.len() > MOST_GRANTS {
        format!("a token has up to {MOST_GRANTS} grants")
    } else if reviewer && (operator || !allow.is_empty()) {
        "a reviewer's token has no rights, and is no operator's".into()
    } else if allow.is_empty() && !operator && !reviewer {
        "a token needs rights, or to be an operator's or a reviewer's".into()
    } else {
        return Ok(());
    }))
}

pub(super) fn check_update(update: &TokenUpdate) -> Result<(), Refusal> {
    check_id(&update.id).and(check_ttl(update.ttl))?;
    update.allow.as_ref().map_or(Ok(()), |allow| check_rights(allow, true, false))
}

fn check_ttl(ttl: Option<u64>) -> Result<(), Refusal> {
    match ttl.is_some_and(|ttl| ttl > LONGEST_TTL) {
        true => Err(invalid("a token expires within 100 years, or never")),
        false => Ok(()),
    }
}

pub(super) fn is_certificate_name(text: &str) -> bool {
    (1..=LONGEST_TEXT).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic())
}

pub(super) fn issue(transaction: &mut Transaction, new: NewToken) -> Result<IssuedToken, Refusal> {
    let NewToken { tenant, allow, operator, reviewer, ttl, label, certificate_name, .. } = new;
    transaction.tenant(&tenant)?.ok_or_else(|| no_tenant(&tenant))?;
    let (secret, (id, record)) = match &certificate_name {
        Some(name) => (None, token_record(name.as_bytes(), true)),
        None => {
            let secret = new_secret()?;
            (Some(secret.clone()), token_record(secret.expose().as_bytes(), false))
        }
    };
    let held = transaction.token(&id)?.map(|(_, held)| held);
    if held.as_ref().is_some_and(|held| !held.revoked) {
        let why = format!("that certificate name stands for the token {id}; revoke it first");
        return Err(Refusal::new(Code::Conflict, why));
    }
    let expires =
        Some(ttl.unwrap_or(USUAL_TTL)).filter(|ttl| *ttl > 0).map(|ttl| record.created + ttl);
    let issued = stamp_after(held.map_or(0, |held| held.issued));
    let secret_access_key = new.aws.then(new_secret_access_key).transpose()?;
    let bytes = secret_access_key.as_ref().map(|it| it.expose().as_bytes().to_vec().into());
    let record = TokenRecord {
        access_key: bytes.and_then(AccessKey::new),
        certificate_name,
        allow,
        operator,
        reviewer,
        label,
        expires,
        issued,
        ..record
    };
    transaction.put_token(&tenant, &id, &record)?;
    let mut issued = IssuedToken::new(secret, token((tenant, record)));
    issued.secret_access_key = secret_access_key;
    Ok(issued)
}

pub(super) fn show_token(store: &Store, id: &str) -> Result<Token, Refusal> {
    store.read(|it| it.token(id))?.map(token).ok_or_else(|| no_token(id))
}

pub(super) fn list_tokens(
    store: &Store,
    (after, limit): (&str, usize),
) -> Result<Page<Token>, Refusal> {
    let tokens = store.read(|it| it.tokens(after, limit + 1))?;
    Ok(Page::cut(tokens.into_iter().map(token).collect(), limit, |token| &token.id))
}

pub(super) fn update_token(store: &Store, update: TokenUpdate) -> Result<Token, Refusal> {
    let TokenUpdate { id, allow, ttl, .. } = update;
    store.write(|it| {
        let (tenant, mut record) = it.token(&id)?.ok_or_else(|| no_token(&id))?;
        if record.revoked {
            return Err(Refusal::new(Code::Conflict, "the token was revoked"));
        } else if let Some(login) = &record.login {
            let why = format!("the token is of a login; change its role {}", login.role);
            return Err(Refusal::new(Code::Conflict, why));
        }
        record.allow = allow.unwrap_or(record.allow);
        check_rights(&record.allow, record.operator, record.reviewer)?;
        if let Some(ttl) = ttl {
            record.expires = (ttl > 0).then(|| Now::read().seconds() + ttl);
        }
        record.revised = stamp_after(record.revised);
        it.revise_token(&tenant, &record)?;
        Ok(token((tenant, record)))
    })
}

pub(super) fn revoke(store: &Store, id: &str) -> Result<Token, Refusal> {
    store.write(|it| {
        let (tenant, record) = it.token(id)?.ok_or_else(|| no_token(id))?;
        let record = TokenRecord { revoked: true, access_key: None, ..record };
        it.put_token(&tenant, id, &record)?;
        Ok(token((tenant, record)))
    })
}

pub(super) fn no_tenant(name: &str) -> Refusal {
    Refusal::new(Code::NotFound, format!("there is no tenant {}", Quoted(name)))
}

pub(super) fn no_token(id: &str) -> Refusal {
    Refusal::new(Code::NotFound, format!("there is no token {id:?}"))
}

fn check_not_own(caller: &Caller, tenant: &str) -> Result<(), Refusal> {
    match *caller.token.tenant.name == *tenant {
        true => Err(Refusal::new(
            Code::Conflict,
            "the caller would lock itself out: it is of this tenant",
        )),
        false => Ok(()),
    }
}

fn tenant((name, record): (String, TenantRecord)) -> Tenant {
    Tenant::new(name, record.quota, record.disabled)
}

fn token((tenant, record): (String, TokenRecord)) -> Token {
    let mut token = Token::default();
    (token.id, token.tenant) = (record.id().into(), tenant);
    token.access_key_id = record.access_key.as_ref().map(|_| access_key_id(&token.id));
    token.allow = record.allow.iter().map(ToString::to_string).collect();
    (token.operator, token.revoked) = (record.operator, record.revoked);
    (token.label, token.certificate_name) = (record.label, record.certificate_name);
    token.reviewer = record.reviewer;
    (token.role, token.subject) = record.login.map(|login| (login.role, login.subject)).unzip();
    (token.created, token.expires) = (record.created, record.expires);
    token
}
