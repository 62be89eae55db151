//! The reply to a request that did not fail as a whole.

use bytes::Bytes;
use hyper::{HeaderMap, StatusCode};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

use crate::origin::RequestId;

pub(super) enum Reply {
    /// The `data` of Vault's envelope.
    Data(Box<RawValue>),
    /// The envelope up to the end of `data`, which may be too large to copy.
    Results(StatusCode, String),
    /// Members that stand both in `data` and beside it, where older clients look for them.
    Twice(Map<String, Value>),
    /// An object outside the envelope, such as a JWK set.
    Document(Value),
    /// A document that is the same for all callers, with the headers by which it is cached.
    Shared(StatusCode, Bytes, Box<HeaderMap>),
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

impl Reply {
    pub fn data(data: Value) -> Self {
        Self::Data(json(&data))
    }

    /// The status and the body.
    pub fn finish(self, request_id: RequestId, warnings: Vec<String>) -> (StatusCode, Bytes) {
        let warnings = Some(warnings).filter(|warnings| !warnings.is_empty());
        let (data, beside) = match self {
            Self::Results(status, mut body) => {
                // A comma replaces the trailer's opening brace.
                body.extend([",", &json(&Trailer { request_id, warnings }).get()[1..]]);
                return (status, body.into());
            }
            Self::Data(data) => (data, None),
            Self::Twice(members) => (json(&members), Some(members)),
            Self::Document(mut document) => {
                if let Some(warnings) = warnings {
                    document["warnings"] = warnings.into();
                }
                return (StatusCode::OK, document.to_string().into());
            }
            Self::Nothing if warnings.is_none() => return (StatusCode::NO_CONTENT, Bytes::new()),
            Self::Shared(status, body, _) => return (status, body),
            Self::Nothing => (RawValue::NULL.to_owned(), None),
        };
        let trailer = Trailer { request_id, warnings };
        let envelope = Envelope { beside: beside.as_ref(), data: &data, trailer };
        (StatusCode::OK, String::from(Box::<str>::from(json(&envelope))).into())
    }
}

fn json(value: &impl Serialize) -> Box<RawValue> {
    to_raw_value(value).expect("members are named by strings")
}
