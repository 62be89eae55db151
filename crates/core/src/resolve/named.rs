//! What one source says of an operation, and whether a scheme can do that.

use super::conflict::Conflict;
use crate::{
    CiphertextFormat, Ed25519Rule, Error, Hash, Inputs, Operation, Request, SaltLength, Scheme,
    Setting, SignatureFormat,
};

/// The settings that one source names: the caller, a stored key, a front's defaults, or the data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Named {
    pub scheme: Option<Scheme>,
    /// Of the inputs, or of OAEP's padding.
    pub hash: Option<Hash>,
    pub mgf1_hash: Option<Hash>,
    pub salt_length: Option<SaltLength>,
    pub signature_format: Option<SignatureFormat>,
    pub ciphertext_format: Option<CiphertextFormat>,
    pub ed25519_rule: Option<Ed25519Rule>,
    pub deterministic: bool,
    pub low_s: bool,
    pub key_version: Option<u32>,
}

impl Named {
    /// Every setting of a request, also those that a stored key's may yet replace.
    #[inline]
    pub(crate) fn all_of(Request { scheme, inputs, options, .. }: &Request) -> Self {
        Self {
            scheme: Some(*scheme),
            hash: inputs.as_ref().map(Inputs::hash).or(options.oaep_hash),
            mgf1_hash: options.mgf1_hash,
            salt_length: options.salt_length,
            signature_format: Some(options.signature_format),
            ciphertext_format: Some(options.ciphertext_format)
                .filter(|format| *format != CiphertextFormat::default()),
            // A request has a rule whatever its scheme.
            ed25519_rule: None,
            deterministic: options.deterministic,
            low_s: options.low_s,
            key_version: None,
        }
    }

    /// Whether this operation of this scheme has all that is named here.
    pub(crate) fn check(&self, scheme: Scheme, operation: Operation) -> Result<(), Conflict> {
        let unsupported = |why: String| Err(Error::Unsupported(why).into());
        let signs = operation == Operation::Sign;
        if self.deterministic && signs && !scheme.can_be_deterministic() {
            return unsupported(format!("{scheme} has no deterministic signing"));
        }
        for (setting, is_named) in [
            (Setting::Hash, self.hash.is_some()),
            (Setting::Mgf1Hash, self.mgf1_hash.is_some()),
            (Setting::SaltLength, self.salt_length.is_some()),
            (Setting::CiphertextFormat, self.ciphertext_format.is_some()),
            (Setting::Ed25519Rule, self.ed25519_rule.is_some()),
            (Setting::Deterministic, self.deterministic),
            (Setting::LowS, self.low_s),
        ] {
            if is_named && !scheme.has_setting(setting, operation) {
                return Err(Conflict::NotTaken(setting, scheme, operation));
            }
        }
        for hash in self.hash.into_iter().chain(self.mgf1_hash) {
            if signs && hash == Hash::Sha1 {
                return unsupported("sha1 is broken, and offered only to verify".into());
            }
            scheme.check_hash(hash, true)?;
        }
        match self.signature_format {
            Some(SignatureFormat::Der) if !scheme.row().has_der => {
                unsupported(format!("{scheme} has no DER signatures"))
            }
            Some(format) if format.has_recovery_id() && !scheme.offers(Operation::Recover) => {
                unsupported(format!("{scheme} has no recovery ids"))
            }
            Some(format) if format.has_recovery_id() && !operation.has_signatures() => {
                Err(Error::InvalidBatch(format!("{operation} takes no recovery ids")).into())
            }
            _ => Ok(()),
        }
    }
}
