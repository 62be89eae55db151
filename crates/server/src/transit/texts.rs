//! Encrypting, decrypting and agreeing.

use warpseal::{Batch, KeyType, Operation, Scheme};
use warpseal_wire::{KeyInfo, KeyName};
use zeroize::Zeroizing;

use super::call::Call;
use super::failure::Failure;
use super::items::{GivenKey, Items, Versioned};
use super::json::{BASE64, Object, Reply};

pub(super) async fn encrypt(call: &Call<'_>) -> Result<Reply, Failure> {
    let (key, name, scheme) = key(call, Operation::Encrypt).await?;
    let read = |item: &Object<'_>| check(item).and_then(|()| item.required_bytes("plaintext"));
    let items = Items::read(call, |item| read(item).map(Zeroizing::new))?;
    let (batch, prefix) =
        (Batch::encrypt(scheme, &name, items.column(|it| it)?), format!("vault:v{}:", key.version));
    let written = items.answer(call, batch, |members, value| {
        members.prefixed("ciphertext", &prefix, (value.unwrap_or_default(), &BASE64));
        members.plain("key_version", key.version);
    });
    written.await
}

pub(super) async fn decrypt(call: &Call<'_>) -> Result<Reply, Failure> {
    let key = call.key(0, Operation::Decrypt).await?;
    let scheme = scheme(call, key.public_key.key_type(), Operation::Decrypt)?;
    let mut items =
        Items::read(call, |item| check(item).and(Versioned::read(item, "ciphertext", true)))?;
    let keys = items.keys(call, Operation::Decrypt, |item| item.version).await?;
    let batch = Batch::decrypt(scheme, keys, items.column(|item| &item.bytes)?);
    items
        .answer(call, batch, |members, value| members.bytes("plaintext", value.unwrap_or_default()))
        .await
}

pub(super) async fn agree(call: &Call<'_>) -> Result<Reply, Failure> {
    let (key, name, scheme) = key(call, Operation::Agree).await?;
    let items = Items::read(call, |item| match GivenKey::read(item, "peer_public_key")? {
        Some(GivenKey { key_type: Some(found), .. }) if !scheme.takes(found) => {
            Err(format!("peer_public_key is {found}, not {}", scheme.key_type()))
        }
        peer => peer.ok_or_else(|| "there is no peer_public_key".into()),
    })?;
    let written = items.answer(
        call,
        Batch::agree(scheme, &name, items.column(|peer| &peer.bytes)?),
        |members, value| {
            members.bytes("shared_secret", value.unwrap_or_default());
            members.plain("key_version", key.version);
        },
    );
    written.await
}

/// The key at `key_version`.
async fn key(call: &Call<'_>, operation: Operation) -> Result<(KeyInfo, KeyName, Scheme), Failure> {
    let key = call.key(call.body.number("key_version")?.unwrap_or(0), operation).await?;
    let (name, scheme) =
        (call.key_name(key.version), scheme(call, key.public_key.key_type(), operation)?);
    Ok((key, name, scheme))
}

fn scheme(call: &Call<'_>, key_type: KeyType, operation: Operation) -> Result<Scheme, Failure> {
    check(&call.body)?;
    Ok(key_type
        .scheme_for(operation)
        .ok_or_else(|| format!("a {key_type} key cannot {operation}"))?)
}

/// Refuses what the caller would take for a protection that it does not get.
fn check(fields: &Object<'_>) -> Result<(), String> {
    if fields.word("associated_data")?.is_some() {
        return Err("associated_data is for symmetric keys, which Warpseal does not have".into());
    }
    match fields.word("padding_scheme")?.as_deref() {
        None | Some("oaep") => Ok(()),
        Some(_) => {
            Err("padding_scheme is oaep alone: decrypting pkcs1v15 would expose the key".into())
        }
    }
}
