//! Private set intersection.

use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;
use warpseal::psi::{Intersection, Party, Reveal, Rule, Secret};

use crate::arithmetic::Arithmetic;
use crate::column::Lent;
use crate::errors::Result;
use crate::results::Pieces;
use crate::waiting::{interruptibly, lock};

#[pyclass(frozen)]
pub struct PsiParty(Arithmetic);

#[pyclass(frozen, from_py_object)]
#[derive(Clone)]
pub struct PsiSecret(Arc<Mutex<Kept>>);

/// The common items, and where each stood in the requester's set.
type Common = (Pieces, Vec<u32>);

struct Kept {
    secret: Secret,
    /// It waits here for the next call if Ctrl-C ends the one that used the secret up.
    result: Option<Intersection>,
}

impl From<Secret> for PsiSecret {
    fn from(secret: Secret) -> Self {
        Self(Arc::new(Kept { secret, result: None }.into()))
    }
}

#[pymethods]
impl PsiParty {
    #[new]
    fn new(curve: Arithmetic) -> Self {
        Self(curve)
    }

    fn request(&self, py: Python<'_>, items: Lent, exact: bool) -> Result<(Vec<u8>, PsiSecret)> {
        let rule = if exact { Rule::Exact } else { Rule::Text };
        let (request, secret) =
            self.step(py, move |party| Ok(party.request_with(&items.copy_secret()?, rule)?))?;
        Ok((request, secret.into()))
    }

    fn respond(
        &self,
        py: Python<'_>,
        items: Lent,
        request: PyBackedBytes,
        size_only: bool,
    ) -> Result<Vec<u8>> {
        let reveal = if size_only { Reveal::Size } else { Reveal::Items };
        self.step(py, move |party| Ok(party.respond(&items.copy_secret()?, &request, reveal)?))
    }

    fn finish(
        &self,
        py: Python<'_>,
        secret: PsiSecret,
        response: PyBackedBytes,
    ) -> Result<(usize, Option<Common>, usize)> {
        let shared = secret.0.clone();
        let common = self.step(py, move |party| {
            let kept = &mut *lock(&shared);
            let common =
                kept.result.take().map_or_else(|| party.finish(&mut kept.secret, &response), Ok)?;
            Ok(kept.result.insert(common).clone())
        })?;
        py.check_signals()?;
        py.detach(|| lock(&secret.0).result = None);
        let found = common.items().map(Into::into).zip(common.indices().map(Into::into));
        Ok((common.size(), found, common.responder_size()))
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
        Ok(py.detach(|| Secret::from_bytes(bytes))?.into())
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &py.detach(|| lock(&self.0).secret.danger_to_bytes())?))
    }
}
