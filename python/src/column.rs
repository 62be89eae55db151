//! Columns in Python's memory.
#![allow(unsafe_code)]

use std::ops::Range;

use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};
use warpseal::{Bytes, Column};

use crate::errors::{Failure, Result};

/// A column that another Python thread could write to. Its bytes are read only to be copied: if a
/// message changed between the two passes of Ed25519, the signature would reveal the key.
#[pyclass(frozen, from_py_object, name = "Column")]
#[derive(Clone)]
pub struct Lent(Column);

struct Exported(PyBuffer<u8>);

impl AsRef<[u8]> for Exported {
    fn as_ref(&self) -> &[u8] {
        match self.0.len_bytes() {
            0 => &[],
            // SAFETY: the buffer is contiguous, and its exporter keeps it in place until it is
            // released. A caller who writes to it during a call changes only what the copy holds.
            len => unsafe { std::slice::from_raw_parts(self.0.buf_ptr().cast(), len) },
        }
    }
}

fn exported(buffer: PyBuffer<u8>) -> Result<Bytes> {
    match buffer.is_c_contiguous() {
        true => Ok(Bytes::from_owner(Exported(buffer))),
        false => Err(Failure::invalid("the buffer is not contiguous")),
    }
}

#[pymethods]
impl Lent {
    #[staticmethod]
    fn fixed(width: usize, bytes: PyBuffer<u8>) -> Result<Self> {
        Ok(Self(Column::fixed(width, exported(bytes)?)?))
    }

    #[staticmethod]
    fn variable(py: Python<'_>, lengths: PyBuffer<u64>, bytes: PyBuffer<u8>) -> Result<Self> {
        let lengths = lengths.to_vec(py)?.into_iter().map(|len| len as usize);
        Ok(Self(Column::variable(lengths, exported(bytes)?)?))
    }

    #[staticmethod]
    fn of(name: &str, items: &Bound<'_, PyAny>) -> Result<Self> {
        let (mut lengths, mut bytes) = (Vec::new(), Vec::new());
        for item in items.try_iter()? {
            let (item, before) = (item?, bytes.len());
            if let Ok(item) = item.cast::<PyBytes>() {
                bytes.extend_from_slice(item.as_bytes());
            } else if let Ok(buffer) = PyBuffer::<u8>::get(&item) {
                bytes.extend(buffer.to_vec(item.py())?);
            } else {
                let (index, found) = (lengths.len(), item.get_type().name()?);
                let hint = if item.is_instance_of::<PyString>() { "; encode it" } else { "" };
                let why = format!("{name}[{index}] is {found}, not bytes{hint}");
                return Err(PyTypeError::new_err(why).into());
            }
            lengths.push(bytes.len() - before);
        }
        Ok(Self(Column::variable(lengths, bytes)?))
    }

    fn __len__(&self) -> usize {
        self.len()
    }
}

impl Lent {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The length of one item.
    pub fn len_of(&self, index: usize) -> usize {
        self.0.get(index).map_or(0, <[u8]>::len)
    }

    /// The length of every item, if they are all equal.
    pub fn width(&self) -> Option<usize> {
        self.0.width()
    }

    pub fn copy(&self) -> Result<Column> {
        self.copy_part(0..self.len(), &Bytes::copy_from_slice)
    }

    /// As `copy`, and wiped after use.
    pub fn copy_secret(&self) -> Result<Column> {
        let wiped = |bytes: &[u8]| Bytes::from_owner(zeroize::Zeroizing::new(bytes.to_vec()));
        self.copy_part(0..self.len(), &wiped)
    }

    pub fn copy_part(&self, items: Range<usize>, copy: &dyn Fn(&[u8]) -> Bytes) -> Result<Column> {
        let part = self.0.slice(items);
        let bytes = copy(part.as_bytes());
        Ok(match part.width() {
            Some(width) => Column::uniform(part.len(), width, bytes),
            None => Column::variable(part.iter().map(<[u8]>::len), bytes)?,
        })
    }
}
