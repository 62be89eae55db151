//! The final settings, after all sources have been merged.

use super::conflict::Conflict;
use super::named::Named;
use crate::{
    Batch, CiphertextFormat, Ed25519Rule, Error, Hash, KeyDefaults, KeyType, Operation, Options,
    Request, SaltLength, Scheme, Setting, SignatureFormat,
};

/// The sources of settings, in order of precedence. A default that the scheme does not support is
/// skipped; a setting from the caller never is.
#[derive(Clone, Copy, Default)]
pub struct Sources {
    /// The flags, keywords or members of the call.
    pub caller: Named,
    /// The options of a stored key. They are about signatures only.
    pub key: Named,
    /// Where a front's defaults differ from the scheme's.
    pub front: Named,
}

/// How an operation is done. Items can share a batch if theirs are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Settings {
    pub operation: Operation,
    pub scheme: Scheme,
    pub hash: Hash,
    pub mgf1_hash: Option<Hash>,
    pub salt_length: Option<SaltLength>,
    pub signature_format: SignatureFormat,
    pub ciphertext_format: CiphertextFormat,
    pub ed25519_rule: Ed25519Rule,
    pub deterministic: bool,
    pub low_s: bool,
    /// `None` means the latest version, or every version in turn if the operation
    /// [tries them](Operation::tries_versions).
    pub key_version: Option<u32>,
}

impl Sources {
    /// The scheme, given the type of the key if that is known.
    pub fn scheme(
        &self,
        operation: Operation,
        key_type: Option<KeyType>,
    ) -> Result<Scheme, Conflict> {
        let defaults = [self.key.scheme, self.front.scheme].into_iter().flatten();
        let mut defaults = defaults.chain(key_type.and_then(|it| it.scheme_for(operation)));
        let fits = |it: &Scheme| it.offers(operation) && key_type.is_none_or(|key| it.takes(key));
        let scheme = self.caller.scheme.or_else(|| defaults.find(fits));
        scheme.map_or(Ok(()), |scheme| scheme.check_operation(operation))?;
        Err(Conflict::Plain(match (scheme, key_type) {
            (Some(scheme), Some(key_type)) if !scheme.takes(key_type) => {
                Error::InvalidBatch(format!("{scheme} cannot use a {key_type} key"))
            }
            (Some(scheme), _) => return Ok(scheme),
            (None, Some(key_type)) if operation.has_signatures() => {
                Error::Unsupported(format!("{key_type} keys have no signatures"))
            }
            (None, _) => Error::Unsupported(format!("no scheme does {operation} with this key")),
        }))
    }

    /// The settings in a scheme. They are not checked: a [`Policy`](super::Policy) has checked ones.
    #[inline]
    pub fn settings(&self, scheme: Scheme, operation: Operation) -> Settings {
        let Self { caller, front, .. } = self;
        let key = if operation.has_signatures() { self.key } else { Named::default() };
        let (row, has) = (scheme.row(), |setting| scheme.has_setting(setting, operation));
        let hash = |named: &Named| named.hash.filter(|hash| row.hashes.contains(hash));
        let format = |named: &Named| {
            named.signature_format.filter(|format| match format {
                SignatureFormat::Fixed => true,
                SignatureFormat::Der => row.has_der,
                SignatureFormat::Recoverable | SignatureFormat::Eip2098 => {
                    scheme.offers(Operation::Recover)
                }
            })
        };
        let signs = operation == Operation::Sign;
        Settings {
            operation,
            scheme,
            hash: caller.hash.or_else(|| hash(&key).or(hash(front))).unwrap_or(row.default_hash),
            mgf1_hash: caller.mgf1_hash,
            salt_length: caller
                .salt_length
                .or(front.salt_length.filter(|_| has(Setting::SaltLength))),
            signature_format: (caller.signature_format)
                .or_else(|| format(&key).or(format(front)))
                .unwrap_or_default(),
            ciphertext_format: caller.ciphertext_format.unwrap_or_default(),
            ed25519_rule: caller.ed25519_rule.unwrap_or_default(),
            deterministic: caller.deterministic || key.deterministic && has(Setting::Deterministic),
            low_s: caller.low_s || key.low_s && signs && has(Setting::LowS),
            key_version: caller.key_version,
        }
    }
}

impl Settings {
    /// Merges a request's settings with a stored key's options. The request is checked when it is
    /// run.
    #[inline]
    pub fn of_request(request: &Request, key: Named) -> Self {
        let (all, open) = (Named::all_of(request), request.options.key_defaults);
        let caller = Named {
            hash: all.hash.filter(|_| !open.hash),
            signature_format: all.signature_format.filter(|_| !open.signature_format),
            ..all
        };
        let front = Named { signature_format: all.signature_format, ..Named::default() };
        Sources { caller, key, front }.settings(request.scheme, request.operation)
    }

    /// Writes what [`of_request`](Self::of_request) took from the key into the request.
    pub fn settle(self, request: &mut Request) {
        let options = &mut request.options;
        if std::mem::take(&mut options.key_defaults).hash {
            request.inputs = request.inputs.take().map(|inputs| inputs.with_hash(self.hash));
        }
        (options.deterministic, options.low_s) = (self.deterministic, self.low_s);
        options.signature_format = self.signature_format;
    }

    /// The options of a request. The hash of its inputs is not among them.
    pub fn options(self) -> Options {
        let Self { scheme, operation, .. } = self;
        let is_padded = operation.has_ciphertexts() && scheme.row().has_masks;
        Options {
            signature_format: self.signature_format,
            ciphertext_format: self.ciphertext_format,
            deterministic: self.deterministic,
            low_s: self.low_s,
            ed25519_rule: self.ed25519_rule,
            salt_length: self.salt_length,
            oaep_hash: is_padded.then_some(self.hash),
            mgf1_hash: self.mgf1_hash,
            key_defaults: KeyDefaults::default(),
            deadline: None,
            tenant: 0,
        }
    }

    /// The batch with these [options](Self::options).
    pub fn apply<K>(self, mut batch: Batch<K>) -> Batch<K> {
        batch.request.options = self.options();
        batch
    }
}
