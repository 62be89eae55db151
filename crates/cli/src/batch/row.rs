//! A row of JSON Lines. Its values pass through exactly as they were written.

use std::borrow::Cow;
use std::fmt;

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use clap::ValueEnum;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

#[derive(Clone, Copy, ValueEnum)]
pub enum Encoding {
    Hex,
    Base64,
}

#[derive(Default)]
pub struct Row<'a>(Vec<(Text<'a>, &'a RawValue)>);

/// A JSON string, borrowed unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// A value that is added to a row.
pub enum Added<'a> {
    Bytes(&'a [u8]),
    Flag(bool),
    Number(u8),
    Text(&'a str),
}

impl<'a> Row<'a> {
    /// No message quotes the line, which may hold a key.
    pub fn parse(line: &'a [u8]) -> Result<Self, String> {
        let line = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line);
        if !line.trim_ascii_start().starts_with(b"{") {
            return Err(
                "not a JSON object; the input must be JSON Lines, with one object a line".into()
            );
        }
        let line = str::from_utf8(line).map_err(|_| "not UTF-8 text")?;
        serde_json::from_str(line.trim_ascii_end()).map_err(|error| match error.is_eof() {
            true => "the JSON object does not end on this line".into(),
            false => format!("invalid JSON at column {}", error.column()),
        })
    }

    fn field(&self, name: &str) -> Result<&'a str, String> {
        let mut found = self.0.iter().filter(|(known, _)| known.0 == name);
        match (found.next(), found.next()) {
            (_, Some(_)) => Err(format!("{name} is there twice")),
            (first, None) => Ok(first.map_or("null", |(_, value)| value.get())),
        }
    }

    /// A string field. Null counts as absent.
    pub fn text(&self, name: &str) -> Result<Option<Cow<'a, str>>, String> {
        let text: Option<Text<'a>> = serde_json::from_str(self.field(name)?)
            .map_err(|_| format!("{name} is not a string"))?;
        Ok(text.map(|text| text.0))
    }

    /// A whole number, also as a string: in decimal, or in hex after `0x`.
    /// A number or a string without escapes, as text.
    pub fn word(&self, name: &str) -> Result<Option<&str>, String> {
        let text = Some(self.field(name)?).filter(|text| *text != "null");
        Ok(text.map(|text| text.trim_matches('"').trim()))
    }

    pub fn number(&self, name: &str) -> Result<Option<u64>, String> {
        let Some(text) = self.word(name)? else { return Ok(None) };
        let number = text.strip_prefix("0x").map_or(text.parse(), |it| u64::from_str_radix(it, 16));
        number.map(Some).map_err(|_| format!("{name} is not a whole number"))
    }

    pub fn bytes(&self, name: &str, encoding: Encoding) -> Result<Option<Vec<u8>>, String> {
        let decode = |text: Cow<'_, str>| {
            encoding.decode(text.trim()).map_err(|why| format!("{name} {why}"))
        };
        self.text(name)?.map(decode).transpose()
    }

    /// Writes the row as a line: its own fields but those `dropped`, then those `added`.
    pub fn write(
        &self,
        out: &mut Vec<u8>,
        dropped: &[&str],
        added: &[(&str, Added<'_>)],
        encoding: Encoding,
    ) {
        let start = out.len();
        let begin = |out: &mut Vec<u8>, name: &str| {
            out.push(if out.len() == start { b'{' } else { b',' });
            write_string(out, name);
            out.push(b':');
        };
        for (name, value) in self.0.iter().filter(|(name, _)| !dropped.contains(&&*name.0)) {
            begin(out, &name.0);
            out.extend(value.get().as_bytes());
        }
        for (name, value) in added {
            begin(out, name);
            match value {
                Added::Bytes(bytes) => write_string(out, &encoding.encode(bytes)),
                Added::Flag(flag) => out.extend(if *flag { &b"true"[..] } else { b"false" }),
                Added::Number(number) => out.extend(number.to_string().bytes()),
                Added::Text(text) => write_string(out, text),
            }
        }
        out.extend(if out.len() == start { &b"{}\n"[..] } else { b"}\n" });
    }
}

fn write_string(out: &mut Vec<u8>, text: &str) {
    serde_json::to_writer(out, text).expect("a vector takes every write");
}

impl<'de> Deserialize<'de> for Row<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Fields;

        impl<'de> Visitor<'de> for Fields {
            type Value = Row<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Row<'de>, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose())
                    .collect::<Result<_, _>>()
                    .map(Row)
            }
        }
        deserializer.deserialize_map(Fields)
    }
}

impl Encoding {
    fn decode(self, text: &str) -> Result<Vec<u8>, &'static str> {
        match self {
            Self::Hex => {
                let digits = text.strip_prefix("0x").or(text.strip_prefix("0X")).unwrap_or(text);
                let mut bytes = vec![0; digits.len() / 2];
                match hex::decode_to_slice(digits, &mut bytes) {
                    Ok(()) => Ok(bytes),
                    Err(_) if digits.bytes().all(|digit| digit.is_ascii_hexdigit()) => {
                        Err("has an odd number of hex digits")
                    }
                    Err(_) => Err("is not hex"),
                }
            }
            Self::Base64 => {
                let alphabet =
                    if text.contains(['-', '_']) { URL_SAFE_NO_PAD } else { STANDARD_NO_PAD };
                alphabet.decode(text.trim_end_matches('=')).map_err(|_| "is not base64")
            }
        }
    }

    fn encode(self, bytes: &[u8]) -> String {
        match self {
            Self::Hex => hex::encode(bytes),
            Self::Base64 => STANDARD.encode(bytes),
        }
    }
}
