//! Signs an item with the nonce that a GPU derives for it.

use crypto_bigint::{NonZero, U640};
use sha2::{Digest, Sha512};
use warpseal_core::{CurveWork, MAX_WIDTH, Operation, Status, Work};

use super::libraries::implementation;
use super::low_s;
use crate::curves::Item;
use crate::family::Library;

/// Writes the signature of an item that has this `place` in a launch with this `seed`. Returns
/// `None` if it is no random signature of this family, or if the item or its nonce fails.
pub(super) fn sign_as_gpu(
    (work, index): (&Work, usize),
    (seed, place): (&[u8], u32),
    signature: &mut [u8],
) -> Option<()> {
    let item = Item::new((work, index)).ok()?;
    let library = implementation(Library::Portable, work.scheme()).ok()?;
    if work.operation() != Operation::Sign {
        return None;
    }
    let sign = |input: &[u8]| {
        let (curve, zeros) = (item.work.curve, [0; MAX_WIDTH]);
        let digest =
            if work.scheme().signs_whole_messages() { &zeros[..curve.width] } else { input };
        let (bytes, len) = nonce_bytes(item.work, (seed, place), item.key(), digest);
        let nonce = reduced(&bytes[..len], curve.order).ok_or(Status::Failed)?;
        library.sign_with_nonce(
            item,
            &nonce.to_be_bytes()[U640::BYTES - curve.width..],
            input,
            signature,
        )
    };
    item.with_input(sign).ok()?;
    low_s::apply(item.work, signature);
    Some(())
}

/// As `random_nonces` in `kernels/scheme/nonce.cuh`: random bytes, and how many of them make the
/// nonce, modulo the order. Key and digest have the curve's width.
pub(super) fn nonce_bytes(
    work: CurveWork<'_>,
    (seed, place): (&[u8], u32),
    key: &[u8],
    digest: &[u8],
) -> ([u8; 128], usize) {
    let width = work.curve.width;
    let padding = &[0; 3][..width.next_multiple_of(4) - width];
    let [scheme, place] = [work.scheme().code().into(), place].map(u32::to_be_bytes);
    let pieces = [seed, &scheme, &place, padding, key, padding, digest];
    let hasher = pieces.iter().fold(Sha512::new(), Sha512::chain_update);
    let (mut bytes, len) = ([0; 128], padding.len() + width + 8);
    if len <= 64 {
        bytes[..64].copy_from_slice(&hasher.finalize());
    } else {
        for (half, counter) in bytes.chunks_mut(64).zip(0_u32..) {
            half.copy_from_slice(&hasher.clone().chain_update(counter.to_be_bytes()).finalize());
        }
    }
    (bytes, len)
}

fn reduced(bytes: &[u8], order: &[u8]) -> Option<U640> {
    let integer = |bytes: &[u8]| U640::from_be_slice_truncated(bytes, 8 * bytes.len() as u32);
    // Its time depends on the divisor alone.
    Some(integer(bytes).rem_vartime(&NonZero::new(integer(order)).into_option()?))
}
