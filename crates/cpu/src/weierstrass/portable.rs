//! ECDSA by RustCrypto, on any of its curves.

use std::marker::PhantomData;

use ecdsa::hazmat::{sign_prehashed, sign_prehashed_rfc6979, verify_prehashed};
use ecdsa::{EcdsaCurve, RecoveryId, Signature};
use elliptic_curve::sec1::{FromSec1Point, ModulusSize, ToSec1Point};
use elliptic_curve::{CurveArithmetic, FieldBytes, FieldBytesSize};
use warpseal_core::{DigestFit, Hash, Status};

use super::scalars::{point, secret, with_random_nonce};
use crate::curves::{Item, Signatures};

pub(super) struct Portable<C>(PhantomData<C>);

impl<C> Portable<C> {
    pub(super) const NEW: Self = Self(PhantomData);
}

/// Writes r and s, and the recovery id if there is room for it.
fn write<C: EcdsaCurve + CurveArithmetic>((pair, id): (Signature<C>, RecoveryId), out: &mut [u8]) {
    let (r, s) = pair.split_bytes();
    let id = [id.to_byte()];
    out.iter_mut().zip(r.iter().chain(&s).chain(&id)).for_each(|(to, from)| *to = *from);
}

/// RustCrypto cuts a digest to the order's bits itself, so it gets one that gives this integer.
fn as_digest<C: EcdsaCurve>(Item { work, .. }: Item<'_>, integer: &[u8]) -> FieldBytes<C> {
    let mut digest = FieldBytes::<C>::default();
    DigestFit::of(work.scheme(), work.curve).digest_of(integer, &mut digest);
    digest
}

pub(super) fn recover(digest: &[u8], pair: &[u8], id: u8) -> Option<[u8; 65]> {
    let (pair, id) = (Signature::from_slice(pair).ok()?, RecoveryId::from_byte(id)?);
    let key = k256::ecdsa::VerifyingKey::recover_from_prehash(digest, &pair, id).ok()?;
    key.to_sec1_point(false).as_bytes().try_into().ok()
}

impl<C> Signatures for Portable<C>
where
    C: EcdsaCurve + CurveArithmetic,
    C::AffinePoint: FromSec1Point<C> + ToSec1Point<C>,
    FieldBytesSize<C>: ModulusSize,
{
    fn sign(&self, item: Item<'_>, digest: &[u8], signature: &mut [u8]) -> Result<(), Status> {
        let sign = match item.work.kind().nonce_hash {
            None => {
                return with_random_nonce::<C>(|k| {
                    self.sign_with_nonce(item, k, digest, signature)
                });
            }
            Some(Hash::Sha224) => sign_prehashed_rfc6979::<C, sha2::Sha224>,
            Some(Hash::Sha256) => sign_prehashed_rfc6979::<C, sha2::Sha256>,
            Some(Hash::Sha384) => sign_prehashed_rfc6979::<C, sha2::Sha384>,
            Some(Hash::Sha512) => sign_prehashed_rfc6979::<C, sha2::Sha512>,
            Some(Hash::Sha3_224) => sign_prehashed_rfc6979::<C, sha3::Sha3_224>,
            Some(Hash::Sha3_256) => sign_prehashed_rfc6979::<C, sha3::Sha3_256>,
            Some(Hash::Sha3_384) => sign_prehashed_rfc6979::<C, sha3::Sha3_384>,
            Some(Hash::Sha3_512) => sign_prehashed_rfc6979::<C, sha3::Sha3_512>,
            Some(Hash::Sm3) => sign_prehashed_rfc6979::<C, sm3::Sm3>,
            Some(_) => return Err(Status::InvalidDigest),
        };
        write(sign(&*secret::<C>(item.key())?, &as_digest::<C>(item, digest), &[]), signature);
        Ok(())
    }

    fn verify(&self, item: Item<'_>, digest: &[u8], signature: &[u8]) -> Result<(), Status> {
        item.with_public_key(|key| {
            let (key, digest) = (point::<C>(key)?, &as_digest::<C>(item, digest));
            Signature::<C>::from_slice(signature)
                .and_then(|pair| verify_prehashed(&key, digest, &pair.normalize_s()))
                .map_err(|_| Status::InvalidSignature)
        })
    }

    fn sign_with_nonce(
        &self,
        item: Item<'_>,
        nonce: &[u8],
        digest: &[u8],
        signature: &mut [u8],
    ) -> Result<(), Status> {
        let (key, nonce) = (secret::<C>(item.key())?, secret::<C>(nonce)?);
        let digest = &as_digest::<C>(item, digest);
        write(sign_prehashed(&key, &nonce, digest).map_err(|_| Status::Failed)?, signature);
        Ok(())
    }
}
