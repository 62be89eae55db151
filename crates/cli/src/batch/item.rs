//! What a row asks for, read from its fields.

use warpseal::{
    CiphertextFormat, Hash, Key, Operation, PrivateKey, PublicKey, Scheme, SignatureFormat,
};
use warpseal_core::Curve;
use warpseal_cpu::{LIBRARY_STACK, leaving_no_trace};
use zeroize::Zeroizing;

use super::Task;
use super::input::{Input, read_context};
use super::lines::LONGEST_LINE;
use super::row::Row;
use super::rsa;
use crate::signatures::{fixed_len, guess_format};

#[derive(Default)]
pub struct Item {
    pub input: Option<Input>,
    /// The signature in the fixed or the recoverable format, the raw peer, the plaintext, or the
    /// ciphertext in the default format.
    pub operand: Zeroizing<Vec<u8>>,
    /// Raw; empty if the command has a key.
    pub key: Zeroizing<Vec<u8>>,
    pub settings: rsa::Settings,
    /// OAEP's.
    label: Option<Vec<u8>>,
}

impl Item {
    pub fn read(task: &Task, row: &Row<'_>, shared_key: Option<&Key>) -> Result<Self, String> {
        let (operation, key_type) = (task.operation, task.scheme.key_type());
        let private = operation.uses_private_keys();
        let own_key = || read_key(task, row, if private { "private_key" } else { "public_key" });
        let signer = || {
            let key = match shared_key {
                Some(key) => Ok(key.public_key().clone()),
                None if private => PrivateKey::from_bytes(key_type, &own_key()?)
                    .map(|key| key.public_key().clone()),
                None => PublicKey::from_bytes(key_type, &own_key()?),
            };
            key.map_err(|error| error.to_string())
        };
        let input = operation
            .has_signatures()
            .then(|| Input::read(task, row, || leaving_no_trace::<LIBRARY_STACK, _>(signer)))
            .transpose()?;
        let operand = match (operation, &input) {
            (Operation::Verify, _) if key_type.is_rsa() => required(task, row, "signature")?.into(),
            (Operation::Decrypt, _) if key_type.is_rsa() => {
                required(task, row, "ciphertext")?.into()
            }
            (Operation::Verify | Operation::Recover, Some(input)) => {
                read_signature(task, row, input.hash)?.into()
            }
            (Operation::Agree, _) => read_key(task, row, "peer_public_key")?,
            (Operation::Encrypt, _) => read_plaintext(task, row)?,
            (Operation::Decrypt, _) => read_ciphertext(task, row)?.into(),
            _ => Zeroizing::default(),
        };
        let needs_key = shared_key.is_none() && operation != Operation::Recover;
        let key = needs_key.then(own_key).transpose()?.unwrap_or_default();
        let has_label = key_type.is_rsa() && operation.has_ciphertexts();
        let label = if has_label { read_context(task, row)? } else { None };
        Ok(Self { input, operand, key, settings: rsa::Settings::read(task, row)?, label })
    }

    /// Its context, SM2 id or label.
    pub fn context(&self) -> Option<&Vec<u8>> {
        self.label.as_ref().or(self.input.as_ref().and_then(|input| input.context.as_ref()))
    }

    /// About the bytes that it takes in a frame.
    pub fn size(&self) -> usize {
        let input = self.input.as_ref().map_or(0, |input| input.bytes.len());
        input + self.context().map_or(0, Vec::len) + self.operand.len() + self.key.len() + 16
    }
}

fn required(task: &Task, row: &Row<'_>, name: &str) -> Result<Vec<u8>, String> {
    row.bytes(name, task.encoding)?.ok_or_else(|| format!("there is no {name}"))
}

/// Its ciphertext must fit a line too.
fn read_plaintext(task: &Task, row: &Row<'_>) -> Result<Zeroizing<Vec<u8>>, String> {
    let plaintext = Zeroizing::new(required(task, row, "plaintext")?);
    match plaintext.len() <= LONGEST_LINE / 4 {
        true => Ok(plaintext),
        false => Err(format!("plaintext is longer than {} MiB", LONGEST_LINE >> 22)),
    }
}

fn read_signature(task: &Task, row: &Row<'_>, hash: Hash) -> Result<Vec<u8>, String> {
    let (scheme, signature) = (task.scheme, required(task, row, "signature")?);
    let (len, width) = (fixed_len(scheme, hash), Curve::of(scheme.key_type()).width);
    let decode = |format: SignatureFormat| {
        let mut fixed = vec![0; len + usize::from(format == SignatureFormat::Recoverable)];
        format.decode(&signature, &mut fixed, width).ok().map(|()| fixed)
    };
    let mut fixed = match task.signature_format {
        Some(format) => {
            decode(format).ok_or_else(|| format!("signature is not in the {format} format"))
        }
        None => decode(guess_format(scheme, hash, &signature))
            .ok_or_else(|| format!("signature is neither {len} bytes long nor strict DER")),
    }?;
    let attached = fixed.split_off(len);
    if task.operation == Operation::Recover {
        let attached = attached.first().map(|id| recovery_id(u64::from(*id))).transpose()?;
        fixed.push(match (row.number("recovery_id")?.map(recovery_id).transpose()?, attached) {
            (Some(id), Some(other)) if id != other => {
                return Err("recovery_id and the signature's last byte differ".into());
            }
            (id, attached) => id.or(attached).ok_or("there is no recovery_id")?,
        });
    }
    Ok(fixed)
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
fn read_ciphertext(task: &Task, row: &Row<'_>) -> Result<Vec<u8>, String> {
    use CiphertextFormat::{BareC1c2c3, BareC1c3c2, C1c2c3, C1c3c2, Der};
    let (bytes, curve) = (required(task, row, "ciphertext")?, Curve::of(task.scheme.key_type()));
    let formats = match task.ciphertext_format {
        None => &[Der, BareC1c3c2, C1c3c2][..],
        Some(C1c3c2) => &[BareC1c3c2, C1c3c2],
        Some(C1c2c3) => &[BareC1c2c3, C1c2c3],
        Some(ref format) => std::slice::from_ref(format),
    };
    let mut readings = formats.iter().filter_map(|format| format.decode(&bytes));
    let found = readings.find(|parts| curve.decompress(parts.point()).is_some());
    let parts = found.ok_or("ciphertext is damaged, or in another --ciphertext-format")?;
    Ok([parts.point(), parts.hash, parts.masked].concat())
}

/// Whether a raw key is valid is for the engine to say.
fn read_key(task: &Task, row: &Row<'_>, name: &str) -> Result<Zeroizing<Vec<u8>>, String> {
    let (key_type, private) = (task.scheme.key_type(), name == "private_key");
    let key = Zeroizing::new(required(task, row, name)?);
    if key_type.is_rsa() {
        return Ok(key);
    }
    let curve = Curve::of(key_type);
    match private {
        true if key.len() == curve.width => return Ok(key),
        false if curve.is_point_encoding(&key) => return Ok(key),
        false if task.scheme == Scheme::Bip340 && key.len() == curve.width => return Ok(key),
        _ if key.first() == Some(&0x30) && key.len() > curve.width => {}
        true => return Err(format!("{name} has {} bytes, not {}", key.len(), curve.width)),
        false => {
            return Err(format!(
                "{name} is neither {} of {key_type} nor SubjectPublicKeyInfo DER",
                if curve.is_weierstrass() { "a SEC 1 point" } else { "the 32 bytes" }
            ));
        }
    }
    match Key::parse(&key).map_err(|error| format!("{name}: {error}"))? {
        other if other.key_type() != key_type => {
            Err(format!("{name} is a {} key", other.key_type()))
        }
        Key::Private(key) if private => Ok(Zeroizing::new(key.danger_secret_bytes().into())),
        Key::Public(key) if !private => Ok(Zeroizing::new(key.as_bytes().into())),
        _ => Err(format!("{name} holds the other half of a key")),
    }
}
