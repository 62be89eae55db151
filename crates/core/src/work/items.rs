//! The fields of single items, in the one form in which both tiers see them.

use std::borrow::Cow;
use std::ops::Range;

use super::{LONGEST_SHORT_MESSAGE, Work};
use crate::{
    Ciphertext, Column, Hash, Inputs, Key, KeySet, Operation, Scheme, SignatureFormat, Status,
    bulk, sm2,
};

const LONGEST_PLAINTEXT: usize = 16 << 20;

/// How many bytes a walk through a column fetches ahead.
const AHEAD: usize = 4096;

impl Work {
    /// The key of an item, unless it brings its own.
    pub fn shared_key(&self, index: usize) -> Option<&Key> {
        match &self.keys {
            KeySet::One(key) => Some(key),
            KeySet::Indexed(keys, indices) => Some(&keys[indices[index] as usize]),
            KeySet::PerItem(_) | KeySet::None => None,
        }
    }

    /// The raw key that an item uses: private or public, as the operation needs. One that the item
    /// brings may be anything.
    pub fn raw_key(&self, index: usize) -> &[u8] {
        match (&self.keys, self.shared_key(index)) {
            (KeySet::PerItem(column), _) => column.item(index),
            (_, key) => key.map_or(&[], |key| self.raw(key)),
        }
    }

    /// The raw keys that these items bring, if they do.
    pub fn own_keys(&self, items: Range<usize>) -> Option<Column> {
        match &self.keys {
            KeySet::PerItem(column) => Some(column.slice(items)),
            _ => None,
        }
    }

    /// The half of a shared key that the operation needs.
    pub fn raw<'a>(&self, key: &'a Key) -> &'a [u8] {
        match key {
            Key::Private(key) if self.has_private_keys() => key.danger_secret_bytes(),
            _ => key.public_key().as_bytes(),
        }
    }

    /// Writes a raw public key as its curve encodes points, perhaps off the curve, and returns its length.
    /// Where it has no such form, it writes nothing.
    pub fn write_point(&self, raw: &[u8], slot: &mut [u8]) -> Option<usize> {
        if self.curve().is_point_encoding(raw) {
            slot[..raw.len()].copy_from_slice(raw);
            return Some(raw.len());
        }
        (self.scheme() == Scheme::Bip340 && raw.len() == self.curve().width).then(|| {
            slot[0] = 2;
            slot[1..=raw.len()].copy_from_slice(raw);
            1 + raw.len()
        })
    }

    /// An item's public key: valid and uncompressed. It is derived if the item brings a private one.
    pub fn public_key(&self, index: usize) -> Result<Cow<'_, [u8]>, Status> {
        let raw = self.raw_key(index);
        Ok(match self.shared_key(index) {
            Some(key) => key.public_key().as_bytes().into(),
            None if self.has_private_keys() => {
                self.scheme().key_type().derive_public(raw).ok_or(Status::InvalidPrivateKey)?.into()
            }
            None => self.curve().decompress(raw).ok_or(Status::InvalidPublicKey)?.into(),
        })
    }

    /// An item's message, or its digest if that has the right length.
    pub fn input(&self, index: usize) -> Result<&[u8], Status> {
        let inputs = self.request.inputs.as_ref().ok_or(Status::InvalidDigest)?;
        let input = inputs.column().item(index);
        self.takes_length(inputs, input.len()).then_some(input).ok_or(Status::InvalidDigest)
    }

    fn takes_length(&self, inputs: &Inputs, len: usize) -> bool {
        !inputs.is_hashed() || inputs.hash().digest_len().map_or(len > 0, |due| due == len)
    }

    /// Writes an item's digest, as an integer of the curve's width. A message fails only if its
    /// digest covers a key that is not valid.
    pub fn digest(&self, index: usize, integer: &mut [u8]) -> Result<(), Status> {
        let (scheme, input) = (self.scheme(), self.input(index)?);
        let Some(messages) = self.messages() else {
            scheme.fit_digest(input, integer);
            return Ok(());
        };
        let key = if scheme.hashes_public_key() { self.public_key(index)? } else { Cow::default() };
        let identity = || match self.common_context() {
            Some(id) => *self.identity.get_or_init(|| sm2::Identity::new(id).into()).clone(),
            None => sm2::Identity::new(self.context(index)),
        };
        let hasher = scheme.prefixed_hasher(messages.hash(), &key, identity);
        let mut hasher = hasher.map_err(|_| Status::InvalidDigest)?;
        hasher.update(input);
        hasher.finish_with(|digest| scheme.fit_digest(digest, integer));
        Ok(())
    }

    /// What [`digest`](Self::digest) would write for these items, if they already stand so.
    pub fn ready_digests(&self, items: Range<usize>) -> Option<&[u8]> {
        let (inputs, width) = (self.request.inputs.as_ref()?, self.curve().width);
        let fitting = inputs.is_hashed() && self.takes_length(inputs, width);
        (fitting && inputs.column().width() == Some(width)).then(|| inputs.column().span(items))
    }

    /// Writes the [`digest`](Self::digest) of each of these items, if they are given as digests of
    /// one length, which is right.
    pub fn write_digests(&self, items: Range<usize>, integers: &mut [u8]) -> Option<()> {
        let inputs = self.request.inputs.as_ref().filter(|inputs| inputs.is_hashed())?;
        let len = inputs.column().width().filter(|len| self.takes_length(inputs, *len))?;
        let (scheme, digests) = (self.scheme(), inputs.column().span(items));
        // With lengths that the compiler knows, an item takes a few moves rather than two calls.
        match (len, self.curve().width) {
            (len, width) if len == width => bulk::copy(integers, digests),
            (32, 28) => fit_digests(scheme, (digests, 32), (integers, 28)),
            (32, 48) => fit_digests(scheme, (digests, 32), (integers, 48)),
            (len, width) => fit_digests(scheme, (digests, len), (integers, width)),
        }
        Some(())
    }

    /// An item's context, or its SM2 user id.
    pub fn context(&self, index: usize) -> &[u8] {
        self.common_context()
            .unwrap_or_else(|| self.request.contexts.as_ref().map_or(&[], |ids| ids.item(index)))
    }

    /// The context of all items, unless each has its own.
    pub fn common_context(&self) -> Option<&[u8]> {
        match &self.request.contexts {
            Some(ids) => (ids.len() == 1).then(|| ids.item(0)),
            None => Some(self.scheme().default_context()),
        }
    }

    /// What a launch takes of an item's context: nothing of one that has the host make the digest.
    pub fn short_context(&self, index: usize) -> &[u8] {
        Some(self.context(index)).filter(|id| id.len() <= LONGEST_SHORT_MESSAGE).unwrap_or_default()
    }

    /// The string of any length that a launch takes for an item: its message, its plaintext, or the
    /// masked part of its ciphertext. Nothing where the host must make the digest.
    pub fn string(&self, index: usize) -> Result<Option<&[u8]>, Status> {
        Ok(match self.operation() {
            Operation::Encrypt => Some(self.plaintext(index)?),
            Operation::Decrypt => Some(self.ciphertext(index)?.masked),
            _ if self.scheme().signs_whole_messages() => Some(self.input(index)?),
            _ => Some(self.input(index)?).filter(|message| {
                message.len().max(self.context(index).len()) <= LONGEST_SHORT_MESSAGE
            }),
        })
    }

    /// The [strings](Self::string) of these items, if they stand ready and all have this length.
    pub fn ready_strings(&self, items: Range<usize>, len: usize) -> Option<&[u8]> {
        let column = match self.operation() {
            Operation::Encrypt => self.request.texts.as_ref()?,
            _ => self.request.inputs.as_ref()?.column(),
        };
        let alike = column.width() == Some(len) && self.common_context().is_some();
        (alike && matches!(self.string(items.start), Ok(Some(_)))).then(|| column.span(items))
    }

    /// The point that an item agrees with: well encoded, but perhaps off the curve.
    pub fn peer(&self, index: usize) -> Result<&[u8], Status> {
        let peer = self.request.peers.as_ref().map(|peers| peers.item(index));
        peer.filter(|peer| self.curve().is_point_encoding(peer)).ok_or(Status::InvalidPublicKey)
    }

    /// The peers of these items, if any bytes of their length are well encoded.
    pub fn ready_peers(&self, items: Range<usize>) -> Option<&[u8]> {
        let (peers, curve) = (self.request.peers.as_ref()?, self.curve());
        (!curve.is_weierstrass() && peers.width() == Some(curve.width)).then(|| peers.span(items))
    }

    /// What an item encrypts.
    pub fn plaintext(&self, index: usize) -> Result<&[u8], Status> {
        let text = self.request.texts.as_ref().map(|texts| texts.item(index));
        text.filter(|text| (1..=LONGEST_PLAINTEXT).contains(&text.len()))
            .ok_or(Status::InvalidMessage)
    }

    /// What an item decrypts.
    pub fn ciphertext(&self, index: usize) -> Result<Ciphertext<'_>, Status> {
        let text = self.request.texts.as_ref().map(|texts| texts.item(index));
        text.and_then(|text| self.options().ciphertext_format.decode(text))
            .ok_or(Status::InvalidCiphertext)
    }

    /// Writes an item's signature as a tier takes it.
    pub fn signature(&self, index: usize, fixed: &mut [u8]) -> Result<(), Status> {
        let signatures = self.request.signatures.as_ref().ok_or(Status::MalformedSignature)?;
        self.options().signature_format.decode(signatures.item(index), fixed, self.curve().width)
    }

    /// What [`signature`](Self::signature) would write for these items, if they already stand so.
    pub fn ready_signatures(&self, items: Range<usize>) -> Option<&[u8]> {
        let signatures = self.request.signatures.as_ref()?;
        let fixed = self.options().signature_format != SignatureFormat::Der;
        (fixed && signatures.width() == Some(self.kind.signature_len()))
            .then(|| signatures.span(items))
    }

    /// The hash that the inputs name, or else the scheme's usual one.
    pub fn hash(&self) -> Hash {
        let named = self.request.inputs.as_ref().map(Inputs::hash);
        named.filter(|hash| *hash != Hash::None).unwrap_or(self.scheme().default_hash())
    }
}

#[inline(always)]
fn fit_digests(
    scheme: Scheme,
    (digests, len): (&[u8], usize),
    (integers, width): (&mut [u8], usize),
) {
    for (digest, integer) in digests.chunks_exact(len).zip(integers.chunks_exact_mut(width)) {
        bulk::prefetch(digest.as_ptr().wrapping_add(AHEAD), 1);
        bulk::prefetch(integer.as_ptr().wrapping_add(AHEAD), 1);
        scheme.fit_digest(digest, integer);
    }
}
