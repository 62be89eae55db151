//! RustCrypto's scalars and points, from bytes.

use elliptic_curve::ff::{Field, PrimeField};
use elliptic_curve::ops::Reduce;
use elliptic_curve::sec1::{FromSec1Point, ModulusSize, ToSec1Point};
use elliptic_curve::{CurveArithmetic, FieldBytes, FieldBytesSize, NonZeroScalar, PublicKey};
use warpseal_core::secrecy::if_valid;
use warpseal_core::{MAX_WIDTH, Status, fill_random};
use zeroize::Zeroizing;

/// The limit on retries. At worst, for a plaintext of one byte, one nonce in 256 is unusable.
const TRIES: usize = 32;

/// A scalar above zero and below the order.
pub(super) fn nonzero<C: CurveArithmetic>(bytes: &[u8]) -> Option<NonZeroScalar<C>> {
    let one = NonZeroScalar::new(C::Scalar::ONE).into_option()?;
    if_valid(NonZeroScalar::from_repr(FieldBytes::<C>::try_from(bytes).ok()?), one)
}

pub(super) fn secret<C: CurveArithmetic>(
    bytes: &[u8],
) -> Result<Zeroizing<NonZeroScalar<C>>, Status> {
    nonzero(bytes).map(Zeroizing::new).ok_or(Status::InvalidPrivateKey)
}

/// An integer of the curve's width, modulo the order.
pub(super) fn reduced<C: CurveArithmetic>(bytes: &[u8]) -> C::Scalar {
    let mut integer = FieldBytes::<C>::default();
    integer.copy_from_slice(bytes);
    C::Scalar::reduce(&integer)
}

pub(super) fn point<C>(encoded: &[u8]) -> Result<C::ProjectivePoint, Status>
where
    C: CurveArithmetic,
    C::AffinePoint: FromSec1Point<C> + ToSec1Point<C>,
    FieldBytesSize<C>: ModulusSize,
{
    let key = PublicKey::<C>::from_sec1_bytes(encoded).map_err(|_| Status::InvalidPublicKey)?;
    Ok(key.to_projective())
}

/// Gives `attempt` nonces from the operating system, for as long as it is [`Status::Failed`].
pub(super) fn with_random_nonce<C: CurveArithmetic>(
    mut attempt: impl FnMut(&[u8]) -> Result<(), Status>,
) -> Result<(), Status> {
    let (mut buffer, mut tries) = (Zeroizing::new([0; MAX_WIDTH]), 0);
    let bits = C::Scalar::NUM_BITS as usize;
    let nonce = &mut buffer[..bits.div_ceil(8)];
    loop {
        fill_random(nonce).map_err(|_| Status::Failed)?;
        nonce[0] &= 0xff >> (bits.next_multiple_of(8) - bits);
        if secret::<C>(nonce).is_ok() {
            tries += 1;
            match attempt(nonce) {
                Err(Status::Failed) if tries < TRIES => {}
                outcome => return outcome,
            }
        }
    }
}
