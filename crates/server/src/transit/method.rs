//! How a request signs or verifies. Its own options come first, then the key's defaults, then
//! Vault's.

use warpseal::{
    Batch, Column, Hash, Inputs, KeyType, Operation, SaltLength, Scheme, SignatureFormat,
};
use warpseal_core::{Conflict, Limits, Policy, Setting, Settings, Sources};
use warpseal_wire::KeyName;
use warpseal_wire::admin::KeyOptions;

use super::call::Call;
use super::failure::Failure;
use super::items::Items;
use super::json::Object;
use super::names;

/// What holds for all items of a request.
pub(super) struct Method {
    pub options: Options,
    named: Named,
    key: KeyUse,
    policy: Policy,
}

/// The options as they apply.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Options {
    pub settings: Settings,
    pub is_jws: bool,
    prehashed: bool,
}

/// What an item signs, or says was signed.
pub(super) struct Message {
    pub input: Vec<u8>,
    /// The item's own context, if the request has none for all items.
    context: Option<Vec<u8>>,
}

/// The options as a request or an item names them.
#[derive(Clone, Copy)]
struct Named {
    scheme: Option<Scheme>,
    hash: Option<Hash>,
    /// Whether the hash is named as ML-DSA's mu.
    is_mu: bool,
    is_jws: Option<bool>,
    prehashed: Option<bool>,
    salt_length: Option<SaltLength>,
    low_s: Option<bool>,
    deterministic: Option<bool>,
}

/// A key, and what is done with it.
struct KeyUse {
    operation: Operation,
    key_type: KeyType,
    defaults: KeyOptions,
    /// The one that the key's file prescribes.
    salt_length: Option<SaltLength>,
}

impl Method {
    pub fn read(
        call: &Call<'_>,
        operation: Operation,
        (key_type, defaults): (KeyType, &KeyOptions),
        limits: Option<&Limits>,
    ) -> Result<Self, Failure> {
        let salt_length = limits.and_then(|it| it.defaults(operation).salt_length);
        let key = KeyUse { operation, key_type, defaults: defaults.clone(), salt_length };
        let mut named = Named::read(&call.body, &key)?;
        // As in Vault, the path counts before the body, and the newer member before the older.
        let in_path = call.path.others[0];
        named.is_mu |= in_path == Some(names::MU);
        let in_path = in_path.filter(|name| *name != names::MU).map(names::hash).transpose()?;
        let hashes = [in_path, named.hash, names::hash_in(&call.body, "algorithm")?];
        named.hash = hashes.into_iter().flatten().next();
        if let Some(first) = named.hash
            && let Some(other) = hashes.into_iter().flatten().find(|other| *other != first)
        {
            let [first, other] = [first, other].map(names::hash_name);
            call.warn(format!(
                "two hash_algorithms were named: {first} holds, {other} was ignored"
            ));
        }
        let (policy, options) = named.resolve(&key)?;
        let mut method = Self { options, named, key, policy };
        if let Some((setting, context)) = method.context_of(&call.body)? {
            method.policy.name_context(setting, &context).map_err(explain)?;
        }
        method.warn_of_unused(call)?;
        Ok(method)
    }

    pub fn scheme(&self) -> Scheme {
        self.options.settings.scheme
    }

    /// Whether messages are hashed here. No GPU hashes one for a scheme that signs strings, unless
    /// the scheme itself asks for that.
    fn hashes_messages(&self) -> bool {
        let Options { settings: Settings { scheme, hash, .. }, prehashed, .. } = self.options;
        scheme.default_hash() == Hash::None && hash != Hash::None && !prehashed
    }

    /// Reads an item's message. Call it last: it also judges the members that are left.
    pub fn message(&self, item: &Object<'_>) -> Result<Message, String> {
        let mut input = item.required_bytes("input")?;
        if self.hashes_messages() {
            input = self.options.settings.hash.digest(&input).map_err(|why| why.to_string())?;
        }
        let mut context = None;
        if !item.is_body() && item.unread().next().is_some() {
            self.check_options_of(item)?;
            context = self.context_of(item)?.map(|(_, context)| context);
        }
        match self.policy.context(context.as_deref()) {
            Ok(_) => {}
            Err(_) if context.is_none() => {
                return Err(format!("{} needs a signature_context", self.scheme()));
            }
            Err(conflict) => return Err(explain(conflict)),
        }
        Ok(Message { input, context: context.filter(|_| self.policy.named_context().is_none()) })
    }

    pub fn inputs(&self, column: Column) -> Inputs {
        match self.options.prehashed || self.hashes_messages() {
            true => Inputs::digests(self.options.settings.hash, column),
            false => Inputs::messages(self.options.settings.hash, column),
        }
    }

    pub fn format(&self) -> SignatureFormat {
        self.options.settings.signature_format
    }

    /// Gives the batch of the good items its options and contexts.
    pub fn apply<T>(
        &self,
        batch: Batch<KeyName>,
        items: &Items<'_, T>,
        message_of: impl Fn(&T) -> &Message,
    ) -> Result<Batch<KeyName>, Failure> {
        let (scheme, batch) = (self.scheme(), self.options.settings.apply(batch));
        if items.good().all(|item| message_of(item).context.is_none()) {
            return Ok(self.policy.named_context().into_iter().fold(batch, Batch::context));
        }
        let contexts = items
            .column(|item| message_of(item).context.as_deref().unwrap_or(scheme.default_context()));
        Ok(batch.contexts(contexts?))
    }

    /// Describes the defaults that were applied, since they may be why a signature is invalid.
    pub fn assumptions(&self) -> Vec<String> {
        let (Self { named, key, .. }, Settings { scheme, hash, .. }) =
            (self, self.options.settings);
        let mut all = Vec::new();
        let mut assumed = |what: &str, value: &str, member: &str| {
            all.push(format!("the {what} was assumed to be {value}; {member} changes it"));
        };
        if named.hash.is_none() && scheme.row().hashes.len() > 1 {
            assumed("hash", &names::hash_name(hash), "hash_algorithm");
        }
        // A scheme is a rival if it takes the same signatures without a context.
        let is_rival = |other: Scheme| other != scheme && !other.has_context(Operation::Verify);
        let has_rival = key.key_type.schemes_for(Operation::Verify).any(is_rival);
        match (named.scheme, names::padding_name(scheme)) {
            (None, Some(padding)) => assumed("padding", padding, "signature_algorithm"),
            (None, None) if has_rival || key.defaults.scheme.is_some() => {
                assumed("scheme", scheme.name(), "signature_algorithm");
            }
            _ => {}
        }
        if named.is_jws.is_none() && scheme.row().has_der {
            assumed("layout", "asn1", "marshaling_algorithm");
        }
        let usual_id = String::from_utf8_lossy(scheme.default_context());
        if !usual_id.is_empty() && self.policy.named_context().is_none() && !self.options.prehashed
        {
            assumed("user id, unless an item has one,", &usual_id, "signature_context");
        }
        all
    }

    /// `signature_context`, and what the scheme calls it.
    fn context_of(&self, object: &Object<'_>) -> Result<Option<(Setting, Vec<u8>)>, String> {
        let Some(context) = object.bytes("signature_context")? else { return Ok(None) };
        let (scheme, operation) = (self.scheme(), self.key.operation);
        if let Some(rule) = scheme.row().context.filter(|_| scheme.has_context(operation)) {
            if self.options.prehashed && scheme.digest_covers_key() {
                let why = "signature_context goes with messages; a digest covers it already";
                return Err(why.into());
            }
            let fits = scheme.check_context(context.len());
            fits.map_err(|why| format!("signature_context: {why}"))?;
            return Ok(Some((rule.setting, context)));
        }
        let others =
            self.key.key_type.schemes_for(operation).filter(|it| it.has_context(operation));
        match others.map(Scheme::name).collect::<Vec<_>>().join(" or ") {
            _ if context.is_empty() => Ok(None),
            others if others.is_empty() => Err(format!("{scheme} takes no signature_context")),
            others => Err(format!(
                "{scheme} takes no context: with signature_context, name the signature_algorithm \
                 {others}"
            )),
        }
    }

    /// An item may repeat the options that hold for it, and fails if it asks for others.
    fn check_options_of(&self, item: &Object<'_>) -> Result<(), String> {
        let own = Named::read(item, &self.key)?.or(self.named).options(&self.key)?.1;
        let all = self.options;
        let differences = [
            ("signature_algorithm", own.settings.scheme != all.settings.scheme),
            ("marshaling_algorithm", own.is_jws != all.is_jws),
            ("prehashed", own.prehashed != all.prehashed),
            ("hash_algorithm", own.settings.hash != all.settings.hash),
            ("salt_length", own.settings.salt_length != all.settings.salt_length),
            ("low_s", own.settings.low_s != all.settings.low_s),
            ("deterministic", own.settings.deterministic != all.settings.deterministic),
        ];
        match differences.into_iter().find(|(_, differs)| *differs) {
            Some((name, _)) => {
                Err(format!("{name} holds for a whole request, and the item's differs"))
            }
            None => Ok(()),
        }
    }

    /// Options that Vault's clients send with any key, and that have no effect on this one.
    fn warn_of_unused(&self, call: &Call<'_>) -> Result<(), String> {
        let Self { options, named, key: KeyUse { operation, key_type, defaults, .. }, .. } = self;
        let (scheme, signs) = (self.scheme(), *operation == Operation::Sign);
        let ignored = |member: &str, why: &str| call.warn(format!("{member} was ignored: {why}"));
        if named.scheme.is_none() && call.body.word("signature_algorithm")?.is_some() {
            ignored("signature_algorithm", &format!("a {key_type} key has no padding"));
        }
        if named.hash.is_some_and(|hash| hash != options.settings.hash) {
            ignored("hash_algorithm", &format!("{scheme} takes its input as it is"));
        }
        if named.prehashed == Some(true) && !options.prehashed {
            let but =
                if scheme.has_own_digest() { ", unless hash_algorithm is mldsa-mu" } else { "" };
            ignored("prehashed", &format!("{scheme} takes its input as it is{but}"));
        }
        if named.salt_length.is_some() && !scheme.row().has_salt {
            ignored("salt_length", &format!("{scheme} has no salt"));
        }
        if signs && defaults.low_s && named.low_s == Some(false) {
            ignored("low_s", "the key always signs with a low s");
        }
        if signs && defaults.deterministic && !scheme.can_be_deterministic() {
            ignored("the key's deterministic", &format!("{scheme} cannot sign so"));
        } else if defaults.deterministic && named.deterministic == Some(false) {
            ignored("deterministic", "the key always signs deterministically");
        }
        Ok(())
    }
}

impl Named {
    fn read(object: &Object<'_>, key: &KeyUse) -> Result<Self, String> {
        let salt_length = object.word("salt_length")?.map(|word| names::salt_length(&word));
        let is_mu = object.word("hash_algorithm")?.is_some_and(|name| name == names::MU);
        Ok(Self {
            scheme: names::scheme(object, key.key_type)?,
            hash: if is_mu { None } else { names::hash_in(object, "hash_algorithm")? },
            is_mu,
            is_jws: match object.word("marshaling_algorithm")?.as_deref() {
                None => None,
                Some("asn1") => Some(false),
                Some("jws") => Some(true),
                Some(_) => return Err("marshaling_algorithm is neither asn1 nor jws".into()),
            },
            prehashed: object.flag("prehashed")?,
            salt_length: salt_length.transpose()?.flatten(),
            low_s: object.flag("low_s")?,
            deterministic: match key.operation {
                Operation::Sign => object.flag("deterministic")?,
                _ => None,
            },
        })
    }

    fn or(self, other: Self) -> Self {
        Self {
            scheme: self.scheme.or(other.scheme),
            hash: self.hash.or(other.hash),
            is_mu: self.is_mu || other.is_mu && self.hash.is_none(),
            is_jws: self.is_jws.or(other.is_jws),
            prehashed: self.prehashed.or(other.prehashed),
            salt_length: self.salt_length.or(other.salt_length),
            low_s: self.low_s.or(other.low_s),
            deterministic: self.deterministic.or(other.deterministic),
        }
    }

    fn resolve(self, key: &KeyUse) -> Result<(Policy, Options), String> {
        let (sources, options) = self.options(key)?;
        let policy = Policy::new(key.operation, Some(key.key_type), sources).map_err(explain)?;
        Ok((policy, options))
    }

    /// Translates Vault's members and defaults. What Vault's clients send with any key is left out
    /// where the scheme has no use for it.
    fn options(self, key: &KeyUse) -> Result<(Sources, Options), String> {
        let KeyUse { operation, key_type, ref defaults, salt_length } = *key;
        let mut sources = names::sources(defaults);
        sources.caller.scheme = self.scheme;
        let scheme = sources.scheme(operation, Some(key_type)).map_err(explain)?;
        let (row, is_jws, prehashed) =
            (scheme.row(), self.is_jws == Some(true), self.prehashed == Some(true));
        let is_unhashed = row.hashes == [Hash::None];
        if self.is_mu && !scheme.has_own_digest() {
            return Err(format!("{} is for ML-DSA, not {scheme}", names::MU));
        } else if self.is_mu && !prehashed {
            return Err(format!("{} needs prehashed, and an input that is mu", names::MU));
        } else if self.is_mu && self.hash.is_some() {
            return Err(format!("{} and another hash_algorithm were both named", names::MU));
        } else if prehashed && scheme.has_own_digest() && !self.is_mu && self.hash.is_none() {
            return Err(format!(
                "prehashed needs a hash_algorithm: {} if the input is mu",
                names::MU
            ));
        }
        let of_jws = scheme.jose_algorithm(defaults.hash).filter(|_| is_jws).map(|(_, hash)| hash);
        let hash = self.hash.or(of_jws);
        // Vault Enterprise signs this with Ed25519ph, and OpenBao with plain Ed25519.
        if is_unhashed
            && !scheme.has_own_digest()
            && (hash.or(defaults.hash), prehashed) == (Some(Hash::Sha512), true)
            && self.scheme.or(defaults.scheme).is_none()
        {
            return Err("prehashed with sha2-512 can mean either signature_algorithm: name \
                        ed25519ph or ed25519"
                .into());
        }
        let Sources { caller, front, .. } = &mut sources;
        caller.hash = hash.filter(|_| !is_unhashed);
        caller.salt_length = self.salt_length.filter(|_| row.has_salt);
        caller.signature_format = Some(match row.has_der && !is_jws {
            true => SignatureFormat::Der,
            false => SignatureFormat::Fixed,
        });
        (caller.low_s, caller.deterministic) =
            (self.low_s == Some(true), self.deterministic == Some(true));
        // Vault's default hash does not grow with the curve.
        let is_longer = scheme.default_hash().digest_len().map_or(prehashed, |len| len > 32);
        front.hash = is_longer.then_some(Hash::Sha256);
        // A JWS is valid only with a salt as long as its digest. Verifying accepts any.
        let usual_salt =
            if is_jws { SaltLength::Digest } else { salt_length.unwrap_or(SaltLength::Longest) };
        front.salt_length = (operation == Operation::Sign).then_some(usual_salt);
        let settings = sources.settings(scheme, operation);
        Ok((
            sources,
            Options { settings, is_jws, prehashed: self.is_mu || prehashed && !is_unhashed },
        ))
    }
}

/// A conflict in the names of Vault's members.
fn explain(conflict: Conflict) -> String {
    match conflict {
        Conflict::Contradiction(..) => "the item's signature_context is not the request's".into(),
        other => other.explain(|setting| match setting {
            Setting::Hash => "hash_algorithm".into(),
            Setting::Sm2Id | Setting::Context => "signature_context".into(),
            _ => setting.name().into(),
        }),
    }
}
