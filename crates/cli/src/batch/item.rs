//! What a row asks for, read from its fields.

use warpseal::{CiphertextFormat, Operation, PrivateKey, PublicKey};
use warpseal_core::{Assumed, Curve, Setting, Settings};
use warpseal_cpu::{LIBRARY_STACK, leaving_no_trace};

use super::buffer::Buffer;
use super::chunks::LONGEST_ROW;
use super::fields::Field;
use super::input::{Input, read_context, read_message, read_named};
use super::keys::{KeyReader, check_claimed_key, read_address};
use super::row::Row;
use super::rules::Rules;
use super::signature::{lacks_id, read_signature};
use super::transaction::read_transaction;
use crate::flags::explain;
use crate::runner::Runner;

/// One row's parsed fields. The buffers are reused for every row, so that no row allocates.
pub struct Item {
    pub input: Input,
    /// The signature in the fixed or the recoverable format, the raw peer, the plaintext, or the
    /// ciphertext in the default format.
    pub operand: Buffer,
    /// Raw; empty if the command has a key. For `recover`, the one that the row claims, if any.
    pub key: Buffer,
    /// Its context, SM2 id or label.
    pub context: Buffer,
    pub associated_data: Buffer,
    /// The address that it claims.
    pub address: Buffer,
    /// The operand in the row's own format.
    given: Buffer,
    keys: KeyReader,
    peers: KeyReader,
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
    pub fn new(rules: &Rules) -> Self {
        let (input, operand, key, context, associated_data, address, given) = Default::default();
        let is_private = rules.operation.uses_private_keys();
        let keys =
            KeyReader::new(rules, if is_private { Field::PrivateKey } else { Field::PublicKey });
        let peers = KeyReader::new(rules, Field::PeerPublicKey);
        Self { input, operand, key, context, associated_data, address, given, keys, peers }
    }

    pub fn read(&mut self, rules: &Rules, row: &Row<'_>, runner: &Runner) -> Result<Form, String> {
        if rules.scheme.is_symmetric() {
            return self.read_symmetric(rules, row);
        }
        let mut form = match read_transaction(rules, row, [&mut self.given, &mut self.operand])? {
            None => self.read_fields(rules, row, runner)?,
            Some((transaction, settings)) => {
                self.input.bytes.set(&transaction.signing_hash);
                self.operand.set(&transaction.signature);
                let (has_context, has_address, assumed) = Default::default();
                let (is_digest, has_recovery_id) = (true, true);
                Form { settings, is_digest, has_context, has_recovery_id, has_address, assumed }
            }
        };
        let recovers = rules.operation == Operation::Recover;
        match recovers {
            true if !form.has_recovery_id => return Err(lacks_id(row)),
            true if !row.has(Field::PublicKey) => self.key.clear(),
            _ if runner.key().is_none() => self.keys.read(rules, row, &mut self.key)?,
            _ => {}
        }
        form.has_address = recovers && read_address(rules, row, &mut self.address)?;
        Ok(form)
    }

    /// About the bytes that it takes in a frame.
    pub fn size(&self) -> usize {
        let bound = self.context.len() + self.associated_data.len();
        self.input.bytes.len() + bound + self.operand.len() + self.key.len() + 20
    }

    /// The key is always the command's.
    fn read_symmetric(&mut self, rules: &Rules, row: &Row<'_>) -> Result<Form, String> {
        let Self { input, operand, context, associated_data, .. } = self;
        let settings = rules.policy.for_data(&read_named(rules, row)?).map_err(explain)?;
        let (_, has_context) = read_context(rules, row, context)?;
        if rules.operation.has_macs() && !read_message(rules, row, &mut input.bytes)? {
            return Err("there is no message or text".into());
        }
        match rules.operation {
            Operation::Encrypt => read_plaintext(rules, row, operand)?,
            Operation::Decrypt => row.require(Field::Ciphertext, &rules.encodings, operand)?,
            Operation::VerifyMac => row.require(Field::Hmac, &rules.encodings, operand)?,
            _ => {}
        }
        let has_own = row.bytes(Field::AssociatedData, &rules.encodings, associated_data)?;
        if let Some(common) = rules.associated_data.as_deref().map(str::as_bytes) {
            if has_own && **associated_data != *common {
                return Err("associated_data is not that of --associated-data".into());
            }
            associated_data.set(common);
        }
        let (is_digest, has_recovery_id, has_address, assumed) = Default::default();
        Ok(Form { settings, is_digest, has_context, has_recovery_id, has_address, assumed })
    }

    /// Reads the settings, the input, the context and the operand.
    fn read_fields(
        &mut self,
        rules: &Rules,
        row: &Row<'_>,
        runner: &Runner,
    ) -> Result<Form, String> {
        let (operation, key_type) = (rules.operation, rules.scheme.key_type());
        let Self { input, operand, key, context, given, keys, peers, .. } = self;
        let (private, has_key) = (operation.uses_private_keys(), runner.key().is_some());
        let named = read_named(rules, row)?;
        let settings = rules.policy.for_data(&named).map_err(explain)?;
        let latest = runner.key_version().filter(|_| !rules.policy.reads(Setting::KeyVersion));
        let mut key_version = settings.key_version.or(latest);
        if has_key && operation == Operation::Verify && row.has(Field::PublicKey) {
            keys.read(rules, row, given)?;
            key_version = check_claimed_key(rules, given, (runner, key_version))?;
        }
        let signers = || {
            if has_key {
                return Ok(runner.public_keys(key_version)?.into_iter().map(|it| it.1).collect());
            }
            let public_key = match keys.read(rules, row, key).map(|()| private)? {
                true => PrivateKey::from_bytes(key_type, key).map(|it| it.public_key().clone()),
                false => PublicKey::from_bytes(key_type, key),
            };
            public_key.map(|key| vec![key]).map_err(|error| error.to_string())
        };
        let (gives_context, has_context) = read_context(rules, row, context)?;
        let is_digest = operation.has_signatures() && {
            let signers = || leaving_no_trace::<LIBRARY_STACK, _>(signers);
            input.read(
                rules,
                row,
                (&named, settings.hash),
                has_context.then_some(context),
                signers,
            )?
        };
        let mut has_recovery_id = false;
        match (operation, rules.scheme.curve()) {
            (Operation::Verify, None) => {
                row.require(Field::Signature, &rules.encodings, operand)?
            }
            (Operation::Decrypt | Operation::Decapsulate, None) => {
                row.require(Field::Ciphertext, &rules.encodings, operand)?
            }
            (Operation::Verify | Operation::Recover, Some(curve)) => {
                has_recovery_id =
                    read_signature(rules, row, (curve, settings.hash), given, operand)?
            }
            (Operation::Agree, _) => peers.read(rules, row, operand)?,
            (Operation::Encrypt, _) => read_plaintext(rules, row, operand)?,
            (Operation::Decrypt, Some(curve)) => {
                row.require(Field::Ciphertext, &rules.encodings, given)?;
                convert_ciphertext(rules, curve, given, operand)?
            }
            _ => {}
        }
        let gives_digest = operation.has_signatures() && row.has(Field::Digest);
        Ok(Form {
            settings: Settings { key_version, ..settings },
            is_digest,
            // Such a digest has the context in it already.
            has_context: has_context && !(is_digest && rules.scheme.digest_covers_key()),
            has_recovery_id,
            has_address: false,
            assumed: rules.policy.assumed(&named, gives_context, gives_digest),
        })
    }
}

/// Reads a plaintext, limited so that its ciphertext also fits a row.
fn read_plaintext(rules: &Rules, row: &Row<'_>, plaintext: &mut Buffer) -> Result<(), String> {
    row.require(Field::Plaintext, &rules.encodings, plaintext)?;
    match plaintext.len() <= LONGEST_ROW / 4 {
        true => Ok(()),
        false => Err(format!("plaintext is longer than {} MiB", LONGEST_ROW >> 22)),
    }
}

/// Of the layouts that the flag allows, the first in which the ciphertext has a point of the curve.
fn convert_ciphertext(
    rules: &Rules,
    curve: &Curve,
    bytes: &[u8],
    usual: &mut Buffer,
) -> Result<(), String> {
    let found = CiphertextFormat::detect(rules.policy.caller().ciphertext_format, curve, bytes);
    let parts = found.ok_or("ciphertext is damaged, or in another --ciphertext-format")?;
    usual.clear();
    [parts.point(), parts.hash, parts.masked].iter().for_each(|part| usual.extend(part));
    Ok(())
}
