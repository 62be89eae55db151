//! The header of every frame, and the frame that refuses a request.

use bytes::{BufMut, Bytes};

use crate::fields::{Fields, put_field};
use crate::refusal::{Code, Refusal};

/// The version of the protocol that this release speaks.
pub const VERSION: u8 = 1;

/// The bytes before a frame's body.
pub const HEADER_LEN: usize = 16;

const MAGIC: [u8; 2] = *b"WS";

/// What a frame is. A reply's number is its request's plus 128.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameType(pub u8);

#[allow(missing_docs)]
impl FrameType {
    pub const HELLO: Self = Self(1);
    pub const BATCH: Self = Self(2);
    pub const GET_KEY: Self = Self(3);
    pub const ADMINISTER: Self = Self(4);
    pub const WELCOME: Self = Self(129);
    pub const RESULTS: Self = Self(130);
    pub const KEY: Self = Self(131);
    pub const ANSWER: Self = Self(132);
    pub const REFUSAL: Self = Self(255);
}

/// The start of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// What it is.
    pub frame_type: FrameType,
    /// The length of its body.
    pub len: usize,
    /// The request's number, which the client chose.
    pub id: u64,
}

impl Header {
    /// Reads the header at the start of `bytes`, if it is all there. Bytes that begin no frame of
    /// this version are refused as soon as they show it.
    pub fn peek(bytes: &[u8]) -> Result<Option<Self>, Refusal> {
        if !MAGIC.starts_with(&bytes[..bytes.len().min(2)]) {
            let hint = if bytes[0] == 0x16 { "; this address does not use TLS" } else { "" };
            return Err(Refusal::malformed(format!("not a Warpseal frame{hint}")));
        }
        if let Some(version) = bytes.get(2).filter(|version| **version != VERSION) {
            let message = format!("protocol version {version} is not spoken here; use {VERSION}");
            return Err(Refusal::new(Code::UnsupportedVersion, message));
        }
        Ok(bytes.first_chunk::<HEADER_LEN>().map(|&[_, _, _, frame_type, a, b, c, d, id @ ..]| {
            Self {
                frame_type: FrameType(frame_type),
                len: u32::from_le_bytes([a, b, c, d]) as usize,
                id: u64::from_le_bytes(id),
            }
        }))
    }

    /// Gives another id to the encoded frame at the start of `frame`.
    pub fn set_id(frame: &mut [u8], id: u64) {
        frame[8..HEADER_LEN].copy_from_slice(&id.to_le_bytes());
    }
}

/// Appends a frame whose body `write` appends. A body of 4 GiB gets a length that no peer accepts.
pub(crate) fn put_frame(
    out: &mut Vec<u8>,
    frame_type: FrameType,
    id: u64,
    write: impl FnOnce(&mut Vec<u8>),
) {
    let start = out.len();
    out.put_slice(&[MAGIC[0], MAGIC[1], VERSION, frame_type.0, 0, 0, 0, 0]);
    out.put_u64_le(id);
    write(out);
    let len = u32::try_from(out.len() - start - HEADER_LEN).unwrap_or(u32::MAX);
    out[start + 4..start + 8].copy_from_slice(&len.to_le_bytes());
}

const CODE: u16 = 1;
const MESSAGE: u16 = 2;

impl Refusal {
    #[doc(hidden)]
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    pub(crate) fn malformed(message: impl Into<String>) -> Self {
        Self::new(Code::Malformed, message)
    }

    #[doc(hidden)]
    pub fn encode(&self, out: &mut Vec<u8>, id: u64) {
        put_frame(out, FrameType::REFUSAL, id, |out| {
            put_field(out, CODE, &(self.code as u16).to_le_bytes());
            put_field(out, MESSAGE, self.message.as_bytes());
        });
    }

    #[doc(hidden)]
    pub fn decode(body: Bytes) -> Result<Self, Self> {
        let mut fields = Fields::of_reply(body)?;
        let number = u16::from_le_bytes(fields.require(CODE, "code")?.number()?);
        let known = Code::KNOWN.iter().find(|(code, _)| *code as u16 == number);
        let code = known.map_or(Code::Other, |(code, _)| *code);
        Ok(Self::new(code, String::from_utf8_lossy(&fields.require(MESSAGE, "message")?.bytes)))
    }
}
