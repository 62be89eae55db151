//! The reply to a request that did not fail as a whole.

use std::fmt;

use hyper::StatusCode;
use serde::{Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

/// What the envelope adds to `data`, without warnings.
const ENVELOPE_LEN: usize = 80;

pub(super) enum Reply {
    /// The `data` of Vault's envelope.
    Data(StatusCode, Box<RawValue>),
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
    request_id: RequestId,
    warnings: Option<Vec<String>>,
}

/// Written as a UUID.
#[derive(Clone, Copy)]
pub(super) struct RequestId(u128);

impl Reply {
    pub fn data(data: Value) -> Self {
        Self::with_status(StatusCode::OK, &data)
    }

    pub fn with_status(status: StatusCode, data: &impl Serialize) -> Self {
        Self::Data(status, json(data))
    }

    /// The status and the body.
    pub fn finish(self, request_id: RequestId, warnings: Vec<String>) -> (StatusCode, String) {
        let warnings = Some(warnings).filter(|warnings| !warnings.is_empty());
        let (status, data, beside) = match self {
            Self::Data(status, data) => (status, data, None),
            Self::Twice(members) => (StatusCode::OK, json(&members), Some(members)),
            Self::Document(mut document) => {
                if let Some(warnings) = warnings {
                    document["warnings"] = warnings.into();
                }
                return (StatusCode::OK, document.to_string());
            }
            Self::Nothing if warnings.is_none() => return (StatusCode::NO_CONTENT, String::new()),
            Self::Nothing => (StatusCode::OK, RawValue::NULL.to_owned(), None),
        };
        let envelope = Envelope { beside: beside.as_ref(), data: &data, request_id, warnings };
        let mut body = Vec::with_capacity(data.get().len() + ENVELOPE_LEN);
        serde_json::to_writer(&mut body, &envelope).expect("members are named by strings");
        (status, String::from_utf8(body).expect("JSON is UTF-8"))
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
