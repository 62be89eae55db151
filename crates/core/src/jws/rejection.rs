//! Why a token is not valid.

use crate::Status;

/// Why a token is not valid. No text quotes the token.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Rejection {
    /// The only one for a token that is well formed and has a key.
    #[error("the signature is invalid")]
    InvalidSignature,
    #[error("the token is not three parts of base64url, without padding and joined by dots")]
    Malformed,
    #[error("the token has five parts, so it is encrypted (JWE) and not signed")]
    Encrypted,
    #[error("the token's header is not a JSON object with one alg and at most one kid, as strings")]
    MalformedHeader,
    #[error("the token's header is over 64 KiB")]
    LongHeader,
    #[error("the token has alg none, which is never accepted")]
    Unsigned,
    #[error("the token's alg is HMAC, which is never accepted")]
    Hmac,
    #[error("the token's alg is not known")]
    UnknownAlgorithm,
    #[error("the token's header has crit or b64, and no extension is supported")]
    Extension,
    #[error("the token has no kid, and there are several keys")]
    NoKeyId,
    #[error("no key has the token's kid")]
    UnknownKey,
    /// [`Verifier::explain`](super::Verifier::explain) says why.
    #[error("the token's key cannot be read")]
    UnreadKey(u32),
    #[error("several keys have the token's kid and alg")]
    AmbiguousKey,
    #[error("the use or key_ops of the token's key rules out verifying")]
    KeyNotForVerifying,
    #[error("the token's alg is not that of its key")]
    WrongAlgorithm,
    #[error("the token's signature does not have the length that its key gives")]
    MalformedSignature,
    #[error("{0}")]
    Failed(Status),
}

impl From<Status> for Rejection {
    fn from(status: Status) -> Self {
        match status {
            Status::InvalidSignature => Self::InvalidSignature,
            Status::MalformedSignature => Self::MalformedSignature,
            other => Self::Failed(other),
        }
    }
}
