//! Signatures in parts, raw transactions and addresses, as Ethereum's nodes and wallets give them.

use pyo3::prelude::*;
use warpseal::{
    Bytes, Column, EthereumTransaction, Results, Scheme, SignatureFormat, Status, Tier,
    ethereum_address, ethereum_recovery_id,
};
use warpseal_client::split;
use warpseal_core::{
    attached_recovery_id, could_be_compact, ethereum_checksum, plain_recovery_id, whole_number,
};

use crate::column::Lent;
use crate::convert::{Converted, Nulls, PIECE, THREADS, Why, convert, ranges};
use crate::errors::{Failure, Result};
use crate::results::Pieces;
use crate::waiting::interruptibly;

/// Of r and of s on secp256k1, the only curve that has recovery ids.
const WIDTH: usize = 32;

const NO_ID: &str =
    r#"has no recovery id; pass v=, or if it is compact signature_format="eip2098""#;

const IN_DOUBT: &str =
    r#"could be compact, or have a high s; pass signature_format="eip2098" or "fixed""#;

/// Signatures in the fixed format.
#[pyfunction]
pub fn join_signatures(
    py: Python<'_>,
    scheme: &str,
    r: Lent,
    s: Lent,
    nulls: Nulls,
) -> Result<Converted> {
    let scheme: Scheme = scheme.parse()?;
    let no_parts = || Failure::invalid(format!("a signature of {scheme} has no r and s"));
    let len = 2 * scheme.curve().ok_or_else(no_parts)?.width;
    convert(py, [("r", r), ("s", s)], nulls, move || {
        move |[r, s], sink| {
            let joined = sink.write(len, |fixed| SignatureFormat::join(r, s, fixed).map(|()| len));
            joined.map_err(|_| "has too many digits in r or s; they are hex, not decimal".into())
        }
    })
}

/// The recovery id in each number, which is decimal, or hex with `0x`.
#[pyfunction]
pub fn recovery_ids(py: Python<'_>, numbers: Lent, nulls: Nulls, are_v: bool) -> Result<Converted> {
    convert(py, [("numbers", numbers)], nulls, move || {
        move |[text], sink| {
            let number = str::from_utf8(text).ok().and_then(whole_number);
            let id = number.and_then(if are_v { ethereum_recovery_id } else { plain_recovery_id });
            let why = match are_v {
                true => "is not 0, 1, 27, 28, or EIP-155's 35 and above; hex needs its 0x",
                false => "is not 0 to 3, or 27 to 30; pass EIP-155's numbers as v=",
            };
            sink.push(&[id.ok_or(why)?]);
            Ok(())
        }
    })
}

/// Signatures in the recoverable format, with the ids if there are any. With no format, each is
/// fixed or recoverable by its length. None if they need no change.
#[pyfunction]
pub fn recoverable(
    py: Python<'_>,
    signatures: Lent,
    format: Option<&str>,
    ids: Option<Lent>,
    nulls: Nulls,
    recovers: bool,
    are_v: bool,
) -> Result<Option<Converted>> {
    let format = format.map(str::parse).transpose()?;
    let is_ready = |signature: &[u8]| matches!(signature.get(2 * WIDTH..), Some([0..=3]));
    let converted = match ids {
        None if py.detach(|| signatures.all(is_ready)) => return Ok(None),
        None => convert(py, [("signatures", signatures)], nulls, move || {
            move |[signature], sink| {
                with_id(signature, format, None, recovers).map(|it| sink.push(&it))
            }
        }),
        Some(ids) => {
            convert(py, [("signatures", signatures), ("recovery ids", ids)], nulls, move || {
                move |[signature, id], sink| {
                    let is_pair = format.is_none() && signature.len() == 2 * WIDTH;
                    if are_v && is_pair && could_be_compact(signature) {
                        return Err(IN_DOUBT.into());
                    }
                    with_id(signature, format, id.first().copied(), recovers)
                        .map(|it| sink.push(&it))
                }
            })
        }
    };
    converted.map(Some)
}

/// The signing hash of each raw transaction, and its recoverable signature.
#[pyfunction]
pub fn read_transactions(py: Python<'_>, raw: Lent, nulls: Nulls) -> Result<(Converted, Lent)> {
    let (both, failed, why) = convert(py, [("transactions", raw)], nulls, || {
        |[raw], sink| {
            let transaction = EthereumTransaction::parse(raw).map_err(|why| why.to_string())?;
            sink.push(&transaction.signing_hash);
            sink.push(&transaction.signature);
            Ok(())
        }
    })?;
    let (hashes, signatures) = py.detach(|| both.split_items(32));
    Ok(((hashes, failed, why), signatures))
}

/// The 20 bytes of each address, or its text by EIP-55.
#[pyfunction]
pub fn ethereum_addresses(py: Python<'_>, keys: Lent, checksum: bool) -> Result<Pieces> {
    let one = |key: &[u8]| match ethereum_address(key) {
        Some(address) => (Status::Ok.code(), address),
        None => (Status::InvalidPublicKey.code(), [0; 20]),
    };
    interruptibly(py, move |_| {
        let pieces = split::in_parallel(ranges(keys.len(), PIECE), THREADS, |piece| {
            let keys = keys.copy_part(piece, &Bytes::copy_from_slice)?;
            let (statuses, addresses): (Vec<_>, Vec<_>) = keys.iter().map(one).unzip();
            let values = match checksum {
                true => Column::from(addresses.iter().map(ethereum_checksum).collect::<Vec<_>>()),
                false => Column::from(addresses),
            };
            Ok(Results::new(statuses.into(), values, Tier::Cpu))
        });
        pieces.map(Pieces)
    })
}

fn with_id(
    signature: &[u8],
    format: Option<SignatureFormat>,
    id: Option<u8>,
    recovers: bool,
) -> std::result::Result<[u8; 2 * WIDTH + 1], Why> {
    let format = format.unwrap_or(match signature.len() > 2 * WIDTH {
        true => SignatureFormat::Recoverable,
        false => SignatureFormat::Fixed,
    });
    let mut whole = [0; 2 * WIDTH + 1];
    let len = 2 * WIDTH + usize::from(format.has_recovery_id());
    let malformed = |_| format!("is not in the {format} format");
    format.decode(signature, &mut whole[..len], WIDTH).map_err(malformed)?;
    let attached =
        format.has_recovery_id().then(|| attached_recovery_id(whole[2 * WIDTH], recovers));
    whole[2 * WIDTH] = match (attached, id) {
        (Some(None), _) => return Err("has no recovery id as its last byte".into()),
        (Some(Some(own)), Some(id)) if own != id => return Err("has another recovery id".into()),
        (attached, id) => attached.flatten().or(id).ok_or(NO_ID)?,
    };
    Ok(whole)
}
