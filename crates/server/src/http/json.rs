//! JSON bodies. As in Vault, `null` is absent, and numbers and booleans may be strings. No message
//! quotes a value, which may be a secret.

use std::borrow::Cow;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use base64::Engine as _;
use base64::alphabet::{STANDARD, URL_SAFE};
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use serde::de::{Deserializer as _, Error as _, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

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
    members: Vec<(Cow<'a, str>, &'a RawValue)>,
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
        if is_too_deep(body) {
            return Err(format!("the body is nested more than {DEEPEST} deep"));
        }
        let object = Self::parse(text).map_err(|why| format!("the body {why}"))?;
        Ok(Self { is_body: true, ..object })
    }

    /// The error is the end of a sentence: the caller puts the name of what was parsed before it.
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
                Ok(Object { members, ..Object::default() })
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

    /// Parsers differ in which of two members they take, so two that differ are an error.
    #[inline]
    pub fn raw(&self, name: &str) -> Result<Option<&'a str>, String> {
        let mut found = None;
        for (index, (_, value)) in self.members.iter().enumerate().filter(|it| it.1.0 == name) {
            self.read.store(self.read.load(Relaxed) | 1 << index, Relaxed);
            if found.replace(value.get()).is_some_and(|earlier| earlier != value.get()) {
                return Err(given_twice(name));
            }
        }
        Ok(found.filter(|value| *value != "null"))
    }

    /// A string as it is, which may be empty.
    pub fn string(&self, name: &str) -> Result<Option<Cow<'a, str>>, String> {
        let Some(raw) = self.raw(name)? else { return Ok(None) };
        // The parser has been over it, so without an escape it is its own text.
        let inner = raw.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        if let Some(text) = inner.filter(|it| memchr::memchr(b'\\', it.as_bytes()).is_none()) {
            return Ok(Some(text.into()));
        }
        let text = serde_json::from_str(raw).map(|Text(text)| Some(text));
        text.map_err(|_| format!("{name} is not a string"))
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
        let list = self.raw(name)?.map(read).transpose();
        list.map_err(|_| format!("{name} is not an array of up to {most} items"))
    }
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

/// It only counts brackets outside strings; whether they match is for the parser to say.
fn is_too_deep(body: &[u8]) -> bool {
    let (mut depth, mut rest) = (0_usize, body);
    while let Some((byte, after)) = rest.split_first() {
        rest = after;
        match byte {
            b'"' => rest = after_string(rest),
            b'[' | b'{' if depth == DEEPEST => return true,
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    false
}

/// What follows the quote that ends a string. Nearly all of a batch is inside strings.
fn after_string(mut rest: &[u8]) -> &[u8] {
    loop {
        match memchr::memchr2(b'"', b'\\', rest).map(|at| &rest[at..]) {
            Some([b'"', after @ ..]) => return after,
            Some([_, _, after @ ..]) => rest = after,
            _ => return &[],
        }
    }
}
