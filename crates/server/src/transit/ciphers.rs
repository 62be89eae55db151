//! Encrypting, decrypting, rewrapping, and making data keys.

use hyper::StatusCode;
use warpseal::{Batch, CiphertextFormat, Derivation, KeyType, Operation, Scheme, Status};
use warpseal_core::fill_random;
use warpseal_wire::admin::{Act, NewKey, Right};
use warpseal_wire::{Code, KeyName};
use zeroize::Zeroizing;

use super::answers::Answered;
use super::call::Call;
use super::failure::Failure;
use super::ignored::Ignored;
use super::items::{Items, RawItems};
use super::json::{BASE64, Object};
use super::names;
use super::reply::Reply;
use super::versions::{Requested, Versioned, Versions};
use crate::service::KeyFacts;

/// The path's key, and what is done with it.
#[derive(Clone)]
struct Cipher {
    key: KeyFacts,
    scheme: Scheme,
    operation: Operation,
    /// The layout that the request names.
    format: Option<CiphertextFormat>,
}

/// A plaintext or a ciphertext, with what it is bound to.
struct Text {
    bytes: Zeroizing<Vec<u8>>,
    version: u32,
    context: Vec<u8>,
    associated_data: Vec<u8>,
}

pub(super) async fn encrypt(call: &Call<'_>) -> Result<Reply, Failure> {
    let (requested, raw) = (Requested::read(&call.body)?, RawItems::of(call)?);
    let partial = partial_failure_status(call)?;
    let cipher = match Cipher::find(call, requested.or_latest(), Operation::Encrypt).await {
        Err(it) if it.refusal.code == Code::UnknownKey && call.may(Right::Create) => {
            if requested.or_latest() > 0 {
                return Err(it);
            }
            let new = missing_key(call, &raw, requested);
            let new = new.map_err(|why| format!("{}, and none was created: {why}", it.refusal))?;
            Box::pin(create(call, new)).await?;
            Cipher::find(call, 0, Operation::Encrypt).await?
        }
        found => found?,
    };
    cipher.check_body(call, &raw)?;
    let items = raw.read(call, |item| cipher.plaintext(item, requested))?;
    Ok(reply(cipher.seal(call, items, false).await?, partial))
}

pub(super) async fn decrypt(call: &Call<'_>) -> Result<Reply, Failure> {
    let (requested, raw) = (Requested::read(&call.body)?, RawItems::of(call)?);
    let cipher = Cipher::find(call, requested.or_latest(), Operation::Decrypt).await?;
    let partial = partial_failure_status(call)?;
    cipher.check_body(call, &raw)?;
    let mut items = raw.read(call, |item| cipher.ciphertext(item, requested))?;
    let (batch, _) = cipher.batch(call, &mut items, |text| text).await?;
    let answered = items.answer(call, batch, |members, _, value| {
        members.bytes("plaintext", value.map_err(|status| status.to_string())?);
        Ok(())
    });
    Ok(reply(answered.await?, partial))
}

/// Here `key_version` names the version to encrypt with.
pub(super) async fn rewrap(call: &Call<'_>) -> Result<Reply, Failure> {
    let (requested, raw) = (Requested::read(&call.body)?, RawItems::of(call)?);
    let to = Cipher::find(call, requested.or_latest(), Operation::Encrypt).await?;
    let from = Cipher { operation: Operation::Decrypt, ..to.clone() };
    let is_convergent = to.key.derivation == Derivation::Convergent;
    to.check_body(call, &raw)?;
    let mut items = raw.read(call, |item| {
        let Versioned { version, bytes } = Versioned::prefixed(item, "ciphertext")?;
        let (text, new) = (
            from.text(item, version, || from.in_usual_layout(bytes))?,
            requested.of(item)?.unwrap_or(to.key.version),
        );
        if is_convergent && !text.associated_data.is_empty() && new <= version {
            let why = "without its associated_data the ciphertext would repeat a nonce in this \
                       version of a convergent key; rotate the key first";
            return Err(why.into());
        }
        to.check_no_nonce(item)?;
        Ok((text, new))
    })?;
    if is_convergent && items.good().any(|(text, _)| !text.associated_data.is_empty()) {
        let why = "a convergent key does not encrypt with associated_data: decrypt the new \
                   ciphertexts without it";
        call.warn(why.into());
    }
    let (batch, _) = from.batch(call, &mut items, |(text, _)| text).await?;
    let opened = call.run_any(batch).await?;
    let mut plaintexts = opened.iter().flat_map(|results| results.iter());
    let items = items.and_then(|(text, version)| {
        let plaintext = plaintexts.next().ok_or("the item failed")?;
        let bytes = plaintext.map_err(|status| status.to_string())?.to_vec().into();
        let associated_data = if is_convergent { Vec::new() } else { text.associated_data };
        Ok(Text { bytes, version, associated_data, context: text.context })
    });
    Ok(to.seal(call, items, false).await?.reply(StatusCode::OK))
}

/// It needs only the right to encrypt, with which a caller could do the same itself.
pub(super) async fn data_key(call: &Call<'_>) -> Result<Reply, Failure> {
    let shows_plaintext = match call.path.others[0] {
        Some("plaintext") => true,
        Some("wrapped") => false,
        _ => return Err("a data key is plaintext or wrapped".into()),
    };
    let (requested, raw) = (Requested::read(&call.body)?, RawItems::of(call)?);
    let cipher = Cipher::find(call, requested.or_latest(), Operation::Encrypt).await?;
    let common = call.body.number("bits")?;
    cipher.check_body(call, &raw)?;
    let mut items = raw.read(call, |item| {
        let version = requested.of(item)?.unwrap_or(cipher.key.version);
        cipher.text(item, version, || match (item.number("bits")?, common) {
            (Some(own), Some(common)) if own != common => {
                Err("the item's bits are not the request's".into())
            }
            (own, common) => match own.or(common).unwrap_or(256) {
                bits @ (128 | 256 | 512) => Ok(vec![0; bits as usize / 8]),
                _ => Err("bits is not 128, 256 or 512".into()),
            },
        })
    })?;
    items.all_mut().flatten().try_for_each(|text| fill_random(&mut text.bytes))?;
    Ok(reply(cipher.seal(call, items, shows_plaintext).await?, StatusCode::BAD_REQUEST))
}

/// As in Vault, encrypting makes a key that does not exist: a derived one if there is a context.
/// A key's settings never change, so none is made for a request of which any part would fail, or
/// that may have misspelt a setting.
fn missing_key<'a>(
    call: &Call<'a>,
    raw: &RawItems<'a>,
    requested: Requested,
) -> Result<NewKey, String> {
    let key_type = names::key_type_in(&call.body)?.map_or(KeyType::Aes256Gcm96, |it| it.0);
    let scheme = key_type.scheme_for(Operation::Encrypt).filter(|it| it.is_symmetric());
    let scheme = scheme
        .ok_or_else(|| format!("encrypt does not create a {key_type} key; create it first"))?;
    let has_context = |item: &Object<'_>| item.word("context").is_ok_and(|it| it.is_some());
    let is_derived = has_context(&call.body) || raw.first(|it| Some(has_context(it))) == Some(true);
    let derivation = names::derivation(is_derived, call.body.is_set("convergent_encryption")?)?;
    let ((public_key, options, secret_len), purpose) =
        (Default::default(), crate::Purpose::Decrypt);
    let key =
        KeyFacts { version: 1, key_type, public_key, derivation, options, purpose, secret_len };
    let cipher = Cipher::new(call, key, (scheme, Operation::Encrypt))?;

    // Clients send members that they have no use for as empty.
    let all_known = |object: &Object<'_>| {
        let unknown: Ignored = object.unread().filter(|it| object.word(it) != Ok(None)).collect();
        if unknown.is_empty() { Ok(()) } else { Err(format!("unknown members {unknown}")) }
    };
    cipher.check_body(call, raw)?;
    raw.check_each(call, |item| match cipher.plaintext(item, requested)?.version {
        1 => all_known(item),
        other => Err(format!("a new key has no version {other}")),
    })?;
    // Some send this beside `batch_input`.
    call.body.word("plaintext")?;
    all_known(&call.body)?;
    let mut new = NewKey::generate(call.path.name, key_type);
    new.derivation = derivation;
    Ok(new)
}

/// Another request may be making the same key.
async fn create(call: &Call<'_>, new: NewKey) -> Result<(), Failure> {
    match call.act(Some(Right::Create), Act::CreateKey(new)).await {
        Err(failure) if failure.refusal.code != Code::Conflict => return Err(failure),
        Err(_) => {}
        Ok(_) => call.warn("there was no such key, so it was created".into()),
    }
    Ok(())
}

impl Cipher {
    async fn find(call: &Call<'_>, version: u32, operation: Operation) -> Result<Self, Failure> {
        let key = call.key(version, operation).await?;
        let scheme = key.key_type.scheme_for(operation);
        let scheme = scheme.ok_or_else(|| format!("a {} key cannot {operation}", key.key_type))?;
        Ok(Self::new(call, key, (scheme, operation))?)
    }

    fn new(
        call: &Call<'_>,
        key: KeyFacts,
        (scheme, operation): (Scheme, Operation),
    ) -> Result<Self, String> {
        let format = match call.body.word("ciphertext_format")? {
            None => None,
            Some(_) if !scheme.row().has_ciphertext_formats => {
                return Err(format!("{scheme} has no ciphertext_format"));
            }
            Some(name) => Some(name.parse().map_err(|_| {
                let known = Vec::from_iter(CiphertextFormat::ALL.iter().map(|it| it.name()));
                format!("ciphertext_format is not one of {}", known.join(", "))
            })?),
        };
        Ok(Self { key, scheme, operation, format })
    }

    /// Refuses members of the request that promise what its items would not get.
    fn check_body(&self, call: &Call<'_>, raw: &RawItems<'_>) -> Result<(), String> {
        let (body, derivation) = (&call.body, self.key.derivation);
        if body.flag("convergent_encryption")? == Some(true) && derivation != Derivation::Convergent
        {
            return Err("the key is not convergent, and that is set when a key is created".into());
        }
        if !raw.is_batch() {
            return Ok(());
        }
        // Vault ignores it there. Applying it would make ciphertexts that differ from Vault's.
        if body.word("associated_data")?.is_some() {
            return Err("with batch_input, associated_data goes in each item".into());
        }
        // Beside items that have their own, a derived key's context is only warned of.
        if derivation == Derivation::None {
            self.text(body, 0, || Ok(Vec::new()))?;
        }
        Ok(())
    }

    fn check_no_nonce(&self, item: &Object<'_>) -> Result<(), String> {
        let makes_one = self.scheme.is_symmetric() && self.operation == Operation::Encrypt;
        match makes_one && item.word("nonce")?.is_some() {
            true => Err("a nonce is never taken from the caller; leave it out".into()),
            false => Ok(()),
        }
    }

    fn plaintext(&self, item: &Object<'_>, requested: Requested) -> Result<Text, String> {
        let version = requested.of(item)?.unwrap_or(self.key.version);
        self.text(item, version, || item.required_bytes("plaintext"))
    }

    fn ciphertext(&self, item: &Object<'_>, requested: Requested) -> Result<Text, String> {
        let Versioned { version, bytes } = requested.versioned(item, "ciphertext")?;
        self.text(item, version, || self.in_usual_layout(bytes))
    }

    fn in_usual_layout(&self, ciphertext: Vec<u8>) -> Result<Vec<u8>, String> {
        let Some(curve) = self.scheme.curve() else { return Ok(ciphertext) };
        let parts = CiphertextFormat::detect(self.format, curve, &ciphertext);
        let parts = parts.ok_or_else(|| Status::InvalidCiphertext.to_string())?;
        Ok([parts.point(), parts.hash, parts.masked].concat())
    }

    fn text(
        &self,
        item: &Object<'_>,
        version: u32,
        bytes: impl FnOnce() -> Result<Vec<u8>, String>,
    ) -> Result<Text, String> {
        let Self { key, scheme, operation, .. } = self;
        let context = item.bytes("context")?.unwrap_or_default();
        let associated_data = item.bytes("associated_data")?.unwrap_or_default();
        if !scheme.is_symmetric() && !associated_data.is_empty() {
            return Err(format!("associated_data is for symmetric keys, not {}", key.key_type));
        }
        let fits = key.derivation.check_item(*operation, &context, &associated_data);
        fits.map_err(|status| status.to_string())?;
        if scheme.is_symmetric() {
            scheme.check_context(context.len()).map_err(|why| why.to_string())?;
        }
        self.check_no_nonce(item)?;
        match item.word("padding_scheme")?.as_deref() {
            None => {}
            Some("oaep") if scheme.row().has_masks => {}
            Some(_) if scheme.row().has_masks => {
                let why = "padding_scheme is oaep alone: decrypting pkcs1v15 would expose the key";
                return Err(why.into());
            }
            Some(_) => return Err(format!("{scheme} has no padding_scheme")),
        }
        Ok(Text { bytes: bytes()?.into(), version, context, associated_data })
    }

    /// The batch of the good items. Those whose version is refused fail first.
    async fn batch<T>(
        self,
        call: &Call<'_>,
        items: &mut Items<'_, T>,
        text: impl Fn(&T) -> &Text,
    ) -> Result<(Batch<KeyName>, Versions), Failure> {
        let Self { key, scheme, operation, format } = self;
        let versions = Versions::find(call, (operation, key), items, |it| text(it).version).await?;
        let keys = versions.keys(call, items.good().map(|item| text(item).version));
        let make = if operation == Operation::Encrypt { Batch::encrypt } else { Batch::decrypt };
        let mut batch = make(scheme, keys, items.column(|item| &text(item).bytes)?);
        if let (Operation::Encrypt, Some(format)) = (operation, format) {
            batch = batch.ciphertext_format(format);
        }
        if items.good().any(|item| !text(item).context.is_empty()) {
            batch = batch.contexts(items.column(|item| &text(item).context)?);
        }
        if items.good().any(|item| !text(item).associated_data.is_empty()) {
            batch = batch.associated_data_each(items.column(|it| &text(it).associated_data)?);
        }
        Ok((batch, versions))
    }

    async fn seal(
        self,
        call: &Call<'_>,
        mut items: Items<'_, Text>,
        shows_plaintext: bool,
    ) -> Result<Answered, Failure> {
        let (batch, versions) = self.batch(call, &mut items, |text| text).await?;
        let answered = items.answer(call, batch, |members, item, value| {
            let ciphertext = (value.map_err(|status| status.to_string())?, &BASE64);
            members.versioned("ciphertext", &versions.get(item.version).digits, ciphertext);
            if shows_plaintext {
                members.bytes("plaintext", &item.bytes);
            }
            Ok(())
        });
        answered.await
    }
}

/// The status of a batch in which some items fail and some do not. As in Vault, a code that cannot
/// be used gives a warning. Here that includes those whose reply has no body, and so no results.
fn partial_failure_status(call: &Call<'_>) -> Result<StatusCode, Failure> {
    const NAME: &str = "partial_failure_response_code";
    let Some(word) = call.body.word(NAME)? else { return Ok(StatusCode::BAD_REQUEST) };
    let code: i64 = word.parse().map_err(|_| format!("{NAME} is not a whole number"))?;
    let usable = u16::try_from(code).ok().filter(|code| (200..600).contains(code));
    let usable = usable.filter(|code| ![204, 205, 304].contains(code));
    Ok(usable.and_then(|code| StatusCode::from_u16(code).ok()).unwrap_or_else(|| {
        call.warn(format!("{NAME} was ignored: it is not a status from 200 to 599 with a body"));
        StatusCode::BAD_REQUEST
    }))
}

fn reply(answered: Answered, partial: StatusCode) -> Reply {
    let status = match (answered.done, answered.failed) {
        (_, 0) => StatusCode::OK,
        (0, _) => StatusCode::BAD_REQUEST,
        _ => partial,
    };
    answered.reply(status)
}
