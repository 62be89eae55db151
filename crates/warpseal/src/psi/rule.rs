//! When two items count as the same.
//!
//! A request names its rule, so what a rule does is part of the format and never changes.

use std::borrow::Cow;

use bytes::Bytes;
use unicode_normalization::UnicodeNormalization;
use warpseal_core::{Column, Error};
use zeroize::{Zeroize, Zeroizing};

const QUOTES: [(char, char); 4] = [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')];

/// How both parties compare items. The requester chooses it, and the request tells the responder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rule {
    /// Byte for byte.
    Exact,
    /// As UTF-8 text: without the quotes and spaces around it, in Unicode's NFC, and in lower case
    /// if it is an e-mail address. An item of which nothing is left is skipped.
    ///
    /// Unlike the rest of the protocol, this takes a time that depends on the items' characters.
    Text,
}

impl Rule {
    /// Refuses items that it cannot compare, and gives the index of the first that is blank.
    pub(super) fn check(self, items: &Column) -> Result<Option<usize>, Error> {
        if self == Self::Exact {
            return Ok(None);
        }
        let mut first_blank = None;
        for (index, item) in items.iter().enumerate() {
            let text = str::from_utf8(item).map_err(|_| {
                Error::InvalidBatch(format!(
                    "item {} of the set is not UTF-8, and the request compares text",
                    index + 1
                ))
            })?;
            first_blank = first_blank.or(unwrapped(text).0.is_empty().then_some(index));
        }
        Ok(first_blank)
    }

    /// What is hashed for each of the items, which have passed `check`.
    pub(super) fn apply(self, items: Column) -> Result<Column, Error> {
        if self == Self::Exact {
            return Ok(items);
        }
        let texts = items.iter().map(|item| str::from_utf8(item).expect("it was checked"));
        let texts: Vec<_> = texts.map(normalized_vartime).collect();
        let parts: Vec<_> = texts.iter().map(|text| text.0.as_bytes()).collect();
        // They are secret, and `concat` allocates only once.
        let bytes = Bytes::from_owner(Zeroizing::new(parts.concat()));
        Column::variable(parts.iter().map(|part| part.len()), bytes)
    }
}

/// An item, or a changed copy of it that is wiped when it is dropped.
struct Text<'a>(Cow<'a, str>);

impl Drop for Text<'_> {
    fn drop(&mut self) {
        if let Cow::Owned(copy) = &mut self.0 {
            copy.zeroize();
        }
    }
}

impl Text<'_> {
    fn composed(self) -> Self {
        if self.0.is_ascii() { self } else { Self(self.0.nfc().collect()) }
    }
}

fn normalized_vartime(item: &str) -> Text<'_> {
    let (inner, was_in_double_quotes) = unwrapped(item);
    let text = match was_in_double_quotes && inner.contains('"') {
        true => Text(inner.replace("\"\"", "\"").into()),
        false => Text(inner.into()),
    };
    let text = text.composed();
    let may_have_capitals = text.0.bytes().any(|byte| byte.is_ascii_uppercase() || byte > 127);
    match may_have_capitals && is_email_address(&text.0) {
        // Some small letters compose with a mark where their capitals do not.
        true => Text(text.0.to_lowercase().into()).composed(),
        false => text,
    }
}

/// Strips surrounding spaces and pairs of quotes. Also returns whether it stripped double quotes,
/// which CSV uses.
fn unwrapped(mut text: &str) -> (&str, bool) {
    // Joined files leave byte-order marks, and web pages zero-width spaces.
    let is_space = |it: char| it.is_whitespace() || matches!(it, '\u{feff}' | '\u{200b}');
    let mut was_in_double_quotes = false;
    loop {
        text = text.trim_matches(is_space);
        let inside = |&(open, close): &(char, char)| text.strip_prefix(open)?.strip_suffix(close);
        let Some(inner) = QUOTES.iter().find_map(inside) else {
            return (text, was_in_double_quotes);
        };
        was_in_double_quotes |= text.starts_with('"');
        text = inner;
    }
}

/// RFC 6532's usual form, `local@domain`. The domain must have a dot, and a letter after the last,
/// which leaves out `P@ssword` and `Package@1.2`.
fn is_email_address(text: &str) -> bool {
    let is_word = |word: &str, signs: &str| {
        let fits = |it: char| match it.is_ascii() {
            true => it.is_ascii_alphanumeric() || signs.contains(it),
            false => !it.is_whitespace(),
        };
        !word.is_empty() && word.chars().all(fits)
    };
    let Some((local, domain)) = text.split_once('@') else { return false };
    is_word(local, ".!#$%&'*+-/=?^_`{|}~")
        && domain.split('.').all(|label| is_word(label, "-_"))
        && domain.rsplit_once('.').is_some_and(|(_, top)| top.starts_with(char::is_alphabetic))
}
