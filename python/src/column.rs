//! Columns in Python's memory.
#![allow(unsafe_code)]

use std::ops::Range;

use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyBytes, PyFloat, PyInt, PyString};
use warpseal::{Bytes, Column};

use crate::errors::{Failure, Result};
use crate::results::Pieces;
use crate::secret::{wiped, wiped_column};

/// A column that another Python thread could write to. Its bytes are read only to be copied: if a
/// message changed between the two passes of Ed25519, the signature would reveal the key.
#[pyclass(frozen, from_py_object, name = "Column")]
#[derive(Clone)]
pub struct Lent(Column);

enum Part<'py> {
    Bytes(Bound<'py, PyBytes>),
    Buffer(Bytes),
    Text(PyBackedStr),
    Integer(String),
    Null,
}

impl Part<'_> {
    fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Bytes(bytes) => bytes.as_bytes(),
            Self::Buffer(bytes) => bytes,
            Self::Text(text) => text.as_bytes(),
            Self::Integer(text) => text.as_bytes(),
            Self::Null => &[],
        }
    }
}

fn is_null(item: &Bound<'_, PyAny>, na: &Bound<'_, PyAny>) -> bool {
    let is_nan = || item.cast::<PyFloat>().is_ok_and(|number| number.value().is_nan());
    item.is_none() || item.is(na) || (!item.is_exact_instance_of::<PyBytes>() && is_nan())
}

/// An integer's hex. A float counts if it is whole, and small enough to be exact.
fn integer(item: &Bound<'_, PyAny>) -> PyResult<Option<String>> {
    if let Ok(float) = item.cast::<PyFloat>() {
        let value = float.value();
        let is_exact = value.fract() == 0.0 && (0.0..2_f64.powi(53)).contains(&value);
        // Any other is then a malformed item.
        return Ok(Some(if is_exact { format!("{:#x}", value as u64) } else { "?".into() }));
    }
    if item.is_instance_of::<PyBytes>()
        || !(item.is_instance_of::<PyInt>() || item.hasattr("__index__")?)
    {
        return Ok(None);
    }
    match item.extract::<u64>() {
        Ok(small) => Ok(Some(format!("{small:#x}"))),
        Err(_) => item.call_method1("__format__", ("#x",))?.extract().map(Some),
    }
}

/// A 1 for each item that is None, NaN or `na`.
#[pyfunction]
pub fn nulls_among(items: &Bound<'_, PyAny>, na: &Bound<'_, PyAny>) -> PyResult<Vec<u8>> {
    items.try_iter()?.map(|item| Ok(is_null(&item?, na).into())).collect()
}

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

    /// The items are all bytes, or all strings, which it takes as UTF-8. Also tells whether they
    /// are strings, and gives a 1 for each that is null. `na` is pandas' null. If it
    /// `takes_integers`, those count as strings of hex with `0x`.
    #[staticmethod]
    fn of<'py>(
        name: &str,
        items: &Bound<'py, PyAny>,
        na: &Bound<'py, PyAny>,
        takes_integers: bool,
    ) -> Result<(Self, bool, Vec<u8>)> {
        let mut are_strings = None;
        let part = |(index, item): (usize, PyResult<Bound<'py, PyAny>>)| {
            let item = item?;
            if is_null(&item, na) {
                return Ok(Part::Null);
            }
            let is_string = item.is_instance_of::<PyString>();
            if takes_integers
                && !is_string
                && are_strings != Some(false)
                && let Some(text) = integer(&item)?
            {
                are_strings = Some(true);
                return Ok(Part::Integer(text));
            }
            if *are_strings.get_or_insert(is_string) {
                if is_string {
                    return Ok(Part::Text(item.extract()?));
                }
                let why = format!("{name}[{index}] is {}, among strings", item.get_type().name()?);
                return Err(PyTypeError::new_err(why).into());
            }
            let item = match item.cast_into::<PyBytes>() {
                Ok(bytes) => return Ok(Part::Bytes(bytes)),
                Err(other) => other.into_inner(),
            };
            if let Ok(buffer) = PyBuffer::get(&item) {
                return exported(buffer).map(Part::Buffer);
            }
            let hint = if is_string { "; encode it" } else { "" };
            let why = format!("{name}[{index}] is {}, not bytes{hint}", item.get_type().name()?);
            Err(PyTypeError::new_err(why).into())
        };
        let parts = items.try_iter()?.enumerate().map(part).collect::<Result<Vec<_>>>()?;
        let nulls = parts.iter().map(|part| matches!(part, Part::Null).into()).collect();
        let parts: Vec<_> = parts.iter().map(Part::as_bytes).collect();
        Ok((Self(wiped_column(&parts)?), are_strings == Some(true), nulls))
    }

    /// A copy of the items whose flag is 0.
    fn without(&self, py: Python<'_>, left_out: PyBuffer<u8>) -> Result<Self> {
        let left_out = left_out.to_vec(py)?;
        py.detach(|| self.kept(&left_out))
    }

    /// Its items as values that have not failed.
    fn to_results(&self) -> Result<Pieces> {
        Ok(Pieces::from(&self.copy_secret()?))
    }

    fn to_list<'py>(&self, py: Python<'py>) -> Vec<Bound<'py, PyBytes>> {
        self.0.iter().map(|item| PyBytes::new(py, item)).collect()
    }

    fn __len__(&self) -> usize {
        self.len()
    }
}

impl From<Column> for Lent {
    fn from(column: Column) -> Self {
        Self(column)
    }
}

impl From<Lent> for Column {
    fn from(lent: Lent) -> Self {
        lent.0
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

    /// The bytes of all items together.
    pub fn size(&self) -> usize {
        self.0.as_bytes().len()
    }

    /// Its first item alone, if it has any.
    pub fn first(&self) -> Self {
        Self(self.0.slice(0..self.len().min(1)))
    }

    /// Only for choosing between ways that are both safe, since the items may change afterwards.
    pub fn all(&self, is_so: impl FnMut(&[u8]) -> bool) -> bool {
        self.0.iter().all(is_so)
    }

    /// A copy of the first bytes of each item, and one of the rest.
    pub fn split_items(&self, len: usize) -> (Self, Self) {
        let parts = self.0.iter().map(|item| item.split_at(len.min(item.len())));
        (Self(parts.clone().map(|it| it.0).collect()), Self(parts.map(|it| it.1).collect()))
    }

    pub fn kept(&self, left_out: &[u8]) -> Result<Self> {
        let kept = self.0.iter().zip(left_out).filter(|(_, flag)| **flag == 0);
        wiped_column(&kept.map(|(item, _)| item).collect::<Vec<_>>()).map(Self)
    }

    pub fn copy(&self) -> Result<Column> {
        self.copy_part(0..self.len(), &Bytes::copy_from_slice)
    }

    /// As `copy`, and wiped after use.
    pub fn copy_secret(&self) -> Result<Column> {
        self.copy_part(0..self.len(), &|bytes| wiped(bytes.to_vec()))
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
