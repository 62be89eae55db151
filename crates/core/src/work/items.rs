//! The fields of single items, in the one form in which both tiers see them.

use super::Work;
use crate::{Hash, Inputs, Key, KeySet, Status};

impl Work {
    /// The key of an item, unless it brings its own.
    pub fn shared_key(&self, index: usize) -> Option<&Key> {
        match &self.keys {
            KeySet::One(key) => Some(key),
            KeySet::Indexed(keys, indices) => Some(&keys[indices[index] as usize]),
            KeySet::PerItem(_) | KeySet::Secret(..) | KeySet::None => None,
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

    /// The key of an item, if it is shared or was read ahead: private where the operation needs that.
    pub fn parsed_key(&self, index: usize) -> Result<&Key, Status> {
        let key = self.shared_key(index).or_else(|| self.parsed_keys.get(index)?.as_ref());
        key.ok_or(match self.has_private_keys() {
            true => Status::InvalidPrivateKey,
            false => Status::InvalidPublicKey,
        })
    }

    /// The half of a shared key that the operation needs.
    pub fn raw<'a>(&self, key: &'a Key) -> &'a [u8] {
        match key {
            Key::Private(key) if self.has_private_keys() => key.danger_secret_bytes(),
            _ => key.public_key().as_bytes(),
        }
    }

    /// An item's message, or its digest if that has the right length.
    pub fn input(&self, index: usize) -> Result<&[u8], Status> {
        let inputs = self.request.inputs.as_ref().ok_or(Status::InvalidDigest)?;
        let input = inputs.column().item(index);
        self.takes_length(inputs, input.len()).then_some(input).ok_or(Status::InvalidDigest)
    }

    pub(crate) fn takes_length(&self, inputs: &Inputs, len: usize) -> bool {
        !inputs.is_hashed() || inputs.hash().digest_len().map_or(len > 0, |due| due == len)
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

    /// The hash that the inputs name, or else the scheme's usual one.
    pub fn hash(&self) -> Hash {
        let named = self.request.inputs.as_ref().map(Inputs::hash);
        named.filter(|hash| *hash != Hash::None).unwrap_or(self.scheme().default_hash())
    }
}
