//! Making, describing, disabling and deleting keys.

use serde_json::json;
use warpseal::Operation;
use warpseal_wire::KeyName;
use warpseal_wire::admin::{Act, Answer, KeyDescription, KeyUpdate, NewKey, Right, check_name};

use super::call::{Call, Target};
use super::failure::Failure;
use super::paging::List;
use super::reply::Reply;
use super::specs::{self, ENCRYPTION, SPECS, SYMMETRIC, Spec, USAGES};
use super::{names, tags};

pub(super) const DAY: u64 = 24 * 3600;

const KEYS: List = List { member: "Keys", usual: 100, longest: 1000 };

pub(super) async fn create(call: Call<'_>) -> Result<Reply, Failure> {
    let name = match (call.body.string("KeySpec")?, call.body.string("CustomerMasterKeySpec")?) {
        (Some(new), Some(old)) if new != old => {
            return Err("KeySpec and CustomerMasterKeySpec differ".into());
        }
        (new, old) => new.or(old).unwrap_or(SYMMETRIC.into()),
    };
    let spec =
        SPECS.iter().find(|spec| spec.name == name).ok_or("KeySpec is not one of AWS KMS's")?;
    let named = call.body.string("KeyUsage")?;
    let named = named.as_deref().or((spec.name == SYMMETRIC).then_some(ENCRYPTION.name));
    let mut usages = USAGES.into_iter().filter(|usage| spec.algorithms(*usage).next().is_some());
    let all = Vec::from_iter(usages.clone().map(|usage| usage.name)).join(" or ");
    let usage = usages.find(|usage| Some(usage.name) == named);
    let usage = usage.ok_or_else(|| format!("the KeyUsage of {} is {all}", spec.name))?;

    let mut new = NewKey::generate(new_id(call)?, spec.key_type);
    (new.purpose, new.key_size) = (Some(usage.purpose), spec.secret_len);
    new.description = call.body.string("Description")?.unwrap_or_default().into();
    new.tags = tags::read(call)?.unwrap_or_default();
    let target = Target::new(call.account(), KeyName::new(&new.name));
    Ok(metadata(&target, &call.act_on_key(&[], Act::CreateKey(new)).await?))
}

/// A UUID. A token that may create keys only under a prefix gets it behind that prefix.
fn new_id(call: Call<'_>) -> Result<String, Failure> {
    let (uuid, grants) = (names::new_uuid()?, call.caller.grants(Right::Create));
    let under_prefixes = grants.iter().map(|grant| format!("{}{uuid}", grant.bounds().0));
    let allowed = |name: &String| grants.iter().any(|grant| grant.covers(name));
    Ok([uuid.clone()].into_iter().chain(under_prefixes).find(allowed).unwrap_or(uuid.clone()))
}

pub(super) async fn describe(call: Call<'_>) -> Result<Reply, Failure> {
    let target = call.target("KeyId").await?;
    Ok(metadata(&target, &call.describe(&target).await?))
}

fn metadata(target: &Target, key: &KeyDescription) -> Reply {
    let secret =
        key.secret_versions.iter().map(|it| (it.version, it.created, it.imported, it.key_size));
    let mut versions =
        key.versions.iter().map(|it| (it.version, it.created, it.imported, 0)).chain(secret);
    let (_, created, is_imported, _) = versions.clone().next().unwrap_or_default();
    let (.., secret_len) = versions.find(|it| it.0 == key.latest_version).unwrap_or_default();
    let state = match (key.deletion_date, key.disabled) {
        (Some(_), _) => "PendingDeletion",
        (None, true) => "Disabled",
        (None, false) => "Enabled",
    };
    let mut facts = Reply::new()
        .word("KeyId", &key.name)
        .word("Arn", &target.arn)
        .word("AWSAccountId", &target.account)
        .value("CreationDate", created)
        .value("Description", &*key.description)
        .value("Enabled", !key.disabled)
        .word("KeyState", state)
        .word("KeyManager", "CUSTOMER")
        .word("Origin", if is_imported { "EXTERNAL" } else { "AWS_KMS" })
        .value("MultiRegion", false);
    if let Some(date) = key.deletion_date {
        facts = facts.value("DeletionDate", date);
    }
    let spec = Spec::of(key.key_type, secret_len as usize);
    Reply::new().object("KeyMetadata", specs::describe(facts, spec, key.purpose))
}

pub(super) async fn public_key(call: Call<'_>) -> Result<Reply, Failure> {
    let target = call.target("KeyId").await?;
    let found = call.service().public_key(call.caller, &target.name).await;
    let (key, purpose) =
        found.map_err(|refusal| call.explain(refusal, &target, Operation::PublicKey))?;
    let reply = Reply::of_key(&target.arn).bytes("PublicKey", &key.public_key.to_der());
    Ok(specs::describe(reply, Spec::of(key.public_key.key_type(), 0), purpose))
}

pub(super) async fn list(call: Call<'_>) -> Result<Reply, Failure> {
    let paging = KEYS.read(call, |name| check_name("key", name).is_ok())?;
    let owners = call.body.list("ResourceOwners", 2)?;
    let owners = owners.map_or(vec!["\"SELF\""], |all| all.iter().map(|it| it.get()).collect());
    if owners.is_empty()
        || owners.iter().any(|it| !["\"SELF\"", "\"OTHER_ACCOUNTS_VIA_RAM\""].contains(it))
    {
        return Err("ResourceOwners has SELF, OTHER_ACCOUNTS_VIA_RAM or both".into());
    }
    let Answer::Keys(page) = call.act(&[], Act::ListKeys(paging)).await? else {
        return Err(Failure::unexpected());
    };
    // No tenant shares a key with another.
    if !owners.contains(&"\"SELF\"") {
        return KEYS.reply(call, Vec::new(), None);
    }
    let account = call.account();
    let entry = |name: &String| json!({"KeyId": name, "KeyArn": account.arn("key", name)});
    KEYS.reply(call, page.items.iter().map(entry).collect(), page.next)
}

pub(super) async fn set_disabled(call: Call<'_>, is_disabled: bool) -> Result<Reply, Failure> {
    let mut update = KeyUpdate::new(call.target_by_id("KeyId")?.id());
    update.disabled = Some(is_disabled);
    call.update(update).await.map(|()| Reply::new())
}

pub(super) async fn set_description(call: Call<'_>) -> Result<Reply, Failure> {
    let mut update = KeyUpdate::new(call.target_by_id("KeyId")?.id());
    update.description = Some(call.text("Description")?.into());
    call.update(update).await.map(|()| Reply::new())
}

pub(super) async fn schedule_deletion(call: Call<'_>) -> Result<Reply, Failure> {
    let target = call.target_by_id("KeyId")?;
    let days = call.number("PendingWindowInDays", 7..=30)?.unwrap_or(30);
    let act = Act::ScheduleDeletion { name: target.id(), wait: u64::from(days) * DAY };
    let needs = [Right::Delete, Right::Update].map(|right| (right, target.name.name()));
    let key = call.act_on_key(&needs, act).await?;
    let reply = Reply::of_key(&target.arn).word("KeyState", "PendingDeletion");
    Ok(reply.value("DeletionDate", key.deletion_date).value("PendingWindowInDays", days))
}

pub(super) async fn cancel_deletion(call: Call<'_>) -> Result<Reply, Failure> {
    let target = call.target_by_id("KeyId")?;
    let act = Act::CancelDeletion { name: target.id() };
    call.act(&[(Right::Update, target.name.name())], act).await?;
    Ok(Reply::of_key(&target.arn))
}
