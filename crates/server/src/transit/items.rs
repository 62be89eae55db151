//! The items of a request: those of `batch_input`, or else the body itself. Each fails alone.

use std::borrow::Cow;
use std::fmt::Write as _;

use base64::Engine as _;
use base64::engine::GeneralPurpose;
use hyper::StatusCode;
use serde_json::value::RawValue;
use warpseal::{Batch, Bytes, Column, Operation, Results, Status};
use warpseal_wire::KeyName;
use zeroize::Zeroizing;

use super::call::{Call, ITEM_BYTES};
use super::failure::Failure;
use super::ignored::Ignored;
use super::json::{BASE64, Object};
use super::reply::Reply;

/// The items of `batch_input` before they are parsed, if there is one.
pub(super) struct RawItems<'a>(Option<Vec<&'a RawValue>>);

pub(super) struct Items<'a, T> {
    all: Vec<Item<'a, T>>,
    is_batch: bool,
}

struct Item<'a, T> {
    reference: Option<Cow<'a, str>>,
    fields: Result<T, String>,
}

/// The results of all items, as JSON.
pub(super) struct Answered {
    json: String,
    pub done: usize,
    pub failed: usize,
}

/// The members of one result.
pub(super) struct Members<'a>(&'a mut String);

impl<'a> RawItems<'a> {
    pub fn of(call: &Call<'a>) -> Result<Self, Failure> {
        let list = call.body.list("batch_input", call.context.settings.limits.items as usize)?;
        match list.as_ref().map(Vec::len) {
            Some(0) => return Err("batch_input is empty".into()),
            Some(len) => call.hold(len * ITEM_BYTES)?,
            None => {}
        }
        Ok(Self(list))
    }

    /// The first thing that `find` finds in an item of `batch_input`.
    pub fn first<T>(&self, find: impl Fn(&Object<'a>) -> Option<T>) -> Option<T> {
        self.0.iter().flatten().find_map(|raw| find(&Object::parse(raw.get()).ok()?))
    }

    /// A single item that cannot be read fails the request. Members that `read` does not ask for
    /// are named in a warning.
    pub fn read<T>(
        self,
        call: &Call<'a>,
        read: impl Fn(&Object<'a>) -> Result<T, String>,
    ) -> Result<Items<'a, T>, Failure> {
        let Some(list) = self.0 else {
            let item = Item { reference: None, fields: Ok(read(&call.body)?) };
            return Ok(Items { all: vec![item], is_batch: false });
        };
        let mut ignored = Ignored::default();
        let items = list.into_iter().map(|raw| {
            let object = Object::parse(raw.get()).map_err(|why| format!("the item {why}"));
            match object.and_then(|object| Ok((object.word("reference")?, object))) {
                Ok((reference, object)) => {
                    let note = |_: &T| object.unread().for_each(|name| ignored.add(name));
                    Item { reference, fields: read(&object).inspect(note) }
                }
                Err(why) => Item { reference: None, fields: Err(why) },
            }
        });
        let all = items.collect();
        ignored.warning("members of items").into_iter().for_each(|warning| call.warn(warning));
        Ok(Items { all, is_batch: true })
    }
}

impl<'a, T> Items<'a, T> {
    pub fn read(
        call: &Call<'a>,
        read: impl Fn(&Object<'a>) -> Result<T, String>,
    ) -> Result<Self, Failure> {
        RawItems::of(call)?.read(call, read)
    }

    /// Those that have not failed.
    pub fn good(&self) -> impl Iterator<Item = &T> + Clone {
        self.all.iter().filter_map(|item| item.fields.as_ref().ok())
    }

    /// Each item, or why it has failed.
    pub fn all_mut(&mut self) -> impl Iterator<Item = &mut Result<T, String>> {
        self.all.iter_mut().map(|item| &mut item.fields)
    }

    /// A field of each good item, wiped after use.
    pub fn column(&self, field: impl Fn(&T) -> &[u8]) -> Result<Column, Failure> {
        let lengths = self.good().map(|item| field(item).len());
        let mut bytes = Zeroizing::new(Vec::with_capacity(lengths.clone().sum()));
        self.good().for_each(|item| bytes.extend_from_slice(field(item)));
        Ok(Column::variable(lengths, Bytes::from_owner(bytes))?)
    }

    /// Runs the batch of the good items. For each, `write` either writes the result, or writes
    /// nothing and says why the item fails.
    pub async fn answer(
        &self,
        call: &Call<'_>,
        batch: Batch<KeyName>,
        mut write: impl FnMut(&mut Members<'_>, &T, Result<&[u8], Status>) -> Result<(), String>,
    ) -> Result<Answered, Failure> {
        let verifies = batch.parts().0.operation == Operation::Verify;
        let results = if batch.is_empty() { None } else { Some(call.run(batch).await?) };
        let values_len = results.as_ref().map_or(0, |results| results.values().as_bytes().len());
        let mut out = String::with_capacity(64 * (3 + self.all.len()) + 3 * values_len / 2);
        out += if self.is_batch { r#"{"data":{"batch_results":["# } else { r#"{"data":"# };
        let (mut results, mut failed) = (results.iter().flat_map(Results::iter), 0);
        for item in &self.all {
            out.push('{');
            let members = &mut Members(&mut out);
            let written = item.fields.as_ref().map_err(String::clone).and_then(|fields| {
                write(members, fields, results.next().unwrap_or(Err(Status::Failed)))
            });
            failed += usize::from(written.is_err());
            match written {
                Ok(()) => {}
                Err(why) if !self.is_batch => return Err(why.into()),
                Err(why) if verifies => members.text("error", &why).plain("valid", "false"),
                Err(why) => _ = members.text("error", &why),
            }
            if self.is_batch {
                members.text("reference", item.reference.as_deref().unwrap_or_default());
            }
            out.pop();
            out += "},";
        }
        out.pop();
        let json = out + if self.is_batch { "]}}" } else { "}" };
        Ok(Answered { json, done: self.all.len() - failed, failed })
    }
}

impl Answered {
    pub fn reply(self, status: StatusCode) -> Reply {
        Reply::Data(status, self.json)
    }
}

/// Each ends with a comma.
impl Members<'_> {
    /// A number or a boolean.
    pub fn plain(&mut self, name: &str, value: &str) {
        self.0.extend(["\"", name, "\":", value, ","]);
    }

    pub fn bytes(&mut self, name: &str, bytes: &[u8]) {
        self.0.extend(["\"", name, "\":\""]);
        self.finish_bytes(bytes, &BASE64);
    }

    /// The bytes behind `vault:vN:`, and then `key_version`.
    pub fn versioned(
        &mut self,
        name: &str,
        version: &str,
        (bytes, alphabet): (&[u8], &GeneralPurpose),
    ) {
        self.0.extend(["\"", name, "\":\"vault:v", version, ":"]);
        self.finish_bytes(bytes, alphabet);
        self.plain("key_version", version);
    }

    pub fn number(&mut self, name: &str, number: u8) {
        let _ = write!(self.0, r#""{name}":{number},"#);
    }

    fn finish_bytes(&mut self, bytes: &[u8], alphabet: &GeneralPurpose) {
        alphabet.encode_string(bytes, self.0);
        self.0.push_str("\",");
    }

    fn text(&mut self, name: &str, text: &str) -> &mut Self {
        match text {
            "" => self.plain(name, "\"\""),
            _ => _ = write!(self.0, r#""{name}":{},"#, serde_json::Value::from(text)),
        }
        self
    }
}
