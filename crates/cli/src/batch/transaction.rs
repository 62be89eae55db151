//! A row's raw Ethereum transaction, which is both the input and the signature.

use std::borrow::Cow;

use warpseal::{EthereumTransaction, Hash};
use warpseal_core::{Named, Settings};

use super::buffer::Buffer;
use super::fields::Field;
use super::input::holds_id;
use super::row::Row;
use super::rules::Rules;
use super::signature::{check_id, read_signature};
use crate::flags::explain;

const WAY_OUT: &str = "to let it pass through unread, pass --column transaction=";

/// The characters of an id: `0x` and 64 digits. No signed transaction is as short, in any encoding.
const LONGEST_ID: usize = 66;

/// The row's transaction, if it has one, and the settings to recover from it. The buffers are to
/// work in.
pub fn read_transaction(
    rules: &Rules,
    row: &Row<'_>,
    [scratch, other]: [&mut Buffer; 2],
) -> Result<Option<(EthereumTransaction, Settings)>, String> {
    if !row.has(Field::Transaction) {
        return Ok(None);
    }
    let is_meant = |field| row.has(field) && rules.is_mapped(field);
    let has_parts =
        row.has(Field::R) && row.has(Field::S) || is_meant(Field::R) || is_meant(Field::S);
    let has_signature = row.has(Field::Signature) || has_parts;
    // Beside an input and a signature, a column of this name may only label the row.
    let may_label = has_signature
        && Field::INPUTS.iter().any(|field| row.has(*field))
        && !rules.is_mapped(Field::Transaction);
    let is_short = |text: Cow<'_, str>| text.trim_start_matches('\'').chars().count() <= LONGEST_ID;
    if may_label && row.word(Field::Transaction).is_ok_and(|text| text.is_some_and(is_short)) {
        return Ok(None);
    }
    let parse = |bytes: &[u8]| {
        EthereumTransaction::parse(bytes).map_err(|why| format!("transaction {why}"))
    };
    let transaction = (row.require(Field::Transaction, &rules.encodings, scratch))
        .and_then(|()| parse(scratch))
        .map_err(|why| if may_label { format!("{why}; {WAY_OUT}") } else { why })?;

    // Otherwise anyone's public transaction would confirm a claim that they signed the message.
    if let Some(field) = [Field::Message, Field::Text].into_iter().find(|field| row.has(*field)) {
        return Err(format!(
            "the row has both transaction and {field}; leave one out by --column {field}= or \
             --column transaction="
        ));
    }
    if row.bytes(Field::Digest, &rules.encodings, scratch)? && **scratch != transaction.signing_hash
    {
        return Err("digest is not the transaction's signing hash; give one of them".into());
    }
    let hash = Hash::Keccak256;
    if let Some(curve) = rules.scheme.curve().filter(|_| has_signature) {
        read_signature(rules, row, (curve, hash), scratch, other)?;
        if !transaction.signature.starts_with(other) {
            return Err("the row's signature is not the transaction's; give one of them".into());
        }
    }
    check_id(rules, row, transaction.signature[64])?;
    if row.text(Field::Hash)?.is_some_and(|name| !holds_id(&name) && name.parse() != Ok(hash)) {
        return Err(format!("a transaction's hash is {hash}; to read none, pass --column hash="));
    }
    let named = Named { hash: Some(hash), ..Named::default() };
    Ok(Some((transaction, rules.policy.for_data(&named).map_err(explain)?)))
}
