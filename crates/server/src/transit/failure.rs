//! Why a whole request failed.

use hyper::StatusCode;
use warpseal_wire::{Code, Refusal};

use crate::origin::RequestId;

#[derive(Clone)]
pub(super) struct Failure {
    pub status: StatusCode,
    pub refusal: Refusal,
    /// Whether the service made it, and so has counted and logged it.
    pub is_recorded: bool,
}

impl Failure {
    /// A failure that arises in the HTTP layer, and that the service has not recorded.
    pub fn new(code: Code, why: impl Into<String>) -> Self {
        Self::own(Refusal::new(code, why))
    }

    /// A refusal that the service has not recorded.
    pub fn own(refusal: Refusal) -> Self {
        Self { is_recorded: false, ..refusal.into() }
    }

    pub fn unsupported(why: impl Into<String>) -> Self {
        Self::new(Code::Unsupported, why)
    }

    pub fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    /// Vault's clients take 404 without errors for an empty answer.
    pub fn body(&self, request_id: RequestId) -> String {
        match &*self.refusal.message {
            "" => r#"{"errors":[]}"#.into(),
            why => serde_json::json!({"errors": [why], "request_id": request_id}).to_string(),
        }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal.code {
            Code::Unauthenticated | Code::Forbidden => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Code::Busy | Code::OverQuota => StatusCode::TOO_MANY_REQUESTS,
            Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Code::Altered | Code::InDoubt => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::BAD_REQUEST,
        };
        Self { status, refusal, is_recorded: true }
    }
}

/// What is wrong with the input.
impl From<String> for Failure {
    fn from(why: String) -> Self {
        Self::new(Code::InvalidRequest, why)
    }
}

impl From<&str> for Failure {
    fn from(why: &str) -> Self {
        Self::new(Code::InvalidRequest, why)
    }
}

impl From<warpseal::Error> for Failure {
    fn from(error: warpseal::Error) -> Self {
        Self { is_recorded: false, ..Refusal::from(error).into() }
    }
}
