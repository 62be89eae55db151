//! The reply to a request that did not fail as a whole.

use std::fmt::{self, Write as _};

use hyper::StatusCode;
use serde_json::{Value, json};

/// Each text is a JSON object with at least one member.
pub(super) enum Reply {
    /// In Vault's envelope, with `data`.
    Data(StatusCode, String),
    /// Outside the envelope, such as a JWK set.
    Document(String),
    Nothing,
}

/// Written as a UUID.
#[derive(Clone, Copy)]
pub(super) struct RequestId(u128);

impl Reply {
    pub fn data(data: Value) -> Self {
        Self::Data(StatusCode::OK, json!({"data": data}).to_string())
    }

    /// The status and the body.
    pub fn finish(self, id: RequestId, warnings: Vec<String>) -> (StatusCode, String) {
        let (status, mut body, id) = match self {
            Self::Data(status, body) => (status, body, Some(id)),
            Self::Document(body) if warnings.is_empty() => return (StatusCode::OK, body),
            Self::Document(body) => (StatusCode::OK, body, None),
            Self::Nothing if warnings.is_empty() => return (StatusCode::NO_CONTENT, String::new()),
            Self::Nothing => return Self::data(Value::Null).finish(id, warnings),
        };
        // The object's closing brace goes, so that a large body need not be copied.
        body.truncate(body.trim_end().len() - 1);
        if let Some(id) = id {
            let _ = write!(body, r#","request_id":"{id}""#);
        }
        match warnings.is_empty() {
            true => body += r#","warnings":null}"#,
            false => _ = write!(body, r#","warnings":{}}}"#, Value::from(warnings)),
        }
        (status, body)
    }
}

impl RequestId {
    pub fn random() -> Result<Self, warpseal::Error> {
        let mut bytes = [0; 16];
        warpseal_core::fill_random(&mut bytes).map(|()| Self(u128::from_be_bytes(bytes)))
    }

    /// A connection counts on from a random id, so that a request costs no system call.
    pub fn advance(&mut self) -> Self {
        self.0 = self.0.wrapping_add(1);
        *self
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut text, mut digits) = ([b'-'; 36], self.0);
        for place in (0..36).rev().filter(|place| !matches!(place, 8 | 13 | 18 | 23)) {
            text[place] = b"0123456789abcdef"[digits as usize % 16];
            digits >>= 4;
        }
        f.write_str(str::from_utf8(&text).map_err(|_| fmt::Error)?)
    }
}
