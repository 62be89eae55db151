//! Results, in the forms from which Python makes lists, NumPy arrays and Arrow arrays.

use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes};
use warpseal::{Column, Results, Status, Tier, split_encapsulation};

use crate::secret::wiped;

/// The results of a call, in the pieces in which they were computed.
#[pyclass(frozen, name = "Results")]
pub struct Pieces(pub Vec<Results>);

#[pymethods]
impl Pieces {
    fn statuses<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyByteArray>> {
        joined(py, self.0.iter().map(Results::status_codes).collect())
    }

    fn data<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyByteArray>> {
        joined(py, self.0.iter().map(|piece| piece.values().as_bytes()).collect())
    }

    fn width(&self) -> Option<usize> {
        let width = self.0.first()?.values().width();
        width.filter(|_| self.0.iter().all(|piece| piece.values().width() == width))
    }

    fn offsets<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        let ends = self.0.iter().flat_map(|piece| piece.values().iter()).scan(0, |end, value| {
            *end += value.len() as i64;
            Some(*end)
        });
        let offsets: Vec<_> = [0].into_iter().chain(ends).map(i64::to_ne_bytes).collect();
        PyBytes::new(py, offsets.as_flattened())
    }

    fn to_list<'py>(&self, py: Python<'py>) -> Vec<Option<Bound<'py, PyBytes>>> {
        let items = self.0.iter().flat_map(Results::iter);
        items.map(|item| item.ok().map(|value| PyBytes::new(py, value))).collect()
    }

    /// The ciphertexts and the secrets of encapsulations.
    fn split_encapsulations(&self) -> (Self, Self) {
        let part = |take: fn(&[u8]) -> &[u8]| {
            let of_piece = |piece: &Results| {
                let parts: Vec<_> = piece.values().iter().map(take).collect();
                let width = parts.first().map_or(0, |part| part.len());
                let values = Column::uniform(parts.len(), width, wiped(parts.concat()));
                Results::new(piece.status_codes().to_vec().into(), values, piece.tier())
            };
            Self(self.0.iter().map(of_piece).collect())
        };
        (part(|value| split_encapsulation(value).0), part(|value| split_encapsulation(value).1))
    }

    /// The same values, with the zeros of failed items counted as values too.
    fn all_done(&self) -> Self {
        Self(self.0.iter().flat_map(|piece| Self::from(piece.values()).0).collect())
    }
}

impl From<Results> for Pieces {
    fn from(results: Results) -> Self {
        Self(vec![results])
    }
}

/// Values of which none has failed.
impl From<&Column> for Pieces {
    fn from(values: &Column) -> Self {
        Results::new(vec![0; values.len()].into(), values.clone(), Tier::Cpu).into()
    }
}

#[pyfunction]
pub fn status_text(code: u8) -> String {
    Status::from_code(code).to_string()
}

fn joined<'py>(py: Python<'py>, parts: Vec<&[u8]>) -> PyResult<Bound<'py, PyByteArray>> {
    PyByteArray::new_with(py, parts.iter().map(|part| part.len()).sum(), |mut target| {
        py.detach(|| {
            for part in parts {
                target.split_off_mut(..part.len()).expect("it was counted").copy_from_slice(part);
            }
        });
        Ok(())
    })
}
