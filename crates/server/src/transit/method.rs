//! How a request signs or verifies: what it names, over the key's defaults, over Vault's.

use warpseal::{
    Batch, Column, Hash, Inputs, KeyType, Operation, SaltLength, Scheme, SignatureFormat,
};
use warpseal_core::Algorithm;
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
    context: Option<Vec<u8>>,
}

/// The options as they apply.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Options {
    pub scheme: Scheme,
    pub hash: Hash,
    pub is_jws: bool,
    prehashed: bool,
    salt_length: Option<SaltLength>,
    low_s: bool,
    deterministic: bool,
}

/// What an item signs, or says was signed.
pub(super) struct Message {
    pub input: Vec<u8>,
    /// Its own, where the request has none for all.
    context: Option<Vec<u8>>,
}

/// The options as a request or an item names them.
#[derive(Clone, Copy)]
struct Named {
    scheme: Option<Scheme>,
    hash: Option<Hash>,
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
}

impl Method {
    pub fn read(
        call: &Call<'_>,
        operation: Operation,
        (key_type, defaults): (KeyType, &KeyOptions),
    ) -> Result<Self, Failure> {
        let key = KeyUse { operation, key_type, defaults: defaults.clone() };
        let mut named = Named::read(&call.body, &key)?;
        // As in Vault, the path counts before the body, and the newer member before the older.
        let in_path = call.path.others[0].map(names::hash).transpose()?;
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
        let mut method = Self { options: named.resolve(&key)?, named, key, context: None };
        method.context = method.context_of(&call.body)?;
        method.warn_of_unused(call)?;
        Ok(method)
    }

    /// Reads an item's message. Call it last: it also judges the members that are left.
    pub fn message(&self, item: &Object<'_>) -> Result<Message, String> {
        let Options { scheme, hash, prehashed, .. } = self.options;
        let mut input = item.required_bytes("input")?;
        // No GPU hashes a message for BIP-340.
        if scheme == Scheme::Bip340 && hash != Hash::None && !prehashed {
            input = hash.digest(&input).map_err(|why| why.to_string())?;
        }
        let mut context = None;
        if !item.is_body() && item.unread().next().is_some() {
            self.check_options_of(item)?;
            context = self.context_of(item)?;
        }
        match (&self.context, context) {
            (Some(common), Some(own)) if *common != own => {
                Err("the item's signature_context is not the request's".into())
            }
            (None, None) if scheme == Scheme::Ed25519ctx => {
                Err(format!("{scheme} needs a signature_context"))
            }
            (common, own) => Ok(Message { input, context: own.filter(|_| common.is_none()) }),
        }
    }

    pub fn inputs(&self, column: Column) -> Inputs {
        let Options { scheme, hash, prehashed, .. } = self.options;
        match prehashed || scheme == Scheme::Bip340 && hash != Hash::None {
            true => Inputs::digests(hash, column),
            false => Inputs::messages(hash, column),
        }
    }

    pub fn format(&self) -> SignatureFormat {
        match self.options.scheme.has_der() && !self.options.is_jws {
            true => SignatureFormat::Der,
            false => SignatureFormat::Fixed,
        }
    }

    /// Gives the batch of the good items its options and contexts.
    pub fn apply<T>(
        &self,
        batch: Batch<KeyName>,
        items: &Items<'_, T>,
        message_of: impl Fn(&T) -> &Message,
    ) -> Result<Batch<KeyName>, Failure> {
        let Options { scheme, salt_length, low_s, deterministic, .. } = self.options;
        let batch = batch.signature_format(self.format()).low_s(low_s).deterministic(deterministic);
        let batch = salt_length.into_iter().fold(batch, Batch::salt_length);
        if !scheme.has_contexts() || items.good().all(|item| message_of(item).context.is_none()) {
            return Ok(self.context.iter().fold(batch, Batch::context));
        }
        let contexts = items
            .column(|item| message_of(item).context.as_deref().unwrap_or(scheme.default_context()));
        Ok(batch.contexts(contexts?))
    }

    /// What the caller left open, and may be why a signature is not valid.
    pub fn assumptions(&self) -> Vec<String> {
        let Self { options: Options { scheme, hash, .. }, named, key, .. } = self;
        let mut all = Vec::new();
        let mut assumed = |what: &str, value: &str, member: &str| {
            all.push(format!("the {what} was assumed to be {value}; {member} changes it"));
        };
        let has_one_hash = matches!(scheme.algorithm(), Algorithm::Ed25519 | Algorithm::Sm2);
        if named.hash.is_none() && !has_one_hash {
            assumed("hash", &names::hash_name(*hash), "hash_algorithm");
        }
        let has_rival = key.key_type == KeyType::Secp256k1 || key.defaults.scheme.is_some();
        match (named.scheme, scheme) {
            (None, Scheme::RsaPss) => assumed("padding", "pss", "signature_algorithm"),
            (None, Scheme::RsaPkcs1) => assumed("padding", "pkcs1v15", "signature_algorithm"),
            (None, _) if has_rival => assumed("scheme", scheme.name(), "signature_algorithm"),
            _ => {}
        }
        if named.is_jws.is_none() && scheme.has_der() {
            assumed("layout", "asn1", "marshaling_algorithm");
        }
        if *scheme == Scheme::Sm2 && self.context.is_none() && !self.options.prehashed {
            assumed("user id, unless an item has one,", "1234567812345678", "signature_context");
        }
        all
    }

    fn context_of(&self, object: &Object<'_>) -> Result<Option<Vec<u8>>, String> {
        let Options { scheme, prehashed, .. } = self.options;
        let Some(context) = object.bytes("signature_context")? else { return Ok(None) };
        match scheme {
            _ if context.is_empty() && !scheme.has_contexts() => Ok(None),
            Scheme::Ed25519 => Err(format!(
                "{scheme} takes no context: with signature_context, name the signature_algorithm \
                 ed25519ctx or ed25519ph"
            )),
            Scheme::Sm2 if prehashed => {
                Err("signature_context goes with messages; an SM2 digest covers it already".into())
            }
            _ => match scheme.check_context(context.len()) {
                Ok(()) => Ok(Some(context)),
                Err(why) => Err(format!("signature_context: {why}")),
            },
        }
    }

    /// An item may repeat the options that hold for it, and fails if it asks for others.
    fn check_options_of(&self, item: &Object<'_>) -> Result<(), String> {
        let own = Named::read(item, &self.key)?.or(self.named).resolve(&self.key)?;
        let all = self.options;
        let differences = [
            ("signature_algorithm", own.scheme != all.scheme),
            ("marshaling_algorithm", own.is_jws != all.is_jws),
            ("prehashed", own.prehashed != all.prehashed),
            ("hash_algorithm", own.hash != all.hash),
            ("salt_length", own.salt_length != all.salt_length),
            ("low_s", own.low_s != all.low_s),
            ("deterministic", own.deterministic != all.deterministic),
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
        let Self { options, named, key: KeyUse { operation, key_type, defaults }, .. } = self;
        let (scheme, signs) = (options.scheme, *operation == Operation::Sign);
        let ignored = |member: &str, why: &str| call.warn(format!("{member} was ignored: {why}"));
        if named.scheme.is_none() && call.body.word("signature_algorithm")?.is_some() {
            ignored("signature_algorithm", &format!("a {key_type} key has no padding"));
        }
        if named.hash.is_some_and(|hash| hash != options.hash) {
            ignored("hash_algorithm", &format!("{scheme} takes its input as it is"));
        }
        if named.prehashed == Some(true) && !options.prehashed {
            ignored("prehashed", &format!("{scheme} takes its input as it is"));
        }
        if named.salt_length.is_some() && scheme != Scheme::RsaPss {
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
        Ok(Self {
            scheme: names::scheme(object, key.key_type)?,
            hash: names::hash_in(object, "hash_algorithm")?,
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
            is_jws: self.is_jws.or(other.is_jws),
            prehashed: self.prehashed.or(other.prehashed),
            salt_length: self.salt_length.or(other.salt_length),
            low_s: self.low_s.or(other.low_s),
            deterministic: self.deterministic.or(other.deterministic),
        }
    }

    fn resolve(self, KeyUse { operation, key_type, defaults }: &KeyUse) -> Result<Options, String> {
        let scheme = self.scheme.or_else(|| names::usual_scheme(*key_type, defaults));
        let scheme = scheme.ok_or_else(|| format!("a {key_type} key has no signatures"))?;
        let (is_jws, prehashed) = (self.is_jws == Some(true), self.prehashed == Some(true));
        let of_jws = names::jws_algorithm(scheme, defaults).filter(|_| is_jws).map(|it| it.1);
        let usual = match scheme {
            // Vault's default does not follow the curve.
            Scheme::EcdsaP384 => Hash::Sha256,
            Scheme::Bip340 if prehashed => Hash::Sha256,
            _ => scheme.default_hash(),
        };
        let hash = self.hash.or(of_jws).or(defaults.hash).unwrap_or(usual);
        // Vault Enterprise signs this with Ed25519ph, and OpenBao with plain Ed25519.
        if (scheme, hash, prehashed) == (Scheme::Ed25519, Hash::Sha512, true)
            && self.scheme.or(defaults.scheme).is_none()
        {
            return Err("prehashed with sha2-512 can mean either signature_algorithm: name \
                        ed25519ph or ed25519"
                .into());
        }
        let (hash, prehashed) = match scheme {
            Scheme::Ed25519 | Scheme::Ed25519ctx => (Hash::None, false),
            _ => (hash, prehashed),
        };
        // A JWS is valid only with a salt as long as its digest. Verifying accepts any.
        let usual_salt = if is_jws { SaltLength::Digest } else { SaltLength::Longest };
        let salt_length =
            self.salt_length.or((*operation == Operation::Sign).then_some(usual_salt));
        Ok(Options {
            scheme,
            hash,
            is_jws,
            prehashed,
            salt_length: salt_length.filter(|_| scheme == Scheme::RsaPss),
            low_s: self.low_s == Some(true),
            deterministic: self.deterministic == Some(true),
        })
    }
}
