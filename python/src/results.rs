//! Results, in the forms from which Python makes lists, NumPy arrays and Arrow arrays.

use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyString};
use warpseal::{Column, Results, Status, Tier, split_encapsulation};

use crate::errors::Result;
use crate::secret::{wiped, wiped_column};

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

    fn to_strings<'py>(&self, py: Python<'py>) -> Vec<Option<Bound<'py, PyString>>> {
        let string = |value| PyString::new(py, &String::from_utf8_lossy(value));
        self.0.iter().flat_map(Results::iter).map(|item| item.ok().map(string)).collect()
    }

    /// Puts back the items that were not computed. `skipped` has their statuses, and 0 for these.
    fn spread(&self, py: Python<'_>, skipped: PyBuffer<u8>) -> Result<Self> {
        let skipped = skipped.to_vec(py)?;
        py.detach(|| {
            let mut computed = self.items();
            let item = |status: &u8| if *status == 0 { computed.next() } else { None };
            self.with_gaps(&skipped, skipped.iter().map(item))
        })
    }

    /// Gives items another status, where that is not 0, and takes their values away.
    fn blanked(&self, py: Python<'_>, statuses: PyBuffer<u8>) -> Result<Self> {
        let statuses = statuses.to_vec(py)?;
        py.detach(|| {
            let kept = self.items().zip(&statuses).map(|(it, status)| (*status == 0).then_some(it));
            self.with_gaps(&statuses, kept)
        })
    }

    fn __len__(&self) -> usize {
        self.0.iter().map(Results::len).sum()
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

impl Pieces {
    /// The status and the value of each item.
    fn items(&self) -> impl Iterator<Item = (u8, &[u8])> {
        self.0.iter().flat_map(|it| it.status_codes().iter().copied().zip(it.values().iter()))
    }

    /// The items, where an absent one has its status from `gaps` and the value of one that failed.
    fn with_gaps<'a>(
        &self,
        gaps: &[u8],
        items: impl Iterator<Item = Option<(u8, &'a [u8])>>,
    ) -> Result<Self> {
        let zeros = vec![0; self.width().unwrap_or(0)];
        let filled = items.zip(gaps).map(|(item, gap)| item.unwrap_or((*gap, &zeros)));
        let (statuses, values): (Vec<_>, Vec<_>) = filled.unzip();
        Ok(Results::new(statuses.into(), wiped_column(&values)?, Tier::Cpu).into())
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
