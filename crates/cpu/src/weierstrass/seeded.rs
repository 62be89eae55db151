//! Signs an item with the nonce that a GPU derives for it.

use crypto_bigint::{NonZero, U640};
use sha2::{Digest, Sha512};
use warpseal_core::{MAX_WIDTH, Operation, Status, Work};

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
        let padding = &zeros[..curve.width.next_multiple_of(4) - curve.width];
        let [scheme, place] = [work.scheme().code().into(), place].map(u32::to_be_bytes);
        let pieces = [seed, &scheme, &place, padding, item.key(), padding, digest];
        let nonce = reduced_hash(&pieces, padding.len() + curve.width + 8, curve.order)
            .ok_or(Status::Failed)?;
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

/// As `random_nonces` in `kernels/scheme/nonce.cuh`: the first `len` bytes, modulo the order.
fn reduced_hash(pieces: &[&[u8]], len: usize, order: &[u8]) -> Option<U640> {
    let hash = |end: &[u8]| {
        pieces.iter().fold(Sha512::new(), Sha512::chain_update).chain_update(end).finalize()
    };
    let halves = if len <= 64 {
        [hash(&[]), Default::default()]
    } else {
        [0_u32, 1].map(|it| hash(&it.to_be_bytes()))
    };
    let integer = |bytes: &mut dyn Iterator<Item = &u8>, len: usize| {
        let mut wide = [0; U640::BYTES];
        wide[U640::BYTES - len..].iter_mut().zip(bytes).for_each(|(to, from)| *to = *from);
        U640::from_be_slice(&wide)
    };
    let order = NonZero::new(integer(&mut order.iter(), order.len())).into_option()?;
    // Its time depends on the divisor alone.
    Some(integer(&mut halves.iter().flatten(), len).rem_vartime(&order))
}
