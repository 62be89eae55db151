//! Rows of JSON Lines. Their values pass through exactly as they were written.

use std::borrow::Cow;
use std::fmt;

use memchr::memchr_iter;
use serde::Deserialize;
use serde::de::{Deserializer, Error as _, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::claims::{Claim, Claims};
use super::columns::Role;
use super::fields::{Field, same};
use super::record::MOST_CELLS;
use super::row::{Added, Row, Rows, Value};
use super::task::Task;

/// How many names a chunk remembers the role of.
const KNOWN_NAMES: usize = 64;

/// A JSON string, borrowed unless it has escapes.
#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

/// Reads the members of an object.
struct Members<'m, 'a>(&'m mut Vec<(Name<'a>, &'a RawValue)>);

pub fn read<T>(
    task: &Task,
    text: &[u8],
    newline: u8,
    rows: &mut Rows<T>,
    mut take: impl FnMut(&Row<'_>) -> Result<T, String>,
) {
    let mut members = Vec::new();
    let (mut known, mut next) = (Vec::<(Cow<'_, str>, Role)>::new(), 0);
    for end in memchr_iter(newline, text) {
        let start = std::mem::replace(&mut next, end + 1);
        let line = &text[start..end];
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii_end();
        if line.is_empty() {
            continue;
        }
        members.clear();
        rows.kept.push(b'{');
        let mut claims = Claims::default();
        let taken = parse(line, Members(&mut members)).and_then(|()| {
            let mut row = Row::default();
            for (Name(name), value) in &members {
                let found = known.iter().find(|(known, _)| known == name).map(|(_, role)| *role);
                let role = found.unwrap_or_else(|| task.role(name));
                if found.is_none() && known.len() < KNOWN_NAMES {
                    known.push((name.clone(), role));
                }
                if let Some(field) = role.field {
                    row.set(field, Value::Json(value.get()));
                }
                match role.claim {
                    // A null claim is dropped, and the computed result is written instead.
                    Some(_) if value.get() == "null" => continue,
                    Some(ordinal) => claims.0[ordinal] = Claim::Given,
                    None => {}
                }
                if role.passes {
                    match name {
                        // It had no escapes, and so needs none.
                        Cow::Borrowed(name) => [b"\"", name.as_bytes(), b"\":"]
                            .iter()
                            .for_each(|part| rows.kept.extend_from_slice(part)),
                        Cow::Owned(name) => write_name(&mut rows.kept, name),
                    }
                    rows.kept.extend_from_slice(value.get().as_bytes());
                    rows.kept.push(b',');
                }
            }
            task.check_mapped_claims(|name| members.iter().any(|(own, _)| same(&own.0, name)))?;
            take(&row)
        });
        rows.push(start, claims, taken);
    }
}

/// Ends a row whose start is in `out`. It has at least one member then.
pub fn finish<'a>(
    task: &Task,
    out: &mut Vec<u8>,
    added: impl Iterator<Item = (Field, Option<Added<'a>>)>,
) {
    for (field, value) in added.filter_map(|(field, value)| Some((field, value?))) {
        write_name(out, task.name_of(field));
        match value {
            Added::Text(text) => write_string(out, text),
            Added::Bytes(_) | Added::Address(_) => {
                out.push(b'"');
                value.write(task.encodings.of(field), out);
                out.push(b'"');
            }
            Added::Flag(_) | Added::Number(_) => value.write(task.encodings.of(field), out),
        }
        out.push(b',');
    }
    out.pop();
    out.extend_from_slice(b"}\n");
}

/// No message quotes the line, which may hold a key.
fn parse<'a>(line: &'a [u8], Members(members): Members<'_, 'a>) -> Result<(), String> {
    if !line.trim_ascii_start().starts_with(b"{") {
        return Err("not a JSON object; JSON Lines has one object a line".into());
    }
    let line = str::from_utf8(line).map_err(|_| "not UTF-8 text")?;
    let mut parser = serde_json::Deserializer::from_str(line);
    let parsed = parser.deserialize_map(Members(members)).and_then(|()| parser.end());
    parsed.map_err(|error| match error.is_eof() {
        true => "the JSON object does not end on this line".into(),
        false if members.len() > MOST_CELLS => format!("more than {MOST_CELLS} members"),
        false => format!("invalid JSON at column {}", error.column()),
    })
}

fn write_name(out: &mut Vec<u8>, name: &str) {
    write_string(out, name);
    out.push(b':');
}

fn write_string(out: &mut Vec<u8>, text: &str) {
    serde_json::to_writer(out, text).expect("a vector takes every write");
}

impl<'a> Visitor<'a> for Members<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
            if self.0.len() > MOST_CELLS {
                return Err(A::Error::custom("too many"));
            }
        }
        Ok(())
    }
}
