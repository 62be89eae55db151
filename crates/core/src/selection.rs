//! Some of a batch's items, as a batch of their own.

use crate::{Batch, Column, KeySet, Request};

impl<K> Batch<K> {
    /// The items with these indices, under other keys. The copies are not wiped, so it is for
    /// batches without plaintexts.
    ///
    /// # Panics
    /// If a column has no such item.
    #[doc(hidden)]
    pub fn select<T>(&self, items: &[usize], keys: KeySet<T>) -> Batch<T> {
        let Request { operation, scheme, inputs, signatures, peers, texts, contexts, options } =
            &self.request;
        let is_all = items.iter().copied().eq(0..self.len());
        let select = |column: &Column| match is_all || column.len() == 1 {
            true => column.clone(),
            false => items.iter().map(|item| column.item(*item)).collect(),
        };
        let request = Request {
            operation: *operation,
            scheme: *scheme,
            inputs: inputs.as_ref().map(|inputs| inputs.with(select(inputs.column()))),
            signatures: signatures.as_ref().map(select),
            peers: peers.as_ref().map(select),
            texts: texts.as_ref().map(select),
            contexts: contexts.as_ref().map(select),
            options: options.clone(),
        };
        Batch { request, keys }
    }
}

impl Batch {
    /// Whether its parts fit together.
    #[doc(hidden)]
    pub fn check(&self) -> Result<(), crate::Error> {
        crate::work::check(self)
    }
}
