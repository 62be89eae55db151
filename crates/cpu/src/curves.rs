//! What the two families of curves share: an item, and the shape of a signature scheme.

use warpseal_core::{CurveWork, MAX_WIDTH, Status, Work};

#[derive(Clone, Copy)]
pub(crate) struct Item<'a> {
    pub work: CurveWork<'a>,
    pub index: usize,
}

/// One scheme. An input is a digest as an integer of the curve's width, or else a whole message.
/// Signatures are never in DER.
pub(crate) trait Signatures: Sync {
    fn sign(&self, item: Item<'_>, input: &[u8], signature: &mut [u8]) -> Result<(), Status>;
    fn verify(&self, item: Item<'_>, input: &[u8], signature: &[u8]) -> Result<(), Status>;

    /// Fails if the nonce is unusable, or if the library does not accept a given nonce.
    fn sign_with_nonce(
        &self,
        _item: Item<'_>,
        _nonce: &[u8],
        _input: &[u8],
        _signature: &mut [u8],
    ) -> Result<(), Status> {
        Err(Status::Failed)
    }
}

impl<'a> Item<'a> {
    pub fn new((work, index): (&'a Work, usize)) -> Result<Self, Status> {
        Ok(Self { work: work.on_curve().ok_or(Status::Failed)?, index })
    }

    pub fn key(self) -> &'a [u8] {
        self.work.work.raw_key(self.index)
    }

    /// Writes the public half of the item's key.
    pub fn write_public_key(self, value: &mut [u8]) -> Result<(), Status> {
        value
            .copy_from_slice(self.work.scheme().raw_public_key(&self.work.public_key(self.index)?));
        Ok(())
    }

    /// Gives `take` the item's public key, in a valid encoding but perhaps off the curve. A signing
    /// item that brings its own key has it derived.
    pub fn with_public_key(
        self,
        take: impl FnOnce(&[u8]) -> Result<(), Status>,
    ) -> Result<(), Status> {
        if self.work.has_private_keys() {
            return take(&self.work.public_key(self.index)?);
        }
        let slot = &mut [0; 1 + 2 * MAX_WIDTH];
        let len = self.work.write_point(self.key(), slot).ok_or(Status::InvalidPublicKey)?;
        take(&slot[..len])
    }

    /// Gives `take` the item's signature, which is not in DER. A fault of its input comes first.
    pub fn with_signature(
        self,
        take: impl FnOnce(&[u8]) -> Result<(), Status>,
    ) -> Result<(), Status> {
        let signature = &mut [0; 2 * MAX_WIDTH + 1][..self.work.signature_len()];
        self.work.input(self.index)?;
        self.work.signature(self.index, signature)?;
        take(signature)
    }

    /// Gives `take` the input of [`Signatures`].
    pub fn with_input(self, take: impl FnOnce(&[u8]) -> Result<(), Status>) -> Result<(), Status> {
        let Self { work, index } = self;
        if work.scheme().signs_whole_messages() {
            let message = work.input(index)?;
            return match work.kind().hash {
                Some(hash) => take(&hash.digest(message).map_err(|_| Status::InvalidDigest)?),
                // Copy the message: signing reads it twice, and a change in between would reveal
                // the key. A caller's buffer can change if it maps a file.
                None if work.has_private_keys() => take(&std::hint::black_box(message.to_vec())),
                None => take(message),
            };
        }
        let digest = &mut [0; MAX_WIDTH][..work.curve.width];
        work.digest(index, digest)?;
        take(digest)
    }
}
