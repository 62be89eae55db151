//! The names of what a request brought and the server did not use.

use std::fmt;

const MOST_NAMES: usize = 64;
const LONGEST_NAME: usize = 64;

/// Distinct names, bounded in number and length.
#[derive(Default)]
pub(super) struct Ignored {
    names: Vec<String>,
    has_more: bool,
}

impl Ignored {
    pub fn add(&mut self, name: &str) {
        if self.has_more {
            return;
        }
        let end = name.char_indices().nth(LONGEST_NAME).map_or(name.len(), |(end, _)| end);
        if self.names.iter().any(|known| *known == name[..end]) {
            return;
        }
        match self.names.len() < MOST_NAMES {
            true => self.names.push(name[..end].into()),
            false => self.has_more = true,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// `what` is a plural, such as "headers".
    pub fn warning(&self, what: &str) -> Option<String> {
        (!self.is_empty()).then(|| format!("these {what} were ignored: {self}"))
    }
}

impl<'a> FromIterator<&'a str> for Ignored {
    fn from_iter<I: IntoIterator<Item = &'a str>>(names: I) -> Self {
        let mut ignored = Self::default();
        names.into_iter().for_each(|name| ignored.add(name));
        ignored
    }
}

/// Control characters are escaped, since clients print warnings and the log records refusals.
impl fmt::Display for Ignored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = Vec::from_iter(self.names.iter().map(|name| name.escape_debug().to_string()));
        write!(f, "[{}]{}", names.join(", "), if self.has_more { " and more" } else { "" })
    }
}
