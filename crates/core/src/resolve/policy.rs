//! What the caller has settled, and what is left for the data to choose.

use super::assumed::Assumed;
use super::conflict::Conflict;
use super::limits::Limits;
use super::named::Named;
use super::settings::{Settings, Sources};
use crate::{Hash, KeyType, Operation, PublicKey, SaltLength, Setting};

/// Checked settings for all items of a call.
#[derive(Clone, Debug)]
pub struct Policy {
    caller: Named,
    settings: Settings,
    /// Those of the call's one key.
    limits: Option<Limits>,
    /// The context, user id or label that the caller gave for all items.
    context: Option<Vec<u8>>,
}

impl Policy {
    /// `key_type` is that of the one key of the call, if it has one.
    pub fn new(
        operation: Operation,
        key_type: Option<KeyType>,
        sources: Sources,
    ) -> Result<Self, Conflict> {
        let scheme = sources.scheme(operation, key_type)?;
        sources.caller.check(scheme, operation)?;
        let settings = sources.settings(scheme, operation);
        Ok(Self { caller: sources.caller, settings, limits: None, context: None })
    }

    /// As [`new`](Self::new), under the restrictions of the one key of the call.
    pub fn for_key(
        operation: Operation,
        key: &PublicKey,
        mut sources: Sources,
    ) -> Result<Self, Conflict> {
        let key_type = Some(key.key_type());
        let Some(limits) = key.limits() else { return Self::new(operation, key_type, sources) };
        limits.check_operation(operation)?;
        let (caller, own) = (sources.caller, limits.defaults(operation));
        sources.caller = Limits::beyond(caller, [key].into_iter());
        sources.key.scheme = own.scheme.or(sources.key.scheme);
        let mut policy = Self::new(operation, key_type, sources)?;
        let settings = &mut policy.settings;
        settings.hash = caller.hash.or(own.hash).unwrap_or(settings.hash);
        settings.mgf1_hash = caller.mgf1_hash.or(own.mgf1_hash);
        settings.salt_length = caller.salt_length.or(own.salt_length).or(settings.salt_length);
        limits.check(settings)?;
        Ok(Self { limits: Some(limits.clone()), ..policy })
    }

    /// Takes a context for all items, which the caller gave under this name.
    pub fn name_context(&mut self, setting: Setting, context: &[u8]) -> Result<(), Conflict> {
        self.check_context_name(setting)?;
        self.settings.scheme.check_context(context.len())?;
        self.context = Some(context.into());
        Ok(())
    }

    /// Whether the operation has contexts that go by this name.
    pub fn check_context_name(&self, setting: Setting) -> Result<(), Conflict> {
        let Settings { scheme, operation, .. } = self.settings;
        match scheme.has_setting(setting, operation) {
            true => Ok(()),
            false => Err(Conflict::NotTaken(setting, scheme, operation)),
        }
    }

    /// What the caller named.
    pub fn caller(&self) -> &Named {
        &self.caller
    }

    /// The context that the caller named.
    pub fn named_context(&self) -> Option<&[u8]> {
        self.context.as_deref()
    }

    /// The settings of an item whose data names none.
    pub fn settings(&self) -> Settings {
        self.settings
    }

    /// Whether a front must look for this setting in the data, to use it or to refuse it.
    pub fn reads(&self, setting: Setting) -> bool {
        let Settings { scheme, operation, .. } = self.settings;
        let row = scheme.row();
        match setting {
            Setting::Hash => {
                operation.has_signatures() || operation.has_macs() || self.reads(Setting::Mgf1Hash)
            }
            Setting::Context if scheme.is_symmetric() => scheme.has_setting(setting, operation),
            Setting::Sm2Id | Setting::Context => {
                operation.has_signatures() && row.context.is_some_and(|it| it.setting == setting)
            }
            Setting::OaepLabel | Setting::SaltLength | Setting::Mgf1Hash => {
                scheme.has_setting(setting, operation)
            }
            // No data may bring an old version back into use for new signatures or ciphertexts.
            Setting::KeyVersion => {
                operation.tries_versions()
                    || matches!(operation, Operation::Agree | Operation::Decapsulate)
            }
            _ => false,
        }
    }

    /// The settings of an item whose data names these, of those that the policy [reads](Self::reads).
    #[inline]
    pub fn for_data(&self, data: &Named) -> Result<Settings, Conflict> {
        if *data == Named::default() {
            return Ok(self.settings);
        }
        let (mut settings, caller) = (self.settings, &self.caller);
        let Settings { scheme, operation, .. } = settings;
        data.check(scheme, operation)?;
        if let Some(hash) = data.hash.filter(|hash| *hash != settings.hash) {
            agree(Setting::Hash, caller.hash, hash)?;
            // With no hash or with SHA-1, someone who has only the public key could have a message
            // accepted.
            let is_weak = matches!(hash, Hash::None | Hash::Sha1) && hash != scheme.default_hash();
            if is_weak && (operation.has_signatures() || operation.has_macs()) {
                return Err(Conflict::WeakHash(hash));
            }
            settings.hash = hash;
        }
        if let Some(hash) = data.mgf1_hash {
            settings.mgf1_hash = Some(agree(Setting::Mgf1Hash, caller.mgf1_hash, hash)?);
        }
        if let Some(length) = data.salt_length {
            let in_bytes = |length| match (length, settings.hash.digest_len()) {
                (SaltLength::Digest, Some(len)) => SaltLength::Bytes(len as u16),
                _ => length,
            };
            if caller.salt_length.is_some_and(|due| in_bytes(due) != in_bytes(length)) {
                return Err(Conflict::Contradiction(Setting::SaltLength, None));
            }
            settings.salt_length = caller.salt_length.or(Some(length));
        }
        if let Some(version) = data.key_version.filter(|_| self.reads(Setting::KeyVersion)) {
            settings.key_version = Some(agree(Setting::KeyVersion, caller.key_version, version)?);
        }
        self.limits.iter().try_for_each(|limits| limits.check(&settings))?;
        Ok(settings)
    }

    /// The context of an item whose data gives this one, if the operation has contexts.
    pub fn context<'a>(&'a self, data: Option<&'a [u8]>) -> Result<Option<&'a [u8]>, Conflict> {
        let Settings { scheme, operation, .. } = self.settings;
        let context = match (data, self.named_context(), scheme.row().context) {
            (Some(own), Some(common), Some(rule)) if own != common => {
                return Err(Conflict::Contradiction(rule.setting, None));
            }
            (own, common, _) => own.or(common),
        };
        if context.is_none_or(<[u8]>::is_empty) && !scheme.has_context(operation) {
            return Ok(None);
        }
        let context = context.unwrap_or(scheme.default_context());
        scheme.check_context(context.len())?;
        Ok(Some(context))
    }

    /// Fails if a key is recovered from a message whose hash nobody named. Any hash gives some key,
    /// so a wrong default would silently give an unrelated key.
    pub fn check_message(&self, data: &Named) -> Result<(), Conflict> {
        let lacks_hash = self.caller.hash.or(data.hash).is_none();
        match self.settings.operation == Operation::Recover && lacks_hash {
            true => Err(Conflict::NoHashToRecover),
            false => Ok(()),
        }
    }

    /// The settings for which a default stands in, for an item with this data.
    pub fn assumed(&self, data: &Named, has_context: bool, is_digest: bool) -> Assumed {
        let (caller, operation) = (&self.caller, self.settings.operation);
        let key = self.limits.as_ref().map(|it| it.defaults(operation)).unwrap_or_default();
        // A digest shows its hash by its length, and may cover the context already.
        let has_hash = caller.hash.or(data.hash).or(key.hash).is_some() || is_digest;
        let is_covered = is_digest && self.settings.scheme.digest_covers_key();
        Assumed {
            hash: (!has_hash).then_some(self.settings.hash),
            mgf1_hash: caller.mgf1_hash.or(data.mgf1_hash).or(key.mgf1_hash).is_none(),
            context: !(has_context || self.context.is_some() || is_covered),
            ciphertext_format: caller.ciphertext_format.is_none(),
        }
    }
}

/// The data's value, unless the caller named another.
fn agree<T: PartialEq + ToString>(
    setting: Setting,
    due: Option<T>,
    given: T,
) -> Result<T, Conflict> {
    match due {
        Some(due) if due != given => {
            Err(Conflict::Contradiction(setting, Some((given.to_string(), due.to_string()))))
        }
        _ => Ok(given),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Scheme;

    fn hash(hash: Option<Hash>) -> Named {
        Named { hash, ..Named::default() }
    }

    #[test]
    fn the_caller_counts_before_the_key_and_that_before_the_front() {
        let [a, b, c] = [Hash::Sha224, Hash::Sha384, Hash::Sha512].map(Some);
        for (named, due) in [
            ([a, b, c], Hash::Sha224),
            ([None, b, c], Hash::Sha384),
            ([None, None, c], Hash::Sha512),
            ([None, Some(Hash::Sm3), None], Hash::Sha256),
        ] {
            let [caller, key, front] = named.map(hash);
            let sources = Sources { caller, key, front };
            let policy = Policy::new(Operation::Sign, Some(KeyType::Rsa2048), sources).unwrap();
            assert_eq!((policy.settings().scheme, policy.settings().hash), (Scheme::RsaPkcs1, due));
        }
    }

    #[test]
    fn data_chooses_only_what_the_caller_left_open_and_nothing_weak() {
        let chosen = |caller, data| {
            let sources = Sources { caller: hash(caller), ..Sources::default() };
            let policy = Policy::new(Operation::Verify, Some(KeyType::P256), sources).unwrap();
            policy.for_data(&hash(Some(data))).ok().map(|settings| settings.hash)
        };
        for data in Hash::ALL.iter().copied() {
            let is_weak = [Hash::None, Hash::Sha1].contains(&data);
            assert_eq!(chosen(None, data), (!is_weak).then_some(data));
            for caller in Hash::ALL.iter().copied() {
                assert_eq!(chosen(Some(caller), data), (caller == data).then_some(data));
            }
        }
    }
}
