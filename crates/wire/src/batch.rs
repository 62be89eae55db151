//! The frame of a batch.

use std::fmt;
use std::time::{Duration, Instant};

use bytes::{BufMut, Bytes};
use warpseal_core::{
    Batch, CiphertextFormat, Column, Ed25519Rule, Hash, Inputs, KeySet, Operation, Options,
    Request, SaltLength, Scheme, SignatureFormat,
};

use crate::fields::{Field, Fields, numbers, put_column, put_field, put_field_with};
use crate::frame::{FrameType, put_frame};
use crate::refusal::{Code, Refusal};

const OPERATION: u16 = 1;
const SCHEME: u16 = 2;
const ITEMS: u16 = 3;
const HASH: u16 = 4;
const DIGESTS: u16 = 5;
const MESSAGES: u16 = 6;
const SIGNATURES: u16 = 7;
const SIGNATURE_FORMAT: u16 = 8;
const KEYS: u16 = 9;
const KEY_INDICES: u16 = 10;
const ITEM_KEYS: u16 = 11;
const DETERMINISTIC: u16 = 12;
const TIMEOUT: u16 = 13;
const PEERS: u16 = 14;
const LOW_S: u16 = 15;
const TEXTS: u16 = 16;
const CIPHERTEXT_FORMAT: u16 = 17;
const CONTEXT: u16 = 18;
const CONTEXTS: u16 = 19;
const ED25519_RULE: u16 = 20;
const SALT_LENGTH: u16 = 21;
const MGF1_HASH: u16 = 22;
const OAEP_HASH: u16 = 23;
const KEYS_HASH: u16 = 24;
const KEYS_SIGNATURE_FORMAT: u16 = 25;
const COMMON_ASSOCIATED_DATA: u16 = 26;
const ASSOCIATED_DATA: u16 = 27;

/// The salt lengths that are no number of bytes.
const DIGEST_SALT: i32 = -1;
const LONGEST_SALT: i32 = -2;

/// A key that a server holds.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct KeyName {
    /// UTF-8.
    name: Bytes,
    version: u32,
}

impl KeyName {
    /// The key with this name: its latest version, or to verify and decrypt, any that it still allows.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into().into(), version: 0 }
    }

    /// That version of it, counted from 1; 0 names none.
    #[must_use]
    pub fn with_version(self, version: u32) -> Self {
        Self { version, ..self }
    }

    /// The name.
    pub fn name(&self) -> &str {
        str::from_utf8(&self.name).unwrap_or_default()
    }

    /// The version, or 0 if none is named.
    pub fn version(&self) -> u32 {
        self.version
    }

    pub(crate) fn put_all(out: &mut Vec<u8>, tag: u16, keys: &[Self]) {
        put_field_with(out, tag, |out| {
            for key in keys {
                out.put_u32_le(key.version);
                out.put_u32_le(key.name.len() as u32);
                out.put_slice(&key.name);
            }
        });
    }

    pub(crate) fn take(field: &mut Field) -> Result<Self, Refusal> {
        let (version, len) = (field.next_u32()?, field.next_u32()?);
        let name = field.split(len as usize)?;
        str::from_utf8(&name).map_err(|_| field.malformed("has a name that is not UTF-8"))?;
        Ok(Self { name, version })
    }
}

impl From<&str> for KeyName {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

impl fmt::Debug for KeyName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", crate::admin::Quoted(self.name()))?;
        if self.version == 0 { Ok(()) } else { write!(f, " version {}", self.version) }
    }
}

/// Appends a batch. Its deadline goes as the time that is left; its tenant does not go.
pub fn encode_batch(out: &mut Vec<u8>, id: u64, batch: &Batch<KeyName>) {
    let (request, keys) = batch.parts();
    let Request {
        operation,
        scheme,
        inputs,
        signatures,
        peers,
        texts,
        contexts,
        associated_data,
        options,
    } = request;
    put_frame(out, FrameType::BATCH, id, |out| {
        put_field(out, OPERATION, &[operation.code()]);
        put_field(out, SCHEME, &scheme.code().to_le_bytes());
        put_field(out, ITEMS, &u32::try_from(batch.len()).unwrap_or(u32::MAX).to_le_bytes());
        if let Some(inputs) = inputs {
            put_field(out, HASH, &[inputs.hash().code()]);
            put_column(out, if inputs.is_hashed() { DIGESTS } else { MESSAGES }, inputs.column());
        }
        for (tag, column) in [(SIGNATURES, signatures), (PEERS, peers), (TEXTS, texts)] {
            column.iter().for_each(|column| put_column(out, tag, column));
        }
        for (for_all, for_each, column) in [
            (CONTEXT, CONTEXTS, contexts),
            (COMMON_ASSOCIATED_DATA, ASSOCIATED_DATA, associated_data),
        ] {
            match column {
                Some(common) if common.len() == 1 => put_field(out, for_all, common.as_bytes()),
                Some(column) => put_column(out, for_each, column),
                None => {}
            }
        }
        if let Some(length) = options.salt_length {
            let number = match length {
                SaltLength::Bytes(len) => len.into(),
                SaltLength::Digest => DIGEST_SALT,
                _ => LONGEST_SALT,
            };
            put_field(out, SALT_LENGTH, &number.to_le_bytes());
        }
        for (tag, hash) in [(MGF1_HASH, options.mgf1_hash), (OAEP_HASH, options.oaep_hash)] {
            hash.iter().for_each(|hash| put_field(out, tag, &[hash.code()]));
        }
        if operation.has_ciphertexts() {
            put_field(out, CIPHERTEXT_FORMAT, &[options.ciphertext_format.code()]);
        }
        if options.ed25519_rule != Ed25519Rule::default() {
            put_field(out, ED25519_RULE, &[options.ed25519_rule.code()]);
        }
        for (tag, is_set) in [
            (LOW_S, options.low_s),
            (KEYS_HASH, options.key_defaults.hash),
            (KEYS_SIGNATURE_FORMAT, options.key_defaults.signature_format),
        ] {
            if is_set {
                put_field(out, tag, &[1]);
            }
        }
        if operation.has_signatures() {
            put_field(out, SIGNATURE_FORMAT, &[options.signature_format.code()]);
        }
        match keys {
            KeySet::PerItem(column) => put_column(out, ITEM_KEYS, column),
            KeySet::None => {}
            _ => KeyName::put_all(out, KEYS, keys.shared()),
        }
        if let KeySet::Indexed(_, indices) = keys {
            put_field_with(out, KEY_INDICES, |out| indices.iter().for_each(|i| out.put_u32_le(*i)));
        }
        if options.deterministic {
            put_field(out, DETERMINISTIC, &[1]);
        }
        if let Some(deadline) = options.deadline {
            let left = deadline.saturating_duration_since(Instant::now()).as_micros();
            put_field(out, TIMEOUT, &u64::try_from(left).unwrap_or(u64::MAX).to_le_bytes());
        }
    });
}

/// Reads a batch of at most `most_items`. Its columns share the frame's memory.
pub fn decode_batch(body: Bytes, most_items: usize) -> Result<Batch<KeyName>, Refusal> {
    let fields = &mut Fields::of_request(body)?;
    let items = u32::from_le_bytes(fields.require(ITEMS, "items")?.number()?) as usize;
    if items > most_items {
        return Err(Refusal::new(
            Code::TooLarge,
            format!("{items} items; the limit is {most_items}"),
        ));
    }
    let [operation] = fields.require(OPERATION, "operation")?.number()?;
    let operation = known("operation", operation, Operation::from_code)?;
    let scheme = u16::from_le_bytes(fields.require(SCHEME, "scheme")?.number()?);
    let request = Request {
        operation,
        scheme: known("scheme", scheme, Scheme::from_code)?,
        inputs: decode_inputs(fields, items)?,
        signatures: fields.take(SIGNATURES, "signatures").map(|f| f.column(items)).transpose()?,
        peers: fields.take(PEERS, "peers").map(|f| f.column(items)).transpose()?,
        texts: fields.take(TEXTS, "texts").map(|f| f.column(items)).transpose()?,
        contexts: decode_shareable(fields, (CONTEXT, CONTEXTS), "context", items)?,
        associated_data: decode_shareable(
            fields,
            (COMMON_ASSOCIATED_DATA, ASSOCIATED_DATA),
            "associated data",
            items,
        )?,
        options: decode_options(fields, operation)?,
    };
    let keys = match operation {
        Operation::Recover => KeySet::None,
        _ => decode_keys(fields, items, most_items)?,
    };
    let batch = Batch::from_parts(request, keys);
    fields.finish()?;
    match batch.len() == items {
        true => Ok(batch),
        false => Err(Refusal::malformed(format!("no column holds the {items} items"))),
    }
}

fn known<C: Copy + fmt::Display, T>(
    what: &str,
    code: C,
    find: fn(C) -> Option<T>,
) -> Result<T, Refusal> {
    find(code).ok_or_else(|| Refusal::new(Code::Unsupported, format!("{what} {code} is not known")))
}

fn decode_inputs(fields: &mut Fields, items: usize) -> Result<Option<Inputs>, Refusal> {
    let (make, field): (fn(Hash, _) -> Inputs, _) =
        match (fields.take(DIGESTS, "digests"), fields.take(MESSAGES, "messages")) {
            (Some(digests), None) => (Inputs::digests, digests),
            (None, Some(messages)) => (Inputs::messages, messages),
            (None, None) => return Ok(None),
            _ => return Err(Refusal::malformed("a batch has digests or messages, not both")),
        };
    let [hash] = fields.require(HASH, "hash")?.number()?;
    Ok(Some(make(known("hash", hash, Hash::from_code)?, field.column(items)?)))
}

/// A column that has one entry for all items, or one for each.
fn decode_shareable(
    fields: &mut Fields,
    (for_all, for_each): (u16, u16),
    name: &'static str,
    items: usize,
) -> Result<Option<Column>, Refusal> {
    match (fields.take(for_all, name), fields.take(for_each, name)) {
        (Some(common), None) => Ok(Some(Column::uniform(1, common.bytes.len(), common.bytes))),
        (None, column) => column.map(|column| column.column(items)).transpose(),
        _ => Err(Refusal::malformed(format!(
            "a batch has one {name} or one for each item, not both"
        ))),
    }
}

fn decode_options(fields: &mut Fields, operation: Operation) -> Result<Options, Refusal> {
    let mut options = Options::default();
    if operation.has_ciphertexts() {
        let [format] = fields.require(CIPHERTEXT_FORMAT, "ciphertext format")?.number()?;
        options.ciphertext_format =
            known("ciphertext format", format, CiphertextFormat::from_code)?;
    }
    if operation.has_signatures() {
        let [format] = fields.require(SIGNATURE_FORMAT, "signature format")?.number()?;
        options.signature_format = known("signature format", format, SignatureFormat::from_code)?;
    }
    if let Some(field) = fields.take(DETERMINISTIC, "deterministic") {
        options.deterministic = field.flag()?;
    }
    if let Some(field) = fields.take(ED25519_RULE, "Ed25519 rule") {
        let [rule] = field.number()?;
        options.ed25519_rule = known("Ed25519 rule", rule, Ed25519Rule::from_code)?;
    }
    if let Some(field) = fields.take(SALT_LENGTH, "salt length") {
        let find = |number| match number {
            DIGEST_SALT => Some(SaltLength::Digest),
            LONGEST_SALT => Some(SaltLength::Longest),
            len => u16::try_from(len).ok().map(SaltLength::Bytes),
        };
        options.salt_length =
            Some(known("salt length", i32::from_le_bytes(field.number()?), find)?);
    }
    for (tag, name, hash) in [
        (MGF1_HASH, "MGF1 hash", &mut options.mgf1_hash),
        (OAEP_HASH, "OAEP hash", &mut options.oaep_hash),
    ] {
        if let Some(field) = fields.take(tag, name) {
            *hash = Some(known(name, u8::from_le_bytes(field.number()?), Hash::from_code)?);
        }
    }
    let defaults = &mut options.key_defaults;
    for (tag, name, flag) in [
        (LOW_S, "low s", &mut options.low_s),
        (KEYS_HASH, "key's hash", &mut defaults.hash),
        (KEYS_SIGNATURE_FORMAT, "key's signature format", &mut defaults.signature_format),
    ] {
        if let Some(field) = fields.take(tag, name) {
            *flag = field.flag()?;
        }
    }
    if let Some(field) = fields.take(TIMEOUT, "timeout") {
        let timeout = Duration::from_micros(u64::from_le_bytes(field.number()?));
        options.deadline = Instant::now().checked_add(timeout);
    }
    Ok(options)
}

fn decode_keys(
    fields: &mut Fields,
    items: usize,
    most_keys: usize,
) -> Result<KeySet<KeyName>, Refusal> {
    let names = fields.take(KEYS, "keys");
    match (names, fields.take(KEY_INDICES, "key indices"), fields.take(ITEM_KEYS, "item keys")) {
        (None, None, Some(column)) => Ok(KeySet::PerItem(column.column(items)?)),
        (Some(mut names), None, None) => {
            let key = KeyName::take(&mut names)?;
            let several = || names.malformed("names several keys, but there are no key indices");
            if names.bytes.is_empty() { Ok(KeySet::One(key)) } else { Err(several()) }
        }
        (Some(mut names), Some(indices), None) => {
            if indices.bytes.len() != 4 * items {
                return Err(indices.malformed("must have 4 bytes for each item"));
            }
            let mut keys = Vec::new();
            while !names.bytes.is_empty() {
                if keys.len() == most_keys {
                    return Err(Refusal::new(
                        Code::TooLarge,
                        format!("more than {most_keys} keys"),
                    ));
                }
                keys.push(KeyName::take(&mut names)?);
            }
            Ok(KeySet::Indexed(keys.into(), numbers(&indices.bytes).collect()))
        }
        _ => Err(Refusal::malformed("a batch has either keys, perhaps with indices, or item keys")),
    }
}

#[cfg(test)]
mod tests {
    use warpseal_core::Keys;

    use super::*;
    use crate::HEADER_LEN;

    fn bodies() -> Vec<Vec<u8>> {
        let uneven: Column = ["a", "", "bcd"].into_iter().collect();
        let (scheme, digests) = (Scheme::EcdsaP256, Inputs::digests(Hash::None, vec![[7; 4]; 3]));
        let indexed =
            Keys::indexed([KeyName::new("é"), KeyName::new("b").with_version(3)], [1, 0, 1]);
        let batches = [
            Batch::sign(scheme, Keys::one("key"), Inputs::messages(Hash::Sha384, uneven.clone())),
            Batch::sign(scheme, indexed, digests.clone()).deterministic(true).low_s(true),
            Batch::recover(Scheme::EcdsaSecp256k1, digests.clone(), uneven.clone()),
            Batch::sign(Scheme::Sm2, Keys::one("key"), digests.clone()).sm2_id(""),
            Batch::sign(Scheme::Sm2, Keys::one("key"), digests.clone()).sm2_ids(uneven.clone()),
            Batch::decrypt(Scheme::Sm2, Keys::one("key"), uneven.clone())
                .ciphertext_format(CiphertextFormat::Der),
            Batch::decrypt(Scheme::RsaOaep, Keys::one("key"), uneven.clone())
                .oaep_hash(Hash::Sha1)
                .mgf1_hash(Hash::Sha512),
            Batch::sign(Scheme::RsaPss, Keys::one("key"), digests.clone())
                .salt_length(SaltLength::Longest),
            Batch::encrypt(Scheme::Aes256Gcm96, Keys::one("key"), uneven.clone())
                .associated_data("a")
                .contexts(uneven.clone()),
            Batch::decrypt(Scheme::Aes256Gcm96, Keys::one("key"), uneven.clone())
                .associated_data_each(uneven.clone()),
            Batch::agree(Scheme::EcdhSm2, Keys::one("key"), uneven.clone()),
            Batch::verify(scheme, Keys::per_item(uneven.clone()), digests, uneven)
                .signature_format(SignatureFormat::Der),
        ];
        batches.iter().map(body).collect()
    }

    fn body(batch: &Batch<KeyName>) -> Vec<u8> {
        let mut frame = Vec::new();
        encode_batch(&mut frame, 1, batch);
        frame.split_off(HEADER_LEN)
    }

    #[test]
    fn batches_read_back() {
        for bytes in bodies() {
            assert_eq!(body(&decode_batch(bytes.clone().into(), 3).unwrap()), bytes);
            assert_eq!(decode_batch(bytes.into(), 2).unwrap_err().code, Code::TooLarge);
        }
    }

    #[test]
    fn an_unknown_field_is_refused_unless_it_is_optional() {
        let with = |tag| {
            let mut bytes = bodies().remove(0);
            put_field(&mut bytes, tag, b"new");
            decode_batch(bytes.into(), 3).map(drop).map_err(|refusal| refusal.code)
        };
        let (unsupported, malformed) = (Err(Code::Unsupported), Err(Code::Malformed));
        assert_eq!(
            [31, 700, 0x8001, SCHEME].map(with),
            [unsupported, unsupported, Ok(()), malformed]
        );
    }

    #[test]
    fn a_damaged_batch_is_refused_or_still_consistent() {
        let (random, mut refused) = (&mut fastrand::Rng::with_seed(6), 0);
        for original in bodies() {
            for _ in 0..20_000 {
                let mut bytes = original.clone();
                bytes[random.usize(..original.len())] =
                    [0, 1, 0xff, random.u8(..)][random.usize(..4)];
                bytes.truncate(random.usize(..8 * original.len()));
                match decode_batch(bytes.into(), 1000) {
                    Ok(batch) => assert!(decode_batch(body(&batch).into(), 1000).is_ok()),
                    Err(_) => refused += 1,
                }
            }
        }
        assert!(refused > 20_000);
    }
}
