//! An item's key and nonce. A caller's buffer may change, so a nonce is derived from the very
//! copies of key and digest that are signed with.

use crypto_bigint::U576;
use rfc6979::KGenerator;
use rfc6979::hmac::digest::Digest;
use rfc6979::hmac::digest::block_api::BlockSizeUser;
use warpseal_batched::{Integer, Order};
use warpseal_core::secrecy::verdict;
use warpseal_core::{CurveWork, DigestFit, Hash, MAX_WIDTH, fill_random};
use zeroize::Zeroizing;

use crate::curves::Item;
use crate::weierstrass::seeded;

/// A scalar above zero and below the order.
pub(super) fn nonzero(order: &dyn Order, bytes: &[u8]) -> Option<Integer> {
    let integer = Integer::from_be(bytes);
    verdict(!integer.is_zero() & integer.is_below(order.value())).then_some(integer)
}

pub(super) fn private_key(order: &dyn Order, item: Item<'_>) -> Option<Integer> {
    nonzero(order, Some(item.key()).filter(|key| key.len() == item.work.curve.width)?)
}

/// The nonces of one pass, derived as a GPU derives those of a launch.
pub(super) struct Nonces(Zeroizing<[u8; 32]>);

impl Nonces {
    /// Takes a fresh seed from the operating system, unless no item needs one.
    pub fn new(work: CurveWork<'_>) -> Option<Self> {
        let mut seed = Zeroizing::new([0; 32]);
        if work.kind().is_randomized() {
            fill_random(&mut *seed).ok()?;
        }
        Some(Self(seed))
    }

    /// The random bytes of the item at `place`, and how many of them make a nonce. `digest` has the
    /// curve's width.
    pub fn bytes(
        &self,
        work: CurveWork<'_>,
        place: usize,
        key: &Integer,
        digest: &[u8],
    ) -> ([u8; 128], usize) {
        let key_bytes = &mut [0; MAX_WIDTH][..work.curve.width];
        key.write_be(key_bytes);
        seeded::nonce_bytes(work, (&*self.0, place as u32), key_bytes, digest)
    }

    /// The nonce of the item at `place`: a random one, or RFC 6979's.
    pub fn scalar(
        &self,
        order: &dyn Order,
        (work, place): (CurveWork<'_>, usize),
        key: &Integer,
        digest: &[u8],
    ) -> Option<Integer> {
        let derive = match work.kind().nonce_hash {
            None => {
                let (bytes, len) = self.bytes(work, place, key, digest);
                return Some(order.reduce_wide(&bytes[..len])).filter(|it| verdict(!it.is_zero()));
            }
            Some(Hash::Sha224) => rfc6979::<sha2::Sha224>,
            Some(Hash::Sha256) => rfc6979::<sha2::Sha256>,
            Some(Hash::Sha384) => rfc6979::<sha2::Sha384>,
            Some(Hash::Sha512) => rfc6979::<sha2::Sha512>,
            Some(Hash::Sha3_224) => rfc6979::<sha3::Sha3_224>,
            Some(Hash::Sha3_256) => rfc6979::<sha3::Sha3_256>,
            Some(Hash::Sha3_384) => rfc6979::<sha3::Sha3_384>,
            Some(Hash::Sha3_512) => rfc6979::<sha3::Sha3_512>,
            Some(Hash::Sm3) => rfc6979::<sm3::Sm3>,
            Some(_) => return None,
        };
        Some(derive(work, key, digest))
    }
}

fn rfc6979<H: Digest + BlockSizeUser>(
    work: CurveWork<'_>,
    key: &Integer,
    integer: &[u8],
) -> Integer {
    let (curve, mut buffers) = (work.curve, [[0; MAX_WIDTH]; 3]);
    let [key_bytes, digest, nonce] = buffers.each_mut().map(|it| &mut it[..curve.width]);
    key.write_be(key_bytes);
    // The library cuts a digest to the order's bits itself.
    DigestFit::of(work.scheme(), curve).digest_of(integer, digest);
    let order = U576::from_be_slice_truncated(curve.order, curve.bits);
    KGenerator::<H, _>::new(key_bytes, digest, &[], &order).fill_next_k(nonce);
    Integer::from_be(nonce)
}
