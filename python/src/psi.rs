//! Private set intersection.

use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;
use warpseal::psi::{Party, Reveal, Secret};

use crate::arithmetic::Arithmetic;
use crate::column::Lent;
use crate::errors::Result;
use crate::results::Pieces;
use crate::waiting::{interruptibly, lock};

#[pyclass(frozen)]
pub struct PsiParty(Arithmetic);

#[pyclass(frozen, from_py_object)]
#[derive(Clone)]
pub struct PsiSecret(Arc<Mutex<Secret>>);

#[pymethods]
impl PsiParty {
    #[new]
    fn new(curve: Arithmetic) -> Self {
        Self(curve)
    }

    fn request(&self, py: Python<'_>, items: Lent) -> Result<(Vec<u8>, PsiSecret)> {
        let (request, secret) = self.step(py, move |party| Ok(party.request(&items.copy()?)?))?;
        Ok((request, PsiSecret(Arc::new(secret.into()))))
    }

    fn respond(
        &self,
        py: Python<'_>,
        items: Lent,
        request: PyBackedBytes,
        size_only: bool,
    ) -> Result<Vec<u8>> {
        let reveal = if size_only { Reveal::Size } else { Reveal::Items };
        self.step(py, move |party| Ok(party.respond(&items.copy()?, &request, reveal)?))
    }

    fn finish(
        &self,
        py: Python<'_>,
        secret: PsiSecret,
        response: PyBackedBytes,
    ) -> Result<(usize, Option<Pieces>, usize)> {
        let common =
            self.step(py, move |party| Ok(party.finish(&mut lock(&secret.0), &response)?))?;
        Ok((common.size(), common.items().map(Into::into), common.responder_size()))
    }
}

impl PsiParty {
    fn step<T: Send + 'static>(
        &self,
        py: Python<'_>,
        step: impl FnOnce(Party) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let curve = self.0.0.clone();
        interruptibly(py, move |abandoned| step(Party::on(curve.until(abandoned))))
    }
}

#[pymethods]
impl PsiSecret {
    #[new]
    fn new(py: Python<'_>, bytes: &[u8]) -> Result<Self> {
        Ok(Self(Arc::new(py.detach(|| Secret::from_bytes(bytes))?.into())))
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &py.detach(|| lock(&self.0).danger_to_bytes())?))
    }
}
