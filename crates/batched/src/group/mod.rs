//! The formulas for points. Each value has a point for every item of its field.

mod edwards;
mod formulas;
mod pairs;
mod weierstrass;

pub(crate) use edwards::Edwards;
pub(crate) use formulas::{Affine, Group};
pub(crate) use weierstrass::{A, Parameters, Weierstrass};
