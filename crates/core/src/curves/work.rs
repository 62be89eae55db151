//! The fields of a batch's items on a curve, in the one form in which both tiers see them.

use std::borrow::Cow;
use std::ops::{Deref, Range};

use super::curve::Curve;
use super::digests::DigestFit;
use crate::row::Signer;
use crate::work::LONGEST_SHORT_MESSAGE;
use crate::{Ciphertext, Operation, SignatureFormat, Status, Work};

const LONGEST_PLAINTEXT: usize = 16 << 20;

/// A batch, with the curve of its scheme.
#[derive(Clone, Copy)]
pub struct CurveWork<'a> {
    /// The batch.
    pub work: &'a Work,
    /// Its curve.
    pub curve: &'a Curve,
}

impl Work {
    /// The batch with its curve, if its scheme has one.
    #[inline]
    pub fn on_curve(&self) -> Option<CurveWork<'_>> {
        Some(CurveWork { work: self, curve: self.scheme().curve()? })
    }
}

impl Deref for CurveWork<'_> {
    type Target = Work;

    #[inline]
    fn deref(&self) -> &Work {
        self.work
    }
}

impl<'a> CurveWork<'a> {
    /// Writes a raw public key in the curve's point encoding, and returns its length. The point may
    /// be off the curve. A malformed key gives `None`, and nothing is written.
    pub fn write_point(self, raw: &[u8], slot: &mut [u8]) -> Option<usize> {
        if self.curve.is_point_encoding(raw) {
            slot[..raw.len()].copy_from_slice(raw);
            return Some(raw.len());
        }
        (self.scheme().row().has_x_only_keys && raw.len() == self.curve.width).then(|| {
            slot[0] = 2;
            slot[1..=raw.len()].copy_from_slice(raw);
            1 + raw.len()
        })
    }

    /// An item's public key: valid and uncompressed. It is derived if the item brings a private one.
    pub fn public_key(self, index: usize) -> Result<Cow<'a, [u8]>, Status> {
        let raw = self.raw_key(index);
        Ok(match self.work.shared_key(index) {
            Some(key) => key.public_key().as_bytes().into(),
            None if self.has_private_keys() => {
                let key_type = self.scheme().key_type();
                key_type
                    .row()
                    .forms
                    .derive_public(key_type, raw)
                    .ok_or(Status::InvalidPrivateKey)?
                    .into()
            }
            None => self.curve.decompress(raw).ok_or(Status::InvalidPublicKey)?.into(),
        })
    }

    /// Writes an item's digest, as an integer of the curve's width. A message fails only if its
    /// digest covers a key that is not valid.
    pub fn digest(self, index: usize, integer: &mut [u8]) -> Result<(), Status> {
        let (scheme, fit, input) = (self.scheme(), self.digest_fit(), self.input(index)?);
        let Some(messages) = self.messages() else {
            fit.write(input, integer);
            return Ok(());
        };
        let key = if scheme.hashes_public_key() { self.public_key(index)? } else { Cow::default() };
        let hasher = scheme.prefixed_hasher(&Signer {
            hash: messages.hash(),
            public_key: &key,
            context: self.context(index),
            cache: self.common_context().map(|_| &self.work.common_context_cache),
        });
        let mut hasher = hasher.map_err(|_| Status::InvalidDigest)?;
        hasher.update(input);
        hasher.finish_with(|digest| fit.write(digest, integer));
        Ok(())
    }

    /// The digests of these items without a copy, if they are already in the form that
    /// [`digest`](Self::digest) writes.
    pub fn ready_digests(self, items: Range<usize>) -> Option<&'a [u8]> {
        let (inputs, width) = (self.work.request.inputs.as_ref()?, self.curve.width);
        let fitting =
            inputs.is_hashed() && self.takes_length(inputs, width) && self.curve.spare_bits() == 0;
        (fitting && inputs.column().width() == Some(width)).then(|| inputs.column().span(items))
    }

    /// Writes the [`digest`](Self::digest) of each of these items, if they are given as digests of
    /// one length, which is right.
    pub fn write_digests(self, items: Range<usize>, integers: &mut [u8]) -> Option<()> {
        let inputs = self.work.request.inputs.as_ref().filter(|inputs| inputs.is_hashed())?;
        let len = inputs.column().width().filter(|len| self.takes_length(inputs, *len))?;
        self.digest_fit().write_all((inputs.column().span(items), len), integers);
        Some(())
    }

    /// An item's context for a launch. It is empty if the context is so long that the host computes
    /// the digest.
    pub fn short_context(self, index: usize) -> &'a [u8] {
        Some(self.work.context(index))
            .filter(|id| id.len() <= LONGEST_SHORT_MESSAGE)
            .unwrap_or_default()
    }

    /// The string of any length that a launch takes for an item: its message, its plaintext, or the
    /// masked part of its ciphertext. Nothing where the host must make the digest.
    pub fn string(self, index: usize) -> Result<Option<&'a [u8]>, Status> {
        Ok(match self.operation() {
            Operation::Encrypt => Some(self.plaintext(index)?),
            Operation::Decrypt => Some(self.ciphertext(index)?.masked),
            _ if self.scheme().signs_whole_messages() => Some(self.work.input(index)?),
            _ => Some(self.work.input(index)?).filter(|message| {
                message.len().max(self.work.context(index).len()) <= LONGEST_SHORT_MESSAGE
            }),
        })
    }

    /// The [strings](Self::string) of these items without a copy, if all have this length and need
    /// no work on the host.
    pub fn ready_strings(self, items: Range<usize>, len: usize) -> Option<&'a [u8]> {
        let column = match self.operation() {
            Operation::Encrypt => self.work.request.texts.as_ref()?,
            _ => self.work.request.inputs.as_ref()?.column(),
        };
        let alike = column.width() == Some(len) && self.common_context().is_some();
        (alike && matches!(self.string(items.start), Ok(Some(_)))).then(|| column.span(items))
    }

    /// The point that an item agrees with: well encoded, but perhaps off the curve.
    pub fn peer(self, index: usize) -> Result<&'a [u8], Status> {
        let peer = self.work.request.peers.as_ref().map(|peers| peers.item(index));
        peer.filter(|peer| self.curve.is_point_encoding(peer)).ok_or(Status::InvalidPublicKey)
    }

    /// The peer keys of these items without a copy, on a curve where any bytes of the right length
    /// are a valid encoding.
    pub fn ready_peers(self, items: Range<usize>) -> Option<&'a [u8]> {
        let (peers, curve) = (self.work.request.peers.as_ref()?, self.curve);
        (!curve.is_weierstrass() && peers.width() == Some(curve.width)).then(|| peers.span(items))
    }

    /// What an item encrypts.
    pub fn plaintext(self, index: usize) -> Result<&'a [u8], Status> {
        let text = self.work.request.texts.as_ref().map(|texts| texts.item(index));
        text.filter(|text| (1..=LONGEST_PLAINTEXT).contains(&text.len()))
            .ok_or(Status::InvalidMessage)
    }

    /// What an item decrypts.
    pub fn ciphertext(self, index: usize) -> Result<Ciphertext<'a>, Status> {
        let text = self.work.request.texts.as_ref().map(|texts| texts.item(index));
        text.and_then(|text| self.options().ciphertext_format.decode(text))
            .ok_or(Status::InvalidCiphertext)
    }

    /// Writes an item's signature as a tier takes it.
    pub fn signature(self, index: usize, fixed: &mut [u8]) -> Result<(), Status> {
        let signatures = self.work.request.signatures.as_ref().ok_or(Status::MalformedSignature)?;
        self.options().signature_format.decode(signatures.item(index), fixed, self.curve.width)
    }

    /// The signatures of these items without a copy, if they are already in the form that
    /// [`signature`](Self::signature) writes.
    pub fn ready_signatures(self, items: Range<usize>) -> Option<&'a [u8]> {
        let signatures = self.work.request.signatures.as_ref()?;
        let format = self.options().signature_format;
        let fixed = matches!(format, SignatureFormat::Fixed | SignatureFormat::Recoverable);
        (fixed && signatures.width() == Some(self.signature_len())).then(|| signatures.span(items))
    }

    /// The length of a signature as a tier has it.
    pub fn signature_len(self) -> usize {
        self.curve.signature_len(self.kind())
    }

    fn digest_fit(self) -> DigestFit {
        DigestFit::of(self.scheme(), self.curve)
    }
}
