//! What can fail a whole call. The failure of one item is a [`Status`](crate::Status).

/// Why a call failed as a whole. No message holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A scheme, hash or other name is not known.
    #[error("unknown {what} {name:?}; known: {known}")]
    #[non_exhaustive]
    UnknownName {
        /// What kind of name it is.
        what: &'static str,
        /// The name that was given.
        name: String,
        /// The names that would do.
        known: String,
    },
    /// A key cannot be read, or is no valid key.
    #[error("{0}")]
    InvalidKey(String),
    /// The key is encrypted, and no passphrase was given.
    #[error("the key is encrypted and needs a passphrase")]
    PassphraseNeeded,
    /// The passphrase does not open the key.
    #[error("the passphrase is wrong, or the encrypted key is damaged")]
    WrongPassphrase,
    /// The parts of a batch do not fit together.
    #[error("invalid batch: {0}")]
    InvalidBatch(String),
    /// A message or the secret of a set intersection is damaged, or belongs to another run.
    #[error("{0}")]
    InvalidExchange(String),
    /// A setting is out of range.
    #[error("invalid configuration: {0}")]
    InvalidConfig(String),
    /// The request is well formed, but not offered.
    #[error("{0}")]
    Unsupported(String),
    /// The queue is full. Nothing was computed; try again later.
    #[error("busy: the queue is full")]
    Busy,
    /// A GPU was demanded, and none is in service.
    #[error("no GPU is in service: {0}")]
    NoGpu(String),
    /// A self-test found a wrong result.
    #[error("self-test failed: {0}")]
    SelfTest(String),
    /// The operating system gave no randomness, memory or thread.
    #[error("{0}")]
    System(String),
    /// The engine belongs to the parent of this process.
    #[error("the engine was started before a fork; start a new one in this process")]
    Forked,
}
