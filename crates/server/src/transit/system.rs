//! What clients ask about the server and their token.

use serde_json::json;
use warpseal_wire::Code;
use warpseal_wire::admin::{Act, Answer};

use super::call::{Call, unexpected};
use super::failure::Failure;
use super::keys::time;
use super::reply::Reply;
use super::routes::Open;
use crate::clock::Now;
use crate::context::Context;

pub(super) const OPENAPI: &str = include_str!("openapi.json");

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// To its clients a node is a Vault that is unsealed and needs no leader.
pub(super) fn answer(open: Open, context: &Context) -> Result<Reply, Failure> {
    let facts = match open {
        Open::Description => OPENAPI.parse().expect("the description is JSON"),
        Open::Health => {
            context.readiness().map_err(|why| Failure::new(Code::Unavailable, why))?;
            json!({
                "initialized": true, "sealed": false, "standby": false, "performance_standby": false,
                "server_time_utc": Now::read().seconds(), "version": VERSION, "cluster_name": "warpseal",
            })
        }
        Open::SealStatus => json!({
            "type": "static", "initialized": true, "sealed": false, "t": 1, "n": 1, "progress": 0,
            "version": VERSION, "cluster_name": "warpseal",
        }),
        Open::Init => json!({"initialized": true}),
        Open::Leader => json!({"ha_enabled": false, "is_self": false, "leader_address": ""}),
    };
    Ok(Reply::Document(facts))
}

pub(super) async fn look_up_self(call: &Call<'_>) -> Result<Reply, Failure> {
    let Answer::Token(token) = call.act(None, Act::ShowToken { id: None }).await? else {
        return Err(unexpected());
    };
    Ok(Reply::data(json!({
        "id": String::from_utf8_lossy(call.token),
        "accessor": token.id,
        "display_name": token.label.or(token.role.clone()).unwrap_or_else(|| "token".into()),
        "meta": {"tenant": token.tenant},
        "policies": token.allow,
        "creation_time": token.created,
        "expire_time": token.expires.map(time),
        "ttl": token.expires.map_or(0, |end| end.saturating_sub(Now::read().seconds())),
        "renewable": token.role.is_some(),
        "num_uses": 0,
        "orphan": true,
        "type": "service",
    })))
}

pub(super) async fn revoke_self(call: &Call<'_>) -> Result<Reply, Failure> {
    call.act(None, Act::RevokeToken { id: call.caller.token.id.to_string() })
        .await
        .map(|_| Reply::Nothing)
}
