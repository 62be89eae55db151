//! The query string of a request.

use std::borrow::Cow;

use hyper::Uri;
use parking_lot::Mutex;

use super::ignored::Ignored;
use super::json;

/// It notes which parameters were asked for, so that the others can be reported.
pub(super) struct Query<'a> {
    pairs: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    read: Mutex<Vec<&'static str>>,
}

impl<'a> Query<'a> {
    pub fn of(uri: &'a Uri) -> Self {
        let pairs = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).collect();
        Self { pairs, read: Mutex::default() }
    }

    /// An empty one is absent.
    pub fn word(&self, name: &'static str) -> Result<Option<&str>, String> {
        self.read.lock().push(name);
        let mut values = self.pairs.iter().filter(|pair| pair.0 == name).map(|pair| &*pair.1);
        let first = values.next();
        match values.all(|other| Some(other) == first) {
            true => Ok(first.filter(|value| !value.is_empty())),
            false => Err(json::given_twice(name)),
        }
    }

    pub fn unread(&self) -> Ignored {
        let names = self.pairs.iter().map(|pair| &*pair.0);
        names.filter(|name| !self.read.lock().contains(name)).collect()
    }

    pub fn warning(&self) -> Option<String> {
        self.unread().warning("query parameters")
    }
}
