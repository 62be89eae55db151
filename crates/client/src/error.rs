//! What can fail a call to a server.

use warpseal_wire::{Code, Refusal};

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The server refused the request, or would have.
    #[error("the server refused: {0}")]
    Refused(Refusal),
    /// The connection failed or timed out, and could not be replaced in time.
    #[error(transparent)]
    Connection(#[from] std::io::Error),
    /// The connection failed after a change was sent, which may or may not have been made.
    #[error("the change may or may not have been made, so look before trying again: {0}")]
    InDoubt(std::io::Error),
    /// A backup could not be written or read, or is not whole.
    #[error("{0}")]
    Backup(String),
    /// The peer does not follow the protocol.
    #[error("the server's reply cannot be read: {0}")]
    Protocol(String),
    /// The call or the configuration is wrong. Nothing was sent.
    #[error("{0}")]
    Usage(String),
}

impl Error {
    /// Whether the server was overloaded or the quota spent, so that the same request may be sent
    /// again later.
    pub fn is_busy(&self) -> bool {
        matches!(self.code(), Some(Code::Busy | Code::OverQuota))
    }

    /// The kind of reason, if the server refused.
    pub fn code(&self) -> Option<Code> {
        if let Self::Refused(refusal) = self { Some(refusal.code) } else { None }
    }

    pub(crate) fn unreadable(why: Refusal) -> Self {
        Self::Protocol(why.message)
    }
}
