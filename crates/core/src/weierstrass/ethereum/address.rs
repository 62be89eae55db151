//! Ethereum's addresses.

use sha3::{Digest, Keccak256};

/// The Ethereum address of an uncompressed secp256k1 point, as [`Batch::recover`](crate::Batch::recover)
/// gives it. Anything of another shape has none; the point is not validated.
pub fn ethereum_address(public_key: &[u8]) -> Option<[u8; 20]> {
    let coordinates = public_key.strip_prefix(&[4]).filter(|rest| rest.len() == 64)?;
    Keccak256::digest(coordinates).last_chunk().copied()
}

/// An Ethereum address as it is written: `0x`, then hex with the capitals of EIP-55.
pub fn ethereum_checksum(address: &[u8; 20]) -> [u8; 42] {
    let nibble = |bytes: &[u8], index: usize| bytes[index / 2] >> (4 - index % 2 * 4) & 15;
    let digits: [u8; 40] =
        std::array::from_fn(|index| b"0123456789abcdef"[usize::from(nibble(address, index))]);
    let hash = Keccak256::digest(digits);
    std::array::from_fn(|ordinal| match ordinal.checked_sub(2) {
        None => b"0x"[ordinal],
        Some(index) if nibble(&hash, index) >= 8 => digits[index].to_ascii_uppercase(),
        Some(index) => digits[index],
    })
}
