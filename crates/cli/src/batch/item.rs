//! What a row asks for, read from its fields.

use warpseal::{CiphertextFormat, Hash, Operation, PrivateKey, PublicKey, SignatureFormat};
use warpseal_core::{Assumed, Curve, Setting, Settings};
use warpseal_cpu::{LIBRARY_STACK, leaving_no_trace};

use super::buffer::Buffer;
use super::chunks::LONGEST_ROW;
use super::fields::Field;
use super::input::{Input, read_context, read_named};
use super::keys::{check_claimed_key, read_address, read_key};
use super::row::Row;
use super::task::Task;
use crate::flags::explain;
use crate::formats::{guess_format, recovery_id};
use crate::runner::Runner;

/// One row's parsed fields. The buffers are reused for every row, so that no row allocates.
#[derive(Default)]
pub struct Item {
    pub input: Input,
    /// The signature in the fixed or the recoverable format, the raw peer, the plaintext, or the
    /// ciphertext in the default format.
    pub operand: Buffer,
    /// Raw; empty if the command has a key. For `recover`, the one that the row claims, if any.
    pub key: Buffer,
    /// Its context, SM2 id or label.
    pub context: Buffer,
    /// The address that it claims.
    pub address: Buffer,
    /// The operand in the row's own format.
    given: Buffer,
}

/// What rows must share to be in one batch.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Form {
    pub settings: Settings,
    pub is_digest: bool,
    pub has_context: bool,
    pub has_recovery_id: bool,
    pub has_address: bool,
    pub assumed: Assumed,
}

impl Item {
    pub fn read(&mut self, task: &Task, row: &Row<'_>, runner: &Runner) -> Result<Form, String> {
        let (operation, key_type) = (task.operation, task.scheme.key_type());
        let Self { input, operand, key, context, address, given } = self;
        let (private, has_key) = (operation.uses_private_keys(), runner.key().is_some());
        let key_field = if private { Field::PrivateKey } else { Field::PublicKey };
        let named = read_named(task, row)?;
        let settings = task.policy.for_data(&named).map_err(explain)?;
        let latest = runner.key_version().filter(|_| !task.policy.reads(Setting::KeyVersion));
        let mut key_version = settings.key_version.or(latest);
        if has_key && operation == Operation::Verify && row.has(Field::PublicKey) {
            key_version = check_claimed_key(task, row, (runner, key_version), given)?;
        }
        let signers = || {
            if has_key {
                return Ok(runner.public_keys(key_version)?.into_iter().map(|it| it.1).collect());
            }
            let public_key = match read_key(task, row, key_field, key).map(|()| private)? {
                true => PrivateKey::from_bytes(key_type, key).map(|it| it.public_key().clone()),
                false => PublicKey::from_bytes(key_type, key),
            };
            public_key.map(|key| vec![key]).map_err(|error| error.to_string())
        };
        let (gives_context, has_context) = read_context(task, row, context)?;
        let is_digest = operation.has_signatures() && {
            let signers = || leaving_no_trace::<LIBRARY_STACK, _>(signers);
            input.read(
                task,
                row,
                (&named, settings.hash),
                has_context.then_some(context),
                signers,
            )?
        };
        let mut has_recovery_id = false;
        match (operation, task.scheme.curve()) {
            (Operation::Verify, None) => row.require(Field::Signature, task.encoding, operand)?,
            (Operation::Decrypt | Operation::Decapsulate, None) => {
                row.require(Field::Ciphertext, task.encoding, operand)?
            }
            (Operation::Verify | Operation::Recover, Some(curve)) => {
                row.require(Field::Signature, task.encoding, given)?;
                has_recovery_id =
                    convert_signature(task, row, (curve, settings.hash), given, operand)?
            }
            (Operation::Agree, _) => read_key(task, row, Field::PeerPublicKey, operand)?,
            (Operation::Encrypt, _) => read_plaintext(task, row, operand)?,
            (Operation::Decrypt, Some(curve)) => {
                row.require(Field::Ciphertext, task.encoding, given)?;
                convert_ciphertext(task, curve, given, operand)?
            }
            _ => {}
        }
        let recovers = operation == Operation::Recover;
        match recovers {
            true if !row.has(Field::PublicKey) => key.clear(),
            _ if !has_key => read_key(task, row, key_field, key)?,
            _ => {}
        }
        let gives_digest = operation.has_signatures() && row.has(Field::Digest);
        Ok(Form {
            settings: Settings { key_version, ..settings },
            is_digest,
            // Such a digest has the context in it already.
            has_context: has_context && !(is_digest && task.scheme.digest_covers_key()),
            has_recovery_id,
            has_address: recovers && read_address(row, address)?,
            assumed: task.policy.assumed(&named, gives_context, gives_digest),
        })
    }

    /// About the bytes that it takes in a frame.
    pub fn size(&self) -> usize {
        self.input.bytes.len() + self.context.len() + self.operand.len() + self.key.len() + 16
    }
}

/// Reads a plaintext, limited so that its ciphertext also fits a row.
fn read_plaintext(task: &Task, row: &Row<'_>, plaintext: &mut Buffer) -> Result<(), String> {
    row.require(Field::Plaintext, task.encoding, plaintext)?;
    match plaintext.len() <= LONGEST_ROW / 4 {
        true => Ok(()),
        false => Err(format!("plaintext is longer than {} MiB", LONGEST_ROW >> 22)),
    }
}

/// Tells whether the signature has a recovery id.
fn convert_signature(
    task: &Task,
    row: &Row<'_>,
    (curve, hash): (&Curve, Hash),
    signature: &[u8],
    fixed: &mut Buffer,
) -> Result<bool, String> {
    let (scheme, named) = (task.scheme, task.policy.caller().signature_format);
    let (len, width) = (scheme.fixed_signature_len(hash).unwrap_or_default(), curve.width);
    let format = named.unwrap_or_else(|| guess_format(scheme, hash, signature));
    fixed.clear();
    let slot = fixed.spare(len + usize::from(format == SignatureFormat::Recoverable));
    format.decode(signature, slot, width).map_err(|_| match named {
        Some(format) => format!("signature is not in the {format} format"),
        None => format!("signature is neither {len} bytes long nor strict DER"),
    })?;
    let attached = slot.get(len).copied();
    fixed.advance(len);
    if !scheme.offers(Operation::Recover) {
        return Ok(false);
    }
    let attached = attached.map(|id| recovery_id(u64::from(id))).transpose()?;
    match (row.number(Field::RecoveryId)?.map(recovery_id).transpose()?, attached) {
        (Some(id), Some(other)) if id != other => {
            Err("recovery_id and the signature's last byte differ".into())
        }
        (Some(id), _) | (_, Some(id)) => {
            fixed.extend(&[id]);
            Ok(true)
        }
        _ if task.operation == Operation::Recover => Err("there is no recovery_id".into()),
        _ => Ok(false),
    }
}

/// Of the layouts that the flag allows, the first in which the ciphertext has a point of the curve.
fn convert_ciphertext(
    task: &Task,
    curve: &Curve,
    bytes: &[u8],
    usual: &mut Buffer,
) -> Result<(), String> {
    use CiphertextFormat::{BareC1c2c3, BareC1c3c2, C1c2c3, C1c3c2, Der};
    let formats = match task.policy.caller().ciphertext_format {
        None => &[Der, BareC1c3c2, C1c3c2][..],
        Some(C1c3c2) => &[BareC1c3c2, C1c3c2],
        Some(C1c2c3) => &[BareC1c2c3, C1c2c3],
        Some(ref format) => std::slice::from_ref(format),
    };
    let mut readings = formats.iter().filter_map(|format| format.decode(bytes));
    let found = readings.find(|parts| curve.decompress(parts.point()).is_some());
    let parts = found.ok_or("ciphertext is damaged, or in another --ciphertext-format")?;
    usual.clear();
    [parts.point(), parts.hash, parts.masked].iter().for_each(|part| usual.extend(part));
    Ok(())
}
