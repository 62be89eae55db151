//! What a curve offers, whatever its form and the processor's instructions.

use crate::integer::{Integer, Point};
use crate::order::Order;
use crate::tables::PublicTable;
use crate::wiped::Wiped;

/// One curve. Scalars are below its order, and points are on it. Lists have an entry for each item.
pub trait Arithmetic: Sync {
    /// Its scalars.
    fn order(&self) -> &dyn Order;

    /// Its prime.
    fn prime(&self) -> &Integer;

    /// A multiple of this many items wastes no work.
    fn stride(&self) -> usize;

    /// Whether each pair of integers below the prime is on the curve.
    fn contains_vartime(&self, points: &[Point]) -> Vec<bool>;

    /// Finds compressed points, from a coordinate below the prime and the other's parity. That
    /// coordinate is y on Edwards25519, and x elsewhere. Where there is none it gives
    /// infinity, and on P-224 it nearly always does.
    fn decompress(&self, points: &[(Integer, u8)]) -> Wiped<Point>;

    /// Multiples of the generator.
    fn multiply_base(&self, scalars: &[Integer]) -> Wiped<Point>;

    /// Multiples of points. On a Weierstrass curve, a point may be infinity.
    fn multiply(&self, scalars: &[Integer], points: &[Point]) -> Wiped<Point>;

    /// A multiple of the generator plus one of another point. On a Weierstrass curve, infinity
    /// decides nothing: it also comes of two equal points that met on the way.
    fn combine_vartime(&self, scalars: [&[Integer]; 2], points: Bases<'_>) -> Wiped<Point>;

    /// A table for a point other than infinity. It costs about as much as 30 products.
    fn table(&self, point: &Point) -> PublicTable;
}

/// The points of [`Arithmetic::combine_vartime`].
#[derive(Clone, Copy)]
pub enum Bases<'a> {
    /// The points themselves.
    Points(&'a [Point]),
    /// Their tables.
    Tables(&'a [&'a PublicTable]),
}
