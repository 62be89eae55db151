//! Columns of keys, in the forms in which other programs write them.

use pyo3::prelude::*;
use warpseal::Scheme;
use warpseal_core::{Encoding, ItemKeys};
use warpseal_cpu::{LIBRARY_STACK, leaving_no_trace};

use crate::column::Lent;
use crate::convert::{Converted, Nulls, convert};
use crate::encoding::decode_into;
use crate::errors::Result;

/// Reads the private or the public keys of a scheme.
#[pyclass(frozen)]
#[derive(Clone, Copy)]
pub struct KeyForms {
    scheme: Scheme,
    is_private: bool,
}

#[pymethods]
impl KeyForms {
    #[new]
    fn new(scheme: &str, is_private: bool) -> Result<Self> {
        Ok(Self { scheme: scheme.parse()?, is_private })
    }

    /// Whether some strings are PEM, and no others have any text.
    #[staticmethod]
    fn are_pem(py: Python<'_>, strings: Lent) -> bool {
        let is_pem = |text: &[u8]| text.windows(11).any(|it| it == b"-----BEGIN ");
        py.detach(|| strings.size() > 0 && strings.all(|text| text.is_empty() || is_pem(text)))
    }

    /// PEM stays as it is, whatever the encoding.
    fn decode(
        &self,
        py: Python<'_>,
        strings: Lent,
        nulls: Nulls,
        encoding: &str,
    ) -> Result<Converted> {
        let (forms, encoding): (_, Encoding) = (*self, encoding.parse()?);
        convert(py, [("keys", strings)], nulls, move || {
            let keys = forms.reader();
            move |[text], sink| {
                decode_into(sink, text, |text, bytes| keys.decode(encoding, text, bytes))
            }
        })
    }

    /// None if they are all raw already.
    fn make_raw(&self, py: Python<'_>, keys: Lent, nulls: Nulls) -> Result<Option<Converted>> {
        let (forms, reader) = (*self, self.reader());
        // On a curve, no other form is as long as a raw key. So plain columns cost nothing here.
        let is_uniform = keys.width().is_some() && self.scheme.curve().is_some();
        let judged = if is_uniform { keys.first() } else { keys.clone() };
        if py.detach(|| judged.all(|key| reader.is_raw(key))) {
            return Ok(None);
        }
        let converted = convert(py, [("keys", keys)], nulls, move || {
            let mut reader = forms.reader();
            move |[key], sink| {
                let has_secret_work = forms.is_private && !reader.is_raw(key);
                let mut read = || reader.read(key).map(|raw| sink.push(raw)).map_err(Into::into);
                if has_secret_work { leaving_no_trace::<LIBRARY_STACK, _>(read) } else { read() }
            }
        });
        converted.map(Some)
    }

    /// An item fails unless the claimed public key is the other one. Both are raw.
    fn compare(&self, py: Python<'_>, claimed: Lent, keys: Lent) -> Result<Converted> {
        let scheme = self.scheme;
        convert(py, [("claims", claimed), ("keys", keys)], None, move || {
            move |[claimed, key], _| match !key.is_empty() && scheme.is_same_key(claimed, key) {
                true => Ok(()),
                false => Err("is another key".into()),
            }
        })
    }
}

impl KeyForms {
    fn reader(self) -> ItemKeys {
        ItemKeys::new(self.scheme, self.is_private)
    }
}
