//! Keeps a spreadsheet from running a cell, by an apostrophe before it.

/// The delimiters that a header is tried with, and that a spreadsheet may split at.
pub const DELIMITERS: &[u8] = b",;\t|";

const SIGNS: &[u8] = b"=+-@";

/// Some spreadsheets trim a cell first.
pub fn is_formula(value: &[u8]) -> bool {
    matches!(value.first(), Some(b'\t' | b'\r'))
        || value.trim_ascii_start().first().is_some_and(|first| SIGNS.contains(first))
}

/// Writes a text of our own as a cell. It may quote the input, and a spreadsheet that expects
/// another delimiter disregards the quotes, so no part of it may be a formula either.
pub fn write_text(text: &str, delimiter: u8, out: &mut Vec<u8>) {
    let splits = |byte: u8| byte == delimiter || DELIMITERS.contains(&byte) || byte < b' ';
    let needs_quotes = text.bytes().any(|byte| splits(byte) || byte == b'"');
    out.extend(needs_quotes.then_some(b'"'));
    let mut may_begin_cell = true;
    for byte in text.bytes() {
        match byte {
            b'"' => out.push(b'"'),
            _ if may_begin_cell && SIGNS.contains(&byte) => out.push(b'\''),
            _ => {}
        }
        out.push(byte);
        may_begin_cell = splits(byte) || may_begin_cell && b" \"".contains(&byte);
    }
    out.extend(needs_quotes.then_some(b'"'));
}
