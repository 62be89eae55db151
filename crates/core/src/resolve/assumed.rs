//! The defaults that could be why a verification or a decryption failed.

use crate::{Hash, Operation, Scheme, Setting};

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
        let (row, decrypts) = (scheme.row(), operation == Operation::Decrypt);
        let hash = self.hash.filter(|_| row.hashes.len() > 1).map(|hash| match hash {
            Hash::Sha256 if decrypts => {
                "the hash was taken to be sha256, and OpenSSL's is sha1".into()
            }
            _ => format!("the hash was taken to be {hash}"),
        });
        let mask = self.mgf1_hash.then_some("MGF1 was taken to use the padding's hash");
        let context = row.context.filter(|_| self.context);
        let layout = "the layout was taken to be c1c3c2, and older programs write c1c2c3";
        let all = [
            hash.map(|what| (what, Setting::Hash)),
            mask.map(|what| (what.into(), Setting::Mgf1Hash)),
            context.and_then(|context| Some((context.assumed?.into(), context.setting))),
            self.ciphertext_format.then(|| (layout.into(), Setting::CiphertextFormat)),
        ];
        let can_fail = decrypts || operation == Operation::Verify;
        let all = all.into_iter().flatten();
        all.filter(|(_, setting)| can_fail && scheme.has_setting(*setting, operation))
            .map(|(what, setting)| (what, setting.name()))
            .collect()
    }
}
