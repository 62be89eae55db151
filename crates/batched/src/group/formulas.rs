//! What every form of a curve offers.

use crate::field::{Field, Invert, Mask};
use crate::integer::Point;

/// Affine x and y.
pub(crate) type Affine<F> = [F; 2];

/// A projective point. A formula that meets a case it does not cover gives a z of zero, and so does
/// every formula after it. Such a point's affine coordinates are both zero.
pub(crate) trait Group: Copy + Send + Sync + 'static {
    type F: Field;
    /// An affine point in the form that is quickest to add.
    type Addend: Copy + AsRef<[Self::F]> + AsMut<[Self::F]>;

    const GENERATOR: Point;
    /// Whether the generator's order is that of every point.
    const IS_PRIME: bool;
    /// The field elements in an addend.
    const COORDINATES: usize;

    fn from_affine(point: &Affine<Self::F>) -> Self;
    fn from_addend(addend: &Self::Addend) -> Self;
    fn z(&self) -> Self::F;
    fn to_affine(&self, inverse_of_z: &Self::F) -> Affine<Self::F>;
    fn addend(point: &Affine<Self::F>) -> Self::Addend;

    /// No point, to be overwritten.
    fn blank() -> Self::Addend;
    fn negated_if(addend: &Self::Addend, mask: Mask) -> Self::Addend;
    fn or_if(&self, mask: Mask, other: &Self) -> Self;

    /// Doubles it, once or more.
    fn double(&mut self, times: usize);

    /// It need not cover equal points.
    fn add(&mut self, addend: &Self::Addend);

    /// It covers equal points too, and opposite ones give infinity.
    fn add_any(&mut self, addend: &Self::Addend);

    /// Whether `shorten` is the quicker way to add up so many lists of `len` addends.
    fn shortens(_lists: usize, _len: usize) -> bool {
        false
    }

    /// Shortens such lists without changing their sums, and returns their new length, which is at
    /// least 2. A list has the points of a product's digits, in order.
    fn shorten(_lists: &mut [Self::Addend], len: usize, _: Invert<Self::F>) -> usize {
        len
    }

    /// Gives `take` the first `count` odd multiples of a point.
    fn odd_multiples(point: &Affine<Self::F>, count: usize, take: impl FnMut(Self));

    /// The items whose point is on the curve.
    fn contains(point: &Affine<Self::F>) -> Mask;

    /// Completes a point from the coordinate that a compressed one has. The other coordinate may
    /// have either sign. If there is no such point, the result is off the curve.
    fn complete(coordinate: &Self::F) -> Affine<Self::F>;

    /// Which coordinate `complete` finds.
    const COMPLETED: usize;
}
