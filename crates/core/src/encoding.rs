//! Bytes as text: in a cell of a file, or in a column of strings.
//!
//! An error is worded to follow the name of a field, and never quotes the text.

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use hex_simd::{AsOut, AsciiCase};
use memchr::memchr2;
use zeroize::Zeroizing;

use crate::names::named_enum;

/// The time to convert Base58 grows with the square of its length. This holds any key or signature.
const LONGEST_BASE58: usize = 8 << 10;
const TOO_LONG_FOR_BASE58: &str = "is over 8 KiB, which is too long for base58";

/// A digit holds less than six bits, so there are up to 1.37 for a byte.
const MOST_BASE58_DIGITS: usize = LONGEST_BASE58 * 137 / 100 + 1;

named_enum! {
    /// How bytes are written as text.
    #[derive(Default)]
    Encoding: u8, "encoding" {
        /// Read in any case, and with or without `0x`.
        #[default]
        Hex = 0, "hex";
        /// Read in the standard alphabet or that for URLs, padded or not.
        Base64 = 1, "base64";
        /// The alphabet of Bitcoin and Solana, with no checksum.
        Base58 = 2, "base58";
    }
}

impl Encoding {
    /// The room that [`decode`](Self::decode) needs for a text of this length.
    pub const fn decoded_capacity(text_len: usize) -> usize {
        text_len + 3
    }

    /// Writes the bytes to the start of `bytes`, and returns their number. The text may be broken
    /// into lines.
    #[inline]
    pub fn decode(self, text: &[u8], bytes: &mut [u8]) -> Result<usize, &'static str> {
        self.decode_line(text, bytes).or_else(|why| match memchr2(b'\r', b'\n', text) {
            Some(_) => self.decode_line(&join_lines(text), bytes),
            None if is_scientific(text) => {
                Err("is a number that a spreadsheet has rounded; import the column as text")
            }
            None => Err(why),
        })
    }

    /// As [`decode`](Self::decode), for a big-endian integer, whose hex may lack its first digit.
    pub fn decode_integer(self, text: &[u8], bytes: &mut [u8]) -> Result<usize, &'static str> {
        let digits = hex_digits(text);
        if self == Self::Hex
            && digits.len() % 2 == 1
            && hex_simd::decode(&[b'0', digits[0]], bytes[..1].as_out()).is_ok()
            && let Ok(rest) = hex_simd::decode(&digits[1..], bytes[1..].as_out())
        {
            return Ok(1 + rest.len());
        }
        self.decode(text, bytes)
    }

    /// Fails if this many bytes are too many to [encode](Self::encode) in reasonable time.
    #[inline]
    pub fn check_len(self, len: usize) -> Result<(), &'static str> {
        if self == Self::Base58 && len > LONGEST_BASE58 { Err(TOO_LONG_FOR_BASE58) } else { Ok(()) }
    }

    /// Appends the text to `out`: lower-case hex, or standard Base64 with padding.
    pub fn encode(self, bytes: &[u8], out: &mut Vec<u8>) {
        let start = out.len();
        match self {
            Self::Hex => hex_simd::encode_append(bytes, out, AsciiCase::Lower),
            Self::Base64 => {
                out.resize(start + bytes.len().div_ceil(3) * 4, 0);
                STANDARD.encode_slice(bytes, &mut out[start..]).expect("that is its length");
            }
            Self::Base58 => _ = bs58::encode(bytes).onto(out).expect("a vector takes any length"),
        }
    }

    #[inline]
    fn decode_line(self, text: &[u8], bytes: &mut [u8]) -> Result<usize, &'static str> {
        match self {
            Self::Hex => decode_hex(hex_digits(text), bytes),
            Self::Base64 => {
                let padding = text.iter().rev().take_while(|digit| **digit == b'=').count();
                let digits = &text[..text.len() - padding];
                let alphabet =
                    memchr2(b'-', b'_', digits).map_or(&STANDARD_NO_PAD, |_| &URL_SAFE_NO_PAD);
                alphabet.decode_slice(digits, bytes).map_err(|_| "is not base64")
            }
            Self::Base58 if text.len() > MOST_BASE58_DIGITS => Err(TOO_LONG_FOR_BASE58),
            Self::Base58 => {
                let len = bs58::decode(text).onto(bytes).map_err(|_| "is not base58")?;
                self.check_len(len).map(|()| len)
            }
        }
    }
}

fn hex_digits(text: &[u8]) -> &[u8] {
    let ([b'0', b'x' | b'X', digits @ ..] | digits) = text;
    digits
}

fn decode_hex(digits: &[u8], bytes: &mut [u8]) -> Result<usize, &'static str> {
    match hex_simd::decode(digits, bytes.as_out()) {
        Ok(decoded) => Ok(decoded.len()),
        Err(_) if digits.iter().all(u8::is_ascii_hexdigit) => {
            Err("has an odd number of hex digits")
        }
        Err(_) => Err("is not hex"),
    }
}

/// Spaces inside a line stay, and so are refused: one may be a `+` of Base64 that a URL has lost.
fn join_lines(text: &[u8]) -> Zeroizing<Vec<u8>> {
    let mut joined = Zeroizing::new(Vec::with_capacity(text.len()));
    let lines = text.split(|byte| matches!(byte, b'\r' | b'\n'));
    lines.for_each(|line| joined.extend_from_slice(line.trim_ascii()));
    joined
}

/// As in `1.2E+63`, or `1,2E+63`.
fn is_scientific(text: &[u8]) -> bool {
    let is_numeric = |byte: &u8| byte.is_ascii_digit() || b".,eE+-".contains(byte);
    text.iter().all(is_numeric) && {
        let text = String::from_utf8_lossy(text).to_ascii_uppercase();
        text.contains("E+") && text.replace(',', ".").parse::<f64>().is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(encoding: Encoding, text: &str) -> Result<Vec<u8>, &'static str> {
        let mut bytes = vec![0; Encoding::decoded_capacity(text.len())];
        encoding.decode(text.as_bytes(), &mut bytes).map(|len| bytes[..len].into())
    }

    #[test]
    fn lines_are_joined_but_a_space_inside_one_is_refused() {
        for text in ["aGVs\nbG8=\n", "aGV\r\n  sbG8=", "aGVsbG\r8"] {
            assert_eq!(decode(Encoding::Base64, text).unwrap(), b"hello");
        }
        assert_eq!(decode(Encoding::Hex, "0x686\n56c6c6f").unwrap(), b"hello");
        for text in ["aGVs bG8=", "aG Vs\nbG8=", "aGU=\naGU="] {
            assert_eq!(decode(Encoding::Base64, text), Err("is not base64"));
        }
    }

    #[test]
    fn base58_keeps_leading_zeros_and_has_one_limit_both_ways() {
        assert_eq!(decode(Encoding::Base58, "11233QC4").unwrap(), [0, 0, 0x28, 0x7f, 0xb4, 0xcd]);
        assert_eq!(decode(Encoding::Base58, "0OIl"), Err("is not base58"));
        for (byte, len) in [(0xff, 0), (0, 0), (0xff, 1), (0, 1)] {
            let (bytes, mut text) = (vec![byte; LONGEST_BASE58 + len], b"kept".to_vec());
            Encoding::Base58.encode(&bytes, &mut text);
            let text = str::from_utf8(&text).unwrap().strip_prefix("kept").unwrap();
            let due = Encoding::Base58.check_len(bytes.len()).map(|()| bytes);
            assert_eq!((decode(Encoding::Base58, text), due.is_ok()), (due, len == 0));
        }
    }

    #[test]
    fn only_an_integer_may_lack_its_first_digit() {
        let mut bytes = [0xee; 8];
        assert_eq!(Encoding::Hex.decode_integer(b"0xabc", &mut bytes), Ok(2));
        assert_eq!(bytes[..2], [0x0a, 0xbc]);
        for text in ["xbc", "abx", "a0xbc"] {
            assert!(Encoding::Hex.decode_integer(text.as_bytes(), &mut bytes).is_err());
        }
        assert_eq!(decode(Encoding::Hex, "0xabc"), Err("has an odd number of hex digits"));
    }
}
