//! The reply to a request that did not fail as a whole.

use std::fmt;

use hyper::StatusCode;
use serde::{Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

pub(super) enum Reply {
    /// The `data` of Vault's envelope.
    Data(Box<RawValue>),
    /// The envelope up to the end of `data`, which may be too large to copy.
    Results(StatusCode, String),
    /// Members that stand both in `data` and beside it, where older clients look for them.
    Twice(Map<String, Value>),
    /// An object outside the envelope, such as a JWK set.
    Document(Value),
    Nothing,
}

#[derive(Serialize)]
struct Envelope<'a> {
    #[serde(flatten)]
    beside: Option<&'a Map<String, Value>>,
    data: &'a RawValue,
    #[serde(flatten)]
    trailer: Trailer,
}

#[derive(Serialize)]
struct Trailer {
    request_id: RequestId,
    warnings: Option<Vec<String>>,
}

/// Written as a UUID.
#[derive(Clone, Copy)]
pub(super) struct RequestId(u128);

impl Reply {
    pub fn data(data: Value) -> Self {
        Self::Data(json(&data))
    }

    /// The status and the body.
    pub fn finish(self, request_id: RequestId, warnings: Vec<String>) -> (StatusCode, String) {
        let warnings = Some(warnings).filter(|warnings| !warnings.is_empty());
        let (data, beside) = match self {
            Self::Results(status, mut body) => {
                // A comma replaces the trailer's opening brace.
                body.extend([",", &json(&Trailer { request_id, warnings }).get()[1..]]);
                return (status, body);
            }
            Self::Data(data) => (data, None),
            Self::Twice(members) => (json(&members), Some(members)),
            Self::Document(mut document) => {
                if let Some(warnings) = warnings {
                    document["warnings"] = warnings.into();
                }
                return (StatusCode::OK, document.to_string());
            }
            Self::Nothing if warnings.is_none() => return (StatusCode::NO_CONTENT, String::new()),
            Self::Nothing => (RawValue::NULL.to_owned(), None),
        };
        let trailer = Trailer { request_id, warnings };
        let envelope = Envelope { beside: beside.as_ref(), data: &data, trailer };
        (StatusCode::OK, Box::<str>::from(json(&envelope)).into())
    }
}

fn json(value: &impl Serialize) -> Box<RawValue> {
    to_raw_value(value).expect("members are named by strings")
}

impl RequestId {
    pub fn random() -> Result<Self, warpseal::Error> {
        let mut bytes = [0; 16];
        warpseal_core::fill_random(&mut bytes).map(|()| Self(u128::from_be_bytes(bytes)))
    }

    /// Increments the id. Each connection starts from a random one, so a request needs no system
    /// call.
    pub fn advance(&mut self) -> Self {
        self.0 = self.0.wrapping_add(1);
        *self
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut text, mut digits) = ([b'-'; 36], self.0);
        for ordinal in (0..36).rev().filter(|ordinal| !matches!(ordinal, 8 | 13 | 18 | 23)) {
            text[ordinal] = b"0123456789abcdef"[digits as usize % 16];
            digits >>= 4;
        }
        f.write_str(str::from_utf8(&text).map_err(|_| fmt::Error)?)
    }
}

impl Serialize for RequestId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
