//! Why a request failed, under the names by which AWS's SDKs decide whether to retry.

use hyper::StatusCode;
use warpseal::Status;
use warpseal_wire::{Code, Refusal};

pub(super) const INVALID_STATE: &str = "KMSInvalidStateException";
pub(super) const INVALID_USAGE: &str = "InvalidKeyUsageException";
const INTERNAL: &str = "KMSInternalException";
const UNAVAILABLE: &str = "DependencyTimeoutException";

pub(super) struct Failure {
    pub name: &'static str,
    pub refusal: Refusal,
    /// Whether the service has counted and logged it, or the work that it is the verdict of.
    pub is_recorded: bool,
}

impl Failure {
    /// One that the service has not recorded.
    pub fn new(name: &'static str, code: Code, why: impl Into<String>) -> Self {
        Self { name, refusal: Refusal::new(code, why), is_recorded: false }
    }

    /// A refusal that the service has not recorded.
    pub fn own(refusal: Refusal) -> Self {
        Self { is_recorded: false, ..refusal.into() }
    }

    pub fn invalid(name: &'static str, why: impl Into<String>) -> Self {
        Self::new(name, Code::InvalidRequest, why)
    }

    pub fn unsupported(why: impl Into<String>) -> Self {
        Self::own(Refusal::new(Code::Unsupported, why))
    }

    pub fn unexpected() -> Self {
        Self::own(Refusal::new(Code::InDoubt, "the service gave an answer of another kind"))
    }

    /// Gives it another name, if it has this code.
    pub fn named_if(self, code: Code, name: &'static str) -> Self {
        if self.refusal.code == code { Self { name, ..self } } else { self }
    }

    pub fn status(&self) -> StatusCode {
        match self.name {
            INTERNAL => StatusCode::INTERNAL_SERVER_ERROR,
            UNAVAILABLE => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        }
    }

    pub fn body(&self) -> String {
        serde_json::json!({"__type": self.name, "message": self.refusal.message}).to_string()
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        let name = match refusal.code {
            Code::Unauthenticated => "UnrecognizedClientException",
            Code::Forbidden => "AccessDeniedException",
            Code::UnknownKey | Code::NotFound => "NotFoundException",
            Code::Unsupported => "UnsupportedOperationException",
            Code::Malformed => "SerializationException",
            Code::InvalidRequest | Code::TooLarge => "ValidationException",
            Code::Busy | Code::OverQuota => "ThrottlingException",
            Code::Conflict => INVALID_STATE,
            Code::Unavailable | Code::TimedOut => UNAVAILABLE,
            _ => INTERNAL,
        };
        Self { name, refusal, is_recorded: true }
    }
}

/// The verdict on a request's one item.
impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        let name = match status {
            Status::InvalidSignature | Status::MalformedSignature => "KMSInvalidSignatureException",
            Status::InvalidCiphertext => "InvalidCiphertextException",
            Status::KeyExhausted => INVALID_STATE,
            Status::Failed | Status::Expired | Status::InvalidPrivateKey => INTERNAL,
            _ => "ValidationException",
        };
        Self { is_recorded: true, ..Self::invalid(name, status.to_string()) }
    }
}

/// What is wrong with the input.
impl From<String> for Failure {
    fn from(why: String) -> Self {
        Self::invalid("ValidationException", why)
    }
}

impl From<&str> for Failure {
    fn from(why: &str) -> Self {
        why.to_owned().into()
    }
}

impl From<warpseal::Error> for Failure {
    fn from(error: warpseal::Error) -> Self {
        Self::own(error.into())
    }
}
