//! A row's signature on a curve: whole or as `r` and `s`, and perhaps with a recovery id.

use warpseal::{Hash, Operation, SignatureFormat, ethereum_recovery_id};
use warpseal_core::{Curve, MAX_WIDTH, any_recovery_id, attached_recovery_id, could_be_compact};

use super::buffer::Buffer;
use super::fields::Field;
use super::row::Row;
use super::rules::Rules;
use crate::formats::guess_format;

const OTHER_V: &str = "if v is something else, pass --column v=";

/// Puts the signature in `fixed`, in the fixed or the recoverable format, and tells whether it is
/// the latter. `scratch` is a buffer to work in.
pub fn read_signature(
    rules: &Rules,
    row: &Row<'_>,
    (curve, hash): (&Curve, Hash),
    scratch: &mut Buffer,
    fixed: &mut Buffer,
) -> Result<bool, String> {
    let (scheme, named) = (rules.scheme, rules.policy.caller().signature_format);
    let len = scheme.fixed_signature_len(hash).unwrap_or_default();
    let mut has_parts = row.has(Field::R) || row.has(Field::S);
    let is_whole = row.has(Field::Signature) || !has_parts;
    let mut is_in_doubt = false;
    fixed.clear();
    let attached = if is_whole {
        row.require(Field::Signature, &rules.encodings, scratch)?;
        let format = named.unwrap_or_else(|| guess_format(scheme, hash, scratch));
        let slot = fixed.spare(len + usize::from(format.has_recovery_id()));
        format.decode(scratch, slot, curve.width).map_err(|_| match named {
            Some(format) => format!("signature is not in the {format} format"),
            None => format!("signature is neither {len} bytes long nor strict DER"),
        })?;
        let attached = slot.get(len).copied();
        is_in_doubt = named.is_none() && scratch.len() == len && could_be_compact(scratch);
        has_parts = has_parts && repeats(rules, row, scratch, (&slot[..len], attached))?;
        attached
    } else {
        read_parts(rules, row, scratch, fixed.spare(len))?
    };
    fixed.advance(len);
    if !scheme.offers(Operation::Recover) {
        return Ok(false);
    }

    let recovers = rules.operation == Operation::Recover;
    let attached =
        attached.map(|byte| attached_recovery_id(byte, recovers).ok_or_else(|| no_id(byte.into())));
    let id = match (read_recovery_id(row)?, attached.transpose()?) {
        (Some(id), Some(other)) if id != other => {
            return Err("recovery_id and the id in the signature differ".into());
        }
        (id, other) => id.or(other),
    };
    // Beside a whole signature, a column v may be about anything.
    let counts = has_parts || rules.is_mapped(Field::V) || recovers && id.is_none();
    let v = if counts { read_v(row)? } else { None };
    if id.zip(v).is_some_and(|(id, v)| id != v) {
        return Err(format!("v and the recovery id differ; {OTHER_V}"));
    } else if is_in_doubt && id.is_none() && v.is_some() {
        return Err(
            "signature could be compact, or have a high s; pass --signature-format eip2098 \
                    or fixed"
                .into(),
        );
    }
    Ok(id.or(v).inspect(|id| fixed.extend(&[*id])).is_some())
}

/// Fails if the row states another recovery id than its transaction's.
pub fn check_id(rules: &Rules, row: &Row<'_>, due: u8) -> Result<(), String> {
    let v = if rules.is_mapped(Field::V) { read_v(row)? } else { read_v(row).ok().flatten() };
    if v.is_some_and(|v| v != due) {
        return Err(format!("v is not the transaction's; {OTHER_V}"));
    }
    match read_recovery_id(row)? {
        Some(id) if id != due => Err("recovery_id is not the transaction's".into()),
        _ => Ok(()),
    }
}

/// Why a row cannot be recovered from.
pub fn lacks_id(row: &Row<'_>) -> String {
    String::from(match row.has(Field::Signature) {
        true => {
            "there is no recovery_id or v; if the signature is compact, pass --signature-format \
             eip2098"
        }
        false => "there is no v or recovery_id",
    })
}

/// Gives the recovery id that s holds in the compact format.
fn read_parts(
    rules: &Rules,
    row: &Row<'_>,
    scratch: &mut Buffer,
    fixed: &mut [u8],
) -> Result<Option<u8>, String> {
    scratch.clear();
    row.append_integer(Field::R, &rules.encodings, scratch)?;
    let r_len = scratch.len();
    row.append_integer(Field::S, &rules.encodings, scratch)?;
    let (r, s) = scratch.split_at(r_len);
    SignatureFormat::join(r, s, fixed).map_err(|_| {
        format!("r or s has more than {} bytes; they are hex, not decimal", fixed.len() / 2)
    })?;
    let is_compact = rules.policy.caller().signature_format == Some(SignatureFormat::Eip2098);
    Ok(is_compact.then(|| {
        let id = u8::from(could_be_compact(fixed));
        fixed[fixed.len() / 2] &= 0x7f;
        id
    }))
}

/// Whether `r` and `s` repeat a whole signature, or are about something else. They must not be
/// another signature.
fn repeats(
    rules: &Rules,
    row: &Row<'_>,
    scratch: &mut Buffer,
    (whole, id): (&[u8], Option<u8>),
) -> Result<bool, String> {
    let parts = &mut [0; 2 * MAX_WIDTH][..whole.len()];
    let is_wide = |half: &[u8]| half[..half.len() / 2].iter().any(|byte| *byte != 0);
    let is_meant = rules.is_mapped(Field::R) || rules.is_mapped(Field::S);
    match read_parts(rules, row, scratch, parts) {
        // Beside a compact signature, s may be with its id or without.
        Ok(own) if parts == whole && (own != Some(1) || id == own) => Ok(true),
        Err(why) if is_meant => Err(why),
        Ok(_) if is_meant || parts.chunks(whole.len() / 2).any(is_wide) => Err(
            "r and s differ from signature; leave one out by --column signature= or --column r="
                .into(),
        ),
        _ => Ok(false),
    }
}

fn read_v(row: &Row<'_>) -> Result<Option<u8>, String> {
    let id = |v| {
        ethereum_recovery_id(v).ok_or_else(|| {
            format!("v is {v}, not 0, 1, 27, 28, or EIP-155's 35 and above; hex needs its 0x")
        })
    };
    row.number(Field::V)?.map(id).transpose()
}

fn read_recovery_id(row: &Row<'_>) -> Result<Option<u8>, String> {
    let id = |number| any_recovery_id(number).ok_or_else(|| no_id(number));
    row.number(Field::RecoveryId)?.map(id).transpose()
}

fn no_id(number: u64) -> String {
    format!("the recovery id is {number}, not 0 to 3 or 27 to 30")
}
