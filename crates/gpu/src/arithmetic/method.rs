//! The choice between the two methods of multiplying by a secret scalar.

use warpseal_core::arithmetic::Calculation;

/// The shortest vectors on which the affine method is the faster, for other points and for the
/// generator. `None` is never. docs/performance.md has the measurements.
const AFFINE_MULTIPLY_FROM: Option<usize> = None;
const AFFINE_MULTIPLY_BASE_FROM: Option<usize> = None;

/// How a GPU multiplies by a secret scalar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// A thread keeps an item in its registers, in projective coordinates, from start to end.
    Jacobian,
    /// gECC's: all items advance together in affine coordinates, and share each round's inversion.
    Affine,
}

impl Method {
    pub(super) fn fastest(calculation: Calculation, items: usize) -> Self {
        let affine_from = match calculation {
            Calculation::Multiply => AFFINE_MULTIPLY_FROM,
            _ => AFFINE_MULTIPLY_BASE_FROM,
        };
        if affine_from.is_some_and(|from| items >= from) { Self::Affine } else { Self::Jacobian }
    }
}
