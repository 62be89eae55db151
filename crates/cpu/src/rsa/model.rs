//! A second opinion on RSA signatures, in plain big integers. It sees no secret.

use num_bigint::BigUint;
use warpseal_core::rsa::{Public, padding};
use warpseal_core::{Scheme, Work};

/// Encodes the digest again, with the salt that the signature has, and compares.
pub(super) fn is_valid(
    work: &Work,
    key: &Public,
    digest: &[u8],
    salt_len: Option<usize>,
    signature: &[u8],
) -> bool {
    let (hash, mask_hash) = work.rsa_hashes();
    let modulus = BigUint::from_bytes_be(key.modulus());
    let found = BigUint::from_bytes_be(signature).modpow(&key.exponent().into(), &modulus);
    let bits = key.bits() - 1;
    if found.bits() > bits as u64 {
        return false;
    }
    let len = if work.scheme() == Scheme::RsaPss { bits.div_ceil(8) } else { signature.len() };
    let (mut found, mut due) = (found.to_bytes_le(), vec![0; len]);
    found.resize(len, 0);
    found.reverse();

    if work.scheme() == Scheme::RsaPkcs1 {
        let (start, end) = due.split_at_mut(len - digest.len());
        padding::lay_pkcs1(hash, start);
        end.copy_from_slice(digest);
        return found == due;
    }
    let (block, rest) = found.split_at_mut(len - digest.len() - 1);
    let unmasked = padding::mask(mask_hash, &rest[..digest.len()], block);
    block[0] &= 0xff >> (8 * len - bits);
    let salt = block.iter().position(|byte| *byte != 0).map_or(&[][..], |one| &block[one + 1..]);
    salt_len.is_none_or(|len| len == salt.len())
        && unmasked.and(padding::lay_pss(hash, digest, salt, &mut due)).is_ok()
        && found == due
}
