//! ECDSA by RustCrypto, on any of its curves.

use std::marker::PhantomData;

use ecdsa::hazmat::{sign_prehashed, sign_prehashed_rfc6979, verify_prehashed};
use ecdsa::{EcdsaCurve, Signature};
use elliptic_curve::ff::PrimeField;
use elliptic_curve::sec1::{FromSec1Point, ModulusSize, ToSec1Point};
use elliptic_curve::{CurveArithmetic, FieldBytes, FieldBytesSize, NonZeroScalar, PublicKey};
use warpseal_core::{Hash, Status, fill_random};
use zeroize::Zeroizing;

use crate::{Item, Signatures};

/// The operations that need a say in the nonce.
pub(crate) trait WithNonce: Signatures {
    fn sign_with_nonce(
        &self,
        key: &[u8],
        nonce: &[u8],
        digest: &[u8],
        signature: &mut [u8],
    ) -> Result<(), Status>;

    fn sign_rfc6979(
        &self,
        hash: Hash,
        key: &[u8],
        digest: &[u8],
        signature: &mut [u8],
    ) -> Result<(), Status>;
}

pub(crate) struct Portable<C>(PhantomData<C>);

impl<C> Portable<C> {
    pub(crate) const NEW: Self = Self(PhantomData);
}

type Secret<C> = Zeroizing<NonZeroScalar<C>>;

fn secret<C: CurveArithmetic>(bytes: &[u8]) -> Result<Secret<C>, Status> {
    let scalar = FieldBytes::<C>::try_from(bytes).ok();
    let scalar = scalar.and_then(|bytes| NonZeroScalar::from_repr(bytes).into_option());
    scalar.map(Zeroizing::new).ok_or(Status::InvalidPrivateKey)
}

fn random_nonce<C: CurveArithmetic>() -> Result<Secret<C>, Status> {
    let mut bytes = Zeroizing::new(FieldBytes::<C>::default());
    loop {
        fill_random(&mut bytes).map_err(|_| Status::Failed)?;
        if let Ok(nonce) = secret(&bytes) {
            return Ok(nonce);
        }
    }
}

fn write<C: EcdsaCurve + CurveArithmetic>(signature: &Signature<C>, fixed: &mut [u8]) {
    let ((r, s), (first, second)) = (signature.split_bytes(), fixed.split_at_mut(fixed.len() / 2));
    first.copy_from_slice(&r);
    second.copy_from_slice(&s);
}

impl<C> Signatures for Portable<C>
where
    C: EcdsaCurve + CurveArithmetic,
    C::AffinePoint: FromSec1Point<C> + ToSec1Point<C>,
    FieldBytesSize<C>: ModulusSize,
{
    fn sign(&self, item: Item<'_>, digest: &[u8], signature: &mut [u8]) -> Result<(), Status> {
        let nonce = Zeroizing::new(random_nonce::<C>()?.to_repr());
        self.sign_with_nonce(item.work.raw_key(item.index), &nonce, digest, signature)
    }

    fn verify(&self, item: Item<'_>, digest: &[u8], signature: &[u8]) -> Result<(), Status> {
        item.with_public_key(|point| {
            let key =
                PublicKey::<C>::from_sec1_bytes(point).map_err(|_| Status::InvalidPublicKey)?;
            Signature::<C>::from_slice(signature)
                .and_then(|pair| {
                    verify_prehashed(&key.to_projective(), digest, &pair.normalize_s())
                })
                .map_err(|_| Status::InvalidSignature)
        })
    }
}

impl<C> WithNonce for Portable<C>
where
    C: EcdsaCurve + CurveArithmetic,
    C::AffinePoint: FromSec1Point<C> + ToSec1Point<C>,
    FieldBytesSize<C>: ModulusSize,
{
    fn sign_with_nonce(
        &self,
        key: &[u8],
        nonce: &[u8],
        digest: &[u8],
        signature: &mut [u8],
    ) -> Result<(), Status> {
        let (key, nonce) = (secret::<C>(key)?, secret::<C>(nonce)?);
        write(&sign_prehashed(&key, &nonce, digest).map_err(|_| Status::Failed)?.0, signature);
        Ok(())
    }

    fn sign_rfc6979(
        &self,
        hash: Hash,
        key: &[u8],
        digest: &[u8],
        signature: &mut [u8],
    ) -> Result<(), Status> {
        let sign = match hash {
            Hash::Sha224 => sign_prehashed_rfc6979::<C, sha2::Sha224>,
            Hash::Sha256 => sign_prehashed_rfc6979::<C, sha2::Sha256>,
            Hash::Sha384 => sign_prehashed_rfc6979::<C, sha2::Sha384>,
            Hash::Sha512 => sign_prehashed_rfc6979::<C, sha2::Sha512>,
            Hash::Sm3 => sign_prehashed_rfc6979::<C, sm3::Sm3>,
            _ => return Err(Status::InvalidDigest),
        };
        write(&sign(&*secret::<C>(key)?, digest, &[]).0, signature);
        Ok(())
    }
}
