//! Lists in pages. A marker holds the name of the last entry, so any node can go on from it.

use base64::Engine as _;
use serde_json::Value;
use warpseal_wire::admin::{Page, Paging};

use super::call::Call;
use super::failure::Failure;
use super::reply::Reply;
use crate::http::json::BASE64_URL;

/// The model allows this `Limit` in every list. One with shorter pages gives fewer.
const MOST: u32 = 1000;

/// One of the lists.
pub(super) struct List {
    /// The member that holds its entries. Markers begin with it too, so they fit no other list.
    pub member: &'static str,
    pub usual: u32,
    pub longest: u32,
}

impl List {
    pub fn read(&self, call: Call<'_>, is_name: fn(&str) -> bool) -> Result<Paging, Failure> {
        let limit = call.number("Limit", 1..=MOST)?.unwrap_or(self.usual).min(self.longest);
        let after = call.body.string("Marker")?.map(|marker| {
            let text = BASE64_URL.decode(&*marker).ok().and_then(|it| String::from_utf8(it).ok());
            let name = text.as_deref().and_then(|text| text.strip_prefix(self.member));
            let why = "Marker is not a NextMarker of this list";
            name.filter(|name| is_name(name))
                .map(String::from)
                .ok_or_else(|| Failure::invalid("InvalidMarkerException", why))
        });
        Ok(Paging::new(after.transpose()?, Some(limit)))
    }

    pub fn reply(
        &self,
        call: Call<'_>,
        entries: Vec<Value>,
        next: Option<String>,
    ) -> Result<Reply, Failure> {
        let mut reply = Reply::new().value(self.member, entries).value("Truncated", next.is_some());
        if let Some(name) = next {
            reply = reply.word("NextMarker", &BASE64_URL.encode([self.member, &name].concat()));
        }
        call.hold(crate::http::body::cost(reply.len())).map(|()| reply)
    }

    /// A page of entries that are all at hand, each with its name, in order.
    pub fn reply_from(
        &self,
        call: Call<'_>,
        paging: &Paging,
        mut all: Vec<(String, Value)>,
    ) -> Result<Reply, Failure> {
        all.retain(|(name, _)| paging.after.as_ref().is_none_or(|after| name > after));
        let limit = paging.limit.unwrap_or(self.usual) as usize;
        let Page { items, next, .. } = Page::cut(all, limit, |(name, _)| name);
        self.reply(call, items.into_iter().map(|(_, entry)| entry).collect(), next)
    }
}
