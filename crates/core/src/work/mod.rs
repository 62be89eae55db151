//! A checked batch: its kind, its items, and the layout of its results.

mod check;
mod items;
mod kind;
mod part;
mod rsa;
mod verification;

use std::ops::Range;
use std::sync::OnceLock;

use bytes::Bytes;
pub(crate) use check::check;
use kind::LONGEST_SHORT_MESSAGE;
pub use kind::{Kind, LONGEST_STRING, RsaKind};
pub use part::Part;
use zeroize::Zeroizing;

use crate::rsa::padding;
use crate::{
    Algorithm, Batch, Column, Curve, Ed25519Rule, Error, Hash, Inputs, Key, KeySet, Operation,
    Options, Request, Results, Scheme, SignatureFormat, Status, Tier, sm2,
};

/// Runs of fewer items are joined, so that a batch cannot fall apart into single items.
const SHORTEST_RUN: usize = 256;

/// A batch whose parts fit together. Only its items can still fail.
#[derive(Debug)]
pub struct Work {
    request: Request,
    keys: KeySet<Key>,
    len: usize,
    kind: Kind,
    value_len: usize,
    /// Where each value starts, and the last ends, if they are not all `value_len` long.
    value_offsets: Option<Vec<usize>>,
    /// Of the user id that all items share, so that a long one is hashed once.
    identity: OnceLock<Box<sm2::Identity>>,
    /// The RSA key that each item brings, where that is valid.
    own_rsa_keys: Vec<Option<Key>>,
    /// Of the OAEP label that all items share.
    label_hash: OnceLock<Option<Vec<u8>>>,
}

impl Work {
    /// Checks `batch`.
    pub fn new(batch: Batch) -> Result<Self, Error> {
        check(&batch)?;
        let (len, Batch { request, keys }) = (batch.len(), batch);
        let kind = Kind::new(request.scheme, request.operation);
        let (value_len, value_offsets, identity, own_rsa_keys, label_hash) = Default::default();
        let mut work = Self {
            request,
            keys,
            len,
            kind,
            value_len,
            value_offsets,
            identity,
            own_rsa_keys,
            label_hash,
        };
        if work.scheme().is_rsa() {
            work.classify_rsa();
            return Ok(work);
        }
        work.kind = work.classify();
        work.value_len = work.kind.value_len();
        if work.operation().has_ciphertexts() {
            let (mut offsets, mut longest) = (vec![0], 0);
            for index in 0..len {
                let text_len = work.string(index).ok().flatten().map_or(0, <[u8]>::len);
                offsets.push(offsets[index] + work.value_len + text_len);
                longest = longest.max(text_len);
            }
            (work.value_offsets, work.kind.room) = (Some(offsets), Kind::room_for(longest));
        }
        Ok(work)
    }

    fn classify(&self) -> Kind {
        let (mut kind, options) = (self.kind, self.options());
        let Some(inputs) = &self.request.inputs else { return kind };
        let whole = self.scheme().signs_whole_messages();
        kind.low_s |= options.low_s;
        kind.recoverable = options.signature_format == SignatureFormat::Recoverable;
        kind.cofactorless = options.ed25519_rule == Ed25519Rule::Cofactorless
            && kind.operation == Operation::Verify
            && kind.scheme.algorithm() == Algorithm::Ed25519;
        kind.hash = kind.hash.and(Some(inputs.hash()));
        if options.deterministic {
            // Ethereum's libraries run RFC 6979 with SHA-256 too.
            let has_own = !whole && !self.hash().is_keccak();
            kind.nonce_hash.get_or_insert(if has_own { self.hash() } else { Hash::Sha256 });
        }
        let ids = self.request.contexts.as_ref().map_or((0, 0), Column::extremes);
        if whole {
            let digest_len = inputs.hash().digest_len().filter(|_| inputs.is_hashed());
            let longest = digest_len.unwrap_or_else(|| inputs.column().extremes().1);
            kind.room = Kind::room_for(longest.max(ids.1));
            kind.hash = self.messages().map(Inputs::hash).filter(|hash| *hash != Hash::None);
        } else if !inputs.is_hashed() && inputs.hash() != Hash::Sha1 && !inputs.hash().is_keccak() {
            let messages = inputs.column().extremes();
            if messages.0.max(ids.0) <= LONGEST_SHORT_MESSAGE {
                kind.room = Kind::room_for(messages.1.max(ids.1).min(LONGEST_SHORT_MESSAGE));
                kind.hash = Some(inputs.hash());
            }
        }
        let own_keys = self.has_private_keys() && matches!(self.keys, KeySet::PerItem(_));
        Kind { derives_keys: own_keys && kind.hashes_public_key(), ..kind }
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

    /// The scheme's curve.
    pub fn curve(&self) -> &'static Curve {
        self.kind.curve()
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

    /// Its kind, before anything is known of tables.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Its items as runs, each a count and the kind that they have. Nothing if all have the batch's.
    pub fn runs(&self) -> Option<Vec<(usize, Kind)>> {
        let runs = if self.scheme().is_rsa() { self.rsa_runs() } else { self.string_runs() };
        Some(runs).filter(|runs| runs.iter().any(|(_, kind)| *kind != self.kind))
    }

    /// A few long strings must not shrink the launches of the short ones.
    fn string_runs(&self) -> Vec<(usize, Kind)> {
        if self.kind.room <= LONGEST_SHORT_MESSAGE {
            return Vec::new();
        }
        let room = |index| {
            let len = self.string(index).ok().flatten().map_or(0, <[u8]>::len);
            Kind::room_for(len.max(LONGEST_SHORT_MESSAGE))
        };
        let rooms: Vec<_> = (0..self.len).map(room).collect();
        let mut runs: Vec<(usize, usize)> = Vec::new();
        // Whether the last run takes in further items that a GPU can hold.
        let mut is_open = false;
        for alike in rooms.chunk_by(PartialEq::eq) {
            let may_join = alike.len() < SHORTEST_RUN && alike[0] <= LONGEST_STRING;
            match runs.last_mut().filter(|_| may_join && is_open) {
                Some(run) => *run = (run.0 + alike.len(), run.1.max(alike[0])),
                None => runs.push((alike.len(), alike[0])),
            }
            is_open = may_join;
        }
        runs.into_iter().map(|(items, room)| (items, Kind { room, ..self.kind })).collect()
    }

    /// About how many bytes remain to be hashed for these items.
    pub fn message_bytes(&self, items: Range<usize>) -> usize {
        let Request { scheme, inputs, texts, contexts, .. } = &self.request;
        let inputs = inputs.as_ref().filter(|it| !it.is_hashed() || scheme.signs_whole_messages());
        let own_contexts = contexts.as_ref().filter(|contexts| contexts.len() > 1);
        let columns = [inputs.map(Inputs::column), texts.as_ref(), own_contexts];
        // The CPU tier hashes a common label for each item.
        let label = self.common_context().filter(|_| scheme.is_rsa()).map_or(0, <[u8]>::len);
        let own = columns.iter().flatten().map(|column| column.span(items.clone()).len());
        own.sum::<usize>() + label * items.len()
    }

    fn messages(&self) -> Option<&Inputs> {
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

    /// Zeroed room for the statuses and the values of all items.
    pub fn room(&self) -> (Vec<u8>, Vec<u8>) {
        (vec![0; self.len], vec![0; self.values_len(0..self.len)])
    }

    /// The results that the tiers' statuses and values make, in the format that was asked for.
    pub fn results(&self, statuses: Bytes, values: Bytes, tier: Tier) -> Results {
        let values = match &self.value_offsets {
            Some(offsets) => Column::from_offsets(offsets.clone(), values),
            None => Column::uniform(self.len, self.value_len, values),
        };
        let Options { signature_format, ciphertext_format, .. } = self.options();
        let any_failed = || statuses.iter().any(|code| *code != Status::Ok.code());
        let values = match (self.operation(), self.scheme().is_rsa()) {
            (Operation::Sign, false) => {
                signature_format.encode(values, &statuses, self.curve().width)
            }
            (Operation::Encrypt, false) => ciphertext_format.encode(values, &statuses),
            (Operation::Decrypt, true) => without_failures(&values, &statuses, padding::decrypted),
            (Operation::Encrypt | Operation::Decrypt, _) if any_failed() => {
                without_failures(&values, &statuses, |value| value)
            }
            _ => values,
        };
        Results::new(statuses, values, tier)
    }
}

/// A secret column with the part of each value that is `wanted`, and nothing of a failed one.
fn without_failures(values: &Column, statuses: &[u8], wanted: fn(&[u8]) -> &[u8]) -> Column {
    let mut bytes = Zeroizing::new(Vec::with_capacity(values.as_bytes().len()));
    let mut offsets = vec![0];
    for (value, status) in values.iter().zip(statuses) {
        bytes.extend_from_slice(if *status == Status::Ok.code() { wanted(value) } else { &[] });
        offsets.push(bytes.len());
    }
    Column::from_offsets(offsets, Bytes::from_owner(bytes))
}
