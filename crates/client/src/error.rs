//! What can fail a call to a server.

use warpseal_wire::{Code, Refusal};

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The server refused the request, or would have.
    #[error("the server refused: {0}")]
    Refused(Refusal),
    /// The connection failed or timed out, and cannot be used again.
    #[error("{0}")]
    Connection(#[from] std::io::Error),
    /// The peer does not follow the protocol. The connection cannot be used again.
    #[error("the server's reply cannot be read: {0}")]
    Protocol(String),
    /// The call or the configuration is wrong. Nothing was sent.
    #[error("{0}")]
    Usage(String),
}

impl Error {
    /// Whether the server was overloaded, so that the same request may be sent again later.
    pub fn is_busy(&self) -> bool {
        matches!(self, Self::Refused(refusal) if refusal.code == Code::Busy)
    }

    pub(crate) fn unreadable(why: Refusal) -> Self {
        Self::Protocol(why.message)
    }
}
