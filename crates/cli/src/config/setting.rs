//! The value of a setting, as TOML or as the text of a variable. No error quotes a value, since
//! some hold passwords.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use toml::Value;
use tracing::Level;
use warpseal::{Backend, Scheme};
use warpseal_server::{CopyTo, TlsVersion};
use warpseal_wire::Address;

use super::url::Url;

/// Empty text counts as absent, so that a variable can take back what the file says.
pub struct One<T>(Option<T>);

/// A TOML array, or values between commas.
pub struct Many<T>(Vec<T>);

pub type Time = humantime::Duration;

#[derive(Clone, PartialEq)]
pub enum KeyUse {
    Summed,
    Each,
}

#[derive(Clone, PartialEq)]
pub enum LogFormat {
    Text,
    Json,
}

pub trait Kind: Sized {
    /// What a value must be, for the error.
    const EXPECTED: &str;

    fn parse(text: &str) -> Option<Self>;
}

macro_rules! kinds {
    ($($kind:ty: $expected:literal,)*) => {$(
        impl Kind for $kind {
            const EXPECTED: &str = $expected;

            fn parse(text: &str) -> Option<Self> {
                text.parse().ok()
            }
        }
    )*};
}

kinds! {
    String: "text",
    PathBuf: "a path",
    bool: "true or false",
    usize: "a whole number",
    NonZeroUsize: "a whole number above zero",
    Time: "a time with its unit, such as 30s",
    Address: "HOST:PORT, tls://HOST:PORT or unix:PATH",
    Url: "HOST:PORT, https://HOST:PORT or unix:PATH",
    Backend: "auto, cpu or gpu",
    Scheme: "the names of schemes, such as ecdsa-p256",
    TlsVersion: "1.2 or 1.3",
    Level: "error, warn, info, debug or trace",
}

impl Kind for KeyUse {
    const EXPECTED: &str = "summed or each";

    fn parse(text: &str) -> Option<Self> {
        match text {
            "summed" => Some(Self::Summed),
            "each" => Some(Self::Each),
            _ => None,
        }
    }
}

impl Kind for CopyTo {
    const EXPECTED: &str = "stdout, syslog or syslog:/PATH";

    fn parse(text: &str) -> Option<Self> {
        match text {
            "stdout" => Some(Self::Stdout),
            "syslog" => Some(Self::Syslog("/dev/log".into())),
            _ => Some(Self::Syslog(
                text.strip_prefix("syslog:").filter(|it| it.starts_with('/'))?.into(),
            )),
        }
    }
}

impl Kind for LogFormat {
    const EXPECTED: &str = "text or json";

    fn parse(text: &str) -> Option<Self> {
        match text {
            "text" => Some(Self::Text),
            "json" => Some(Self::Json),
            _ => None,
        }
    }
}

impl<T: Clone> One<T> {
    pub fn get(&self) -> Option<T> {
        self.0.clone()
    }
}

impl One<bool> {
    pub fn is_set(&self) -> bool {
        self.0 == Some(true)
    }
}

impl One<NonZeroUsize> {
    pub fn count(&self) -> Option<usize> {
        self.0.map(NonZeroUsize::get)
    }
}

impl One<Time> {
    pub fn time(&self) -> Option<Duration> {
        self.0.map(Duration::from)
    }
}

impl<T: Clone> Many<T> {
    pub fn all(&self) -> Vec<T> {
        self.0.clone()
    }
}

impl<T> Default for One<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Default for Many<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

/// Without the value: settings are serialized only to list their names.
impl<T> Serialize for One<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_unit()
    }
}

impl<T> Serialize for Many<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_unit()
    }
}

impl<'de, T: Kind> Deserialize<'de> for One<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        match &texts::<T, D>(from)?[..] {
            [] => Ok(Self(None)),
            [text] if text.is_empty() => Ok(Self(None)),
            [text] => T::parse(text).map(Some).map(Self).ok_or_else(expected::<T, D>),
            _ => Err(D::Error::custom("takes one value")),
        }
    }
}

impl<'de, T: Kind> Deserialize<'de> for Many<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let texts = texts::<T, D>(from)?;
        let each = texts.iter().flat_map(|text| text.split(',')).map(str::trim);
        let values: Option<_> = each.filter(|text| !text.is_empty()).map(T::parse).collect();
        values.map(Self).ok_or_else(expected::<T, D>)
    }
}

fn texts<'de, T: Kind, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let values = match Value::deserialize(from)? {
        Value::Array(values) => values,
        value => vec![value],
    };
    let texts = values.into_iter().map(|value| match value {
        Value::String(text) => Ok(text),
        Value::Integer(number) => Ok(number.to_string()),
        Value::Float(number) => Ok(format!("{number:?}")),
        Value::Boolean(flag) => Ok(flag.to_string()),
        _ => Err(expected::<T, D>()),
    });
    texts.collect()
}

fn expected<'de, T: Kind, D: Deserializer<'de>>() -> D::Error {
    D::Error::custom(format_args!("takes {}", T::EXPECTED))
}
