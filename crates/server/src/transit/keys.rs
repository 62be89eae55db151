//! The handlers that create, read, list, change and delete keys.

use std::time::{Duration, UNIX_EPOCH};

use base64::Engine as _;
use serde_json::{Map, Value, json};
use warpseal::{Derivation, KeyType, Operation, PublicKey};
use warpseal_wire::Code;
use warpseal_wire::admin::{
    Act, Answer, Der, KeyDescription, KeyOptions, KeyUpdate, LONGEST_PAGE, NewKey, NewVersion,
    Paging, Purpose, Right, UpkeepChange,
};

use super::call::{Call, ITEM_BYTES, not_found, unexpected};
use super::failure::Failure;
use super::json::{BASE64, Object};
use super::names;
use super::reply::Reply;

/// The most names in one reply.
const LONGEST_LIST: usize = 100_000;

pub(super) async fn create(call: &Call<'_>) -> Result<Reply, Failure> {
    let (key_type, purpose) =
        names::key_type_in(&call.body)?.unwrap_or((KeyType::Aes256Gcm96, None));
    let new = settings(&call.body, NewKey::generate(call.path.name, key_type), purpose)?;
    call.refuse_unread(Right::Create)?;
    let failure = match call.act_on_key(Right::Create, Act::CreateKey(new.clone())).await {
        Ok(key) => return Ok(description(&key)),
        Err(failure) if failure.refusal.code == Code::Conflict && call.may(Right::Read) => failure,
        Err(failure) => return Err(failure),
    };
    // Creating a key that already exists with the same settings succeeds.
    let key = call.describe(call.path.name).await?;
    // Some clients send a period of 0 whenever they are given none.
    let mut repeated = new.upkeep;
    repeated.auto_rotate_period.take_if(|period| *period == 0);
    if (Some(key.key_type), Some(key.purpose), key.exportable)
        == (new.key_type, new.purpose, new.exportable)
        && key.derivation == new.derivation
        && new.key_size.is_none_or(|size| Some(size) == key_size(&key))
        && new.options.is_none_or(|options| options == key.options)
        && repeated.applied_to(key.upkeep) == key.upkeep
    {
        return Ok(description(&key));
    }
    let why = format!("{} as another type, or with other settings", failure.refusal);
    Err(Failure { is_recorded: true, ..why.into() })
}

/// What creating and importing have in common. `new` has its type.
pub(super) fn settings(
    body: &Object<'_>,
    mut new: NewKey,
    implied: Option<Purpose>,
) -> Result<NewKey, Failure> {
    check_unoffered(body)?;
    let key_type = new.key_type.ok_or("a key needs a type")?;
    new.derivation =
        names::derivation(body.is_set("derived")?, body.is_set("convergent_encryption")?)?;
    new.derivation.check(key_type)?;
    // Vault's clients send these two with every type, as empty and as 0.
    if body.word("context")?.is_some() && new.derivation == Derivation::None {
        return Err("context is for derived keys".into());
    }
    new.key_size = body.number("key_size")?.filter(|size| *size > 0);
    if new.key_size.is_some() && key_type != KeyType::Hmac {
        return Err("key_size is for hmac keys: type sets the size of the others".into());
    }
    let named = body.word("purpose")?.map(|name| name.parse::<Purpose>()).transpose();
    let usual = [Purpose::SignAndDecrypt, Purpose::Sign, Purpose::Agree, Purpose::Decapsulate]
        .into_iter()
        .find(|it| it.suits(key_type));
    let named = named.map_err(|why| format!("purpose is not valid; {why}"))?;
    if let Some((_, implied)) = named.zip(implied).filter(|(named, implied)| named != implied) {
        return Err(format!("a key of this type has no other purpose than {implied}").into());
    }
    new.purpose = named.or(implied).or(usual);
    new.exportable = body.is_set("exportable")?;
    new.options = options(body, key_type, KeyOptions::default())?;
    new.upkeep = upkeep(body)?;
    Ok(new)
}

/// The key's defaults, if the body changes any.
fn options(
    body: &Object<'_>,
    key_type: KeyType,
    old: KeyOptions,
) -> Result<Option<KeyOptions>, String> {
    let mut new = old.clone();
    let scheme = names::scheme(body, key_type)?;
    if scheme.is_none() && body.word("signature_algorithm")?.is_some() {
        return Err(format!("a {key_type} key has no such signature_algorithm"));
    }
    new.scheme = scheme.or(old.scheme);
    new.hash = names::hash_in(body, "hash_algorithm")?.or(old.hash);
    new.deterministic = body.flag("deterministic")?.unwrap_or(old.deterministic);
    new.low_s = body.flag("low_s")?.unwrap_or(old.low_s);
    Ok(Some(new).filter(|new| *new != old))
}

fn check_unoffered(body: &Object<'_>) -> Result<(), Failure> {
    if body.is_set("allow_plaintext_backup")? {
        return Err(Failure::unsupported("allow_plaintext_backup is not offered"));
    }
    Ok(())
}

fn upkeep(body: &Object<'_>) -> Result<UpkeepChange, String> {
    let mut change = UpkeepChange::default();
    change.auto_rotate_period = body.seconds("auto_rotate_period")?;
    change.publish_ahead = body.seconds("publish_ahead")?;
    (change.open_jwks, change.evidence) = (body.flag("open_jwks")?, body.flag("evidence")?);
    Ok(change)
}

pub(super) async fn read(call: &Call<'_>) -> Result<Reply, Failure> {
    call.describe(call.path.name).await.map(|key| description(&key)).map_err(not_found)
}

pub(super) async fn list(call: &Call<'_>) -> Result<Reply, Failure> {
    // Routing has already used `list`. Mark it as read, so that it causes no warning.
    call.query.word("list")?;
    let limit = call.query.word("limit")?.map(str::parse::<i64>).transpose();
    let limit = limit.map_err(|_| "limit is not a whole number")?;
    // As in Vault, 0 or less is no limit.
    let limit = limit.and_then(|limit| usize::try_from(limit).ok());
    let limit = limit.filter(|limit| (1..=LONGEST_LIST).contains(limit));
    let (names, is_whole) =
        key_names(call, call.query.word("after")?, limit.unwrap_or(LONGEST_LIST)).await?;
    if limit.is_none() && !is_whole {
        return Err(
            format!("there are over {LONGEST_LIST} keys; list them with after and limit").into()
        );
    }
    match names.is_empty() {
        true => Err(Failure { is_recorded: true, ..Failure::new(Code::NotFound, "") }),
        false => Ok(Reply::data(json!({"keys": names}))),
    }
}

/// Up to `most` of the keys that the caller may read, and whether those are all.
pub(super) async fn key_names(
    call: &Call<'_>,
    after: Option<&str>,
    most: usize,
) -> Result<(Vec<String>, bool), Failure> {
    let (mut names, mut after) = (Vec::new(), after.map(String::from));
    loop {
        let limit = (most - names.len()).min(LONGEST_PAGE as usize) as u32;
        let act = Act::ListKeys(Paging::new(after, Some(limit)));
        let Answer::Keys(page) = call.act(None, act).await? else { return Err(unexpected()) };
        call.hold(page.items.len() * ITEM_BYTES)?;
        names.extend(page.items);
        if page.next.is_none() || names.len() >= most {
            return Ok((names, page.next.is_none()));
        }
        after = page.next;
    }
}

pub(super) async fn configure(call: &Call<'_>) -> Result<Reply, Failure> {
    let (body, mut update) = (&call.body, KeyUpdate::new(call.path.name));
    check_unoffered(body)?;
    for name in ["derived", "convergent_encryption"] {
        if body.is_set(name)? {
            return Err(format!("{name} is set when a key is created, and never changes").into());
        }
    }
    // A script's unset variable must not pass for a change that was made.
    for name in [
        "deletion_allowed",
        "disabled",
        "min_decryption_version",
        "min_encryption_version",
        "publish_ahead",
        "open_jwks",
        "evidence",
    ] {
        if body.string(name).is_ok_and(|text| text.is_some_and(|text| text.is_empty())) {
            return Err(format!("{name} is empty").into());
        }
    }
    update.upkeep = upkeep(body)?;
    update.deletable = body.flag("deletion_allowed")?;
    update.disabled = body.flag("disabled")?;
    update.min_version = body.number("min_decryption_version")?.map(|version| version.max(1));
    update.min_signing_version = body.number("min_encryption_version")?;
    let needs_key =
        ["exportable", "signature_algorithm", "hash_algorithm", "deterministic", "low_s"];
    if needs_key.iter().any(|name| body.word(name) != Ok(None)) {
        let key = call.describe(call.path.name).await?;
        let why = "exportable is set when a key is created, and never changes";
        match (body.flag("exportable")?, key.exportable) {
            (Some(true), false) => return Err(Failure::unsupported(why)),
            // Vault takes this, and also leaves the key as it is.
            (Some(false), true) => call.warn(format!("the key can still be exported: {why}")),
            _ => {}
        }
        update.options = options(body, key.key_type, key.options)?;
    }
    change(call, Right::Update, Act::UpdateKey(update)).await
}

/// OpenBao's soft deletion is what disabling is here.
pub(super) async fn set_disabled(call: &Call<'_>, disabled: bool) -> Result<Reply, Failure> {
    let mut update = KeyUpdate::new(call.path.name);
    update.disabled = Some(disabled);
    change(call, Right::Update, Act::UpdateKey(update)).await
}

pub(super) async fn rotate(call: &Call<'_>) -> Result<Reply, Failure> {
    change(call, Right::Rotate, Act::RotateKey(NewVersion::new(call.path.name, None))).await
}

pub(super) async fn trim(call: &Call<'_>) -> Result<Reply, Failure> {
    let below =
        call.body.number("min_available_version")?.ok_or("there is no min_available_version")?;
    change(call, Right::Delete, Act::TrimKey { name: call.path.name.into(), below }).await
}

pub(super) async fn delete(call: &Call<'_>) -> Result<Reply, Failure> {
    call.refuse_unread(Right::Delete)?;
    call.act(Some(Right::Delete), Act::DeleteKey { name: call.path.name.into() })
        .await
        .map(|_| Reply::Nothing)
}

/// A caller that may read the key is told all its versions.
pub(super) async fn change(call: &Call<'_>, right: Right, act: Act) -> Result<Reply, Failure> {
    call.refuse_unread(right)?;
    let changed = call.act_on_key(right, act).await?;
    let whole = if call.may(Right::Read) { call.describe(call.path.name).await.ok() } else { None };
    Ok(description(&whole.unwrap_or(changed)))
}

fn description(key: &KeyDescription) -> Reply {
    let usable = key.versions.iter().filter(|version| version.version >= key.min_version);
    let versions = usable.map(|version| {
        let mut facts = json!({
            "name": key.key_type.row().title,
            "public_key": public_key(&version.public_key),
            "certificate_chain": chain(&version.certificates),
            "creation_time": time(version.created),
        });
        if let Some(second) = version.signs_from {
            facts["signs_from"] = time(second).into();
        }
        (version.version.to_string(), facts)
    });
    // Vault tells only when each version of a symmetric key was made.
    let secret = key.secret_versions.iter().filter(|version| version.version >= key.min_version);
    let versions = versions.chain(secret.map(|it| (it.version.to_string(), it.created.into())));
    let oldest = key.version_numbers().next().filter(|oldest| *oldest > 1);
    let can = |operation| {
        key.purpose.allows(operation)
            && (key.private || matches!(operation, Operation::Encrypt | Operation::Encapsulate))
    };
    let mut data = json!({
        "name": key.name,
        "type": names::type_name(key.key_type, key.purpose),
        "parameter_set": names::parameter_set(key.key_type).unwrap_or_default(),
        "purpose": key.purpose,
        "keys": versions.collect::<Map<String, Value>>(),
        "latest_version": key.latest_version,
        "min_available_version": oldest.unwrap_or(0),
        "min_decryption_version": key.min_version,
        "min_encryption_version": key.min_signing_version,
        "deletion_allowed": key.deletable,
        "disabled": key.disabled,
        "soft_deleted": key.disabled,
        "exportable": key.exportable,
        "imported_key": key.versions.iter().any(|it| it.imported) || key.secret_versions.iter().any(|it| it.imported),
        "supports_signing": can(Operation::Sign),
        "supports_encryption": can(Operation::Encrypt),
        "supports_decryption": can(Operation::Decrypt),
        "supports_agreement": can(Operation::Agree),
        "supports_encapsulation": can(Operation::Encapsulate),
        "supports_decapsulation": can(Operation::Decapsulate),
        "supports_derivation": Derivation::Derived.check(key.key_type).is_ok(),
        "derived": key.derivation != Derivation::None,
        "allow_plaintext_backup": false,
        "auto_rotate_period": key.upkeep.auto_rotate_period,
        "publish_ahead": key.upkeep.publish_ahead,
        "open_jwks": key.upkeep.open_jwks,
        "evidence": key.upkeep.evidence,
        "options": key.options,
    });
    if key.derivation != Derivation::None {
        data["kdf"] = "hkdf_sha256".into();
        data["convergent_encryption"] = (key.derivation == Derivation::Convergent).into();
    }
    if key.key_type == KeyType::Hmac {
        data["key_size"] = key_size(key).into();
    }
    Reply::data(data)
}

fn key_size(key: &KeyDescription) -> Option<u32> {
    key.secret_versions.last().map(|version| version.key_size)
}

pub(super) fn public_key(key: &PublicKey) -> String {
    if is_raw(key.key_type()) { BASE64.encode(key.as_bytes()) } else { key.to_pem() }
}

/// Whether Vault writes its keys as bare bytes in Base64.
pub(super) fn is_raw(key_type: KeyType) -> bool {
    key_type == KeyType::Ed25519 || key_type.row().is_bulky
}

pub(super) fn chain(certificates: &[Der]) -> String {
    certificates.iter().map(|Der(bytes)| pem("CERTIFICATE", bytes)).collect()
}

pub(super) fn pem(label: &'static str, der: &[u8]) -> String {
    der::pem::encode_string(label, der::pem::LineEnding::LF, der).expect("the label is valid")
}

/// Seconds since 1970 as RFC 3339, which ends with the year 9999.
pub(super) fn time(seconds: u64) -> String {
    humantime::format_rfc3339_seconds(
        UNIX_EPOCH + Duration::from_secs(seconds.min(253_402_300_799)),
    )
    .to_string()
}
