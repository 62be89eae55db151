//! The calls under `auth/` that need a token, and the reply that carries one.

use hyper::StatusCode;
use serde_json::json;
use warpseal_store::TokenRecord;
use warpseal_wire::Code;
use warpseal_wire::admin::{Act, Answer, LoginMethod, Paging, SecretIdLimits};

use super::call::{Call, unexpected};
use super::failure::Failure;
use super::ignored::Ignored;
use super::reply::Reply;
use crate::clock::Now;

/// Vault's `auth`, which stands beside an empty `data`.
pub(super) fn reply(token: &str, tenant: &str, record: &TokenRecord) -> Reply {
    let role = record.login.as_ref().map(|login| &login.role);
    let auth = json!({
        "client_token": token,
        "accessor": record.id(),
        "policies": record.allow,
        "token_policies": record.allow,
        "metadata": {"role": role, "tenant": tenant},
        "lease_duration": record.expires.unwrap_or_default().saturating_sub(Now::read().seconds()),
        "renewable": true,
        "entity_id": "",
        "token_type": "service",
        "orphan": true,
        "num_uses": 0,
    });
    let rest = r#""lease_id":"","renewable":false,"lease_duration":0,"data":null"#;
    Reply::Results(StatusCode::OK, format!(r#"{{"auth":{auth},{rest}"#))
}

pub(super) async fn renew_self(call: &Call<'_>) -> Result<Reply, Failure> {
    let increment = call.body.seconds("increment")?.filter(|seconds| *seconds > 0);
    let record = call.context.service.renew(call.caller, increment).await?;
    Ok(reply(&String::from_utf8_lossy(call.token), &call.caller.token.tenant.name, &record))
}

pub(super) async fn role_id(call: &Call<'_>) -> Result<Reply, Failure> {
    match call.act(None, Act::ShowRole { name: call.path.name.into() }).await? {
        Answer::Role(role) if matches!(role.method, LoginMethod::AppRole(_)) => {
            Ok(Reply::data(json!({"role_id": role.role_id})))
        }
        _ => Err(Failure::new(Code::NotFound, "the role is no AppRole")),
    }
}

pub(super) async fn create_secret_id(call: &Call<'_>) -> Result<Reply, Failure> {
    // For Vault, 0 is the role's limit too.
    let given = |limit: Option<u64>| limit.filter(|limit| *limit > 0);
    let uses = call.body.number("num_uses")?.map(u64::from);
    let limits = SecretIdLimits::new(given(call.body.seconds("ttl")?), given(uses));
    // A restriction such as `cidr_list` must not pass for one that holds.
    let unread: Ignored = call.body.unread().filter(|name| *name != "metadata").collect();
    if !unread.is_empty() {
        return Err(format!("{unread} is not offered; no secret id was issued").into());
    }
    let act = Act::CreateSecretId { role: call.path.name.into(), limits };
    let Answer::SecretId(it) = call.act(None, act).await? else { return Err(unexpected()) };
    Ok(Reply::data(json!({
        "secret_id": it.secret_id,
        "secret_id_accessor": it.accessor,
        "secret_id_ttl": it.expires.map_or(0, |end| end - it.created),
        "secret_id_num_uses": it.uses_left.unwrap_or_default(),
    })))
}

pub(super) async fn list_secret_ids(call: &Call<'_>) -> Result<Reply, Failure> {
    let (mut accessors, mut after) = (Vec::new(), None);
    loop {
        let act =
            Act::ListSecretIds { role: call.path.name.into(), page: Paging::new(after, None) };
        let Answer::SecretIds(page) = call.act(None, act).await? else { return Err(unexpected()) };
        call.hold(128 * page.items.len())?;
        accessors.extend(page.items.into_iter().map(|it| it.accessor));
        after = match page.next {
            None if accessors.is_empty() => {
                return Err(Failure::from(warpseal_wire::Refusal::new(Code::NotFound, "")));
            }
            None => return Ok(Reply::data(json!({"keys": accessors}))),
            next => next,
        };
    }
}

pub(super) async fn destroy_secret_id(call: &Call<'_>) -> Result<Reply, Failure> {
    let accessor = call.body.word("secret_id_accessor")?.ok_or("there is no secret_id_accessor")?;
    let act = Act::RevokeSecretId { role: call.path.name.into(), accessor: accessor.into() };
    call.act(None, act).await.map(|_| Reply::Nothing)
}
