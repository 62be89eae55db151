//! Bodies as Vault reads them: `null` is absent, and numbers and booleans may be strings. No message
//! quotes a value, which may be a secret.

use std::borrow::Cow;
use std::fmt;

use base64::Engine as _;
use base64::alphabet::{STANDARD, URL_SAFE};
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use serde::de::{Deserializer as _, Error as _, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

const DEEPEST: usize = 16;
const MOST_MEMBERS: usize = 64;

const ANY_PADDING: GeneralPurposeConfig =
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
pub(super) const BASE64: GeneralPurpose = GeneralPurpose::new(&STANDARD, ANY_PADDING);
pub(super) const BASE64_URL: GeneralPurpose =
    GeneralPurpose::new(&URL_SAFE, ANY_PADDING.with_encode_padding(false));

pub(super) enum Reply {
    Json(String),
    Nothing,
}

impl Reply {
    pub fn data(data: Value) -> Self {
        Self::Json(serde_json::json!({"data": data}).to_string())
    }
}

/// Members whose values have not been read yet.
#[derive(Default)]
pub(super) struct Object<'a>(Vec<(Cow<'a, str>, &'a RawValue)>);

#[derive(serde::Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Object<'a> {
    pub fn of_body(body: &'a [u8]) -> Result<Self, String> {
        let text = str::from_utf8(body).map_err(|_| "the body is not UTF-8")?.trim();
        if text.is_empty() || text == "null" {
            return Ok(Self::default());
        }
        if is_too_deep(body) {
            return Err(format!("the body is nested more than {DEEPEST} deep"));
        }
        Self::parse(text).map_err(|why| format!("the body {why}"))
    }

    /// The error goes after the name of what was read.
    pub fn parse(text: &'a str) -> Result<Self, String> {
        struct Members;

        impl<'a> Visitor<'a> for Members {
            type Value = Object<'a>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Object<'a>, A::Error> {
                let mut members = Vec::new();
                while let Some((Text(name), value)) = map.next_entry()? {
                    if members.len() == MOST_MEMBERS {
                        return Err(A::Error::custom("too many"));
                    }
                    members.push((name, value));
                }
                Ok(Object(members))
            }
        }

        let mut reader = serde_json::Deserializer::from_str(text);
        let object =
            reader.deserialize_map(Members).and_then(|object| reader.end().map(|()| object));
        object.map_err(|error| match error.is_data() {
            true => format!("is not an object of up to {MOST_MEMBERS} members"),
            false => format!("is not JSON: {error}"),
        })
    }

    fn raw(&self, name: &str) -> Option<&'a str> {
        let (_, value) = self.0.iter().rfind(|(known, _)| known == name)?;
        Some(value.get()).filter(|value| *value != "null")
    }

    /// A string as it is, which may be empty.
    pub fn string(&self, name: &str) -> Result<Option<Cow<'a, str>>, String> {
        let text = self.raw(name).map(serde_json::from_str).transpose();
        text.map(|text| text.map(|Text(text)| text)).map_err(|_| format!("{name} is not a string"))
    }

    /// A string, number or boolean as text. An empty one is absent.
    pub fn word(&self, name: &str) -> Result<Option<Cow<'a, str>>, String> {
        match self.raw(name) {
            Some(raw) if !raw.starts_with(['"', '[', '{']) => Ok(Some(raw.into())),
            _ => Ok(self.string(name)?.filter(|text| !text.is_empty())),
        }
    }

    pub fn number(&self, name: &str) -> Result<Option<u32>, String> {
        let number = self.word(name)?.map(|word| word.parse()).transpose();
        number.map_err(|_| format!("{name} is not a whole number from 0 on"))
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>, String> {
        self.word(name)?.map(|word| flag(name, &word)).transpose()
    }

    pub fn is_set(&self, name: &str) -> Result<bool, String> {
        Ok(self.flag(name)? == Some(true))
    }

    pub fn bytes(&self, name: &str) -> Result<Option<Vec<u8>>, String> {
        self.string(name)?.map(|text| decode(name, &text)).transpose()
    }

    pub fn required_bytes(&self, name: &str) -> Result<Vec<u8>, String> {
        self.bytes(name)?.ok_or_else(|| format!("there is no {name}"))
    }

    /// The elements of an array, of which there may be `most`.
    pub fn list(&self, name: &str, most: usize) -> Result<Option<Vec<&'a RawValue>>, String> {
        struct Elements(usize);

        impl<'a> Visitor<'a> for Elements {
            type Value = Vec<&'a RawValue>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an array")
            }

            fn visit_seq<A: SeqAccess<'a>>(self, mut array: A) -> Result<Self::Value, A::Error> {
                // Elements that are left make it an error.
                std::iter::from_fn(|| array.next_element().transpose()).take(self.0).collect()
            }
        }

        let read = |raw| serde_json::Deserializer::from_str(raw).deserialize_seq(Elements(most));
        let list = self.raw(name).map(read).transpose();
        list.map_err(|_| format!("{name} is not an array of up to {most} items"))
    }
}

pub(super) fn flag(name: &str, word: &str) -> Result<bool, String> {
    match &*word.to_ascii_lowercase() {
        "true" | "t" | "1" => Ok(true),
        "false" | "f" | "0" => Ok(false),
        _ => Err(format!("{name} is neither true nor false")),
    }
}

/// Either alphabet will do, and line ends are passed over, as `base64` writes them.
pub(super) fn decode(name: &str, text: &str) -> Result<Vec<u8>, String> {
    let unwrapped = || BASE64.decode(&*zeroize::Zeroizing::new(text.replace(['\r', '\n'], "")));
    let bytes = BASE64.decode(text).or_else(|_| BASE64_URL.decode(text)).or_else(|_| unwrapped());
    bytes.map_err(|_| format!("{name} is not Base64"))
}

/// It only counts brackets outside strings; whether they match is for the parser to say.
fn is_too_deep(body: &[u8]) -> bool {
    let (mut depth, mut in_string, mut bytes) = (0_usize, false, body.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            b'[' | b'{' if !in_string && depth == DEEPEST => return true,
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    false
}
