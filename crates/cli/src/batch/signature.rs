//! A row's signature on a curve: whole or as `r` and `s`, and perhaps with a recovery id.

use warpseal::{Hash, Operation, SignatureFormat, ethereum_recovery_id};
use warpseal_core::{Curve, MAX_WIDTH};

use super::buffer::Buffer;
use super::fields::Field;
use super::row::Row;
use super::rules::Rules;
use crate::formats::{guess_format, recovery_id};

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
    let (mut has_parts, mut attached) = (row.has(Field::R) || row.has(Field::S), None);
    let is_whole = row.has(Field::Signature) || !has_parts;
    fixed.clear();
    if is_whole {
        row.require(Field::Signature, &rules.encodings, scratch)?;
        let format = named.unwrap_or_else(|| guess_format(scheme, hash, scratch));
        let slot = fixed.spare(len + usize::from(format.has_recovery_id()));
        format.decode(scratch, slot, curve.width).map_err(|_| match named {
            Some(format) => format!("signature is not in the {format} format"),
            None => format!("signature is neither {len} bytes long nor strict DER"),
        })?;
        attached = slot.get(len).copied();
        has_parts = has_parts && repeats(rules, row, scratch, &slot[..len])?;
    } else {
        read_parts(rules, row, scratch, fixed.spare(len))?;
    }
    fixed.advance(len);
    if !scheme.offers(Operation::Recover) {
        return Ok(false);
    }

    // Some wallets put EIP-155's v in the last byte. `verify` judges that byte, so it stays strict.
    let recovers = rules.operation == Operation::Recover;
    let attached = attached.map(u64::from).map(if recovers { any_id } else { recovery_id });
    let own = row.number(Field::RecoveryId)?.map(any_id);
    let id = match (own.transpose()?, attached.transpose()?) {
        (Some(id), Some(other)) if id != other => {
            return Err("recovery_id and the id in the signature differ".into());
        }
        (id, other) => id.or(other),
    };
    // Beside a whole signature, a column v may be about anything.
    let v = match has_parts || recovers && id.is_none() {
        true => read_v(row)?,
        false => read_v(row).ok().flatten().filter(|_| recovers),
    };
    if id.zip(v).is_some_and(|(id, v)| id != v) {
        return Err("v and the recovery id differ; if v is something else, pass --column v=".into());
    }
    Ok(id.or(v).inspect(|id| fixed.extend(&[*id])).is_some())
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

fn read_parts(
    rules: &Rules,
    row: &Row<'_>,
    scratch: &mut Buffer,
    fixed: &mut [u8],
) -> Result<(), String> {
    scratch.clear();
    row.append_integer(Field::R, &rules.encodings, scratch)?;
    let r_len = scratch.len();
    row.append_integer(Field::S, &rules.encodings, scratch)?;
    let (r, s) = scratch.split_at(r_len);
    SignatureFormat::join(r, s, fixed).map_err(|_| {
        format!("r or s has more than {} bytes; they are hex, not decimal", fixed.len() / 2)
    })
}

/// Whether `r` and `s` repeat a whole signature, or are about something else. They must not be
/// another signature.
fn repeats(
    rules: &Rules,
    row: &Row<'_>,
    scratch: &mut Buffer,
    whole: &[u8],
) -> Result<bool, String> {
    let parts = &mut [0; 2 * MAX_WIDTH][..whole.len()];
    let is_wide = |half: &[u8]| half[..half.len() / 2].iter().any(|byte| *byte != 0);
    match read_parts(rules, row, scratch, parts) {
        Ok(()) if parts == whole => Ok(true),
        Ok(()) if parts.chunks(whole.len() / 2).any(is_wide) => Err(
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

fn any_id(number: u64) -> Result<u8, String> {
    recovery_id(number).or_else(|why| ethereum_recovery_id(number).ok_or(why))
}
