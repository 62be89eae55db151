//! Shared secrets: agreeing, encapsulating and decapsulating.

use hyper::StatusCode;
use warpseal::{Batch, Operation, Scheme, split_encapsulation};

use super::call::Call;
use super::failure::Failure;
use super::given_key::GivenKey;
use super::items::Items;
use super::json::{BASE64, Object};
use super::reply::Reply;
use super::versions::{Requested, Versions};
use crate::service::KeyFacts;

struct Peer {
    bytes: Vec<u8>,
    version: u32,
}

pub(super) async fn agree(call: &Call<'_>) -> Result<Reply, Failure> {
    let (requested, key, scheme) = key(call, Operation::Agree).await?;
    let mut items = Items::read(call, |item| {
        let version = check(item, scheme).and(requested.of(item))?.unwrap_or(key.version);
        match GivenKey::read(item, "peer_public_key")?.ok_or("there is no peer_public_key")? {
            GivenKey { key_type: Some(found), .. } if !scheme.takes(found) => {
                Err(format!("peer_public_key is {found}, not {}", scheme.key_type()))
            }
            peer => Ok(Peer { bytes: peer.bytes, version }),
        }
    })?;
    let versions =
        Versions::find(call, (Operation::Agree, key), &mut items, |item| item.version).await?;
    let keys = versions.keys(call, items.good().map(|item| item.version));
    let batch = Batch::agree(scheme, keys, items.column(|peer| &peer.bytes)?);
    let answered = items.answer(call, batch, |members, item, value| {
        members.bytes("shared_secret", value.map_err(|status| status.to_string())?);
        members.plain("key_version", &versions.get(item.version).digits);
        Ok(())
    });
    Ok(answered.await?.reply(StatusCode::OK))
}

pub(super) async fn encapsulate(call: &Call<'_>) -> Result<Reply, Failure> {
    let (requested, key, scheme) = key(call, Operation::Encapsulate).await?;
    let mut items = Items::read(call, |item| {
        Ok(check(item, scheme).and(requested.of(item))?.unwrap_or(key.version))
    })?;
    let versions =
        Versions::find(call, (Operation::Encapsulate, key), &mut items, |it| *it).await?;
    let batch = Batch::encapsulate(scheme, versions.indexed(call, items.good().copied()));
    let answered = items.answer(call, batch, |members, version, value| {
        let (ciphertext, secret) = split_encapsulation(value.map_err(|it| scheme.explain(it))?);
        members.versioned("ciphertext", &versions.get(*version).digits, (ciphertext, &BASE64));
        members.bytes("shared_secret", secret);
        Ok(())
    });
    Ok(answered.await?.reply(StatusCode::OK))
}

pub(super) async fn decapsulate(call: &Call<'_>) -> Result<Reply, Failure> {
    let (requested, key, scheme) = key(call, Operation::Decapsulate).await?;
    let mut items =
        Items::read(call, |item| check(item, scheme).and(requested.versioned(item, "ciphertext")))?;
    let versions =
        Versions::find(call, (Operation::Decapsulate, key), &mut items, |it| it.version).await?;
    let keys = versions.keys(call, items.good().map(|item| item.version));
    let batch = Batch::decapsulate(scheme, keys, items.column(|item| &item.bytes)?);
    let answered = items.answer(call, batch, |members, _, value| {
        members.bytes("shared_secret", value.map_err(|status| scheme.explain(status))?);
        Ok(())
    });
    Ok(answered.await?.reply(StatusCode::OK))
}

/// The key at the request's `key_version`.
async fn key(
    call: &Call<'_>,
    operation: Operation,
) -> Result<(Requested, KeyFacts, Scheme), Failure> {
    let requested = Requested::read(&call.body)?;
    let key = call.key(requested.or_latest(), operation).await?;
    let key_type = key.key_type;
    let scheme = key_type.scheme_for(operation);
    let scheme = scheme.ok_or_else(|| format!("a {key_type} key cannot {operation}"))?;
    check(&call.body, scheme)?;
    Ok((requested, key, scheme))
}

/// Refuses members that promise a protection that these operations do not give.
fn check(fields: &Object<'_>, scheme: Scheme) -> Result<(), String> {
    if fields.word("associated_data")?.is_some() {
        return Err("associated_data is for symmetric keys".into());
    }
    if fields.word("context")?.is_some() {
        return Err("the key does not bind a context, so any other would do as well; leave \
                    context out, and use a key for each"
            .into());
    }
    match fields.word("padding_scheme")?.as_deref() {
        None => Ok(()),
        Some(_) => Err(format!("{scheme} has no padding_scheme")),
    }
}
