//! What a row says of keys: its own, or which one it claims to be under.

use warpseal::{Key, KeyType, Operation, PublicKey, Scheme};
use warpseal_core::Curve;

use super::Task;
use super::buffer::Buffer;
use super::encoding::Encoding;
use super::fields::Field;
use super::row::Row;
use crate::runner::Runner;

/// The version of a server's key that a row is under, if it says. Signing and encrypting write that
/// field and never read it, so that no row brings an old version back into use.
pub fn read_version(task: &Task, row: &Row<'_>, runner: &Runner) -> Result<Option<u32>, String> {
    let reads = matches!(task.operation, Operation::Verify | Operation::Decrypt | Operation::Agree);
    if !(reads && task.has_versions) {
        return Ok(runner.key_version());
    }
    let Some(number) = row.number(Field::KeyVersion)? else { return Ok(None) };
    let version = u32::try_from(number).ok().filter(|version| *version > 0);
    let version = version.ok_or_else(|| format!("there is no key_version {number}"))?;
    match runner.remote().and_then(|remote| remote.pinned_version()) {
        Some(pinned) if pinned != version => {
            Err(format!("key_version is {version}, but --key-version is {pinned}"))
        }
        _ => Ok(Some(version)),
    }
}

/// Fails unless the row's `public_key` is the command's key, and returns the version that it is.
/// `room` is only room to work in.
pub fn check_claimed_key(
    task: &Task,
    row: &Row<'_>,
    (runner, version): (&Runner, Option<u32>),
    room: &mut Buffer,
) -> Result<Option<u32>, String> {
    read_key(task, row, Field::PublicKey, room)?;
    let is_claimed = |key: &PublicKey| is_same(task.scheme, room, key);
    // Most rows have the newest, and need no list.
    if version.is_none_or(|version| Some(version) == runner.key_version())
        && runner.key().is_some_and(|key| is_claimed(key.public_key()))
    {
        return Ok(runner.key_version());
    }
    let found = runner.public_keys(version)?.into_iter().find(|(_, key)| is_claimed(key));
    found.map(|(version, _)| version).ok_or_else(|| "public_key is not that of --key".into())
}

/// An address is hex, whatever the encoding of the other fields.
pub fn read_address(row: &Row<'_>, address: &mut Buffer) -> Result<bool, String> {
    match row.bytes(Field::Address, Encoding::Hex, address)? {
        true if address.len() != 20 => Err(format!("address has {} bytes, not 20", address.len())),
        is_there => Ok(is_there),
    }
}

fn is_same(scheme: Scheme, raw: &[u8], key: &PublicKey) -> bool {
    let own = key.as_bytes();
    match scheme {
        _ if raw == own => true,
        _ if scheme.is_rsa() => PublicKey::from_bytes(KeyType::Rsa, raw).is_ok_and(|it| it == *key),
        // Only x counts. It follows the tag of a whole point.
        Scheme::Bip340 => raw[usize::from(raw.len() > 32)..][..32] == own[1..=32],
        _ => Curve::of(scheme.key_type()).encodes(raw, own),
    }
}

/// Whether a raw key is valid is for the engine to say.
pub fn read_key(task: &Task, row: &Row<'_>, field: Field, key: &mut Buffer) -> Result<(), String> {
    let (key_type, private) = (task.scheme.key_type(), field == Field::PrivateKey);
    row.require(field, task.encoding, key)?;
    if key_type.is_rsa() {
        return Ok(());
    }
    let curve = Curve::of(key_type);
    match private {
        true if key.len() == curve.width => return Ok(()),
        false if curve.is_point_encoding(key) => return Ok(()),
        false if task.scheme == Scheme::Bip340 && key.len() == curve.width => return Ok(()),
        _ if key.first() == Some(&0x30) && key.len() > curve.width => {}
        true => return Err(format!("{field} has {} bytes, not {}", key.len(), curve.width)),
        false => {
            return Err(format!(
                "{field} is neither {} of {key_type} nor SubjectPublicKeyInfo DER",
                if curve.is_weierstrass() { "a SEC 1 point" } else { "the 32 bytes" }
            ));
        }
    }
    match Key::parse(key).map_err(|error| format!("{field}: {error}"))? {
        other if other.key_type() != key_type => {
            return Err(format!("{field} is a {} key", other.key_type()));
        }
        Key::Private(parsed) if private => key.set(parsed.danger_secret_bytes()),
        Key::Public(parsed) if !private => key.set(parsed.as_bytes()),
        _ => return Err(format!("{field} holds the other half of a key")),
    }
    Ok(())
}
