//! The defaults that could be why a verification or a decryption failed.

use crate::{Algorithm, Hash, Operation, Scheme};

/// Which of an operation's settings nobody named, so that a default stood in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Assumed {
    /// The hash that was used, if it was not named and was applied to a message or a padding.
    pub hash: Option<Hash>,
    /// MGF1's hash.
    pub mgf1_hash: bool,
    /// The context, SM2 id or OAEP label.
    pub context: bool,
    /// The layout of an SM2 ciphertext.
    pub ciphertext_format: bool,
}

impl Assumed {
    /// Each default that matters in this operation, and the name of the option that changes it.
    pub fn explain(self, scheme: Scheme, operation: Operation) -> Vec<(String, &'static str)> {
        let (verifies, decrypts) =
            (operation == Operation::Verify, operation == Operation::Decrypt);
        let (oaep, sm2) = (decrypts && scheme == Scheme::RsaOaep, scheme == Scheme::Sm2);
        let has_masks = oaep || verifies && scheme == Scheme::RsaPss;
        let has_choice = !matches!(scheme.algorithm(), Algorithm::Sm2 | Algorithm::Ed25519);
        let hash = self.hash.filter(|_| has_choice && (verifies || oaep)).map(|hash| match hash {
            Hash::Sha256 if oaep => "the hash was taken to be sha256, and OpenSSL's is sha1".into(),
            _ => format!("the hash was taken to be {hash}"),
        });
        let others = [
            (self.mgf1_hash && has_masks, "MGF1 was taken to use the padding's hash", "mgf1_hash"),
            (self.context && oaep, "the label was taken to be empty", "oaep_label"),
            (
                self.context && verifies && sm2,
                "the user id was taken to be 1234567812345678, and OpenSSL's may be empty",
                "sm2_id",
            ),
            (
                self.context && verifies && scheme == Scheme::Ed25519ph,
                "the context was taken to be empty",
                "context",
            ),
            (
                self.ciphertext_format && decrypts && sm2,
                "the layout was taken to be c1c3c2, and older programs write c1c2c3",
                "ciphertext_format",
            ),
        ];
        let others = others.into_iter().filter(|(applies, ..)| *applies);
        let others = others.map(|(_, what, option)| (what.into(), option));
        hash.map(|what| (what, "hash")).into_iter().chain(others).collect()
    }
}
