//! The small frames: the greeting, and the look-up of a key.

use bytes::Bytes;
use warpseal_core::{KeyType, PublicKey};

use crate::admin::{KeyOptions, put_json};
use crate::batch::KeyName;
use crate::fields::{Fields, put_field};
use crate::frame::{FrameType, put_frame};
use crate::refusal::{Code, Refusal};

/// Appends the frame that opens a connection.
pub fn encode_hello(out: &mut Vec<u8>, id: u64, token: &str) {
    put_frame(out, FrameType::HELLO, id, |out| put_field(out, 1, token.as_bytes()));
}

/// The token.
pub fn decode_hello(body: Bytes) -> Result<Bytes, Refusal> {
    let mut fields = Fields::of_request(body)?;
    let token = fields.take(1, "token").map(|token| token.bytes);
    fields.finish()?;
    Ok(token.unwrap_or_default())
}

/// What a server accepts on a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The longest body of a request, in bytes.
    pub frame_bytes: u32,
    /// The most items in a batch.
    pub items: u32,
    /// The most requests that are worked on at once. Further ones are read as those are answered.
    pub in_flight: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self { frame_bytes: 16 << 20, items: 1 << 16, in_flight: 256 }
    }
}

impl Limits {
    #[doc(hidden)]
    pub fn encode(&self, out: &mut Vec<u8>, id: u64) {
        put_frame(out, FrameType::WELCOME, id, |out| {
            for (tag, limit) in [(1, self.frame_bytes), (2, self.items), (3, self.in_flight)] {
                put_field(out, tag, &limit.to_le_bytes());
            }
        });
    }

    #[doc(hidden)]
    pub fn decode(body: Bytes) -> Result<Self, Refusal> {
        let mut fields = Fields::of_reply(body)?;
        let mut limit = |tag| fields.require(tag, "limit")?.number().map(u32::from_le_bytes);
        Ok(Self { frame_bytes: limit(1)?, items: limit(2)?, in_flight: limit(3)? })
    }
}

/// Appends a request for a key's public half.
pub fn encode_get_key(out: &mut Vec<u8>, id: u64, key: &KeyName) {
    put_frame(out, FrameType::GET_KEY, id, |out| {
        KeyName::put_all(out, 1, std::slice::from_ref(key))
    });
}

/// The key that is asked for.
pub fn decode_get_key(body: Bytes) -> Result<KeyName, Refusal> {
    let mut fields = Fields::of_request(body)?;
    let mut field = fields.require(1, "key")?;
    fields.finish()?;
    let key = KeyName::take(&mut field)?;
    if field.bytes.is_empty() { Ok(key) } else { Err(field.malformed("must name one key")) }
}

/// What a server tells of a key.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeyInfo {
    /// Its version, from 1.
    pub version: u32,
    /// Its public half.
    pub public_key: PublicKey,
    /// Its default options.
    pub options: KeyOptions,
}

impl KeyInfo {
    #[doc(hidden)]
    pub fn new(version: u32, public_key: PublicKey, options: KeyOptions) -> Self {
        Self { version, public_key, options }
    }

    #[doc(hidden)]
    pub fn encode(&self, out: &mut Vec<u8>, id: u64) {
        put_frame(out, FrameType::KEY, id, |out| {
            put_field(out, 1, &self.public_key.key_type().code().to_le_bytes());
            put_field(out, 2, &self.version.to_le_bytes());
            put_field(out, 3, self.public_key.as_bytes());
            if self.options != KeyOptions::default() {
                put_json(out, 4, &self.options);
            }
        });
    }

    #[doc(hidden)]
    pub fn decode(body: Bytes) -> Result<Self, Refusal> {
        let mut fields = Fields::of_reply(body)?;
        let code = u16::from_le_bytes(fields.require(1, "key type")?.number()?);
        let key_type = KeyType::from_code(code).ok_or_else(|| {
            Refusal::new(Code::Unsupported, format!("key type {code} is newer than this client"))
        })?;
        let options = fields
            .take(4, "options")
            .map(|field| serde_json::from_slice(&field.bytes).map_err(|why| field.malformed(why)));
        Ok(Self {
            options: options.transpose()?.unwrap_or_default(),
            version: u32::from_le_bytes(fields.require(2, "version")?.number()?),
            public_key: PublicKey::from_bytes(key_type, &fields.require(3, "public key")?.bytes)?,
        })
    }
}
