//! What a stored key's options make of a request.

use warpseal::{Hash, Operation, SignatureFormat};
use warpseal_core::{Algorithm, KeyDefaults, Request};
use warpseal_wire::admin::KeyOptions;

/// The settings that depend on the key. Items can share a batch only if theirs are equal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Settled {
    hash: Option<Hash>,
    signature_format: SignatureFormat,
    deterministic: bool,
    low_s: bool,
}

impl Settled {
    pub fn of(request: &Request, key: &KeyOptions) -> Self {
        let Request { operation, scheme, options, .. } = request;
        let (signs, defaults) = (*operation == Operation::Sign, options.key_defaults);
        let format = key.signature_format_for(*scheme);
        let format = format.filter(|_| defaults.signature_format && operation.has_signatures());
        Self {
            hash: defaults.hash.then(|| key.hash_for(*scheme)),
            signature_format: format.unwrap_or(options.signature_format),
            deterministic: options.deterministic
                || signs && key.deterministic && scheme.can_be_deterministic(),
            low_s: options.low_s || signs && key.low_s && scheme.algorithm() == Algorithm::Ecdsa,
        }
    }

    pub fn apply(self, request: &mut Request) {
        if let Some(hash) = self.hash {
            request.inputs = request.inputs.take().map(|inputs| inputs.with_hash(hash));
        }
        let options = &mut request.options;
        (options.deterministic, options.low_s) = (self.deterministic, self.low_s);
        (options.signature_format, options.key_defaults) =
            (self.signature_format, KeyDefaults::default());
    }
}
