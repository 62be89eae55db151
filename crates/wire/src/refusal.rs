//! Why a server refuses a request.

use warpseal_core::Error;

/// Why a server refused a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Code {
    /// The frame cannot be read.
    Malformed = 1,
    /// The server does not speak the frame's version.
    UnsupportedVersion = 2,
    /// The frame is past one of the server's limits.
    TooLarge = 3,
    /// The token is missing, wrong, expired or revoked, or its tenant is disabled.
    Unauthenticated = 4,
    /// The server is overloaded. Nothing was computed; try again later.
    Busy = 5,
    /// There is no key of that name and version.
    UnknownKey = 6,
    /// The parts of the request do not fit together.
    InvalidRequest = 7,
    /// The request is well formed, but not offered.
    Unsupported = 8,
    /// The server is shutting down, or lacks its GPU, store or audit log. Nothing was done, and
    /// another may answer.
    Unavailable = 9,
    /// The peer was silent, or slow, for too long.
    TimedOut = 10,
    /// The token or the key may not be used for this.
    Forbidden = 11,
    /// The tenant has spent its quota. Nothing was computed; try again later.
    OverQuota = 12,
    /// The name is taken, or what it names is still in use.
    Conflict = 13,
    /// There is no such tenant or token.
    NotFound = 14,
    /// A row of the store, or a backup, was altered.
    Altered = 15,
    /// The change may have been made, or not. Look before trying again.
    InDoubt = 16,
    /// A reason that this release has no name for.
    Other = 65535,
}

/// A server's refusal of a request.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Refusal {
    /// The kind of reason.
    pub code: Code,
    /// The reason, for people.
    pub message: String,
}

impl Code {
    /// Every code that a server of this release sends, in the order of their numbers, with its name.
    #[doc(hidden)]
    pub const KNOWN: [(Self, &str); 16] = [
        (Self::Malformed, "malformed"),
        (Self::UnsupportedVersion, "unsupported_version"),
        (Self::TooLarge, "too_large"),
        (Self::Unauthenticated, "unauthenticated"),
        (Self::Busy, "busy"),
        (Self::UnknownKey, "unknown_key"),
        (Self::InvalidRequest, "invalid_request"),
        (Self::Unsupported, "unsupported"),
        (Self::Unavailable, "unavailable"),
        (Self::TimedOut, "timed_out"),
        (Self::Forbidden, "forbidden"),
        (Self::OverQuota, "over_quota"),
        (Self::Conflict, "conflict"),
        (Self::NotFound, "not_found"),
        (Self::Altered, "altered"),
        (Self::InDoubt, "in_doubt"),
    ];

    /// Its name in metrics and in the audit log.
    pub fn name(self) -> &'static str {
        Self::KNOWN.iter().find(|(code, _)| *code == self).map_or("other", |(_, name)| name)
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::Busy => Code::Busy,
            Error::Unsupported(_) | Error::UnknownName { .. } => Code::Unsupported,
            Error::InvalidBatch(_) | Error::InvalidKey(_) => Code::InvalidRequest,
            _ => Code::Unavailable,
        };
        Self::new(code, error.to_string())
    }
}
