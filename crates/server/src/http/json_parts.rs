//! Finds the parts of JSON without judging it. Nearly all of a batch is inside strings, which this
//! skips at the speed of `memchr`. Having `serde_json` read a batch again for its list, and again for
//! each item, took a fifth of the request's time.

use serde_json::value::RawValue;

/// A value that `serde_json` has accepted, without white space around it.
#[derive(Clone, Copy)]
pub(crate) struct Valid<'a>(&'a str);

impl<'a> From<&'a RawValue> for Valid<'a> {
    fn from(raw: &'a RawValue) -> Self {
        Self(raw.get())
    }
}

impl<'a> Valid<'a> {
    pub fn get(self) -> &'a str {
        self.0
    }

    /// If it begins with `bracket`: an array's elements, or an object's names and values in turn.
    pub(super) fn parts(self, bracket: char) -> Option<impl Iterator<Item = Self>> {
        let inner = self.0.strip_prefix(bracket)?;
        let ends = marks(inner.as_bytes())
            .filter(|(_, byte, depth)| *depth == 0 && matches!(byte, b',' | b':' | b']' | b'}'));
        let mut start = 0;
        let parts = ends.map(move |(end, ..)| &inner[std::mem::replace(&mut start, end + 1)..end]);
        Some(parts.map(str::trim_ascii).filter(|part| !part.is_empty()).map(Self))
    }
}

/// Whether the brackets match is for the parser to say.
pub(super) fn is_deeper_than(most: usize, body: &[u8]) -> bool {
    marks(body).any(|(.., depth)| depth > most)
}

/// Each byte outside strings, with its place and the number of brackets that are open before it.
fn marks(text: &[u8]) -> impl Iterator<Item = (usize, u8, usize)> {
    let (mut rest, mut depth) = (text, 0_usize);
    std::iter::from_fn(move || {
        let (&byte, after) = rest.split_first()?;
        let mark = (text.len() - rest.len(), byte, depth);
        rest = if byte == b'"' { after_string(after) } else { after };
        match byte {
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        Some(mark)
    })
}

/// What follows the quote that ends a string.
fn after_string(mut rest: &[u8]) -> &[u8] {
    loop {
        match memchr::memchr2(b'"', b'\\', rest).map(|at| &rest[at..]) {
            Some([b'"', after @ ..]) => return after,
            Some([_, _, after @ ..]) => rest = after,
            _ => return &[],
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn text(random: &mut fastrand::Rng) -> String {
        let letters = ['"', '\\', ',', ':', '[', ']', '{', '}', ' ', '\n', 'a', 'é'];
        (0..random.usize(..5)).map(|_| letters[random.usize(..letters.len())]).collect()
    }

    fn value(random: &mut fastrand::Rng, depth: usize) -> Value {
        let len = 0..random.usize(..4);
        match random.u8(..if depth == 0 { 2 } else { 6 }) {
            0 => text(random).into(),
            1 => [json!(null), json!(true), json!(-1.5)][random.usize(..3)].clone(),
            2 | 3 => len.map(|_| value(random, depth - 1)).collect(),
            _ => Value::Object(len.map(|_| (text(random), value(random, depth - 1))).collect()),
        }
    }

    fn rebuilt(valid: Valid) -> Value {
        match (valid.parts('['), valid.parts('{')) {
            (Some(elements), _) => elements.map(rebuilt).collect(),
            (_, Some(parts)) => {
                let parts = Vec::from_iter(parts.map(rebuilt));
                let member = |it: &[Value]| (it[0].as_str().unwrap().to_owned(), it[1].clone());
                Value::Object(parts.chunks(2).map(member).collect())
            }
            _ => valid.get().parse().unwrap(),
        }
    }

    #[test]
    fn the_parts_are_those_that_the_parser_finds() {
        let random = &mut fastrand::Rng::with_seed(1);
        for due in (0..2000).map(|_| value(random, 4)) {
            for text in [format!("{due}"), format!("{due:#}").replace('\n', "\r\n\t ")] {
                let raw: &RawValue = serde_json::from_str(&text).unwrap();
                assert_eq!(rebuilt(raw.into()), due, "{text}");
            }
        }
    }
}
