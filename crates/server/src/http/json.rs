//! JSON bodies. As in Vault, `null` is absent, and numbers and booleans may be strings. No message
//! quotes a value, which may be a secret.

use std::borrow::Cow;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use base64::Engine as _;
use base64::alphabet::{STANDARD, URL_SAFE};
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use serde::de::{Deserializer as _, Error as _, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::json_parts::{Valid, is_deeper_than};

const DEEPEST: usize = 16;
const MOST_MEMBERS: usize = u64::BITS as usize;

const ANY_PADDING: GeneralPurposeConfig =
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
pub(crate) const BASE64: GeneralPurpose = GeneralPurpose::new(&STANDARD, ANY_PADDING);
pub(crate) const BASE64_URL: GeneralPurpose =
    GeneralPurpose::new(&URL_SAFE, ANY_PADDING.with_encode_padding(false));

/// Members whose values have not been parsed yet. It notes which were asked for, so that the others
/// can be reported: a handler asks only for what it uses.
#[derive(Default)]
pub(crate) struct Object<'a> {
    members: Vec<(Cow<'a, str>, Valid<'a>)>,
    /// A bit for each member. It is atomic only so that the request's task is `Send`.
    read: AtomicU64,
    is_body: bool,
}

#[derive(serde::Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Object<'a> {
    pub fn of_body(body: &'a [u8]) -> Result<Self, String> {
        let text = str::from_utf8(body).map_err(|_| "the body is not UTF-8")?.trim();
        if text.is_empty() || text == "null" {
            return Ok(Self::default());
        }
        if is_deeper_than(DEEPEST, body) {
            return Err(format!("the body is nested more than {DEEPEST} deep"));
        }
        let object = Self::parse(text).map_err(|why| format!("the body {why}"))?;
        Ok(Self { is_body: true, ..object })
    }

    /// The error is the end of a sentence: the caller puts the name of what was parsed before it.
    pub fn of(value: Valid<'a>) -> Result<Self, String> {
        let (mut parts, mut members) = (value.parts('{').ok_or_else(not_an_object)?, Vec::new());
        while let Some((name, value)) = parts.next().zip(parts.next()) {
            let name = text(name.get()).filter(|_| members.len() < MOST_MEMBERS);
            members.push((name.ok_or_else(not_an_object)?, value));
        }
        Ok(Self { members, ..Self::default() })
    }

    fn parse(text: &'a str) -> Result<Self, String> {
        struct Members;

        impl<'a> Visitor<'a> for Members {
            type Value = Object<'a>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Object<'a>, A::Error> {
                let mut members = Vec::new();
                while let Some((Text(name), value)) = map.next_entry::<_, &RawValue>()? {
                    if members.len() == MOST_MEMBERS {
                        return Err(A::Error::custom("too many"));
                    }
                    members.push((name, value.into()));
                }
                Ok(Object { members, ..Object::default() })
            }
        }

        let mut reader = serde_json::Deserializer::from_str(text);
        let object =
            reader.deserialize_map(Members).and_then(|object| reader.end().map(|()| object));
        object.map_err(|error| match error.is_data() {
            true => not_an_object(),
            false => format!("is not JSON: {error}"),
        })
    }

    /// Whether it is a request's body, rather than an item of `batch_input`.
    pub fn is_body(&self) -> bool {
        self.is_body
    }

    /// The names of the members that nothing has asked for.
    pub fn unread(&self) -> impl Iterator<Item = &str> {
        let read = self.read.load(Relaxed);
        let members = self.members.iter().enumerate();
        let unread = members.filter(move |(index, _)| read >> index & 1 == 0).map(|it| it.1);
        unread.filter(|(_, value)| value.get() != "null").map(|(name, _)| &**name)
    }

    /// A member as JSON.
    #[inline]
    pub fn raw(&self, name: &str) -> Result<Option<&'a str>, String> {
        Ok(self.value(name)?.map(Valid::get))
    }

    /// Parsers differ in which of two members they take, so two that differ are an error.
    #[inline]
    fn value(&self, name: &str) -> Result<Option<Valid<'a>>, String> {
        let mut found = None;
        for (index, (_, value)) in self.members.iter().enumerate().filter(|it| it.1.0 == name) {
            self.read.store(self.read.load(Relaxed) | 1 << index, Relaxed);
            if found.replace(*value).is_some_and(|earlier| earlier.get() != value.get()) {
                return Err(given_twice(name));
            }
        }
        Ok(found.filter(|value| value.get() != "null"))
    }

    /// A string as it is, which may be empty.
    pub fn string(&self, name: &str) -> Result<Option<Cow<'a, str>>, String> {
        let text = |raw| text(raw).ok_or_else(|| format!("{name} is not a string"));
        self.raw(name)?.map(text).transpose()
    }

    /// A string, number or boolean as text. An empty one is absent.
    pub fn word(&self, name: &str) -> Result<Option<Cow<'a, str>>, String> {
        match self.raw(name)? {
            None => Ok(None),
            Some(raw) if !raw.starts_with(['"', '[', '{']) => Ok(Some(raw.into())),
            _ => Ok(self.string(name)?.filter(|text| !text.is_empty())),
        }
    }

    pub fn number(&self, name: &str) -> Result<Option<u32>, String> {
        let number = self.word(name)?.map(|word| word.parse()).transpose();
        number.map_err(|_| format!("{name} is not a whole number from 0 on"))
    }

    /// A number of seconds, or a time with its unit.
    pub fn seconds(&self, name: &str) -> Result<Option<u64>, String> {
        let Some(word) = self.word(name)? else { return Ok(None) };
        // Rounded up, since 0 often means never.
        let whole = |time: std::time::Duration| time.as_secs_f64().ceil() as u64;
        let seconds = word.parse().or_else(|_| humantime::parse_duration(&word).map(whole));
        seconds.map(Some).map_err(|_| format!("{name} is neither seconds nor a time such as 30m"))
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
    pub fn list(&self, name: &str, most: usize) -> Result<Option<Vec<Valid<'a>>>, String> {
        let Some(value) = self.value(name)? else { return Ok(None) };
        let list = value.parts('[').map(|all| Vec::from_iter(all.take(most.saturating_add(1))));
        let list = list.filter(|list| list.len() <= most);
        list.map(Some).ok_or_else(|| format!("{name} is not an array of up to {most} items"))
    }
}

/// Nothing unless this valid JSON is a string. Without an escape it is its own text.
fn text(raw: &str) -> Option<Cow<'_, str>> {
    let inner = raw.strip_prefix('"')?.strip_suffix('"')?;
    match memchr::memchr(b'\\', inner.as_bytes()) {
        None => Some(inner.into()),
        Some(_) => serde_json::from_str(raw).ok().map(|Text(text)| text),
    }
}

fn not_an_object() -> String {
    format!("is not an object of up to {MOST_MEMBERS} members")
}

#[cold]
pub(crate) fn given_twice(name: &str) -> String {
    format!("{name} is given twice")
}

pub(crate) fn flag(name: &str, word: &str) -> Result<bool, String> {
    match &*word.to_ascii_lowercase() {
        "true" | "t" | "1" => Ok(true),
        "false" | "f" | "0" => Ok(false),
        _ => Err(format!("{name} is neither true nor false")),
    }
}

/// Either alphabet will do, and line ends are passed over, as `base64` writes them.
pub(crate) fn decode(name: &str, text: &str) -> Result<Vec<u8>, String> {
    let unwrapped = || BASE64.decode(&*zeroize::Zeroizing::new(text.replace(['\r', '\n'], "")));
    let bytes = BASE64.decode(text).or_else(|_| BASE64_URL.decode(text)).or_else(|_| unwrapped());
    bytes.map_err(|_| format!("{name} is not Base64"))
}
