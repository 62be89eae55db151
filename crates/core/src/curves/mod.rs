//! What the two families of elliptic curves share: a curve's sizes, the arithmetic that its keys
//! need, and the layout of its batches.

mod curve;
mod digests;
mod layout;
mod work;

pub(crate) use curve::Library;
pub use curve::{Curve, Form, MAX_WIDTH};
pub use digests::DigestFit;
pub use work::CurveWork;
