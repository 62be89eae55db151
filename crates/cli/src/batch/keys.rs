//! What a row says of keys: its own, or which one it claims to be under.

use warpseal::PublicKey;
use warpseal_core::ItemKeys;
use warpseal_cpu::{LIBRARY_STACK, leaving_no_trace};

use super::buffer::Buffer;
use super::fields::Field;
use super::row::Row;
use super::rules::Rules;
use crate::runner::Runner;

/// Reads one field of keys, in whatever form they are written.
pub struct KeyReader {
    field: Field,
    forms: ItemKeys,
    /// A key that is not raw, as the row has it.
    given: Buffer,
}

/// Fails unless the key that a row claims is the command's key, and returns the version that it is.
pub fn check_claimed_key(
    rules: &Rules,
    claimed: &[u8],
    (runner, version): (&Runner, Option<u32>),
) -> Result<Option<u32>, String> {
    let is_claimed = |key: &PublicKey| rules.scheme.is_same_key(claimed, key.as_bytes());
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

pub fn read_address(rules: &Rules, row: &Row<'_>, address: &mut Buffer) -> Result<bool, String> {
    match row.bytes(Field::Address, &rules.encodings, address)? {
        true if address.len() != 20 => Err(format!("address has {} bytes, not 20", address.len())),
        is_there => Ok(is_there),
    }
}

impl KeyReader {
    /// Reads this field. Whether a raw key is valid is for the engine to say.
    pub fn new(rules: &Rules, field: Field) -> Self {
        let forms = ItemKeys::new(rules.scheme, field == Field::PrivateKey);
        Self { field, forms, given: Buffer::default() }
    }

    /// Replaces `key` by the row's, raw.
    pub fn read(&mut self, rules: &Rules, row: &Row<'_>, key: &mut Buffer) -> Result<(), String> {
        let Self { field, forms, given } = self;
        let decode = |encoding, text: &[u8], bytes: &mut [u8]| forms.decode(encoding, text, bytes);
        row.require_with(*field, &rules.encodings, key, decode)?;
        if forms.is_raw(key) {
            return Ok(());
        }
        std::mem::swap(given, key);
        let mut convert = || forms.read(given).map(|raw| key.set(raw));
        let converted = match field {
            Field::PrivateKey => leaving_no_trace::<LIBRARY_STACK, _>(convert),
            _ => convert(),
        };
        converted.map_err(|why| format!("{field} {why}"))
    }
}
