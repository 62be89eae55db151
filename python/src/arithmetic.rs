//! Batch arithmetic.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use warpseal::arithmetic::{self, FieldElements, Points, Scalars};

use crate::column::Lent;
use crate::errors::Result;
use crate::results::Pieces;
use crate::waiting::interruptibly;

#[pyclass(frozen, from_py_object)]
#[derive(Clone)]
pub struct Arithmetic(pub arithmetic::Arithmetic);

#[pyclass(frozen, from_py_object)]
#[derive(Clone)]
pub struct Vector(Typed);

#[derive(Clone)]
enum Typed {
    Points(Points),
    Scalars(Scalars),
    Field(FieldElements),
}

#[pymethods]
impl Arithmetic {
    fn group(&self) -> &'static str {
        self.0.group().name()
    }

    fn points(&self, py: Python<'_>, items: Lent) -> Result<Vector> {
        self.make(py, move |curve| Ok(Typed::Points(curve.points(&items.copy()?)?)))
    }

    fn scalars(&self, py: Python<'_>, items: Lent) -> Result<Vector> {
        self.make(py, move |curve| Ok(Typed::Scalars(curve.scalars(&items.copy_secret()?)?)))
    }

    fn field_elements(&self, py: Python<'_>, items: Lent) -> Result<Vector> {
        self.make(py, move |curve| Ok(Typed::Field(curve.field_elements(&items.copy_secret()?)?)))
    }

    fn hash(&self, py: Python<'_>, domain: Vec<u8>, items: Lent, uniform: bool) -> Result<Vector> {
        self.make(py, move |curve| {
            Ok(Typed::Points(match uniform {
                true => curve.hash_to_curve(&domain, &items.copy()?)?,
                false => curve.encode_to_curve(&domain, &items.copy()?)?,
            }))
        })
    }

    fn calculate(&self, py: Python<'_>, name: String, operands: Vec<Vector>) -> Result<Vector> {
        use Typed::{Field, Points, Scalars};
        let operands: Vec<_> = operands.into_iter().map(|operand| operand.0).collect();
        self.make(py, move |curve| {
            Ok(match (name.as_str(), &operands[..]) {
                ("field_multiply", [Field(a), Field(b)]) => Field(curve.field_multiply(a, b)?),
                ("field_invert", [Field(a)]) => Field(curve.field_invert(a)?),
                ("add", [Points(p), Points(q)]) => Points(curve.add(p, q)?),
                ("multiply", [Scalars(k), Points(p)]) => Points(curve.multiply(k, p)?),
                ("multiply_base", [Scalars(k)]) => Points(curve.multiply_base(k)?),
                ("multiply_base_vartime", [Scalars(k)]) => Points(curve.multiply_base_vartime(k)?),
                _ => Err(PyTypeError::new_err(format!("{name} does not take these vectors")))?,
            })
        })
    }
}

impl Arithmetic {
    fn make(
        &self,
        py: Python<'_>,
        make: impl FnOnce(arithmetic::Arithmetic) -> Result<Typed> + Send + 'static,
    ) -> Result<Vector> {
        let curve = self.0.clone();
        interruptibly(py, move |abandoned| make(curve.until(abandoned)).map(Vector))
    }
}

#[pymethods]
impl Vector {
    fn __len__(&self) -> usize {
        match &self.0 {
            Typed::Points(vector) => vector.len(),
            Typed::Scalars(vector) => vector.len(),
            Typed::Field(vector) => vector.len(),
        }
    }

    fn read(&self, py: Python<'_>) -> Result<Pieces> {
        let results = py.detach(|| match &self.0 {
            Typed::Points(vector) => vector.read(),
            Typed::Scalars(vector) => vector.read(),
            Typed::Field(vector) => vector.read(),
        });
        Ok(results?.into())
    }
}
