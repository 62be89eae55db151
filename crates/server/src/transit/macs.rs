//! Making and checking HMACs, under the HMAC key that each version of a key has.

use hyper::StatusCode;
use warpseal::{Batch, Hash, Inputs, Operation, Scheme, Status};

use super::call::Call;
use super::failure::Failure;
use super::items::{Items, RawItems};
use super::json::{BASE64, Object};
use super::names;
use super::reply::Reply;
use super::versions::{Requested, Versioned, Versions};

pub(super) async fn hmac(call: &Call<'_>) -> Result<Reply, Failure> {
    let requested = Requested::read(&call.body)?;
    let key = call.key(requested.or_latest(), Operation::Mac).await?;
    // Vault ignores `hash_algorithm` here, so honouring it would give another HMAC than Vault did.
    let named = hash_named(call, &["algorithm"])?;
    let hash = named.unwrap_or(Scheme::Hmac.default_hash());
    let mut items = Items::read(call, |item| {
        Ok((requested.of(item)?.unwrap_or(key.version), input(item, hash)?))
    })?;
    let versions = Versions::find(call, (Operation::Mac, key), &mut items, |it| it.0).await?;
    let keys = versions.keys(call, items.good().map(|item| item.0));
    let batch = Batch::mac(Scheme::Hmac, keys, Inputs::messages(hash, items.column(|it| &it.1)?));
    let answered = items.answer(call, batch, |members, (version, _), value| {
        let mac = (value.map_err(|status| status.to_string())?, &BASE64);
        members.versioned("hmac", &versions.get(*version).digits, mac);
        Ok(())
    });
    Ok(answered.await?.reply(StatusCode::OK))
}

/// Whether a request to `verify` brings HMACs rather than signatures. Its first item decides.
pub(super) fn is_meant(call: &Call<'_>, raw: &RawItems<'_>) -> bool {
    let has = |item: &Object<'_>, name| item.word(name) != Ok(None);
    let of_item = |item: &Object<'_>| match has(item, "hmac") {
        true => Some(true),
        false => has(item, "signature").then_some(false),
    };
    if raw.is_batch() { raw.first(of_item) == Some(true) } else { has(&call.body, "hmac") }
}

pub(super) async fn verify<'a>(call: &Call<'a>, raw: RawItems<'a>) -> Result<Reply, Failure> {
    if call.path.name.is_empty() {
        return Err("an hmac is verified under a stored key, which the path names".into());
    }
    let requested = Requested::read(&call.body)?;
    let key = call.key(0, Operation::VerifyMac).await?;
    let named = hash_named(call, &["hash_algorithm", "algorithm"])?;
    let hash = named.unwrap_or(Scheme::Hmac.default_hash());
    let mut items = raw.read(call, |item| match item.word("signature")? {
        Some(_) => Err("a request verifies either signatures or hmacs".into()),
        None => Ok((requested.versioned(item, "hmac")?, input(item, hash)?)),
    })?;
    let version_of = |(mac, _): &(Versioned, _)| mac.version;
    let versions =
        Versions::find(call, (Operation::VerifyMac, key), &mut items, version_of).await?;
    let keys = versions.keys(call, items.good().map(version_of));
    let inputs = Inputs::messages(hash, items.column(|(_, input)| input)?);
    let batch = Batch::verify_mac(Scheme::Hmac, keys, inputs, items.column(|it| &it.0.bytes)?);
    let mut is_any_wrong = false;
    let answered = items.answer(call, batch, |members, _, value| {
        match value {
            Ok(_) => {}
            Err(Status::InvalidSignature | Status::MalformedSignature) => is_any_wrong = true,
            Err(status) => return Err(status.to_string()),
        }
        members.plain("valid", if value.is_ok() { "true" } else { "false" });
        Ok(())
    });
    let reply = answered.await?.reply(StatusCode::OK);
    if is_any_wrong && named.is_none() {
        let hash = names::hash_name(hash);
        call.warn(format!("the hash was assumed to be {hash}; hash_algorithm changes it"));
    }
    Ok(reply)
}

/// The hash that the path names, or else the first of these members. HMAC and `hash` have the same.
pub(super) fn hash_named(call: &Call<'_>, members: &[&str]) -> Result<Option<Hash>, Failure> {
    let mut named = call.path.others[0].map(names::hash).transpose()?;
    for member in members {
        match (named, names::hash_in(&call.body, member)?) {
            (Some(first), Some(other)) if first != other => {
                call.warn(format!("{member} was ignored: {} holds", names::hash_name(first)));
            }
            (first, other) => named = first.or(other),
        }
    }
    let known = Scheme::Hmac.row().hashes;
    if named.is_some_and(|hash| !known.contains(&hash)) {
        let known = Vec::from_iter(known.iter().copied().map(names::hash_name));
        return Err(format!("the hash is not one of {}", known.join(", ")).into());
    }
    Ok(named)
}

/// An item may repeat the request's hash, and fails if it asks for another.
pub(super) fn input(item: &Object<'_>, hash: Hash) -> Result<Vec<u8>, String> {
    for member in ["algorithm", "hash_algorithm"].into_iter().filter(|_| !item.is_body()) {
        if names::hash_in(item, member)?.is_some_and(|own| own != hash) {
            return Err(format!("{member} holds for a whole request, and the item's differs"));
        }
    }
    item.required_bytes("input")
}
