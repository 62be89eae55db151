//! Signing and verifying.

use hyper::StatusCode;
use warpseal::{Batch, Column, Keys, Operation, PublicKey, SignatureFormat, Status};
use warpseal_wire::admin::{KeyOptions, Right};

use super::call::Call;
use super::failure::Failure;
use super::given_key::GivenKey;
use super::items::{Items, RawItems};
use super::json::{BASE64, BASE64_URL, Object};
use super::method::{Message, Method};
use super::reply::Reply;
use super::versions::{Requested, Versioned, Versions};
use super::{macs, names};

struct ToSign {
    message: Message,
    version: u32,
}

struct Signed {
    message: Message,
    signature: Versioned,
    key: Option<GivenKey>,
    recovery_id: Option<u8>,
    has_wrong_id: bool,
}

/// The keys under which a request verifies.
enum Signers {
    Stored(Versions),
    /// The request's `public_key`, or else each item's.
    Given(Option<GivenKey>),
}

type Verification<'a> = (Method, Signers, Items<'a, Signed>);

pub(super) async fn sign(call: &Call<'_>) -> Result<Reply, Failure> {
    let requested = Requested::read(&call.body)?;
    let key = call.key(requested.or_latest(), Operation::Sign).await?;
    let method = Method::read(
        call,
        Operation::Sign,
        (key.key_type, &key.options),
        key.public_key.as_ref().and_then(PublicKey::limits),
    )?;
    let mut items = Items::read(call, |item| {
        let version = requested.of(item)?.unwrap_or(key.version);
        Ok(ToSign { version, message: method.message(item)? })
    })?;
    let versions =
        Versions::find(call, (Operation::Sign, key), &mut items, |it| it.version).await?;

    let (scheme, keys) =
        (method.scheme(), versions.keys(call, items.good().map(|item| item.version)));
    let batch = Batch::sign(scheme, keys, method.inputs(items.column(|it| &it.message.input)?));
    let batch = method.apply(batch, &items, |item| &item.message)?;
    let recovers = scheme.offers(Operation::Recover);
    let batch = if recovers { batch.signature_format(SignatureFormat::Recoverable) } else { batch };

    let alphabet = if method.options.is_jws { &BASE64_URL } else { &BASE64 };
    let answered = items.answer(call, batch, |members, item, value| {
        let version = &versions.get(item.version).digits;
        match value.map_err(|status| explain(status, &method))? {
            [pair @ .., id] if recovers => {
                let signature =
                    method.format().encode([pair].iter().collect(), &[0], pair.len() / 2);
                members.versioned("signature", version, (signature.as_bytes(), alphabet));
                members.number("recovery_id", *id);
            }
            signature => members.versioned("signature", version, (signature, alphabet)),
        }
        Ok(())
    });
    Ok(answered.await?.reply(StatusCode::OK))
}

/// Verifies with the stored key that the path names, or else with public keys from the request.
pub(super) async fn verify(call: &Call<'_>) -> Result<Reply, Failure> {
    if call.body.word("cmac")?.is_some() {
        return Err(Failure::unsupported("cmac is not offered; hmac is"));
    }
    let raw = RawItems::of(call)?;
    if macs::is_meant(call, &raw) {
        return Box::pin(macs::verify(call, raw)).await;
    }
    if call.body.word("hmac")?.is_some() {
        return Err("with batch_input, hmac goes in each item".into());
    }
    let (method, signers, mut items) = match call.path.name {
        "" => with_given_keys(call, raw)?,
        _ => with_stored_key(call, raw).await?,
    };
    if items.good().any(|item| item.recovery_id.is_some()) {
        Box::pin(check_recovery_ids(call, (&method, &signers), &mut items)).await?;
    }
    let keys = match &signers {
        Signers::Stored(versions) => {
            versions.keys(call, items.good().map(|item| item.signature.version))
        }
        Signers::Given(_) => {
            let keys = items.good().map(|item| signers.key_of(item));
            call.hold(2 * keys.clone().map(<[u8]>::len).sum::<usize>())?;
            Keys::per_item(keys.collect::<Column>())
        }
    };
    let inputs = method.inputs(items.column(|item| &item.message.input)?);
    let signatures = items.column(|item| &item.signature.bytes)?;
    let batch = Batch::verify(method.scheme(), keys, inputs, signatures);
    let batch = method.apply(batch, &items, |item| &item.message)?;

    let (mut is_any_wrong, mut is_any_malformed, mut has_wrong_id) = (false, false, false);
    let answered = items.answer(call, batch, |members, item, value| {
        match value {
            Ok(_) => has_wrong_id |= item.has_wrong_id,
            Err(Status::InvalidSignature) => is_any_wrong = true,
            Err(Status::MalformedSignature) => is_any_malformed = true,
            Err(status) => return Err(explain(status, &method)),
        }
        members.plain("valid", if value.is_ok() && !item.has_wrong_id { "true" } else { "false" });
        Ok(())
    });
    let reply = answered.await?.reply(StatusCode::OK);
    if has_wrong_id {
        call.warn("a signature is right, but its recovery_id is wrong".into());
    }
    if is_any_malformed {
        call.warn("a signature has the wrong length or layout".into());
    }
    if is_any_wrong || is_any_malformed {
        method.assumptions().into_iter().for_each(|assumption| call.warn(assumption));
    }
    Ok(reply)
}

/// A `public_key` never stands in for the stored key: it must be the same.
async fn with_stored_key<'a>(
    call: &Call<'a>,
    raw: RawItems<'a>,
) -> Result<Verification<'a>, Failure> {
    let key = call.key(0, Operation::Verify).await?;
    let method = Method::read(call, Operation::Verify, (key.key_type, &key.options), None)?;
    let (requested, common) =
        (Requested::read(&call.body)?, GivenKey::read(&call.body, "public_key")?);
    let mut items = raw
        .read(call, |item| Signed::read(item, &method, requested.versioned(item, "signature")?))?;
    let version_of = |item: &Signed| item.signature.version;
    let versions = Versions::find(call, (Operation::Verify, key), &mut items, version_of).await?;
    for item in items.all_mut() {
        let Ok(Signed { key, signature: Versioned { version, .. }, .. }) = item else { continue };
        let is_stored =
            |given: &GivenKey| given.is(method.scheme(), versions.get(*version).public_key());
        if !key.iter().chain(&common).all(is_stored) {
            *item = Err(format!("public_key is not version {version} of {:?}", call.path.name));
        }
    }
    Ok((method, Signers::Stored(versions), items))
}

/// `type`, or else the first key that tells its own, sets the type of all.
fn with_given_keys<'a>(call: &Call<'a>, items: RawItems<'a>) -> Result<Verification<'a>, Failure> {
    call.require(Right::Verify)?;
    let named = names::key_type_in(&call.body)?;
    let common = GivenKey::read(&call.body, "public_key")?;
    let key_type = (named.map(|it| it.0).or(common.as_ref().and_then(|key| key.key_type)))
        .or_else(|| items.first(|item| GivenKey::read(item, "public_key").ok()??.key_type))
        .ok_or("there is no public_key that tells its type: give PEM, or name the type")?;
    let method = Method::read(call, Operation::Verify, (key_type, &KeyOptions::default()), None)?;
    let scheme = method.scheme();
    let items = items.read(call, |item| {
        let signed = Signed::read(item, &method, Versioned::under_given_key(item, "signature")?)?;
        let key = common.as_ref().or(signed.key.as_ref()).ok_or("there is no public_key")?;
        if let Some(found) = key.key_type.filter(|found| !scheme.takes(*found)) {
            return Err(format!("public_key is {found}, and the request's type is {key_type}"));
        }
        if common.is_some() && signed.key.as_ref().is_some_and(|own| !own.is(scheme, &key.bytes)) {
            return Err("the item's public_key is not the request's".into());
        }
        Ok(signed)
    })?;
    Ok((method, Signers::Given(common), items))
}

/// Marks the items whose recovery id does not lead to their key.
async fn check_recovery_ids(
    call: &Call<'_>,
    (method, signers): (&Method, &Signers),
    items: &mut Items<'_, Signed>,
) -> Result<(), Failure> {
    let scheme = method.scheme();
    let width = scheme.curve().map_or(0, |curve| curve.width);
    let claims = items.good().filter_map(|item| Some((item, item.recovery_id?)));
    let signatures = claims.clone().map(|(item, id)| {
        let mut pair = vec![0; 2 * width];
        // A malformed signature stays zero, and recovers no key.
        let _ = method.format().decode(&item.signature.bytes, &mut pair, width);
        [pair, vec![id]].concat()
    });
    let inputs = method.inputs(claims.map(|(item, _)| &item.message.input).collect());
    let batch = Batch::recover(scheme, inputs, signatures.collect::<Column>());
    let results = call.run(batch).await?;
    let claims = items.all_mut().flatten().filter(|item| item.recovery_id.is_some());
    for (item, found) in claims.zip(results.iter()) {
        item.has_wrong_id = !found.is_ok_and(|key| scheme.is_same_key(key, signers.key_of(item)));
    }
    Ok(())
}

fn explain(status: Status, method: &Method) -> String {
    match status {
        _ if method.scheme().has_own_digest() => method.scheme().explain(status),
        Status::InvalidDigest => {
            let hash = names::hash_name(method.options.settings.hash);
            format!("{status}, which is {hash}; hash_algorithm changes it")
        }
        _ => status.to_string(),
    }
}

impl Signed {
    fn read(item: &Object<'_>, method: &Method, signature: Versioned) -> Result<Self, String> {
        if !item.is_body() && item.word("hmac")?.is_some() {
            return Err("a request verifies either signatures or hmacs".into());
        }
        let recovers = method.scheme().offers(Operation::Recover);
        let recovery_id = match recovers.then(|| item.number("recovery_id")).transpose()? {
            Some(Some(id @ 0..4)) => Some(id as u8),
            Some(Some(_)) => return Err("recovery_id is not 0, 1, 2 or 3".into()),
            _ => None,
        };
        let key = GivenKey::read(item, "public_key")?;
        Ok(Self {
            message: method.message(item)?,
            signature,
            key,
            recovery_id,
            has_wrong_id: false,
        })
    }
}

impl Signers {
    /// The raw key of an item that has not failed.
    fn key_of<'a>(&'a self, item: &'a Signed) -> &'a [u8] {
        match self {
            Self::Stored(versions) => versions.get(item.signature.version).public_key(),
            Self::Given(common) => {
                common.as_ref().or(item.key.as_ref()).map_or(&[], |it| &it.bytes)
            }
        }
    }
}
