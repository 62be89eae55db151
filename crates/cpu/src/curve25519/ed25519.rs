//! Ed25519 and its variants: by AWS-LC, and for a second opinion on curve25519-dalek's arithmetic.

use curve25519_dalek::scalar::clamp_integer;
use curve25519_dalek::{EdwardsPoint, Scalar};
use sha2::{Digest, Sha512};
use warpseal_core::{Scheme, Status, curve25519};
use zeroize::Zeroizing;

use super::aws::{self, Message};
use crate::curves::{Item, Signatures};

pub(super) struct Aws;
pub(super) struct Dalek;

fn message<'a>(Item { work, index }: Item<'a>, bytes: &'a [u8]) -> Message<'a> {
    Message { scheme: work.scheme(), bytes, context: work.work.context(index) }
}

pub(super) fn is_strict(item: Item<'_>) -> bool {
    !item.work.kind().cofactorless
}

fn seed(item: Item<'_>) -> Result<&[u8; 32], Status> {
    item.key().try_into().map_err(|_| Status::InvalidPrivateKey)
}

impl Signatures for Aws {
    fn sign(&self, item: Item<'_>, bytes: &[u8], signature: &mut [u8]) -> Result<(), Status> {
        let pair = match item.work.shared_key(item.index) {
            Some(key) => {
                let mut pair = Zeroizing::new([0; 64]);
                pair[..32].copy_from_slice(seed(item)?);
                pair[32..].copy_from_slice(key.public_key().as_bytes());
                pair
            }
            None => aws::key_pair(seed(item)?),
        };
        let signed = aws::sign(&pair, message(item, bytes));
        signature.copy_from_slice(&signed.ok_or(Status::Failed)?);
        Ok(())
    }

    /// Where it has no assembly, AWS-LC takes keys that are not canonical.
    fn verify(&self, item: Item<'_>, bytes: &[u8], signature: &[u8]) -> Result<(), Status> {
        item.with_public_key(|key| {
            let signature: &[u8; 64] =
                signature.try_into().map_err(|_| Status::MalformedSignature)?;
            let r = &signature[..32];
            let is_weak = |point| is_strict(item) && curve25519::has_small_order(point);
            if is_weak(key) {
                return Err(Status::InvalidPublicKey);
            }
            let canonical = <&[u8; 32]>::try_from(key).ok();
            let canonical = canonical.filter(|key| curve25519::is_canonical(key) && !is_weak(r));
            if canonical.is_some_and(|key| aws::verify(key, message(item, bytes), signature)) {
                return Ok(());
            }
            curve25519::decode(key).ok_or(Status::InvalidPublicKey)?;
            Err(Status::InvalidSignature)
        })
    }
}

fn hash_to_scalar(message: Message<'_>, first: &[u8], second: &[u8]) -> Scalar {
    Scalar::from_bytes_mod_order_wide(&hash(message, first, second))
}

/// SHA-512 of the variant's prefix, two strings and the message.
pub(super) fn hash(message: Message<'_>, first: &[u8], second: &[u8]) -> [u8; 64] {
    let mut hasher = Sha512::new();
    if message.scheme != Scheme::Ed25519 {
        hasher.update(b"SigEd25519 no Ed25519 collisions");
        hasher.update([u8::from(message.scheme == Scheme::Ed25519ph), message.context.len() as u8]);
    }
    let pieces = [message.context, first, second, message.bytes];
    pieces.iter().fold(hasher, Sha512::chain_update).finalize().into()
}

impl Signatures for Dalek {
    fn sign(&self, item: Item<'_>, bytes: &[u8], signature: &mut [u8]) -> Result<(), Status> {
        let (halves, message) = (Sha512::digest(seed(item)?), message(item, bytes));
        let a = Scalar::from_bytes_mod_order(clamp_integer(std::array::from_fn(|i| halves[i])));
        let r = hash_to_scalar(message, &halves[32..], &[]);
        let [key, point] = [a, r].map(|scalar| EdwardsPoint::mul_base(&scalar).compress().0);
        signature[..32].copy_from_slice(&point);
        signature[32..].copy_from_slice((r + hash_to_scalar(message, &point, &key) * a).as_bytes());
        Ok(())
    }

    fn verify(&self, item: Item<'_>, bytes: &[u8], signature: &[u8]) -> Result<(), Status> {
        item.with_public_key(|key| {
            let (a, (r, s)) = (curve25519::decode(key), signature.split_at(32));
            let is_weak = |point: &EdwardsPoint| is_strict(item) && point.is_small_order();
            let a = a.filter(|a| !is_weak(a)).ok_or(Status::InvalidPublicKey)?;
            let s = curve25519::scalar(s).ok_or(Status::InvalidSignature)?;
            let k = hash_to_scalar(message(item, bytes), r, key);
            let found = EdwardsPoint::vartime_double_scalar_mul_basepoint(&k, &-a, &s);
            (found.compress().0 == r && !is_weak(&found))
                .then_some(())
                .ok_or(Status::InvalidSignature)
        })
    }
}
