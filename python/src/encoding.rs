//! Bytes that are written as strings.

use std::str::FromStr;

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use hex_simd::AsOut;
use warpseal::Column;
use zeroize::Zeroizing;

use crate::errors::{Failure, Result};
use crate::secret::wiped;

/// They are read as `warpseal batch` reads them.
#[derive(Clone, Copy)]
pub enum Encoding {
    Hex,
    Base64,
}

impl FromStr for Encoding {
    type Err = Failure;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "hex" => Ok(Self::Hex),
            "base64" => Ok(Self::Base64),
            _ => Err(Failure::invalid("unknown encoding")),
        }
    }
}

impl Encoding {
    /// The bytes of each string, and a 1 for each that is malformed, which gives no bytes.
    pub fn decode(self, strings: &Column) -> Result<(Column, Vec<u8>)> {
        // Bytes are shorter than their text. They may be secret, so the buffer never grows.
        let mut bytes = Zeroizing::new(vec![0; strings.as_bytes().len() + 3]);
        let mut end = 0;
        let decode = |text: &[u8]| {
            let len = self.decode_one(text.trim_ascii(), &mut bytes[end..]);
            end += len.unwrap_or(0);
            (len.unwrap_or(0), u8::from(len.is_none()))
        };
        let (lengths, malformed): (Vec<_>, Vec<_>) = strings.iter().map(decode).unzip();
        let bytes = wiped(std::mem::take(&mut bytes)).slice(..end);
        Ok((Column::variable(lengths, bytes)?, malformed))
    }

    fn decode_one(self, text: &[u8], target: &mut [u8]) -> Option<usize> {
        match (self, text) {
            (Self::Hex, [b'0', b'x' | b'X', digits @ ..] | digits) => {
                hex_simd::decode(digits, target.as_out()).ok().map(|bytes| bytes.len())
            }
            (Self::Base64, [digits @ .., b'=', b'='] | [digits @ .., b'='] | digits) => {
                let is_for_urls = digits.iter().any(|digit| b"-_".contains(digit));
                let alphabet = if is_for_urls { &URL_SAFE_NO_PAD } else { &STANDARD_NO_PAD };
                alphabet.decode_slice(digits, target).ok()
            }
        }
    }
}
