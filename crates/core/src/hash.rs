//! Hash functions.

use aws_lc_rs::digest;
use sha3::{Keccak256, Sha3_224};
use shake::Shake256;
use shake::digest::ExtendableOutput as _;
use sm3::Digest as _;

use crate::Error;
use crate::names::named_enum;

named_enum! {
    /// The hash that made a digest, or that is to be applied to a message.
    Hash: u8, "hash" {
        /// No hash is named: an ECDSA digest of any length but zero, or a BIP-340 message.
        None = 0, "none";
        /// SHA-1, for verifying only.
        Sha1 = 1, "sha1";
        /// SHA-224.
        Sha224 = 2, "sha224" | "sha2-224";
        /// SHA-256.
        Sha256 = 3, "sha256" | "sha2-256";
        /// SHA-384.
        Sha384 = 4, "sha384" | "sha2-384";
        /// SHA-512.
        Sha512 = 5, "sha512" | "sha2-512";
        /// SM3.
        Sm3 = 6, "sm3";
        /// Ethereum's Keccak-256, which is not SHA3-256. For ECDSA.
        Keccak256 = 7, "keccak256";
        /// Keccak-256 of the message behind the prefix of Ethereum's `personal_sign`. For ECDSA.
        Eip191 = 8, "eip191" | "personal-sign";
        /// SHA3-224. For ECDSA and RSA.
        Sha3_224 = 9, "sha3-224";
        /// SHA3-256.
        Sha3_256 = 10, "sha3-256";
        /// SHA3-384.
        Sha3_384 = 11, "sha3-384";
        /// SHA3-512.
        Sha3_512 = 12, "sha3-512";
    }
}

impl Hash {
    /// The length of a digest in bytes, if it has a fixed one.
    pub const fn digest_len(self) -> Option<usize> {
        match self {
            Self::None => None,
            Self::Sha1 => Some(20),
            Self::Sha224 | Self::Sha3_224 => Some(28),
            Self::Sha256 | Self::Sha3_256 | Self::Sm3 | Self::Keccak256 | Self::Eip191 => Some(32),
            Self::Sha384 | Self::Sha3_384 => Some(48),
            Self::Sha512 | Self::Sha3_512 => Some(64),
        }
    }

    pub(crate) const fn is_keccak(self) -> bool {
        matches!(self, Self::Keccak256 | Self::Eip191)
    }

    /// The block length in bytes. Only valid for SHA-1, SHA-2 and SM3.
    pub(crate) const fn block_len(self) -> usize {
        if matches!(self, Self::Sha384 | Self::Sha512) { 128 } else { 64 }
    }

    /// Starts hashing a message that comes in pieces. Fails for [`Hash::None`]. With
    /// [`Hash::Eip191`] the pieces are kept in memory, since the prefix holds their length.
    pub fn hasher(self) -> Result<Hasher, Error> {
        let algorithm = match self {
            Self::None => {
                return Err(Error::Unsupported("a message needs a hash other than none".into()));
            }
            Self::Sm3 => return Ok(Hasher(State::Sm3(sm3::Sm3::new()))),
            Self::Keccak256 => return Ok(Hasher(State::Keccak(Keccak256::new()))),
            Self::Eip191 => return Ok(Hasher(State::Eip191(Vec::new()))),
            // AWS-LC's Rust interface lacks this one size.
            Self::Sha3_224 => return Ok(Hasher(State::Sha3_224(Sha3_224::new()))),
            Self::Sha3_256 => &digest::SHA3_256,
            Self::Sha3_384 => &digest::SHA3_384,
            Self::Sha3_512 => &digest::SHA3_512,
            Self::Sha1 => &digest::SHA1_FOR_LEGACY_USE_ONLY,
            Self::Sha224 => &digest::SHA224,
            Self::Sha256 => &digest::SHA256,
            Self::Sha384 => &digest::SHA384,
            Self::Sha512 => &digest::SHA512,
        };
        Ok(Hasher(State::Sha(digest::Context::new(algorithm))))
    }

    /// Hashes a whole message. Fails for [`Hash::None`].
    pub fn digest(self, message: &[u8]) -> Result<Vec<u8>, Error> {
        let mut hasher = self.hasher()?;
        hasher.update(message);
        Ok(hasher.finish())
    }
}

/// A running hash. It is also a [`Write`](std::io::Write), for use with [`std::io::copy`].
#[derive(Clone)]
pub struct Hasher(State);

#[derive(Clone)]
enum State {
    Sha(digest::Context),
    Sm3(sm3::Sm3),
    Sha3_224(Sha3_224),
    Keccak(Keccak256),
    Eip191(Vec<u8>),
    Shake(Shake256),
}

impl Hasher {
    /// SHAKE256 with 64 bytes of output, which no caller can name.
    pub(crate) fn shake() -> Self {
        Self(State::Shake(Shake256::default()))
    }

    /// Takes the next piece of the message.
    pub fn update(&mut self, piece: &[u8]) {
        match &mut self.0 {
            State::Sha(state) => state.update(piece),
            State::Sm3(state) => state.update(piece),
            State::Sha3_224(state) => state.update(piece),
            State::Keccak(state) => state.update(piece),
            State::Shake(state) => shake::digest::Update::update(state, piece),
            State::Eip191(message) => message.extend_from_slice(piece),
        }
    }

    /// The digest.
    pub fn finish(self) -> Vec<u8> {
        self.finish_with(<[u8]>::to_vec)
    }

    pub(crate) fn finish_with<T>(self, take: impl FnOnce(&[u8]) -> T) -> T {
        match self.0 {
            State::Sha(state) => take(state.finish().as_ref()),
            State::Sm3(state) => take(&state.finalize()),
            State::Sha3_224(state) => take(&state.finalize()),
            State::Keccak(state) => take(&state.finalize()),
            State::Shake(state) => {
                let mut digest = [0; 64];
                state.finalize_xof_into(&mut digest);
                take(&digest)
            }
            State::Eip191(message) => {
                let prefix = format!("\x19Ethereum Signed Message:\n{}", message.len());
                take(&Keccak256::new_with_prefix(prefix).chain_update(message).finalize())
            }
        }
    }
}

impl std::io::Write for Hasher {
    fn write(&mut self, piece: &[u8]) -> std::io::Result<usize> {
        self.update(piece);
        Ok(piece.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl std::fmt::Debug for Hasher {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Hasher").finish_non_exhaustive()
    }
}
