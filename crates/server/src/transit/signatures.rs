//! Signing and verifying.

use warpseal::{
    Batch, Column, Hash, Inputs, KeyType, Keys, Operation, SaltLength, Scheme, SignatureFormat,
};
use warpseal_wire::KeyName;
use warpseal_wire::admin::{KeyOptions, Right};

use super::call::Call;
use super::failure::Failure;
use super::items::{GivenKey, Items, Versioned};
use super::json::{BASE64, BASE64_URL, Object, Reply};
use super::names;

/// What the request says for all its items, over the key's defaults.
struct Method {
    scheme: Scheme,
    hash: Hash,
    prehashed: bool,
    format: SignatureFormat,
    is_jws: bool,
    salt_length: Option<SaltLength>,
    context: Option<Vec<u8>>,
    low_s: bool,
}

struct Signed {
    input: Vec<u8>,
    signature: Versioned,
    key: Option<GivenKey>,
}

pub(super) async fn sign(call: &Call<'_>) -> Result<Reply, Failure> {
    let key = call.key(call.body.number("key_version")?.unwrap_or(0), Operation::Sign).await?;
    let mut method = Method::read(call, key.public_key.key_type(), &key.options)?;
    if method.scheme == Scheme::RsaPss {
        // A JWS is valid only with a salt as long as its digest.
        let usual = if method.is_jws { SaltLength::Digest } else { SaltLength::Longest };
        method.salt_length.get_or_insert(usual);
    }
    let items = Items::read(call, |item| item.required_bytes("input"))?;
    let batch = Batch::sign(
        method.scheme,
        &call.key_name(key.version),
        method.inputs(items.column(|it| it)?),
    );
    let recovers = method.scheme.offers(Operation::Recover);
    let batch = method.apply(batch).deterministic(call.body.is_set("deterministic")?);
    let batch = if recovers { batch.signature_format(SignatureFormat::Recoverable) } else { batch };

    let (prefix, alphabet) =
        (format!("vault:v{}:", key.version), if method.is_jws { &BASE64_URL } else { &BASE64 });
    let written = items.answer(call, batch, |members, value| {
        match value.unwrap_or_default() {
            [pair @ .., id] if recovers => {
                let signature = method.format.encode([pair].iter().collect(), &[0], pair.len() / 2);
                members.prefixed("signature", &prefix, (signature.as_bytes(), alphabet));
                members.plain("recovery_id", id);
            }
            signature => members.prefixed("signature", &prefix, (signature, alphabet)),
        }
        members.plain("key_version", key.version);
    });
    written.await
}

/// With the path's key; or if it names none, with the caller's.
pub(super) async fn verify(call: &Call<'_>) -> Result<Reply, Failure> {
    if call.body.word("hmac")?.or(call.body.word("cmac")?).is_some() {
        return Err(Failure::unsupported("Warpseal has no symmetric keys, and so no hmac"));
    }
    let (method, keys, items) = match call.path.name {
        "" => with_given_keys(call)?,
        _ => {
            let key = call.key(0, Operation::Verify).await?;
            let method = Method::read(call, key.public_key.key_type(), &key.options)?;
            let mut items = Items::read(call, |item| Signed::read(item, None))?;
            let keys = items.keys(call, Operation::Verify, |item| item.signature.version).await?;
            (method, keys, items)
        }
    };
    let inputs = method.inputs(items.column(|item| &item.input)?);
    let batch =
        Batch::verify(method.scheme, keys, inputs, items.column(|item| &item.signature.bytes)?);
    items
        .answer(call, method.apply(batch), |members, value| members.plain("valid", value.is_some()))
        .await
}

/// `type`, or else the first key that tells its own, sets the type of all.
fn with_given_keys<'a>(
    call: &Call<'a>,
) -> Result<(Method, Keys<KeyName>, Items<'a, Signed>), Failure> {
    call.caller.require(Right::Verify, None).map_err(|it| Failure::new(it.code, it.message))?;
    let mut key_type =
        call.body.word("type")?.map(|name| names::key_type(&name)).transpose()?.map(|it| it.0);
    let common = GivenKey::read(&call.body, "public_key")?;
    let items = Items::read(call, |item| {
        let key = GivenKey::read(item, "public_key")?;
        if let Some(found) =
            key.as_ref().or(common.as_ref()).ok_or("there is no public_key")?.key_type
        {
            let due = *key_type.get_or_insert(found);
            if due != found && !(due.is_rsa() && found.is_rsa()) {
                return Err(format!("public_key is {found}, and the request's type is {due}"));
            }
        }
        Signed::read(item, Some(key))
    })?;
    let key_type = key_type.ok_or("no public_key tells its type: give PEM, or name the type")?;
    let method = Method::read(call, key_type, &KeyOptions::default())?;
    let own = items
        .good()
        .map(|item| item.key.as_ref().or(common.as_ref()).map_or(&[][..], |key| &key.bytes));
    call.hold(2 * own.clone().map(<[u8]>::len).sum::<usize>())?;
    let keys = Keys::per_item(own.collect::<Column>());
    Ok((method, keys, items))
}

impl Signed {
    /// `key` is given where the caller supplies keys.
    fn read(item: &Object<'_>, key: Option<Option<GivenKey>>) -> Result<Self, String> {
        let signature = Versioned::read(item, "signature", key.is_none())?;
        Ok(Self { input: item.required_bytes("input")?, signature, key: key.flatten() })
    }
}

impl Method {
    fn read(call: &Call<'_>, key_type: KeyType, defaults: &KeyOptions) -> Result<Self, Failure> {
        let body = &call.body;
        let usual = if key_type.is_rsa() {
            Some(Scheme::RsaPss)
        } else {
            key_type.scheme_for(Operation::Sign)
        };
        let scheme = names::scheme(body, key_type)?.or(defaults.scheme).or(usual);
        let scheme = scheme.ok_or_else(|| format!("a {key_type} key has no signatures"))?;

        let named = call.path.others[0]
            .map(Into::into)
            .or(body.word("hash_algorithm")?)
            .or(body.word("algorithm")?);
        // Vault's default does not follow the curve.
        let usual = if key_type == KeyType::P384 { Hash::Sha256 } else { scheme.default_hash() };
        let hash =
            named.map(|name| names::hash(&name)).transpose()?.or(defaults.hash).unwrap_or(usual);
        let (hash, prehashed) = match scheme.default_hash() {
            Hash::None => (Hash::None, false),
            _ => (hash, body.is_set("prehashed")?),
        };
        let is_jws = match body.word("marshaling_algorithm")?.as_deref() {
            None | Some("asn1") => false,
            Some("jws") => true,
            Some(_) => return Err("marshaling_algorithm is neither asn1 nor jws".into()),
        };
        let salt_length =
            body.word("salt_length")?.map(|word| names::salt_length(&word)).transpose()?;
        Ok(Self {
            scheme,
            hash,
            prehashed,
            format: if scheme.has_der() && !is_jws {
                SignatureFormat::Der
            } else {
                SignatureFormat::Fixed
            },
            is_jws,
            salt_length: salt_length.flatten().filter(|_| scheme == Scheme::RsaPss),
            context: body.bytes("signature_context")?,
            low_s: body.is_set("low_s")?,
        })
    }

    fn inputs(&self, column: Column) -> Inputs {
        if self.prehashed {
            Inputs::digests(self.hash, column)
        } else {
            Inputs::messages(self.hash, column)
        }
    }

    fn apply(&self, batch: Batch<KeyName>) -> Batch<KeyName> {
        let batch = batch.signature_format(self.format).low_s(self.low_s);
        let batch = self.salt_length.into_iter().fold(batch, Batch::salt_length);
        let context = self.context.iter().filter(|it| !it.is_empty() || self.scheme.has_contexts());
        context.fold(batch, Batch::context)
    }
}
