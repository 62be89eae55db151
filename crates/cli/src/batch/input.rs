//! What a row signs or verifies: its message or its digest.

use warpseal::{Error, Hash, PublicKey};
use warpseal_core::{Named, Setting};

use super::buffer::Buffer;
use super::fields::Field;
use super::row::Row;
use super::rules::Rules;
use crate::flags::explain;

/// A longer message is hashed here, where the scheme allows, so that only its digest is sent.
const LONGEST_MESSAGE: usize = 1024;

#[derive(Default)]
pub struct Input {
    pub bytes: Buffer,
    /// The digest that the row gives.
    given: Buffer,
}

impl Input {
    /// Tells whether the bytes are a digest, and not a message. `named` is what the row says.
    /// `signers` gives the keys that the row may be under. It is asked only if a digest that covers
    /// the key must be made here.
    pub fn read(
        &mut self,
        rules: &Rules,
        row: &Row<'_>,
        (named, hash): (&Named, Hash),
        context: Option<&[u8]>,
        signers: impl FnOnce() -> Result<Vec<PublicKey>, String>,
    ) -> Result<bool, String> {
        let (scheme, text) = (rules.scheme, |error: Error| error.to_string());
        let Self { bytes, given } = self;
        let has_message = read_message(rules, row, bytes)?;
        let has_digest = row.bytes(Field::Digest, &rules.encodings, given)?;
        let whole = scheme.signs_whole_messages();
        let is_unhashed = hash == Hash::None && !scheme.has_own_digest();
        let has_hash = || rules.policy.check_message(named).map_err(explain);
        let as_message = Ok(false);
        if has_message && !has_digest {
            has_hash()?;
        }
        match (has_message, has_digest) {
            (false, false) => return Err("there is no message, text or digest".into()),
            (false, true)
                if scheme.digest_covers_key() && rules.policy.named_context().is_some() =>
            {
                return Err(String::from(match scheme.has_own_digest() {
                    true => "--context goes with a message; mu covers some context already",
                    false => "--sm2-id goes with a message; a digest covers some id already",
                }));
            }
            (false, true)
                if scheme.has_own_digest() && context.is_some_and(|it| !it.is_empty()) =>
            {
                return Err("context goes with a message; mu covers some context already".into());
            }
            (false, true) => {}
            // A signature covers only the start of a digest, so a message must never pass for one.
            (true, _) if hash == Hash::None && !whole => {
                return Err("a message needs a hash other than none".into());
            }
            (true, true) if is_unhashed && **bytes != **given => {
                return Err("message and digest differ, and the hash is none; give one".into());
            }
            (true, _) if is_unhashed => return as_message,
            (true, false)
                if (!whole || scheme.has_own_digest()) && bytes.len() <= LONGEST_MESSAGE =>
            {
                return as_message;
            }
            (true, _) => {
                let hashers: Result<Vec<_>, _> = match scheme.digest_covers_key() {
                    true => {
                        signers()?.iter().map(|key| scheme.hasher(hash, key, context)).collect()
                    }
                    false => hash.hasher().map(|hasher| vec![hasher]),
                };
                let hashers = hashers.map_err(text)?;
                // Under several versions of a key, the server makes the digest for each.
                let travels = hashers.len() > 1;
                let mut digests = hashers.into_iter().map(|mut hasher| {
                    hasher.update(bytes);
                    hasher.finish()
                });
                if has_digest && !digests.any(|digest| digest == **given) {
                    has_hash()?;
                    let what =
                        if hash == Hash::None { "mu".into() } else { format!("{hash} hash") };
                    return Err(format!(
                        "digest is not the {what} of the message; give one of them"
                    ));
                } else if travels {
                    return as_message;
                } else if !has_digest {
                    given.set(&digests.next().unwrap_or_default());
                }
            }
        }
        check_digest(hash, given)?;
        std::mem::swap(bytes, given);
        // Only the leftmost bytes count, so the rest of a longer digest is not sent.
        bytes.truncate(if whole { usize::MAX } else { LONGEST_MESSAGE });
        Ok(true)
    }
}

/// The settings that a row names, of those that the policy reads.
pub fn read_named(rules: &Rules, row: &Row<'_>) -> Result<Named, String> {
    let has = |setting, field| row.has(field) && rules.policy.reads(setting);
    let mut named = Named::default();
    if has(Setting::Hash, Field::Hash) {
        let parse = |name: &str| {
            name.parse().map_err(|why: Error| match holds_id(name) {
                true => "hash holds an id or a digest, not the name of a hash function; to let it \
                         pass through, pass --column hash="
                    .into(),
                false => why.to_string(),
            })
        };
        named.hash = row.text(Field::Hash)?.map(|name| parse(&name)).transpose()?;
    }
    if has(Setting::Mgf1Hash, Field::Mgf1Hash) {
        let hash = row.text(Field::Mgf1Hash)?.map(|name| name.parse()).transpose();
        named.mgf1_hash = hash.map_err(|why| format!("mgf1_hash: {why}"))?;
    }
    if has(Setting::SaltLength, Field::SaltLength) {
        let length = row.word(Field::SaltLength)?.map(|word| word.parse()).transpose();
        named.salt_length = length.map_err(|why| format!("salt_length: {why}"))?;
    }
    if rules.has_versions && has(Setting::KeyVersion, Field::KeyVersion) {
        let number = row.number(Field::KeyVersion)?.unwrap_or_default();
        let version = u32::try_from(number).ok().filter(|version| *version > 0);
        named.key_version =
            Some(version.ok_or_else(|| format!("there is no key_version {number}"))?);
    }
    Ok(named)
}

/// Whether the value of a `hash` is too long for a name, as a transaction's id is.
pub fn holds_id(hash: &str) -> bool {
    hash.trim().len() >= 32
}

/// Puts the item's context, SM2 id or label in `context`. Tells whether the row gave one, and
/// whether the scheme has one.
pub fn read_context(
    rules: &Rules,
    row: &Row<'_>,
    context: &mut Buffer,
) -> Result<(bool, bool), String> {
    let setting = rules.scheme.row().context.map(|rule| rule.setting);
    let field = match setting.filter(|setting| rules.policy.reads(*setting)) {
        Some(Setting::Sm2Id) => Field::Sm2Id,
        Some(Setting::OaepLabel) => Field::OaepLabel,
        Some(_) => Field::Context,
        None => return Ok((false, false)),
    };
    if row.bytes(field, &rules.encodings, context)? {
        return Ok((true, rules.policy.context(Some(context)).map_err(explain)?.is_some()));
    }
    let usual = rules.policy.context(None).map_err(explain)?;
    context.set(usual.unwrap_or_default());
    Ok((false, usual.is_some()))
}

/// Reads the row's `message` or `text`, and returns whether it has either.
pub fn read_message(rules: &Rules, row: &Row<'_>, message: &mut Buffer) -> Result<bool, String> {
    match (row.bytes(Field::Message, &rules.encodings, message)?, row.text(Field::Text)?) {
        (true, Some(text)) if **message != *text.as_bytes() => {
            Err("message and text differ; give one".into())
        }
        (false, Some(text)) => {
            message.set(text.as_bytes());
            Ok(true)
        }
        (has_message, _) => Ok(has_message),
    }
}

fn check_digest(hash: Hash, digest: &[u8]) -> Result<(), String> {
    match hash.digest_len() {
        Some(len) if len != digest.len() => Err(format!(
            "digest has {} bytes, but a {hash} digest has {len}; name its hash",
            digest.len()
        )),
        _ if digest.is_empty() => Err("digest is empty".into()),
        _ => Ok(()),
    }
}
