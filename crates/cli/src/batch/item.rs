//! What a row asks for, read from its fields.

use warpseal::{
    CiphertextFormat, Hash, Key, Operation, PrivateKey, PublicKey, Scheme, SignatureFormat,
};
use warpseal_core::Curve;
use warpseal_cpu::{LIBRARY_STACK, leaving_no_trace};

use super::Task;
use super::buffer::Buffer;
use super::chunks::LONGEST_ROW;
use super::fields::Field;
use super::input::{Hashing, Input, read_context};
use super::row::Row;
use super::rsa;
use crate::signatures::{fixed_len, guess_format};

/// It takes one row after another, so that no row allocates.
#[derive(Default)]
pub struct Item {
    pub input: Input,
    /// The signature in the fixed or the recoverable format, the raw peer, the plaintext, or the
    /// ciphertext in the default format.
    pub operand: Buffer,
    /// Raw; empty if the command has a key.
    pub key: Buffer,
    /// Its context, SM2 id or label.
    pub context: Buffer,
    /// The operand in the row's own format.
    given: Buffer,
}

/// What rows must share to be in one batch.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Form {
    pub hashing: Option<Hashing>,
    pub has_context: bool,
    pub settings: rsa::Settings,
}

impl Item {
    pub fn read(
        &mut self,
        task: &Task,
        row: &Row<'_>,
        shared_key: Option<&Key>,
    ) -> Result<Form, String> {
        let (operation, key_type) = (task.operation, task.scheme.key_type());
        let Self { input, operand, key, context, given } = self;
        let private = operation.uses_private_keys();
        let key_field = if private { Field::PrivateKey } else { Field::PublicKey };
        let signer = || {
            let public_key = match shared_key {
                Some(key) => Ok(key.public_key().clone()),
                None => match read_key(task, row, key_field, key).map(|()| private)? {
                    true => PrivateKey::from_bytes(key_type, key).map(|it| it.public_key().clone()),
                    false => PublicKey::from_bytes(key_type, key),
                },
            };
            public_key.map_err(|error| error.to_string())
        };
        let has_label = key_type.is_rsa() && operation.has_ciphertexts();
        let has_context =
            (operation.has_signatures() || has_label) && read_context(task, row, context)?;
        let hashing = operation.has_signatures().then(|| {
            let signer = || leaving_no_trace::<LIBRARY_STACK, _>(signer);
            input.read(task, row, has_context.then_some(context), signer)
        });
        let hashing = hashing.transpose()?;
        match (operation, hashing) {
            (Operation::Verify, _) if key_type.is_rsa() => {
                required(task, row, Field::Signature, operand)?
            }
            (Operation::Decrypt, _) if key_type.is_rsa() => {
                required(task, row, Field::Ciphertext, operand)?
            }
            (Operation::Verify | Operation::Recover, Some(Hashing { hash, .. })) => {
                required(task, row, Field::Signature, given)?;
                convert_signature(task, row, hash, given, operand)?
            }
            (Operation::Agree, _) => read_key(task, row, Field::PeerPublicKey, operand)?,
            (Operation::Encrypt, _) => read_plaintext(task, row, operand)?,
            (Operation::Decrypt, _) => {
                required(task, row, Field::Ciphertext, given)?;
                convert_ciphertext(task, given, operand)?
            }
            _ => {}
        }
        if shared_key.is_none() && operation != Operation::Recover {
            read_key(task, row, key_field, key)?;
        }
        // SM2's digest has the id in it already.
        let is_spent = task.scheme == Scheme::Sm2 && hashing.is_some_and(|it| it.hashed);
        let settings = rsa::Settings::read(task, row)?;
        Ok(Form { hashing, has_context: has_context && !is_spent, settings })
    }

    /// About the bytes that it takes in a frame.
    pub fn size(&self) -> usize {
        self.input.bytes.len() + self.context.len() + self.operand.len() + self.key.len() + 16
    }
}

fn required(task: &Task, row: &Row<'_>, field: Field, bytes: &mut Buffer) -> Result<(), String> {
    match row.bytes(field, task.encoding, bytes)? {
        true => Ok(()),
        false => Err(format!("there is no {field}")),
    }
}

/// Its ciphertext must fit a row too.
fn read_plaintext(task: &Task, row: &Row<'_>, plaintext: &mut Buffer) -> Result<(), String> {
    required(task, row, Field::Plaintext, plaintext)?;
    match plaintext.len() <= LONGEST_ROW / 4 {
        true => Ok(()),
        false => Err(format!("plaintext is longer than {} MiB", LONGEST_ROW >> 22)),
    }
}

fn convert_signature(
    task: &Task,
    row: &Row<'_>,
    hash: Hash,
    signature: &[u8],
    fixed: &mut Buffer,
) -> Result<(), String> {
    let scheme = task.scheme;
    let (len, width) = (fixed_len(scheme, hash), Curve::of(scheme.key_type()).width);
    let format = task.signature_format.unwrap_or_else(|| guess_format(scheme, hash, signature));
    fixed.clear();
    let room = fixed.spare(len + usize::from(format == SignatureFormat::Recoverable));
    format.decode(signature, room, width).map_err(|_| match task.signature_format {
        Some(format) => format!("signature is not in the {format} format"),
        None => format!("signature is neither {len} bytes long nor strict DER"),
    })?;
    let attached = room.get(len).copied();
    fixed.advance(len);
    if task.operation == Operation::Recover {
        let attached = attached.map(|id| recovery_id(u64::from(id))).transpose()?;
        let id = match (row.number(Field::RecoveryId)?.map(recovery_id).transpose()?, attached) {
            (Some(id), Some(other)) if id != other => {
                return Err("recovery_id and the signature's last byte differ".into());
            }
            (id, attached) => id.or(attached).ok_or("there is no recovery_id")?,
        };
        fixed.extend(&[id]);
    }
    Ok(())
}

/// Ethereum's v is 27 more.
fn recovery_id(number: u64) -> Result<u8, String> {
    match number {
        0..=3 => Ok(number as u8),
        27..=30 => Ok(number as u8 - 27),
        _ => Err(format!("the recovery id is {number}, not 0 to 3 or 27 to 30")),
    }
}

/// Of the layouts that the flag allows, the first in which the ciphertext has a point of the curve.
fn convert_ciphertext(task: &Task, bytes: &[u8], usual: &mut Buffer) -> Result<(), String> {
    use CiphertextFormat::{BareC1c2c3, BareC1c3c2, C1c2c3, C1c3c2, Der};
    let curve = Curve::of(task.scheme.key_type());
    let formats = match task.ciphertext_format {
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

/// Whether a raw key is valid is for the engine to say.
fn read_key(task: &Task, row: &Row<'_>, field: Field, key: &mut Buffer) -> Result<(), String> {
    let (key_type, private) = (task.scheme.key_type(), field == Field::PrivateKey);
    required(task, row, field, key)?;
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
