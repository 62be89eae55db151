//! Curves that a key file spells out instead of naming them (SEC 1, appendix C.2).

use crypto_bigint::{BoxedUint, NonZero};
use der::Sequence;
use der::asn1::{BitStringRef, ObjectIdentifier, OctetStringRef, UintRef};

use crate::curves::Curve;
use crate::keyfile::to_width;

const PRIME_FIELD: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.1.1");

#[derive(Sequence)]
pub(super) struct Parameters<'a> {
    version: u8,
    field: Field<'a>,
    equation: Equation<'a>,
    generator: &'a OctetStringRef,
    order: UintRef<'a>,
    cofactor: Option<UintRef<'a>>,
}

#[derive(Sequence)]
struct Field<'a> {
    kind: ObjectIdentifier,
    prime: UintRef<'a>,
}

/// y^2 = x^3 + ax + b. The seed only tells how a and b were found.
#[derive(Sequence)]
struct Equation<'a> {
    a: &'a OctetStringRef,
    b: &'a OctetStringRef,
    seed: Option<BitStringRef<'a>>,
}

impl Parameters<'_> {
    /// Whether every value is this curve's. Another generator alone would let its maker forge.
    pub fn describe(&self, curve: &Curve) -> bool {
        let is_like = (self.version, self.field.kind) == (1, PRIME_FIELD)
            && self.field.prime.as_bytes() == curve.prime
            && self.order.as_bytes() == curve.order
            && self.cofactor.is_none_or(|cofactor| cofactor.as_bytes() == [1]);
        let multiple = |factor| curve.multiply_base(&to_width(&[factor], curve.width));
        // Two points with different x fix a and b.
        is_like
            && curve.decompress(self.generator.as_bytes()) == multiple(1)
            && [1, 2].into_iter().all(|factor| {
                multiple(factor).and_then(|point| self.equation.holds(&point, curve)) == Some(true)
            })
    }
}

impl Equation<'_> {
    /// Nothing if a or b is not below the prime.
    fn holds(&self, point: &[u8], curve: &Curve) -> Option<bool> {
        let read = |bytes: &[u8]| BoxedUint::from_be_slice(bytes, 8 * curve.width as u32 + 64).ok();
        let p = NonZero::new(read(curve.prime)?).into_option()?;
        let (x, y) = point[1..].split_at(curve.width);
        let all = [x, y, self.a.as_bytes(), self.b.as_bytes()];
        let [x, y, a, b] = all.map(|bytes| read(bytes).filter(|number| *number < *p));
        let (x, y) = (x?, y?);
        Some(y.square_mod(&p) == x.square_mod(&p).add_mod(&a?, &p).mul_mod(&x, &p).add_mod(&b?, &p))
    }
}
