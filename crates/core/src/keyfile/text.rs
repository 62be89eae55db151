//! Text as editors, shells, pastes and JSON leave it, and the bytes that are printed in it.

use base64ct::{Base64Unpadded, Encoding};
use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};
use zeroize::Zeroizing;

use crate::key::Secret;

/// No key or signature is shorter than P-224's scalar without a leading zero. Binary data never
/// looks like this much hex or Base64 by chance.
const SHORTEST: usize = 27;

/// UTF-8 or UTF-16. Without a byte-order mark, the zero bytes of ASCII give UTF-16 away.
pub(super) fn decode(file: &[u8]) -> Zeroizing<String> {
    let encoding = match file {
        [0, 1..=127, ..] => UTF_16BE,
        [1..=127, 0, ..] => UTF_16LE,
        _ => UTF_8,
    };
    Zeroizing::new(encoding.decode(file).0.into_owned())
}

/// Undoes JSON's escapes, however many times they were applied.
pub(super) fn unescape(text: &str) -> Zeroizing<String> {
    let mut plain = Zeroizing::new(String::with_capacity(text.len()));
    let mut pieces = text.split('\\');
    plain.extend(pieces.next());
    for piece in pieces {
        let code = piece.strip_prefix('u').and_then(|rest| rest.get(..4));
        let letter = code.and_then(|code| char::from_u32(u32::from_str_radix(code, 16).ok()?));
        match letter {
            Some(letter) => plain.extend([letter.encode_utf8(&mut [0; 4]), &piece[5..]]),
            None if piece.starts_with(['n', 'r', 't']) => plain.extend(["\n", &piece[1..]]),
            None => plain.push_str(piece),
        }
    }
    plain
}

/// The bytes of a file that holds nothing but hex or Base64, perhaps in quotes and over many lines.
///
/// What has only hex digits is hex. By chance, Base64 of 27 bytes has only those once in 2^55.
pub fn decode_printed(file: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
    let text = unescape(&decode(file));
    let text = text.trim();
    let unquoted = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    let text = unquoted('"').or(unquoted('\'')).unwrap_or(text);
    // `openssl dgst -hex` puts the names of the hash and of the file first.
    let text = text.rsplit_once(")= ").map_or(text, |(_, digits)| digits);
    hex(text).or_else(|| base64(text)).filter(|bytes| bytes.len() >= SHORTEST)
}

/// Either case, perhaps behind `0x`, with colons or white space between the digits. Behind `0x` it
/// may be a number, which has no leading zero.
pub(super) fn hex(text: &str) -> Option<Secret> {
    let number = text.strip_prefix("0x").or(text.strip_prefix("0X"));
    let words = number.unwrap_or(text).split(|it: char| it == ':' || it.is_whitespace());
    let mut digits = Secret::new(Vec::with_capacity(text.len() + 1));
    digits.push(b'0');
    digits.extend(words.flat_map(str::bytes));
    let start = if number.is_some() { digits.len() % 2 } else { 1 };
    base16ct::mixed::decode_vec(&digits[start..]).ok().map(Secret::new)
}

/// Either alphabet, padded or not, with white space anywhere.
pub(super) fn base64(text: &str) -> Option<Secret> {
    let words =
        text.trim_end_matches(|it: char| it == '=' || it.is_whitespace()).split_whitespace();
    let mut letters = Secret::new(Vec::with_capacity(text.len()));
    letters.extend(words.flat_map(str::bytes).map(|letter| match letter {
        b'-' => b'+',
        b'_' => b'/',
        other => other,
    }));
    let mut bytes = Secret::new(vec![0; letters.len()]);
    let len = Base64Unpadded::decode(&*letters, &mut bytes).ok()?.len();
    bytes.truncate(len);
    Some(bytes)
}

/// A big-endian integer in `width` bytes. Some writers drop leading zeros, and some add one as a
/// sign. One that is too large stays too long.
pub(crate) fn to_width(integer: &[u8], width: usize) -> Secret {
    let integer = integer.strip_prefix(&[0]).filter(|_| integer.len() > width).unwrap_or(integer);
    let mut padded = Secret::new(Vec::with_capacity(width.max(integer.len())));
    padded.resize(width.saturating_sub(integer.len()), 0);
    padded.extend_from_slice(integer);
    padded
}
