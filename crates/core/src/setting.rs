//! The settings of an operation that a caller, a stored key or the data can name.

/// One setting. Each front spells its name in its own way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Setting {
    Hash,
    Sm2Id,
    Context,
    OaepLabel,
    SaltLength,
    Mgf1Hash,
    CiphertextFormat,
    Ed25519Rule,
    Deterministic,
    LowS,
    KeyVersion,
}

impl Setting {
    /// Its name as a field of a row, and as a keyword in Python.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Hash => "hash",
            Self::Sm2Id => "sm2_id",
            Self::Context => "context",
            Self::OaepLabel => "oaep_label",
            Self::SaltLength => "salt_length",
            Self::Mgf1Hash => "mgf1_hash",
            Self::CiphertextFormat => "ciphertext_format",
            Self::Ed25519Rule => "ed25519_rule",
            Self::Deterministic => "deterministic",
            Self::LowS => "low_s",
            Self::KeyVersion => "key_version",
        }
    }
}
