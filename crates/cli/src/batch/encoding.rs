//! Bytes as text.

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use clap::ValueEnum;
use hex_simd::{AsOut, AsciiCase};
use memchr::memchr2;

use super::buffer::Buffer;

#[derive(Clone, Copy, ValueEnum)]
pub enum Encoding {
    Hex,
    Base64,
}

impl Encoding {
    /// Appends to `bytes`. An error goes after the field's name, and never quotes the text.
    pub fn decode(self, text: &str, bytes: &mut Buffer) -> Result<(), &'static str> {
        let len = match self {
            Self::Hex => decode_hex(text, bytes),
            Self::Base64 => decode_base64(text, bytes),
        };
        len.map(|len| bytes.advance(len)).map_err(|why| match is_scientific(text) {
            true => "is a number that a spreadsheet has rounded; import the column as text",
            false => why,
        })
    }

    pub fn encode(self, bytes: &[u8], out: &mut Vec<u8>) {
        match self {
            Self::Hex => hex_simd::encode_append(bytes, out, AsciiCase::Lower),
            Self::Base64 => {
                let start = out.len();
                out.resize(start + bytes.len().div_ceil(3) * 4, 0);
                STANDARD.encode_slice(bytes, &mut out[start..]).expect("that is its length");
            }
        }
    }
}

fn decode_hex(text: &str, bytes: &mut Buffer) -> Result<usize, &'static str> {
    let digits = text.strip_prefix("0x").or(text.strip_prefix("0X")).unwrap_or(text).as_bytes();
    match hex_simd::decode(digits, bytes.spare(digits.len() / 2).as_out()) {
        Ok(decoded) => Ok(decoded.len()),
        Err(_) if digits.iter().all(u8::is_ascii_hexdigit) => {
            Err("has an odd number of hex digits")
        }
        Err(_) => Err("is not hex"),
    }
}

fn decode_base64(text: &str, bytes: &mut Buffer) -> Result<usize, &'static str> {
    let digits = text.trim_end_matches('=').as_bytes();
    let alphabet = memchr2(b'-', b'_', digits).map_or(&STANDARD_NO_PAD, |_| &URL_SAFE_NO_PAD);
    let target = bytes.spare(base64::decoded_len_estimate(digits.len()));
    alphabet.decode_slice(digits, target).map_err(|_| "is not base64")
}

/// As in `1.2E+63`, or `1,2E+63`.
fn is_scientific(text: &str) -> bool {
    text.to_ascii_uppercase().contains("E+") && text.replace(',', ".").parse::<f64>().is_ok()
}
