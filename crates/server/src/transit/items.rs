//! The items of a request: those of `batch_input`, or else the body itself. Each fails alone.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::Write as _;

use base64::Engine as _;
use base64::engine::GeneralPurpose;
use warpseal::{Batch, Bytes, Column, KeyType, Keys, Operation, PublicKey, Results, Status};
use warpseal_wire::{Code, KeyInfo, KeyName};
use zeroize::Zeroizing;

use super::call::{Call, ITEM_BYTES};
use super::failure::Failure;
use super::json::{self, BASE64, Object, Reply};

/// Each version that is refused may have cost a look at the store.
const MOST_REFUSED_VERSIONS: usize = 16;

pub(super) struct Items<'a, T> {
    all: Vec<Item<'a, T>>,
    is_batch: bool,
}

struct Item<'a, T> {
    reference: Option<Cow<'a, str>>,
    fields: Result<T, String>,
}

/// Bytes that came as `vault:vN:` and Base64.
pub(super) struct Versioned {
    pub version: u32,
    pub bytes: Vec<u8>,
}

/// The members of one result.
pub(super) struct Members<'a>(&'a mut String);

impl<'a, T> Items<'a, T> {
    /// A single item that cannot be read fails the request.
    pub fn read(
        call: &Call<'a>,
        mut read: impl FnMut(&Object<'a>) -> Result<T, String>,
    ) -> Result<Self, Failure> {
        let most = call.context.settings.limits.items as usize;
        let Some(list) = call.body.list("batch_input", most)? else {
            let item = Item { reference: None, fields: Ok(read(&call.body)?) };
            return Ok(Self { all: vec![item], is_batch: false });
        };
        if list.is_empty() {
            return Err("batch_input is empty".into());
        }
        call.hold(list.len() * ITEM_BYTES)?;
        let items = list.into_iter().map(|raw| {
            let object = Object::parse(raw.get()).map_err(|why| format!("the item {why}"));
            match object.and_then(|object| Ok((object.word("reference")?, object))) {
                Ok((reference, object)) => Item { reference, fields: read(&object) },
                Err(why) => Item { reference: None, fields: Err(why) },
            }
        });
        Ok(Self { all: items.collect(), is_batch: true })
    }

    /// Those that have not failed.
    pub fn good(&self) -> impl Iterator<Item = &T> + Clone {
        self.all.iter().filter_map(|item| item.fields.as_ref().ok())
    }

    /// A field of each of those, wiped after use.
    pub fn column(&self, field: impl Fn(&T) -> &[u8]) -> Result<Column, Failure> {
        let lengths = self.good().map(|item| field(item).len());
        let mut bytes = Zeroizing::new(Vec::with_capacity(lengths.clone().sum()));
        self.good().for_each(|item| bytes.extend_from_slice(field(item)));
        Ok(Column::variable(lengths, Bytes::from_owner(bytes))?)
    }

    /// Finds the version of the path's key that each item names. Those whose version is refused fail.
    pub async fn keys(
        &mut self,
        call: &Call<'_>,
        operation: Operation,
        version_of: impl Fn(&T) -> u32,
    ) -> Result<Keys<KeyName>, Failure> {
        let (mut places, mut names, mut indices) = (HashMap::new(), Vec::new(), Vec::new());
        for item in &mut self.all {
            let Ok(version) = item.fields.as_ref().map(&version_of) else { continue };
            let has_patience = places.len() - names.len() < MOST_REFUSED_VERSIONS;
            if has_patience && !places.contains_key(&version) {
                let place = match call.key(version, operation).await {
                    Ok(KeyInfo { version, .. }) => {
                        names.push(call.key_name(version));
                        Ok(names.len() as u32 - 1)
                    }
                    Err(it) if matches!(it.refusal.code, Code::UnknownKey | Code::Forbidden) => {
                        Err(it.refusal.message)
                    }
                    Err(failure) => return Err(failure),
                };
                places.insert(version, place);
            }
            match places.get(&version) {
                Some(Ok(place)) => indices.push(*place),
                Some(Err(why)) => item.fields = Err(why.clone()),
                None => {
                    item.fields =
                        Err("earlier items name too many versions that are refused".into())
                }
            }
        }
        Ok(Keys::indexed(names, indices))
    }

    /// Runs the batch of the good items, and has `write` give the result of each that is done. For
    /// a verification that includes the wrong signatures, which have no value.
    pub async fn answer(
        &self,
        call: &Call<'_>,
        batch: Batch<KeyName>,
        write: impl Fn(&mut Members<'_>, Option<&[u8]>),
    ) -> Result<Reply, Failure> {
        let verifies = batch.parts().0.operation == Operation::Verify;
        let results = if batch.is_empty() { None } else { Some(call.run(batch).await?) };
        let values_len = results.as_ref().map_or(0, |results| results.values().as_bytes().len());
        let mut out = String::with_capacity(64 * (1 + self.all.len()) + 3 * values_len / 2);
        out += if self.is_batch { r#"{"data":{"batch_results":["# } else { r#"{"data":"# };
        let mut results = results.iter().flat_map(Results::iter);
        for item in &self.all {
            let outcome =
                match item.fields.as_ref().map(|_| results.next().unwrap_or(Err(Status::Failed))) {
                    Ok(Ok(value)) => Ok(Some(value)),
                    Ok(Err(Status::InvalidSignature)) => Ok(None),
                    Ok(Err(status)) => Err(status.to_string()),
                    Err(why) => Err(why.clone()),
                };
            out.push('{');
            let members = &mut Members(&mut out);
            match outcome {
                Ok(value) => write(members, value),
                Err(why) if !self.is_batch => return Err(why.into()),
                Err(why) if verifies => members.text("error", &why).plain("valid", false),
                Err(why) => _ = members.text("error", &why),
            }
            if self.is_batch {
                members.text("reference", item.reference.as_deref().unwrap_or_default());
            }
            out.pop();
            out += "},";
        }
        out.pop();
        Ok(Reply::Json(out + if self.is_batch { "]}}" } else { "}" }))
    }
}

impl Versioned {
    /// Without `needs_version`, bare Base64 will do.
    pub fn read(object: &Object<'_>, name: &str, needs_version: bool) -> Result<Self, String> {
        let text = object.word(name)?.ok_or_else(|| format!("there is no {name}"))?;
        let prefixed = text.strip_prefix("vault:v").and_then(|rest| rest.split_once(':'));
        let (version, rest) =
            match prefixed.and_then(|(version, rest)| Some((version.parse().ok()?, rest))) {
                Some((version @ 1.., rest)) => (version, rest),
                _ if needs_version => return Err(format!("{name} does not begin with vault:vN:")),
                _ => (0, &*text),
            };
        Ok(Self { version, bytes: json::decode(name, rest)? })
    }
}

/// Each ends with a comma.
impl Members<'_> {
    /// A number or a boolean.
    pub fn plain(&mut self, name: &str, value: impl std::fmt::Display) {
        let _ = write!(self.0, r#""{name}":{value},"#);
    }

    pub fn bytes(&mut self, name: &str, bytes: &[u8]) {
        self.prefixed(name, "", (bytes, &BASE64));
    }

    pub fn prefixed(
        &mut self,
        name: &str,
        prefix: &str,
        (bytes, alphabet): (&[u8], &GeneralPurpose),
    ) {
        self.0.extend(["\"", name, "\":\"", prefix]);
        alphabet.encode_string(bytes, self.0);
        self.0.push_str("\",");
    }

    fn text(&mut self, name: &str, text: &str) -> &mut Self {
        match text {
            "" => self.0.extend(["\"", name, "\":\"\","]),
            _ => self.plain(name, serde_json::Value::from(text)),
        }
        self
    }
}

/// A caller's public key, given as SubjectPublicKeyInfo in PEM or Base64, or raw. Whether it is valid
/// is for the engine to say, once the work has been metered.
pub(super) struct GivenKey {
    /// Unless it came raw.
    pub key_type: Option<KeyType>,
    pub bytes: Vec<u8>,
}

impl GivenKey {
    pub fn read(object: &Object<'_>, name: &str) -> Result<Option<Self>, String> {
        let Some(text) = object.word(name)? else { return Ok(None) };
        let pem = text.trim().strip_prefix("-----BEGIN PUBLIC KEY-----");
        let body = pem.and_then(|rest| rest.strip_suffix("-----END PUBLIC KEY-----"));
        if body.is_none() && text.contains("-----") {
            return Err(format!("{name} is PEM, but not one PUBLIC KEY"));
        }
        let bytes = json::decode(name, body.unwrap_or(&text))?;
        Ok(Some(
            match PublicKey::split_der(&bytes)
                .transpose()
                .map_err(|why| format!("{name}: {why}"))?
            {
                Some((key_type, raw)) => Self { key_type: Some(key_type), bytes: raw.into() },
                None => Self { key_type: None, bytes },
            },
        ))
    }
}
