//! The arithmetic that keys need, by RustCrypto.

use std::marker::PhantomData;

use elliptic_curve::ff::{Field, PrimeField};
use elliptic_curve::group::{Curve as _, Group};
use elliptic_curve::point::{AffineCoordinates, DecompressPoint};
use elliptic_curve::sec1::{FromSec1Point, ModulusSize, ToSec1Point};
use elliptic_curve::{CurveArithmetic, FieldBytes, FieldBytesSize, PublicKey};
use zeroize::Zeroizing;

use crate::curves::Library;
use crate::secrecy::{if_valid, verdict};

pub(super) struct RustCrypto<C>(PhantomData<C>);

impl<C> RustCrypto<C> {
    pub const NEW: Self = Self(PhantomData);
}

impl<C> RustCrypto<C>
where
    C: CurveArithmetic,
    C::AffinePoint: FromSec1Point<C> + ToSec1Point<C> + DecompressPoint<C>,
    FieldBytesSize<C>: ModulusSize,
{
    fn secret(scalar: &[u8]) -> Option<Zeroizing<C::Scalar>> {
        let scalar = C::Scalar::from_repr(FieldBytes::<C>::try_from(scalar).ok()?);
        let scalar = Zeroizing::new(scalar.unwrap_or(C::Scalar::ZERO));
        verdict(!scalar.is_zero()).then_some(scalar)
    }

    fn decode(point: &[u8]) -> Option<C::ProjectivePoint> {
        Some(PublicKey::<C>::from_sec1_bytes(point).ok()?.to_projective())
    }

    /// The point may be a shared secret, and SEC 1's own encoder branches on a tag made from it.
    fn encode(point: C::ProjectivePoint) -> Option<Vec<u8>> {
        let affine = point.to_affine();
        verdict(!point.is_identity()).then(|| [&[4], &affine.x()[..], &affine.y()[..]].concat())
    }
}

impl<C> Library for RustCrypto<C>
where
    C: CurveArithmetic,
    C::AffinePoint: FromSec1Point<C> + ToSec1Point<C> + DecompressPoint<C>,
    FieldBytesSize<C>: ModulusSize,
{
    fn decompress(&self, point: &[u8]) -> Option<Vec<u8>> {
        let key = PublicKey::<C>::from_sec1_bytes(point).ok()?;
        Some(key.to_sec1_point(false).as_bytes().to_vec())
    }

    fn multiply(&self, scalar: &[u8], point: Option<&[u8]>) -> Option<Vec<u8>> {
        let scalar = Self::secret(scalar)?;
        Self::encode(match point {
            Some(point) => Self::decode(point)? * *scalar,
            None => C::ProjectivePoint::mul_by_generator(&scalar),
        })
    }

    fn add(&self, a: &[u8], b: &[u8]) -> Option<Vec<u8>> {
        Self::encode(Self::decode(a)? + Self::decode(b)?)
    }

    fn invert(&self, scalar: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
        let inverse =
            Zeroizing::new(if_valid(Field::invert(&*Self::secret(scalar)?), Field::ZERO)?);
        Some(Zeroizing::new(Zeroizing::new(inverse.to_repr()).to_vec()))
    }
}
