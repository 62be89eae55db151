//! Values that travel as text.

use std::fmt;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use zeroize::Zeroizing;

use crate::refusal::{Code, Refusal};

const LONGEST_NAME: usize = 128;

/// Text that is wiped when it is dropped, and that `Debug` does not show.
#[derive(Clone)]
pub struct Secret(Zeroizing<String>);

/// A certificate in DER, which travels as Base64.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Der(pub Vec<u8>);

/// Refuses a name of a key or tenant that could be mistaken for anything else, in a path, a log
/// or a query. The message does not quote it.
pub fn check_name(what: &str, name: &str) -> Result<(), Refusal> {
    let allowed = |letter: u8| letter.is_ascii_alphanumeric() || b"._-".contains(&letter);
    if name.len() <= LONGEST_NAME && name.bytes().all(allowed) && name.bytes().any(|it| it != b'.')
    {
        return Ok(());
    }
    let rule = "ASCII letters, digits, dots, hyphens and underscores, and not dots alone";
    Err(Refusal::new(Code::InvalidRequest, format!("a {what} name is 1 to {LONGEST_NAME} {rule}")))
}

impl Secret {
    /// The text itself.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(Zeroizing::new(text))
    }
}

impl From<Zeroizing<String>> for Secret {
    fn from(text: Zeroizing<String>) -> Self {
        Self(text)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self::from)
    }
}

impl Serialize for Der {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Der {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?);
        bytes.map(Self).map_err(|_| D::Error::custom("a certificate is not Base64"))
    }
}

/// For `#[serde(with)]`: a value that is written as it displays, and read as it parses.
pub mod by_name {
    use std::fmt::Display;
    use std::str::FromStr;

    use serde::de::Error as _;
    use serde::{Deserialize, Deserializer, Serializer};

    /// No name is as long, and what is may be a secret, which the parser's error would quote.
    const LONGEST: usize = 30;

    /// Writes it.
    pub fn serialize<T: Display, S: Serializer>(value: &T, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(value)
    }

    /// Reads it.
    pub fn deserialize<'de, T: FromStr<Err: Display>, D: Deserializer<'de>>(
        from: D,
    ) -> Result<T, D::Error> {
        parse(&String::deserialize(from)?).map_err(D::Error::custom)
    }

    fn parse<T: FromStr<Err: Display>>(text: &str) -> Result<T, String> {
        let text = if text.len() > LONGEST { "..." } else { text };
        text.parse().map_err(|why: T::Err| why.to_string())
    }

    /// The same for a value that may be absent.
    pub mod option {
        use super::*;

        /// Writes it.
        pub fn serialize<T: Display, S: Serializer>(
            value: &Option<T>,
            to: S,
        ) -> Result<S::Ok, S::Error> {
            match value {
                Some(value) => to.collect_str(value),
                None => to.serialize_none(),
            }
        }

        /// Reads it.
        pub fn deserialize<'de, T: FromStr<Err: Display>, D: Deserializer<'de>>(
            from: D,
        ) -> Result<Option<T>, D::Error> {
            let text = Option::<String>::deserialize(from)?;
            text.as_deref().map(parse).transpose().map_err(D::Error::custom)
        }
    }
}
