//! EC-KCDSA (ISO/IEC 14888-3) on RustCrypto's arithmetic. No library has the scheme itself.

use std::marker::PhantomData;

use elliptic_curve::ff::{Field, PrimeField};
use elliptic_curve::group::{Curve, Group};
use elliptic_curve::ops::MulByGeneratorVartime;
use elliptic_curve::point::AffineCoordinates;
use elliptic_curve::sec1::{FromSec1Point, ModulusSize, ToSec1Point};
use elliptic_curve::{CurveArithmetic, FieldBytesSize};
use warpseal_core::secrecy::verdict;
use warpseal_core::{MAX_WIDTH, Status};

use super::scalars::{nonzero, point, reduced, secret, with_random_nonce};
use crate::curves::{Item, Signatures};

pub(super) struct Eckcdsa<C>(PhantomData<C>);

impl<C: CurveArithmetic> Eckcdsa<C> {
    pub(super) const NEW: Self = Self(PhantomData);

    fn commitment(item: Item<'_>, point: C::ProjectivePoint) -> Result<Vec<u8>, Status> {
        commitment(item, &point.to_affine().x())
    }

    fn challenge(r: &[u8], digest: &[u8]) -> C::Scalar {
        reduced::<C>(&challenge(r, digest)[..digest.len()])
    }
}

/// r: the rightmost bytes of the hash of a point's x.
pub(super) fn commitment(item: Item<'_>, x: &[u8]) -> Result<Vec<u8>, Status> {
    let mut hash = item.work.hash().digest(x).map_err(|_| Status::InvalidDigest)?;
    Ok(hash.split_off(hash.len() - item.work.curve.r_len(item.work.kind())))
}

/// r xor digest, in as many bytes as the digest has.
pub(super) fn challenge(r: &[u8], digest: &[u8]) -> [u8; MAX_WIDTH] {
    let mut mixed = [0; MAX_WIDTH];
    mixed[..digest.len()].copy_from_slice(digest);
    mixed[..digest.len()]
        .iter_mut()
        .rev()
        .zip(r.iter().rev())
        .for_each(|(byte, other)| *byte ^= other);
    mixed
}

impl<C> Signatures for Eckcdsa<C>
where
    C: CurveArithmetic,
    C::AffinePoint: FromSec1Point<C> + ToSec1Point<C>,
    FieldBytesSize<C>: ModulusSize,
{
    fn sign(&self, item: Item<'_>, digest: &[u8], signature: &mut [u8]) -> Result<(), Status> {
        with_random_nonce::<C>(|nonce| self.sign_with_nonce(item, nonce, digest, signature))
    }

    fn verify(&self, item: Item<'_>, digest: &[u8], signature: &[u8]) -> Result<(), Status> {
        item.with_public_key(|key| {
            let (key, (r, s)) =
                (point::<C>(key)?, signature.split_at(item.work.curve.r_len(item.work.kind())));
            let (e, s) = (Self::challenge(r, digest), nonzero::<C>(s));
            let s = s.ok_or(Status::InvalidSignature)?;
            let sum = C::ProjectivePoint::mul_by_generator_and_mul_add_vartime(&e, &s, &key);
            let valid = !bool::from(sum.is_identity()) && Self::commitment(item, sum)? == r;
            valid.then_some(()).ok_or(Status::InvalidSignature)
        })
    }

    fn sign_with_nonce(
        &self,
        item: Item<'_>,
        nonce: &[u8],
        digest: &[u8],
        signature: &mut [u8],
    ) -> Result<(), Status> {
        let (d, k) = (secret::<C>(item.key())?, secret::<C>(nonce)?);
        let r = Self::commitment(item, C::ProjectivePoint::mul_by_generator(&k))?;
        let s = **d * (**k - Self::challenge(&r, digest));
        if verdict(s.is_zero()) {
            return Err(Status::Failed);
        }
        signature[..r.len()].copy_from_slice(&r);
        signature[r.len()..].copy_from_slice(&s.to_repr());
        Ok(())
    }
}
