//! What a scheme takes as input: which hashes, which contexts, and what precedes a message.

use crate::row::Signer;
use crate::{Error, Hash, Hasher, Operation, PublicKey, Scheme};

impl Scheme {
    /// Starts the digest of a message that comes in pieces, for [`Inputs::digests`](crate::Inputs).
    ///
    /// With SM2 and EC-KCDSA it has taken the prefix that they derive from the signer's key. For SM2
    /// that covers a user id, by default `1234567812345678`. With ML-DSA and [`Hash::None`] it gives
    /// mu, and the last argument is the context.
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
        if sm2_id.is_some() && !(self.digest_covers_key() && self.has_context(Operation::Sign)) {
            return Err(Error::InvalidBatch(format!("{self} takes no SM2 id")));
        }
        sm2_id.map_or(Ok(()), |id| self.check_context(id.len()))?;
        let context = sm2_id.unwrap_or(self.default_context());
        self.prefixed_hasher(&Signer { hash, public_key: signer.as_bytes(), context, cache: None })
    }

    pub(crate) fn prefixed_hasher(self, signer: &Signer<'_>) -> Result<Hasher, Error> {
        let mut hasher =
            if self.has_own_digest() { Hasher::shake() } else { signer.hash.hasher()? };
        self.row().prefix.inspect(|prefix| prefix(&mut hasher, signer));
        Ok(hasher)
    }

    /// Fails unless the scheme accepts this hash: for digests if `hashed`, and else for messages.
    #[doc(hidden)]
    pub fn check_hash(self, hash: Hash, hashed: bool) -> Result<(), Error> {
        Err(Error::Unsupported(match self.row().hashes {
            all if all.contains(&hash) => match hash {
                Hash::None if !hashed && !self.signs_whole_messages() => {
                    "a message needs a hash other than none".into()
                }
                _ => return Ok(()),
            },
            [Hash::None] => {
                format!("{self} takes its input as it is: name the hash none, not {hash}")
            }
            all => {
                let names: Vec<_> = all.iter().map(|hash| hash.name()).collect();
                format!("{self} hashes with {}, not {hash}", names.join(" or "))
            }
        }))
    }

    /// Whether it takes a context, an SM2 id or an OAEP label of this length.
    #[doc(hidden)]
    pub fn check_context(self, len: usize) -> Result<(), Error> {
        let context = self.row().context.filter(|context| context.lengths.1 > 0);
        Err(Error::InvalidBatch(match context.map(|it| (it.setting.name(), it.lengths)) {
            Some((_, (least, most))) if (least..=most).contains(&len) => return Ok(()),
            Some((name, (least, most))) => {
                format!("the {name} of {self} has {least} to {most} bytes, not {len}")
            }
            None => format!("{self} takes no context or SM2 id"),
        }))
    }

    /// The context, or the user id, of an item that is given none.
    #[doc(hidden)]
    pub fn default_context(self) -> &'static [u8] {
        self.row().context.map_or(&[], |context| context.default)
    }
}
