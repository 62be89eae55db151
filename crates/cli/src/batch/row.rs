//! The fields of a row, whichever format it came in.

use std::borrow::Cow;
use std::io::Write;

use memchr::memchr;
use warpseal_core::{Encoding, ethereum_checksum, whole_number};

use super::buffer::Buffer;
use super::claims::Claims;
use super::encoding::{Encodings, other_flags};
use super::fields::Field;

#[derive(Default)]
pub struct Row<'a>([Value<'a>; Field::ALL.len()]);

#[derive(Clone, Copy, Default)]
pub enum Value<'a> {
    #[default]
    Absent,
    Twice,
    /// Valid JSON, as it was written.
    Json(&'a str),
    Cell(&'a [u8]),
}

/// A value that is added to a row.
#[derive(Clone, Copy)]
pub enum Added<'a> {
    Bytes(&'a [u8]),
    Flag(bool),
    Number(u32),
    /// Written as Ethereum does, whatever the encoding.
    Address(&'a [u8; 20]),
    Text(&'a str),
}

/// The rows of a chunk, between reading and writing.
pub struct Rows<T> {
    /// What passes through, as the start of each row of the output.
    pub kept: Vec<u8>,
    pub entries: Vec<Entry<T>>,
}

pub struct Entry<T> {
    /// Where the row begins in the chunk.
    pub start: usize,
    /// Where its part of `kept` ends.
    pub kept_end: usize,
    pub claims: Claims,
    pub taken: Result<T, String>,
}

impl<'a> Row<'a> {
    pub fn set(&mut self, field: Field, value: Value<'a>) {
        let slot = &mut self.0[field as usize];
        *slot = if matches!(slot, Value::Absent) { value } else { Value::Twice };
    }

    /// Null counts as absent.
    pub fn has(&self, field: Field) -> bool {
        !matches!(self.0[field as usize], Value::Absent | Value::Json("null"))
    }

    /// A string field. Null counts as absent.
    pub fn text(&self, field: Field) -> Result<Option<Cow<'a, str>>, String> {
        Ok(Some(match self.0[field as usize] {
            Value::Absent | Value::Json("null") => return Ok(None),
            Value::Twice => return Err(format!("{field} is there twice")),
            Value::Json(json) if json.starts_with('"') && !has_escapes(json) => {
                json[1..json.len() - 1].into()
            }
            Value::Json(json) => serde_json::from_str::<String>(json)
                .map_err(|_| format!("{field} is not a string"))?
                .into(),
            Value::Cell(bytes) => str::from_utf8(bytes)
                .map_err(|_| format!("{field} is not UTF-8; save the file as CSV UTF-8"))?
                .into(),
        }))
    }

    /// A number or a string, as text.
    pub fn word(&self, field: Field) -> Result<Option<Cow<'a, str>>, String> {
        match self.0[field as usize] {
            Value::Json(json) if json != "null" && !json.starts_with('"') => Ok(Some(json.into())),
            _ => Ok(self.text(field)?.map(|text| match text {
                Cow::Borrowed(text) => text.trim().into(),
                Cow::Owned(text) => text.trim().to_owned().into(),
            })),
        }
    }

    /// A [`whole_number`].
    pub fn number(&self, field: Field) -> Result<Option<u64>, String> {
        let Some(text) = self.word(field)? else { return Ok(None) };
        let why = || format!("{field} is not a whole number, in decimal or after 0x");
        whole_number(&text).map(Some).ok_or_else(why)
    }

    /// Replaces `bytes` by the field's, and tells whether it is there.
    pub fn bytes(
        &self,
        field: Field,
        encodings: &Encodings,
        bytes: &mut Buffer,
    ) -> Result<bool, String> {
        bytes.clear();
        self.append(field, encodings, bytes, Encoding::decode)
    }

    /// As [`bytes`](Self::bytes), for a field that must be there.
    pub fn require(
        &self,
        field: Field,
        encodings: &Encodings,
        bytes: &mut Buffer,
    ) -> Result<(), String> {
        self.require_with(field, encodings, bytes, Encoding::decode)
    }

    /// As [`require`](Self::require), with a function in place of [`Encoding::decode`].
    pub fn require_with(
        &self,
        field: Field,
        encodings: &Encodings,
        bytes: &mut Buffer,
        decode: impl FnOnce(Encoding, &[u8], &mut [u8]) -> Result<usize, &'static str>,
    ) -> Result<(), String> {
        bytes.clear();
        match self.append(field, encodings, bytes, decode)? {
            true => Ok(()),
            false => Err(format!("there is no {field}")),
        }
    }

    /// Appends a big-endian integer that must be there.
    pub fn append_integer(
        &self,
        field: Field,
        encodings: &Encodings,
        bytes: &mut Buffer,
    ) -> Result<(), String> {
        let start = bytes.len();
        // Its decimal digits would pass for hex.
        if matches!(self.0[field as usize], Value::Json(json) if json.starts_with(char::is_numeric))
        {
            return Err(format!("{field} is a JSON number; write it as a string of hex"));
        }
        self.append(field, encodings, bytes, Encoding::decode_integer)?;
        if bytes.len() > start { Ok(()) } else { Err(format!("there is no {field}")) }
    }

    /// An apostrophe before the text is what keeps a spreadsheet from taking it for a formula or a
    /// number.
    fn append(
        &self,
        field: Field,
        encodings: &Encodings,
        bytes: &mut Buffer,
        decode: impl FnOnce(Encoding, &[u8], &mut [u8]) -> Result<usize, &'static str>,
    ) -> Result<bool, String> {
        let Some(text) = self.word(field)? else { return Ok(false) };
        let (text, encoding) = (text.strip_prefix('\'').unwrap_or(&text), encodings.of(field));
        let len =
            decode(encoding, text.as_bytes(), bytes.spare(Encoding::decoded_capacity(text.len())));
        bytes.advance(len.map_err(|why| undecoded(field, encoding, text, why))?);
        Ok(true)
    }
}

impl<T> Rows<T> {
    /// Empties it for a chunk of this size, and frees what a long row has taken before.
    pub fn prepare(&mut self, rows: usize, bytes: usize) {
        self.kept.clear();
        self.kept.shrink_to(2 * bytes);
        self.kept.reserve(bytes);
        self.entries.clear();
        self.entries.reserve(rows);
    }

    /// Ends the row whose start has been added to `kept`.
    pub fn push(&mut self, start: usize, claims: Claims, taken: Result<T, String>) {
        self.entries.push(Entry { start, kept_end: self.kept.len(), claims, taken });
    }
}

impl<T> Default for Rows<T> {
    fn default() -> Self {
        Self { kept: Vec::new(), entries: Vec::new() }
    }
}

impl Added<'_> {
    /// Writes it as text, which for all but `Text` needs no escapes in any format.
    pub fn write(self, encoding: Encoding, out: &mut Vec<u8>) {
        match self {
            Self::Bytes(bytes) => encoding.encode(bytes, out),
            Self::Flag(flag) => out.extend_from_slice(if flag { b"true" } else { b"false" }),
            Self::Number(number) => write!(out, "{number}").expect("a vector takes every write"),
            Self::Address(address) => out.extend_from_slice(&ethereum_checksum(address)),
            Self::Text(text) => out.extend_from_slice(text.as_bytes()),
        }
    }
}

#[cold]
fn undecoded(field: Field, encoding: Encoding, text: &str, why: &str) -> String {
    let mut message = format!("{field} {why}");
    if let Some(flags) = other_flags(field, encoding, text).filter(|_| why.starts_with("is not")) {
        message += &format!("; it may need {flags}");
    }
    if field == Field::Message {
        message += "; if it is text, pass --column text=message";
    }
    message
}

fn has_escapes(json: &str) -> bool {
    memchr(b'\\', json.as_bytes()).is_some()
}
