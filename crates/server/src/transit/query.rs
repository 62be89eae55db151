//! The parameters after a path. No value that counts has a letter that must be escaped.

use hyper::Uri;
use parking_lot::Mutex;

use super::ignored::Ignored;
use super::json;

/// It notes which parameters were asked for, so that the others can be reported.
pub(super) struct Query<'a> {
    text: &'a str,
    read: Mutex<Vec<&'static str>>,
}

impl<'a> Query<'a> {
    pub fn of(uri: &'a Uri) -> Self {
        Self { text: uri.query().unwrap_or_default(), read: Mutex::default() }
    }

    /// An empty one is absent.
    pub fn word(&self, name: &'static str) -> Result<Option<&'a str>, String> {
        self.read.lock().push(name);
        let mut values = self.pairs().filter(|pair| pair.0 == name).map(|pair| pair.1);
        let first = values.next();
        match values.all(|other| Some(other) == first) {
            true => Ok(first.filter(|value| !value.is_empty())),
            false => Err(json::given_twice(name)),
        }
    }

    pub fn unread(&self) -> Ignored {
        self.pairs().map(|pair| pair.0).filter(|name| !self.read.lock().contains(name)).collect()
    }

    pub fn warning(&self) -> Option<String> {
        self.unread().warning("query parameters")
    }

    fn pairs(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let pairs = self.text.split('&').filter(|pair| !pair.is_empty());
        pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")))
    }
}
