//! Bytes that are written as strings. They are read and written as `warpseal batch` does.

use pyo3::prelude::*;
use warpseal_core::Encoding;
use zeroize::Zeroizing;

use crate::column::Lent;
use crate::convert::{Converted, Nulls, Sink, Why, convert};
use crate::errors::Result;

/// The hex of an integer may lack its first digit.
#[pyfunction]
pub fn decode(
    py: Python<'_>,
    strings: Lent,
    nulls: Nulls,
    encoding: &str,
    are_integers: bool,
) -> Result<Converted> {
    let encoding: Encoding = encoding.parse()?;
    let decode = if are_integers { Encoding::decode_integer } else { Encoding::decode };
    convert(py, [("items", strings)], nulls, move || {
        move |[text], sink| decode_into(sink, text, |text, bytes| decode(encoding, text, bytes))
    })
}

pub fn decode_into(
    sink: &mut Sink,
    text: &[u8],
    decode: impl FnOnce(&[u8], &mut [u8]) -> std::result::Result<usize, &'static str>,
) -> std::result::Result<(), Why> {
    let most = Encoding::decoded_capacity(text.len());
    Ok(sink.write(most, |bytes| decode(text.trim_ascii(), bytes))?)
}

#[pyfunction]
pub fn encode(py: Python<'_>, items: Lent, nulls: Nulls, encoding: &str) -> Result<Converted> {
    let encoding: Encoding = encoding.parse()?;
    convert(py, [("items", items)], nulls, move || {
        move |[bytes], sink| {
            encoding.check_len(bytes.len())?;
            // No encoding needs more, so the buffer leaves no copy behind by growing.
            let mut text = Zeroizing::new(Vec::with_capacity(2 * bytes.len() + 4));
            encoding.encode(bytes, &mut text);
            sink.push(&text);
            Ok(())
        }
    })
}
