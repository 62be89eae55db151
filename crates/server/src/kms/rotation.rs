//! Rotating symmetric keys. No other is rotated here, since this API cannot name a version.

use serde_json::json;
use warpseal::Operation;
use warpseal_wire::Code;
use warpseal_wire::admin::{Act, KeyDescription, KeyUpdate, NewVersion, Right};

use super::call::{Call, Target};
use super::failure::{Failure, INVALID_STATE};
use super::keys::DAY;
use super::paging::List;
use super::reply::Reply;

const ROTATIONS: List = List { member: "Rotations", usual: 100, longest: 1000 };

pub(super) async fn set_automatic(call: Call<'_>, is_on: bool) -> Result<Reply, Failure> {
    let days = call.number("RotationPeriodInDays", 90..=2560)?.unwrap_or(365);
    let (target, key) = find(call).await?;
    check_enabled(&key)?;
    let mut update = KeyUpdate::new(target.id());
    update.upkeep.auto_rotate_period = Some(if is_on { u64::from(days) * DAY } else { 0 });
    call.update(update).await.map(|()| Reply::new())
}

pub(super) async fn rotate(call: Call<'_>) -> Result<Reply, Failure> {
    let (target, key) = find(call).await?;
    check_enabled(&key)?;
    let act = Act::RotateKey(NewVersion::new(target.id(), None));
    let rotated = call.act(&[(Right::Rotate, &key.name)], act).await;
    rotated.map_err(|failure| failure.named_if(Code::Conflict, "LimitExceededException"))?;
    Ok(Reply::of_key(&target.arn))
}

/// Also of a key whose rotation was set through another front, whatever its kind.
pub(super) async fn status(call: Call<'_>) -> Result<Reply, Failure> {
    let target = call.target_by_id("KeyId")?;
    let key = call.describe(&target).await?;
    let period = key.upkeep.auto_rotate_period;
    let is_on = period > 0 && key.deletion_date.is_none();
    let reply = Reply::of_key(&target.arn).value("KeyRotationEnabled", is_on);
    let newest = key.secret_versions.last().map(|it| it.created);
    Ok(match newest.or(key.versions.last().map(|it| it.created)).filter(|_| is_on) {
        Some(created) => reply
            .value("RotationPeriodInDays", period.div_ceil(DAY))
            .value("NextRotationDate", created + period),
        None => reply,
    })
}

pub(super) async fn list(call: Call<'_>) -> Result<Reply, Failure> {
    let paging = ROTATIONS.read(call, |name| name.parse::<u32>().is_ok())?;
    let first = match call.body.string("IncludeKeyMaterial")?.as_deref() {
        None | Some("ROTATIONS_ONLY") => 2,
        Some("ALL_KEY_MATERIAL") => 1,
        Some(_) => return Err("IncludeKeyMaterial is ROTATIONS_ONLY or ALL_KEY_MATERIAL".into()),
    };
    let (target, key) = find(call).await?;
    let entries = key.secret_versions.iter().filter(|it| it.version >= first).map(|it| {
        let state = if it.version == key.latest_version { "CURRENT" } else { "NON_CURRENT" };
        let mut entry = json!({"KeyId": target.arn, "KeyMaterialState": state});
        if it.version > 1 {
            entry["RotationDate"] = it.created.into();
        }
        (format!("{:010}", it.version), entry)
    });
    ROTATIONS.reply_from(call, &paging, entries.collect())
}

async fn find(call: Call<'_>) -> Result<(Target, KeyDescription), Failure> {
    let target = call.target_by_id("KeyId")?;
    let key = call.describe(&target).await?;
    match key.key_type.is_symmetric() && key.purpose.allows(Operation::Encrypt) {
        true => Ok((target, key)),
        false => {
            Err(Failure::unsupported("only a key of SYMMETRIC_DEFAULT is rotated through this API"))
        }
    }
}

fn check_enabled(key: &KeyDescription) -> Result<(), Failure> {
    match (key.deletion_date, key.disabled) {
        (Some(_), _) => {
            Err(Failure::new(INVALID_STATE, Code::Forbidden, "the key is pending deletion"))
        }
        (None, true) => {
            Err(Failure::new("DisabledException", Code::Forbidden, "the key is disabled"))
        }
        (None, false) => Ok(()),
    }
}
