//! What clients ask about the mounts. The configuration sets them, and no call changes them.

use serde_json::{Map, Value, json};
use warpseal_wire::Code;

use super::call::Call;
use super::failure::Failure;
use super::reply::Reply;
use super::routes::{Handler, mount_of};

pub(super) fn list(call: &Call<'_>) -> Reply {
    Reply::Twice(all(call))
}

pub(super) fn read(call: &Call<'_>) -> Result<Reply, Failure> {
    let (mounts, path) = (&call.context.settings.transit_mounts, call.path.others[0]);
    match mounts.iter().any(|mount| Some(&**mount) == path) {
        true => Ok(Reply::Twice(facts())),
        false => Err("there is no such mount; server.transit_mounts lists them".into()),
    }
}

pub(super) fn list_visible(call: &Call<'_>) -> Reply {
    Reply::data(json!({"secret": all(call), "auth": {}}))
}

/// The mount that any path lies in.
pub(super) fn find_visible(call: &Call<'_>) -> Result<Reply, Failure> {
    let path = Vec::from_iter(call.path.others[0].unwrap_or_default().split('/'));
    let mount = mount_of(&path, &call.context.settings.transit_mounts);
    let mount = mount.ok_or_else(|| Failure::new(Code::Forbidden, "no mount has this path"))?;
    let mut facts = facts();
    facts.insert("path".into(), format!("{mount}/").into());
    Ok(Reply::data(facts.into()))
}

/// A token's rights alone decide whether `encrypt` creates a key.
pub(super) fn keys_config(call: &Call<'_>) -> Result<Reply, Failure> {
    if matches!(call.handler, Handler::WriteKeysConfig) && call.body.is_set("disable_upsert")? {
        let why = "disable_upsert is not offered: encrypt creates no key for a token that lacks \
                   the right create";
        return Err(Failure::unsupported(why));
    }
    Ok(Reply::data(json!({"disable_upsert": false})))
}

fn all(call: &Call<'_>) -> Map<String, Value> {
    let mounts = call.context.settings.transit_mounts.iter();
    mounts.map(|name| (format!("{name}/"), facts().into())).collect()
}

fn facts() -> Map<String, Value> {
    let facts =
        [("type", json!("transit")), ("description", json!("Warpseal")), ("config", json!({}))];
    facts.into_iter().map(|(name, value)| (name.into(), value)).collect()
}
