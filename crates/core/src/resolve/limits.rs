//! What a key's own file restricts it to: a JWK's `alg`, `use` and `key_ops`, or the parameters of
//! an RSASSA-PSS key. Limits fill in what the caller left open, and refuse what contradicts them.

use super::conflict::Conflict;
use super::named::Named;
use super::settings::{Settings, Sources};
use crate::keyfile::Usage;
use crate::{Error, Hash, Key, Operation, PublicKey, Request, SaltLength, Scheme, Setting};

/// The restrictions of one key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    /// Where they come from, for messages.
    pub(crate) source: String,
    /// The members of a JWK that state them. Other limits are part of the raw key.
    pub usage: Option<Usage>,
    pub(crate) denied: Vec<Operation>,
    pub(crate) scheme: Option<Scheme>,
    pub(crate) hash: Option<Hash>,
    pub(crate) mgf1_hash: Option<Hash>,
    pub(crate) salt: Option<Salt>,
}

/// The bytes of PSS's salt. This many is also the default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Salt {
    Exactly(u16),
    AtLeast(u16),
}

impl Limits {
    /// Fails if the key may not do this in any scheme.
    pub fn check_operation(&self, operation: Operation) -> Result<(), Conflict> {
        let is_allowed =
            !self.denied.contains(&operation) && self.scheme.is_none_or(|it| it.offers(operation));
        match is_allowed || operation == Operation::PublicKey {
            true => Ok(()),
            false => Err(self.refusal(format!("may not {operation}"))),
        }
    }

    /// The settings that stand in for those that the caller leaves open. A file cannot choose SHA-1
    /// for a signature: the caller must name it.
    pub fn defaults(&self, operation: Operation) -> Named {
        if operation == Operation::PublicKey {
            return Named::default();
        }
        Named {
            scheme: self.scheme,
            hash: self.hash.filter(|hash| *hash != Hash::Sha1 || !operation.has_signatures()),
            mgf1_hash: self.mgf1_hash,
            salt_length: self
                .salt
                .map(|(Salt::Exactly(len) | Salt::AtLeast(len))| SaltLength::Bytes(len)),
            ..Named::default()
        }
    }

    /// Fails unless the key may be used with these settings.
    pub(super) fn check(&self, settings: &Settings) -> Result<(), Conflict> {
        let Settings { operation, scheme, hash, mgf1_hash, salt_length, .. } = *settings;
        self.check_operation(operation)?;
        if operation == Operation::PublicKey {
            return Ok(());
        }
        if let Some(due) = self.scheme.filter(|due| *due != scheme) {
            return Err(self.refusal(format!("is restricted to {due}, and cannot do {scheme}")));
        }
        if operation == Operation::Sign && self.hash == Some(Hash::Sha1) {
            return Err(
                self.refusal("needs sha1, which is broken and offered only to verify".into())
            );
        }
        let restricted =
            |setting, due| Err(Conflict::Restricted(setting, due, self.source.clone()));
        // A digest that names no hash is judged by its length, once there is a request.
        if let Some(due) = self.hash.filter(|due| *due != hash && hash != Hash::None) {
            return restricted(Setting::Hash, due.to_string());
        }
        if let Some(due) = self.mgf1_hash.filter(|due| *due != mgf1_hash.unwrap_or(hash)) {
            return restricted(Setting::Mgf1Hash, due.to_string());
        }
        // With no length named, verifying accepts a salt of any.
        let len = match salt_length.or((operation == Operation::Sign).then_some(SaltLength::Digest))
        {
            Some(SaltLength::Bytes(len)) => Some(usize::from(len)),
            Some(SaltLength::Digest) => hash.digest_len(),
            Some(SaltLength::Longest) => Some(usize::MAX),
            None => None,
        };
        match self.salt {
            Some(Salt::Exactly(due)) if len != Some(due.into()) => {
                restricted(Setting::SaltLength, due.to_string())
            }
            Some(Salt::AtLeast(due)) if len.unwrap_or(0) < due.into() => {
                restricted(Setting::SaltLength, format!("{due} or more"))
            }
            _ => Ok(()),
        }
    }

    /// What is named, less an MGF1 hash that all of these keys prescribe. OpenSSL prescribes SHA-1
    /// unless it is told otherwise. Masks do not rest on collisions, so such a key may sign.
    pub(crate) fn beyond<'a>(named: Named, keys: impl Iterator<Item = &'a PublicKey>) -> Named {
        let mut own = keys.map(|key| key.limits().and_then(|limits| limits.mgf1_hash)).peekable();
        let is_prescribed = own.peek().is_some() && own.all(|hash| hash == named.mgf1_hash);
        Named { mgf1_hash: named.mgf1_hash.filter(|_| !is_prescribed), ..named }
    }

    /// Gives a request the defaults on which all of its keys agree, where it leaves them open.
    pub(crate) fn fill(request: &mut Request, keys: &[Key]) {
        let operation = request.operation;
        let mut all = keys.iter().map(|key| Some(key.public_key().limits()?.defaults(operation)));
        let Some(Some(defaults)) = all.next() else { return };
        if defaults.scheme != Some(request.scheme) || all.any(|other| other != Some(defaults)) {
            return;
        }
        let options = &mut request.options;
        options.mgf1_hash = options.mgf1_hash.or(defaults.mgf1_hash);
        options.salt_length = options.salt_length.or(defaults.salt_length);
        if operation.has_ciphertexts() {
            options.oaep_hash = options.oaep_hash.or(defaults.hash);
        } else if let Some(hash) = defaults.hash.filter(|_| options.key_defaults.hash) {
            request.inputs = request.inputs.take().map(|inputs| inputs.with_hash(hash));
        }
    }

    /// Fails unless each of these keys allows the request, once it has been [filled](Self::fill).
    pub(crate) fn check_request(request: &Request, keys: &[Key]) -> Result<(), Conflict> {
        let mut all = keys.iter().filter_map(|key| key.public_key().limits()).peekable();
        if all.peek().is_none() {
            return Ok(());
        }
        let mut request = request.clone();
        Self::fill(&mut request, keys);
        all.try_for_each(|limits| limits.check_as_is(&request))
    }

    /// Fails unless the key allows the request with no default filled in.
    pub(crate) fn check_as_is(&self, request: &Request) -> Result<(), Conflict> {
        let sources = Sources { caller: Named::all_of(request), ..Sources::default() };
        self.check(&sources.settings(request.scheme, request.operation))?;
        let unnamed = request.inputs.as_ref().filter(|inputs| inputs.hash() == Hash::None);
        match (self.hash, unnamed) {
            (Some(due), Some(inputs))
                if inputs.column().iter().any(|it| Some(it.len()) != due.digest_len()) =>
            {
                Err(Conflict::Restricted(Setting::Hash, due.to_string(), self.source.clone()))
            }
            _ => Ok(()),
        }
    }

    fn refusal(&self, what: String) -> Conflict {
        Error::InvalidBatch(format!("by {}, the key {what}", self.source)).into()
    }
}
