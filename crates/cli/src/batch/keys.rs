//! What a row says of keys: its own, or which one it claims to be under.

use warpseal::{Key, PublicKey};

use super::buffer::Buffer;
use super::encoding::Encoding;
use super::fields::Field;
use super::row::Row;
use super::task::Task;
use crate::runner::Runner;

/// Fails unless the row's `public_key` is the command's key, and returns the version that it is.
/// `scratch` is a buffer to work in.
pub fn check_claimed_key(
    task: &Task,
    row: &Row<'_>,
    (runner, version): (&Runner, Option<u32>),
    scratch: &mut Buffer,
) -> Result<Option<u32>, String> {
    read_key(task, row, Field::PublicKey, scratch)?;
    let is_claimed = |key: &PublicKey| task.scheme.is_same_key(scratch, key.as_bytes());
    // Most rows name the latest version, which needs no lookup of the others.
    if version.is_none_or(|version| Some(version) == runner.key_version())
        && !runner.has_key_set()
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

/// Whether a raw key is valid is for the engine to say.
pub fn read_key(task: &Task, row: &Row<'_>, field: Field, key: &mut Buffer) -> Result<(), String> {
    let (key_type, private) = (task.scheme.key_type(), field == Field::PrivateKey);
    row.require(field, task.encoding, key)?;
    let Some(curve) = key_type.curve() else { return Ok(()) };
    match private {
        true if key.len() == curve.width => return Ok(()),
        false if curve.is_point_encoding(key) => return Ok(()),
        false if task.scheme.row().has_x_only_keys && key.len() == curve.width => return Ok(()),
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
