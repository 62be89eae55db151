//! Some of a batch's items as a batch of their own, and copies of a batch.

use std::ops::Range;

use bytes::Bytes;

use crate::{Batch, Column, Inputs, KeySet, Operation, Request};

impl<K> Batch<K> {
    /// The items with these indices, under other keys. The copies are not wiped, so it is for
    /// batches without plaintexts.
    ///
    /// # Panics
    /// If a column has no such item.
    #[doc(hidden)]
    pub fn select<T>(&self, items: &[usize], keys: KeySet<T>) -> Batch<T> {
        let is_all = items.iter().copied().eq(0..self.len());
        let request = self.request.map(|column| match is_all || column.len() == 1 {
            true => column.clone(),
            false => items.iter().map(|item| column.item(*item)).collect(),
        });
        Batch { request, keys }
    }

    /// Consecutive items, without a copy of their bytes.
    ///
    /// # Panics
    /// If a column has no such items.
    #[doc(hidden)]
    pub fn slice(&self, items: Range<usize>) -> Self
    where
        K: Clone,
    {
        let slice = |column: &Column| match column.len() {
            1 => column.clone(),
            _ => column.slice(items.clone()),
        };
        let keys = match &self.keys {
            KeySet::Indexed(keys, indices) => {
                KeySet::Indexed(keys.clone(), indices[items.clone()].into())
            }
            KeySet::Secret(keys, Some(indices)) => {
                KeySet::Secret(keys.clone(), Some(indices[items.clone()].into()))
            }
            KeySet::PerItem(keys) => KeySet::PerItem(slice(keys)),
            keys => keys.clone(),
        };
        Batch { request: self.request.map(slice), keys }
    }

    /// The same batch in other buffers. `copy` is told whether the bytes are secret.
    #[doc(hidden)]
    pub fn copied(self, copy: impl Fn(&[u8], bool) -> Bytes) -> Self {
        let Self { mut request, keys } = self;
        let copy = |column: &Column, secret| column.with_bytes(copy(column.as_bytes(), secret));
        let (operation, texts) = (request.operation, request.texts.take());
        let texts = texts.map(|texts| copy(&texts, operation == Operation::Encrypt));
        let keys = match keys {
            KeySet::PerItem(keys) => KeySet::PerItem(copy(&keys, operation.uses_private_keys())),
            keys => keys,
        };
        Self { request: Request { texts, ..request.map(|column| copy(column, false)) }, keys }
    }

    /// Its columns, with the items' own keys among them.
    #[doc(hidden)]
    pub fn columns(&self) -> impl Iterator<Item = &Column> + Clone {
        let Request { inputs, signatures, peers, texts, contexts, associated_data, .. } =
            &self.request;
        let own_keys = if let KeySet::PerItem(keys) = &self.keys { Some(keys) } else { None };
        let columns = [signatures, peers, texts, contexts, associated_data].map(Option::as_ref);
        columns.into_iter().chain([inputs.as_ref().map(Inputs::column), own_keys]).flatten()
    }

    /// Whether each column has an entry for every item, or may be one for all and is.
    #[doc(hidden)]
    pub fn is_aligned(&self) -> bool {
        let common = self.request.contexts.iter().chain(&self.request.associated_data);
        let common = common.filter(|it| it.len() == 1 && self.len() != 1);
        self.columns().filter(|column| column.len() != self.len()).count() == common.count()
            && self.keys.items().is_none_or(|keys| keys == self.len())
    }
}

impl Request {
    fn map(&self, change: impl Fn(&Column) -> Column) -> Self {
        let Self {
            operation,
            scheme,
            inputs,
            signatures,
            peers,
            texts,
            contexts,
            associated_data,
            options,
        } = self;
        Self {
            operation: *operation,
            scheme: *scheme,
            inputs: inputs.as_ref().map(|inputs| inputs.with(change(inputs.column()))),
            signatures: signatures.as_ref().map(&change),
            peers: peers.as_ref().map(&change),
            texts: texts.as_ref().map(&change),
            contexts: contexts.as_ref().map(&change),
            associated_data: associated_data.as_ref().map(&change),
            options: options.clone(),
        }
    }
}
