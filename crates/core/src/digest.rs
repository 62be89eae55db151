//! The digests that schemes sign: which hashes they take, and what comes before the message.

use crate::{Algorithm, Error, Hash, Hasher, PublicKey, Scheme, sm2};

impl Scheme {
    /// Starts the digest of a message that comes in pieces, for [`Inputs::digests`](crate::Inputs).
    ///
    /// With SM2 and EC-KCDSA it has taken the prefix that they derive from the signer's key. For SM2
    /// that covers a user id, by default `1234567812345678`.
    pub fn hasher(
        self,
        hash: Hash,
        signer: &PublicKey,
        sm2_id: Option<&[u8]>,
    ) -> Result<Hasher, Error> {
        if !self.takes(signer.key_type()) {
            let key_type = signer.key_type();
            return Err(Error::InvalidKey(format!("{self} cannot use a {key_type} key")));
        }
        self.check_hash(hash, false)?;
        if sm2_id.is_some() && self != Self::Sm2 {
            return Err(Error::InvalidBatch(format!("{self} takes no SM2 id")));
        }
        sm2_id.map_or(Ok(()), |id| self.check_context(id.len()))?;
        let identity = || sm2::Identity::new(sm2_id.unwrap_or(sm2::DEFAULT_ID));
        self.prefixed_hasher(hash, signer.as_bytes(), identity)
    }

    /// `public_key` is uncompressed, where the scheme hashes it.
    pub(crate) fn prefixed_hasher(
        self,
        hash: Hash,
        public_key: &[u8],
        identity: impl FnOnce() -> sm2::Identity,
    ) -> Result<Hasher, Error> {
        let mut hasher = hash.hasher()?;
        match self.algorithm() {
            Algorithm::Sm2 => hasher.update(&identity().of(public_key)),
            Algorithm::Eckcdsa => {
                hasher.update(&public_key[1..]);
                hasher.update(&[0; 128][public_key.len() - 1..hash.block_len()]);
            }
            _ => {}
        }
        Ok(hasher)
    }

    /// Whether it takes digests, or else messages, that name this hash.
    #[doc(hidden)]
    pub fn check_hash(self, hash: Hash, hashed: bool) -> Result<(), Error> {
        Err(Error::Unsupported(match (self.algorithm(), hash) {
            (Algorithm::Sm2, Hash::Sm3) | (Algorithm::Bip340, Hash::None) => return Ok(()),
            (Algorithm::Ed25519, _) if hash == self.default_hash() => return Ok(()),
            (Algorithm::Ed25519, _) if self.default_hash() == Hash::None => {
                format!("{self} signs a message as it is: name the hash none, not {hash}")
            }
            (Algorithm::Sm2 | Algorithm::Ed25519, _) => {
                format!("{self} hashes with {}, not {hash}", self.default_hash())
            }
            (Algorithm::Rsa, Hash::None | Hash::Sm3 | Hash::Keccak256 | Hash::Eip191) => {
                format!("{self} hashes with SHA-2 or sha1, not {hash}")
            }
            (Algorithm::Eckcdsa, Hash::None) => format!("{self} needs a hash other than none"),
            (Algorithm::Eckcdsa, _) if hash.is_keccak() => {
                format!("{self} hashes with SHA-2, sm3 or sha1, not {hash}")
            }
            (_, Hash::None) if !hashed => "a message needs a hash other than none".into(),
            _ => return Ok(()),
        }))
    }

    /// Whether the data under verification may name this hash where the caller named none. With
    /// `none` or SHA-1, someone who has only the public key could have a message accepted.
    #[doc(hidden)]
    pub fn data_may_choose(self, hash: Hash) -> bool {
        hash == self.default_hash() || !matches!(hash, Hash::None | Hash::Sha1)
    }

    /// Why a key is not recovered from a message unless its hash is named. Any hash gives some key,
    /// so a default would give a stranger's. `option` is how the front lets its caller name one.
    #[doc(hidden)]
    pub fn hash_to_recover(option: &str) -> String {
        format!(
            "recovering from a message needs its hash named, since each hash gives another key: \
             {option}eip191 for Ethereum's personal_sign, {option}keccak256, or {option}sha256"
        )
    }

    /// Whether it takes a context, an SM2 id or an OAEP label of this length.
    #[doc(hidden)]
    pub fn check_context(self, len: usize) -> Result<(), Error> {
        let (what, least, most) = match self {
            Self::Sm2 => ("an id", 0, sm2::LONGEST_ID),
            Self::Ed25519ph => ("a context", 0, 255),
            Self::Ed25519ctx => ("a context", 1, 255),
            Self::RsaOaep => ("a label", 0, crate::LONGEST_STRING),
            _ => return Err(Error::InvalidBatch(format!("{self} takes no context or SM2 id"))),
        };
        match (least..=most).contains(&len) {
            true => Ok(()),
            false => Err(Error::InvalidBatch(format!(
                "{self} takes {what} of {least} to {most} bytes, not {len}"
            ))),
        }
    }

    /// The context, or the user id, of an item that is given none.
    #[doc(hidden)]
    pub fn default_context(self) -> &'static [u8] {
        if self == Self::Sm2 { sm2::DEFAULT_ID } else { &[] }
    }

    /// Writes the integer that it makes of a digest: the leftmost bits, or for EC-KCDSA the
    /// rightmost. Every order fills its bytes, so those are whole bytes.
    #[doc(hidden)]
    #[inline]
    pub fn fit_digest(self, digest: &[u8], integer: &mut [u8]) {
        let len = digest.len().min(integer.len());
        let first = if self.algorithm() == Algorithm::Eckcdsa { digest.len() - len } else { 0 };
        let (padding, rest) = integer.split_at_mut(integer.len() - len);
        padding.fill(0);
        rest.copy_from_slice(&digest[first..][..len]);
    }
}
