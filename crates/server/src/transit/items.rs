//! The items of a request: those of `batch_input`, or else the body itself. Each fails alone.

use std::borrow::Cow;

use warpseal::{Bytes, Column};
use zeroize::Zeroizing;

use super::call::{Call, ITEM_BYTES};
use super::failure::Failure;
use super::ignored::Ignored;
use super::json::Object;
use crate::http::json_parts::Valid;

/// The items of `batch_input` before they are parsed, if there is one.
pub(super) struct RawItems<'a>(Option<Vec<Valid<'a>>>);

pub(super) struct Items<'a, T> {
    pub all: Vec<Item<'a, T>>,
    pub is_batch: bool,
}

pub(super) struct Item<'a, T> {
    pub reference: Option<Cow<'a, str>>,
    pub fields: Result<T, String>,
}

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

    pub fn is_batch(&self) -> bool {
        self.0.is_some()
    }

    /// The first thing that `find` finds in an item of `batch_input`.
    pub fn first<T>(&self, find: impl Fn(&Object<'a>) -> Option<T>) -> Option<T> {
        self.0.iter().flatten().find_map(|raw| find(&Object::of(*raw).ok()?))
    }

    /// Fails if `check` fails for any item.
    pub fn check_each(
        &self,
        call: &Call<'a>,
        check: impl Fn(&Object<'a>) -> Result<(), String>,
    ) -> Result<(), String> {
        let Some(list) = &self.0 else { return check(&call.body) };
        list.iter().enumerate().try_for_each(|(index, raw)| {
            let item = Object::of(*raw).map_err(|why| format!("the item {why}"));
            let checked = item.and_then(|item| item.word("reference").and_then(|_| check(&item)));
            checked.map_err(|why| format!("item {}: {why}", index + 1))
        })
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
            let object = Object::of(raw).map_err(|why| format!("the item {why}"));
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

    /// Makes something else of each good item, in order. That may fail it.
    pub fn and_then<U>(self, mut change: impl FnMut(T) -> Result<U, String>) -> Items<'a, U> {
        let all = self.all.into_iter();
        let all =
            all.map(|it| Item { reference: it.reference, fields: it.fields.and_then(&mut change) });
        Items { all: all.collect(), is_batch: self.is_batch }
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
}
