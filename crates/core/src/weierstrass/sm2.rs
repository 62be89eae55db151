//! The hashing that SM2's signatures, encryption and key exchange share (GB/T 32918).

use hex_literal::hex;
use sm3::{Digest, Sm3};

/// The user id that applies unless another is agreed (GM/T 0009).
pub const DEFAULT_ID: &[u8] = b"1234567812345678";

/// The length of an id is hashed as a 16-bit count of bits.
pub const LONGEST_ID: usize = u16::MAX as usize / 8;

/// a, b and the generator.
const PARAMETERS: [u8; 128] = hex!(
    "fffffffeffffffffffffffffffffffffffffffff00000000fffffffffffffffc"
    "28e9fa9e9d9f5e344d5a9e4bcf6509a7f39789f515ab8f92ddbcbd414d940e93"
    "32c4ae2c1f1981195f9904466a39c9948fe30bbff2660be1715a4589334c74c7"
    "bc3736a2f4f6779c59bdcee36b692153d0a9877cc62a474002df32e52139f0a0"
);

/// SM3 of the pieces, back to back.
pub fn hash(pieces: &[&[u8]]) -> [u8; 32] {
    pieces.iter().fold(Sm3::new(), Sm3::chain_update).finalize().into()
}

/// The part of Z that depends only on a user's id.
#[derive(Clone, Debug)]
pub struct Identity(Sm3);

impl Identity {
    /// `id` is at most [`LONGEST_ID`] long.
    pub fn new(id: &[u8]) -> Self {
        let pieces = [&(8 * id.len() as u16).to_be_bytes(), id, &PARAMETERS];
        Self(pieces.iter().fold(Sm3::new(), Sm3::chain_update))
    }

    /// Z, for an uncompressed public key.
    pub fn of(self, public_key: &[u8]) -> [u8; 32] {
        self.0.chain_update(&public_key[1..]).finalize().into()
    }
}

/// Z, the hash of a user's id and public key.
pub fn identity(id: &[u8], public_key: &[u8]) -> [u8; 32] {
    Identity::new(id).of(public_key)
}

/// Fills `key` with what the key derivation function makes of `secret`.
pub fn derive_key(secret: &[&[u8]], key: &mut [u8]) {
    let start = secret.iter().fold(Sm3::new(), Sm3::chain_update);
    for (piece, counter) in key.chunks_mut(32).zip(1_u32..) {
        let block = start.clone().chain_update(counter.to_be_bytes()).finalize();
        piece.copy_from_slice(&block[..piece.len()]);
    }
}
