//! Batch arithmetic on Weierstrass curves, by RustCrypto.

use std::marker::PhantomData;

use elliptic_curve::ff::{Field, PrimeField};
use elliptic_curve::group::{Curve as _, Group as _};
use elliptic_curve::hazmat::FieldArithmetic;
use elliptic_curve::ops::MulByGeneratorVartime;
use elliptic_curve::point::{AffineCoordinates, DecompressPoint};
use elliptic_curve::subtle::{Choice, ConditionallySelectable, ConstantTimeEq, CtOption};
use p256::NistP256;
use p256::hash2curve::GroupDigest;
use warpseal_core::Status;
use warpseal_core::arithmetic::{Calculation, Element};
use warpseal_core::secrecy::{if_valid, verdict};
use warpseal_core::weierstrass::hash_to_curve::Hashing;

use crate::arithmetic::library::Library;

/// Writes the point of P-256 that a message hashes to.
pub fn hash_to_curve(
    hashing: &Hashing<'_>,
    message: &[u8],
    value: &mut [u8],
) -> Result<(), Status> {
    let point = match hashing.is_uniform {
        true => NistP256::hash_from_bytes(&[message], &[hashing.domain]),
        false => NistP256::encode_from_bytes(&[message], &[hashing.domain]),
    };
    RustCrypto::<NistP256>::write(point.map_err(|_| Status::Failed)?.to_affine(), value);
    Ok(())
}

/// Whether 32 bytes are above zero and below the order of SM2.
pub fn is_sm2_key(bytes: &[u8]) -> bool {
    integer::<sm2::Scalar>(bytes).is_some_and(|scalar| verdict(!Field::is_zero(&scalar)))
}

/// a + b c modulo the order of SM2, for 32 bytes each, unless one of them is no scalar.
pub fn sm2_multiply_add(a: &[u8], b: &[u8], c: &[u8]) -> Option<[u8; 32]> {
    let [a, b, c] = [a, b, c].map(integer::<sm2::Scalar>);
    Some((a? + b? * c?).to_repr().into())
}

pub(crate) struct RustCrypto<C>(pub PhantomData<C>);

/// `bytes` have the length of one.
fn array<A: Default + AsMut<[u8]>>(bytes: &[u8]) -> A {
    let mut array = A::default();
    array.as_mut().copy_from_slice(bytes);
    array
}

fn integer<F: PrimeField>(bytes: &[u8]) -> Option<F> {
    if_valid(F::from_repr(array(bytes)), F::ZERO)
}

impl<C: FieldArithmetic> RustCrypto<C> {
    fn finite(value: &[u8]) -> CtOption<C::AffinePoint> {
        let (x, y) = value[1..].split_at(value.len() / 2);
        C::AffinePoint::from_coordinates(&array(x), &array(y))
    }

    /// Infinity's zeros are on no curve here, and the default point is infinity.
    fn point(value: &[u8]) -> C::AffinePoint {
        Self::finite(value).unwrap_or(Default::default())
    }

    fn write(point: C::AffinePoint, value: &mut [u8]) {
        let (x, y) = (point.x(), point.y());
        let is_infinity = point.ct_eq(&Default::default());
        for (to, from) in value.iter_mut().zip([4].iter().chain(&x).chain(&y)) {
            *to = u8::conditional_select(from, &0, is_infinity);
        }
    }
}

impl<C: FieldArithmetic> Library for RustCrypto<C>
where
    C::AffinePoint: DecompressPoint<C>,
{
    fn load(&self, element: Element, bytes: &[u8], value: &mut [u8]) -> bool {
        let is_valid = match (element, bytes) {
            (Element::Scalar, _) => integer::<C::Scalar>(bytes).is_some(),
            (Element::Field, _) => integer::<C::FieldElement>(bytes).is_some(),
            (Element::Point, [] | [_]) => {
                value.fill(0);
                return true;
            }
            (Element::Point, [tag, ..]) if bytes.len() == value.len() => {
                let is_infinity = bytes.iter().fold(0_u8, |any, byte| any | byte).ct_eq(&0);
                verdict(is_infinity | tag.ct_eq(&4) & Self::finite(bytes).is_some())
            }
            (Element::Point, [tag, x @ ..]) => {
                let point = C::AffinePoint::decompress(&array(x), Choice::from(tag & 1));
                return point.into_option().map(|point| Self::write(point, value)).is_some();
            }
        };
        if is_valid {
            value.copy_from_slice(bytes);
        }
        is_valid
    }

    fn calculate(
        &self,
        calculation: Calculation,
        first: &[u8],
        last: &[u8],
        value: &mut [u8],
    ) -> Result<(), Status> {
        let field = |bytes| integer::<C::FieldElement>(bytes).ok_or(Status::InvalidFieldElement);
        let scalar = || integer::<C::Scalar>(first).ok_or(Status::InvalidScalar);
        let point = |bytes| C::ProjectivePoint::from(Self::point(bytes));
        let result = match calculation {
            Calculation::FieldMultiply => {
                value.copy_from_slice(&(field(first)? * field(last)?).to_repr());
                return Ok(());
            }
            Calculation::FieldInvert => {
                let inverse = if_valid(Field::invert(&field(first)?), Field::ZERO);
                value.copy_from_slice(&inverse.ok_or(Status::NotInvertible)?.to_repr());
                return Ok(());
            }
            Calculation::Add => point(first) + point(last),
            Calculation::Multiply => point(last) * scalar()?,
            Calculation::MultiplyBase => C::ProjectivePoint::mul_by_generator(&scalar()?),
            Calculation::MultiplyBaseVartime => {
                C::ProjectivePoint::mul_by_generator_vartime(&scalar()?)
            }
        };
        Self::write(result.to_affine(), value);
        Ok(())
    }
}
