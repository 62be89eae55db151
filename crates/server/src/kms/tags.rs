//! A key's tags.

use std::collections::BTreeMap;

use serde_json::json;
use warpseal_wire::admin::KeyUpdate;

use super::actions::Members;
use super::call::Call;
use super::failure::Failure;
use super::paging::List;
use super::reply::Reply;
use crate::http::json::Object;

const TAGS: List = List { member: "Tags", usual: 50, longest: 50 };

/// Of one request. The store says how many a key may have.
const MOST: usize = 1000;

/// The request's `Tags`.
pub(super) fn read(call: Call<'_>) -> Result<Option<BTreeMap<String, String>>, Failure> {
    let Some(list) = call.body.list("Tags", MOST)? else { return Ok(None) };
    let mut tags = BTreeMap::new();
    for raw in list {
        let tag = Object::of(raw).map_err(|why| format!("a tag {why}"))?;
        Members::TAG.check(&tag)?;
        let pair = tag.string("TagKey")?.zip(tag.string("TagValue")?);
        let (name, value) = pair.ok_or("a tag has a TagKey and a TagValue")?;
        if tags.insert(name.into(), value.into()).is_some() {
            return Err(Failure::invalid("TagException", "Tags has a TagKey twice"));
        }
    }
    Ok(Some(tags))
}

pub(super) async fn add(call: Call<'_>) -> Result<Reply, Failure> {
    let mut update = KeyUpdate::new(call.target_by_id("KeyId")?.id());
    let tags = read(call)?.ok_or("there are no Tags")?;
    update.tags = tags.into_iter().map(|(name, value)| (name, Some(value))).collect();
    call.update(update).await.map(|()| Reply::new())
}

pub(super) async fn remove(call: Call<'_>) -> Result<Reply, Failure> {
    let mut update = KeyUpdate::new(call.target_by_id("KeyId")?.id());
    for raw in call.body.list("TagKeys", MOST)?.ok_or("there are no TagKeys")? {
        let name = serde_json::from_str(raw.get()).map_err(|_| "TagKeys is a list of strings")?;
        update.tags.insert(name, None);
    }
    call.update(update).await.map(|()| Reply::new())
}

pub(super) async fn list(call: Call<'_>) -> Result<Reply, Failure> {
    let paging = TAGS.read(call, |name| !name.is_empty())?;
    let key = call.describe(&call.target_by_id("KeyId")?).await?;
    let entry = |(name, value): (String, String)| {
        let entry = json!({"TagKey": name, "TagValue": value});
        (name, entry)
    };
    TAGS.reply_from(call, &paging, key.tags.into_iter().map(entry).collect())
}
