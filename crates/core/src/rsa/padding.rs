//! The layouts of encoded messages. Callers apply the masks.

use std::str::FromStr;

use hex_literal::hex;

use crate::{Error, Hash};

/// The length of the salt in a PSS signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SaltLength {
    /// That of the digest.
    Digest,
    /// The most that the key leaves room for.
    Longest,
    /// This many bytes.
    Bytes(u16),
}

impl FromStr for SaltLength {
    type Err = Error;

    /// Reads `digest`, `max` or a number.
    fn from_str(text: &str) -> Result<Self, Error> {
        match text.trim().to_ascii_lowercase().as_str() {
            "digest" | "hash" => Ok(Self::Digest),
            "max" => Ok(Self::Longest),
            number => number.parse().map(Self::Bytes).map_err(|_| Error::UnknownName {
                what: "salt length",
                name: text.chars().take(40).collect(),
                known: "a number of bytes, digest, max".into(),
            }),
        }
    }
}

/// The most bytes of salt under a modulus of `bits`.
pub fn longest_salt(bits: usize, digest_len: usize) -> usize {
    (bits - 1).div_ceil(8) - digest_len - 2
}

/// The most bytes that OAEP takes under a modulus of `len` bytes.
pub fn longest_plaintext(len: usize, digest_len: usize) -> usize {
    len - 2 * digest_len - 2
}

/// All of a DigestInfo but its digest.
pub fn digest_info(hash: Hash) -> &'static [u8] {
    match hash {
        Hash::Sha1 => &hex!("3021 3009 06052b0e03021a 0500 0414"),
        Hash::Sha224 => &hex!("302d 300d 0609608648016503040204 0500 041c"),
        Hash::Sha256 => &hex!("3031 300d 0609608648016503040201 0500 0420"),
        Hash::Sha384 => &hex!("3041 300d 0609608648016503040202 0500 0430"),
        Hash::Sha512 => &hex!("3051 300d 0609608648016503040203 0500 0440"),
        Hash::Sha3_224 => &hex!("302d 300d 0609608648016503040207 0500 041c"),
        Hash::Sha3_256 => &hex!("3031 300d 0609608648016503040208 0500 0420"),
        Hash::Sha3_384 => &hex!("3041 300d 0609608648016503040209 0500 0430"),
        Hash::Sha3_512 => &hex!("3051 300d 060960864801650304020a 0500 0440"),
        _ => unreachable!("RSA takes no other hash"),
    }
}

/// Fills `padding` with all that precedes a digest in PKCS#1 v1.5.
pub fn lay_pkcs1(hash: Hash, padding: &mut [u8]) {
    lay(padding, 0xff, &[&[0], digest_info(hash)])[..2].copy_from_slice(&[0, 1]);
}

/// Fills `encoded` as PSS does before it masks the block.
pub fn lay_pss(hash: Hash, digest: &[u8], salt: &[u8], encoded: &mut [u8]) -> Result<(), Error> {
    let mut hasher = hash.hasher()?;
    [&[0; 8], digest, salt].iter().for_each(|piece| hasher.update(piece));
    hasher.finish_with(|hash| _ = lay(encoded, 0, &[&[1], salt, hash, &[0xbc]]));
    Ok(())
}

/// Fills `encoded` as OAEP does before it masks block and seed. The seed is as long as the hash.
pub fn lay_oaep(seed: &[u8], label_hash: &[u8], plaintext: &[u8], encoded: &mut [u8]) {
    let start = lay(encoded, 0, &[&[1], plaintext]);
    lay(&mut start[..1 + 2 * seed.len()], 0, &[seed, label_hash]);
}

/// Adds MGF1's stream to `target`.
pub fn mask(hash: Hash, seed: &[u8], target: &mut [u8]) -> Result<(), Error> {
    let mut seeded = hash.hasher()?;
    seeded.update(seed);
    for (piece, counter) in target.chunks_mut(hash.digest_len().unwrap_or(1)).zip(0_u32..) {
        let mut hasher = seeded.clone();
        hasher.update(&counter.to_be_bytes());
        hasher.finish_with(|stream| piece.iter_mut().zip(stream).for_each(|(a, b)| *a ^= b));
    }
    Ok(())
}

/// Writes a plaintext as a tier gives it: its length in two bytes, zeros, and itself.
pub fn lay_decrypted(plaintext: &[u8], value: &mut [u8]) {
    lay(value, 0, &[plaintext])[..2].copy_from_slice(&(plaintext.len() as u16).to_be_bytes());
}

/// The plaintext in such a value.
pub fn decrypted(value: &[u8]) -> &[u8] {
    let Some((len, rest)) = value.split_first_chunk() else { return &[] };
    &rest[rest.len().saturating_sub(u16::from_be_bytes(*len).into())..]
}

/// Ends `storage` with `pieces`, and returns the rest, filled.
fn lay<'a>(mut storage: &'a mut [u8], filler: u8, pieces: &[&[u8]]) -> &'a mut [u8] {
    for piece in pieces.iter().rev() {
        let (rest, end) = storage.split_at_mut(storage.len() - piece.len());
        end.copy_from_slice(piece);
        storage = rest;
    }
    storage.fill(filler);
    storage
}
