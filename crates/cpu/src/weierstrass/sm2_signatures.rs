//! SM2 signatures (GB/T 32918.2) on RustCrypto's arithmetic. Its own signer takes only ids that are
//! text, and hashes one even for a digest.

use elliptic_curve::ff::{Field, PrimeField};
use elliptic_curve::group::Group;
use elliptic_curve::ops::MulByGeneratorVartime;
use elliptic_curve::point::AffineCoordinates;
use sm2::{ProjectivePoint, Scalar, Sm2 as C};
use warpseal_core::Status;
use warpseal_core::secrecy::{if_valid, verdict};
use zeroize::Zeroizing;

use super::scalars::{nonzero, point, reduced, secret, with_random_nonce};
use crate::curves::{Item, Signatures};

pub(super) struct Sm2;

/// 1 / (1 + d), which the key n - 1 lacks.
pub(super) fn signing_factor(key: &[u8]) -> Result<Zeroizing<Scalar>, Status> {
    let inverse = if_valid(Field::invert(&(**secret::<C>(key)? + Scalar::ONE)), Scalar::ONE);
    inverse.map(Zeroizing::new).ok_or(Status::InvalidPrivateKey)
}

impl Signatures for Sm2 {
    fn sign(&self, item: Item<'_>, digest: &[u8], signature: &mut [u8]) -> Result<(), Status> {
        with_random_nonce::<C>(|nonce| self.sign_with_nonce(item, nonce, digest, signature))
    }

    fn verify(&self, item: Item<'_>, digest: &[u8], signature: &[u8]) -> Result<(), Status> {
        item.with_public_key(|key| {
            let key = point::<C>(key)?;
            let pair = nonzero::<C>(&signature[..32]).zip(nonzero::<C>(&signature[32..]));
            let (r, s) = pair.ok_or(Status::InvalidSignature)?;
            let sum = ProjectivePoint::mul_by_generator_and_mul_add_vartime(&s, &(*r + *s), &key);
            let valid = *r + *s != Scalar::ZERO
                && !bool::from(sum.is_identity())
                && reduced::<C>(digest) + reduced::<C>(&sum.to_affine().x()) == *r;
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
        let (factor, k) = (signing_factor(item.key())?, secret::<C>(nonce)?);
        let x = ProjectivePoint::mul_by_generator(&k).to_affine().x();
        let r = reduced::<C>(digest) + reduced::<C>(&x);
        let s = (**k + r) * *factor - r;
        // r + s is zero exactly if r + k is.
        if verdict(r.is_zero() | s.is_zero() | (r + s).is_zero()) {
            return Err(Status::Failed);
        }
        signature[..32].copy_from_slice(&r.to_repr());
        signature[32..].copy_from_slice(&s.to_repr());
        Ok(())
    }
}
