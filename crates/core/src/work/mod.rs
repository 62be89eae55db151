//! A checked batch: its kind, its items, and the layout of its results.

mod check;
mod items;
mod kind;
mod part;
mod verification;

use std::ops::Range;

use bytes::Bytes;
pub(crate) use kind::LONGEST_SHORT_MESSAGE;
pub use kind::{Kind, LONGEST_STRING};
pub use part::Part;
use zeroize::Zeroizing;

use crate::key::Prepared;
use crate::{
    Batch, Column, Error, Inputs, Key, KeySet, Limits, Operation, Options, Request, Results,
    Scheme, Status, Tier,
};

/// A batch whose parts fit together. Only its items can still fail.
#[derive(Debug)]
pub struct Work {
    pub(crate) request: Request,
    pub(crate) keys: KeySet<Key>,
    len: usize,
    pub(crate) kind: Kind,
    pub(crate) value_len: usize,
    /// Where each value starts, and the last ends, if they are not all `value_len` long.
    pub(crate) value_offsets: Option<Vec<usize>>,
    /// Each item's own key, parsed, if the family parses keys in advance. `None` for an invalid
    /// key.
    pub(crate) parsed_keys: Vec<Option<Key>>,
    /// What the family makes of a context that all items share, so that a long one is hashed once.
    pub(crate) common_context_cache: Prepared,
}

/// How a family sorts its batches into kinds, and lays out their results.
pub(crate) trait Layout: Sync {
    /// Completes the plain form of an operation.
    fn plain(&self, kind: Kind) -> Kind;

    /// As [`Kind::longest_value`].
    fn longest_value(&self, kind: Kind) -> usize;

    /// Sets a checked batch's kind, and the lengths of its values.
    fn classify(&self, work: &mut Work);

    /// The items as runs of one kind each. It may be empty if all have the batch's kind.
    fn runs(&self, work: &Work) -> Vec<(usize, Kind)>;

    /// Rewrites a tier's values in the format that was asked for.
    fn finish(&self, work: &Work, values: Column, statuses: &[u8]) -> Column;

    /// As [`Kind::is_randomized`], for signing.
    fn signs_at_random(&self, kind: Kind) -> bool {
        kind.nonce_hash.is_none()
    }

    /// As [`Scheme::explain`].
    fn explain(&self, _: Scheme, _: Status) -> Option<String> {
        None
    }

    /// The keys that verify these items' signatures, if the batch's own will not do.
    fn verifying_keys(&self, _work: &Work, _items: Range<usize>) -> Option<KeySet<Key>> {
        None
    }
}

impl Work {
    /// The batch that it was made from.
    #[cfg(feature = "testing")]
    pub fn to_batch(&self) -> Batch {
        Batch { request: self.request.clone(), keys: self.keys.clone() }
    }

    /// Checks `batch`.
    pub fn new(mut batch: Batch) -> Result<Self, Error> {
        Limits::fill(&mut batch.request, batch.keys.shared());
        batch.check()?;
        let (len, Batch { request, keys }) = (batch.len(), batch);
        let kind = Kind::new(request.scheme, request.operation);
        let (value_len, value_offsets, parsed_keys, common_context_cache) = Default::default();
        let mut work = Self {
            request,
            keys,
            len,
            kind,
            value_len,
            value_offsets,
            parsed_keys,
            common_context_cache,
        };
        work.layout().classify(&mut work);
        Ok(work)
    }

    fn layout(&self) -> &'static dyn Layout {
        self.scheme().key_type().row().layout
    }

    /// The number of items.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no items.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The scheme.
    pub fn scheme(&self) -> Scheme {
        self.request.scheme
    }

    /// The operation.
    pub fn operation(&self) -> Operation {
        self.request.operation
    }

    /// The settings.
    pub fn options(&self) -> &Options {
        &self.request.options
    }

    /// The keys.
    pub fn keys(&self) -> &KeySet<Key> {
        &self.keys
    }

    /// Whether the operation uses its keys' private halves.
    pub fn has_private_keys(&self) -> bool {
        self.operation().uses_private_keys()
    }

    /// The batch's kind, with `known_keys` unset: that depends on a GPU's table cache.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Splits the items into runs of one kind, as pairs of count and kind. `None` if all items have
    /// the batch's kind.
    pub fn runs(&self) -> Option<Vec<(usize, Kind)>> {
        let runs = self.layout().runs(self);
        Some(runs).filter(|runs| runs.iter().any(|(_, kind)| *kind != self.kind))
    }

    /// About how many bytes remain to be hashed for these items.
    pub fn message_bytes(&self, items: Range<usize>) -> usize {
        let Request { scheme, inputs, texts, contexts, .. } = &self.request;
        let inputs = inputs.as_ref().filter(|it| !it.is_hashed() || scheme.signs_whole_messages());
        if scheme.is_symmetric() {
            let texts = texts.as_ref().or(inputs.map(Inputs::column));
            return texts.map_or(0, |it| it.span(items.clone()).len())
                + self.request.bound_bytes(items);
        }
        let own_contexts = contexts.as_ref().filter(|contexts| contexts.len() > 1);
        let columns = [inputs.map(Inputs::column), texts.as_ref(), own_contexts];
        // The CPU tier hashes a common label for each item.
        let label = self.common_context().filter(|_| texts.is_some()).map_or(0, <[u8]>::len);
        let own = columns.iter().flatten().map(|column| column.span(items.clone()).len());
        own.sum::<usize>() + label * items.len()
    }

    pub(crate) fn messages(&self) -> Option<&Inputs> {
        self.request.inputs.as_ref().filter(|inputs| !inputs.is_hashed())
    }

    /// The bytes that a tier writes for these items. Signatures are not in DER there, and
    /// ciphertexts are in the default format.
    #[inline]
    pub fn values_len(&self, items: Range<usize>) -> usize {
        match &self.value_offsets {
            Some(offsets) => offsets[items.end] - offsets[items.start],
            None => items.len() * self.value_len,
        }
    }

    /// Zeroed buffers for the statuses and the values of all items.
    pub fn buffers(&self) -> (Vec<u8>, Vec<u8>) {
        (vec![0; self.len], vec![0; self.values_len(0..self.len)])
    }

    /// The results that the tiers' statuses and values make, in the format that was asked for.
    pub fn results(&self, statuses: Bytes, values: Bytes, tier: Tier) -> Results {
        let values = match &self.value_offsets {
            Some(offsets) => Column::from_offsets(offsets.clone(), values),
            None => Column::uniform(self.len, self.value_len, values),
        };
        let values = self.layout().finish(self, values, &statuses);
        Results::new(statuses, values, tier)
    }
}

/// A secret column with the part of each value that is `wanted`, and nothing of a failed one.
pub(crate) fn without_failures(
    values: &Column,
    statuses: &[u8],
    wanted: fn(&[u8]) -> &[u8],
) -> Column {
    let mut bytes = Zeroizing::new(Vec::with_capacity(values.as_bytes().len()));
    let mut offsets = vec![0];
    for (value, status) in values.iter().zip(statuses) {
        bytes.extend_from_slice(if *status == Status::Ok.code() { wanted(value) } else { &[] });
        offsets.push(bytes.len());
    }
    Column::from_offsets(offsets, Bytes::from_owner(bytes))
}
