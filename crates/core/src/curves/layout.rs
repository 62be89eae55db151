//! The kinds of a curve's batches, and the lengths of their values.

use super::curve::Curve;
use super::work::CurveWork;
use crate::row::Input;
use crate::weierstrass::ciphertext;
use crate::work::{LONGEST_SHORT_MESSAGE, Layout, without_failures};
use crate::{
    Column, Ed25519Rule, Hash, Inputs, KeySet, Kind, LONGEST_STRING, Operation, Options, Scheme,
    Status, Work,
};

/// Runs of fewer items are joined, so that a batch cannot fall apart into single items.
const SHORTEST_RUN: usize = 256;

impl Scheme {
    /// The length of its signatures in the fixed format, unless that depends on the key.
    #[doc(hidden)]
    pub fn fixed_signature_len(self, hash: Hash) -> Option<usize> {
        let kind = Kind { hash: Some(hash), ..Kind::new(self, Operation::Sign) };
        self.curve().map(|curve| curve.signature_len(kind))
    }
}

impl Curve {
    /// The length of a signature's r. In EC-KCDSA that is a digest, and no longer than one.
    pub fn r_len(&self, kind: Kind) -> usize {
        let hash = kind.hash.filter(|_| kind.scheme.row().input == Input::DigestEnd);
        hash.and_then(Hash::digest_len).map_or(self.width, |len| len.min(self.width))
    }

    /// The length of a signature as a tier has it: r, s and any recovery id.
    pub fn signature_len(&self, kind: Kind) -> usize {
        self.r_len(kind) + self.width + usize::from(kind.recoverable)
    }

    /// The length of each value as a tier writes it, beside that of the item's plaintext.
    pub fn value_len(&self, kind: Kind) -> usize {
        match kind.operation {
            Operation::Verify | Operation::Decrypt => 0,
            Operation::Sign => self.signature_len(kind),
            Operation::PublicKey if kind.scheme.row().has_x_only_keys => self.width,
            Operation::PublicKey | Operation::Recover => self.point_len(),
            Operation::Agree => self.width,
            Operation::Encrypt => ciphertext::OVERHEAD,
            // A front may ask before the batch has been checked.
            Operation::Encapsulate
            | Operation::Decapsulate
            | Operation::Mac
            | Operation::VerifyMac => 0,
        }
    }

    fn string_len(&self, work: &Work, index: usize) -> usize {
        CurveWork { work, curve: self }.string(index).ok().flatten().map_or(0, <[u8]>::len)
    }
}

impl Layout for Curve {
    fn plain(&self, kind: Kind) -> Kind {
        let input = Some(kind.scheme.row().input).filter(|_| kind.operation.has_signatures());
        let has_strings = input == Some(Input::String) || kind.operation.has_ciphertexts();
        Kind {
            hash: (input == Some(Input::DigestEnd)).then(|| kind.scheme.default_hash()),
            max_len: if has_strings { Kind::max_len_for(0) } else { 0 },
            ..kind
        }
    }

    fn longest_value(&self, kind: Kind) -> usize {
        self.value_len(kind)
    }

    fn classify(&self, work: &mut Work) {
        if let Some(inputs) = &work.request.inputs {
            work.kind = kind_of_signatures(work, inputs);
        }
        work.value_len = self.value_len(work.kind);
        if work.operation().has_ciphertexts() {
            let (mut offsets, mut longest) = (vec![0], 0);
            for index in 0..work.len() {
                let text_len = self.string_len(work, index);
                offsets.push(offsets[index] + work.value_len + text_len);
                longest = longest.max(text_len);
            }
            (work.value_offsets, work.kind.max_len) = (Some(offsets), Kind::max_len_for(longest));
        }
    }

    /// Splits a batch by string length, so that a few long strings do not reduce the launch size
    /// for the short ones.
    fn runs(&self, work: &Work) -> Vec<(usize, Kind)> {
        if work.kind.max_len <= LONGEST_SHORT_MESSAGE {
            return Vec::new();
        }
        let max_len = |i| Kind::max_len_for(self.string_len(work, i).max(LONGEST_SHORT_MESSAGE));
        let max_lens: Vec<_> = (0..work.len()).map(max_len).collect();
        let mut runs: Vec<(usize, usize)> = Vec::new();
        // Whether the last run takes in further items that a GPU can hold.
        let mut is_open = false;
        for alike in max_lens.chunk_by(PartialEq::eq) {
            let may_join = alike.len() < SHORTEST_RUN && alike[0] <= LONGEST_STRING;
            match runs.last_mut().filter(|_| may_join && is_open) {
                Some(run) => *run = (run.0 + alike.len(), run.1.max(alike[0])),
                None => runs.push((alike.len(), alike[0])),
            }
            is_open = may_join;
        }
        runs.into_iter().map(|(items, max_len)| (items, Kind { max_len, ..work.kind })).collect()
    }

    fn finish(&self, work: &Work, values: Column, statuses: &[u8]) -> Column {
        let Options { signature_format, ciphertext_format, .. } = work.options();
        let any_failed = || statuses.iter().any(|code| *code != Status::Ok.code());
        match work.operation() {
            Operation::Sign => signature_format.encode(values, statuses, self.width),
            Operation::Encrypt => ciphertext_format.encode(values, statuses),
            Operation::Decrypt if any_failed() => without_failures(&values, statuses, |it| it),
            _ => values,
        }
    }
}

fn kind_of_signatures(work: &Work, inputs: &Inputs) -> Kind {
    let (mut kind, options, scheme) = (work.kind, work.options(), work.scheme());
    let whole = scheme.signs_whole_messages();
    kind.low_s |= options.low_s;
    kind.recoverable = options.signature_format.has_recovery_id();
    kind.cofactorless = options.ed25519_rule == Ed25519Rule::Cofactorless
        && kind.operation == Operation::Verify
        && scheme.row().has_rules;
    kind.hash = kind.hash.and(Some(inputs.hash()));
    if options.deterministic {
        // Ethereum's libraries run RFC 6979 with SHA-256 too.
        let has_own = !whole && !work.hash().is_keccak();
        kind.nonce_hash.get_or_insert(if has_own { work.hash() } else { Hash::Sha256 });
    }
    let ids = work.request.contexts.as_ref().map_or((0, 0), Column::extremes);
    if whole {
        let digest_len = inputs.hash().digest_len().filter(|_| inputs.is_hashed());
        let longest = digest_len.unwrap_or_else(|| inputs.column().extremes().1);
        kind.max_len = Kind::max_len_for(longest.max(ids.1));
        kind.hash = work.messages().map(Inputs::hash).filter(|hash| *hash != Hash::None);
    } else if !inputs.is_hashed() && inputs.hash() != Hash::Sha1 && !inputs.hash().is_keccak() {
        let messages = inputs.column().extremes();
        if messages.0.max(ids.0) <= LONGEST_SHORT_MESSAGE {
            kind.max_len = Kind::max_len_for(messages.1.max(ids.1).min(LONGEST_SHORT_MESSAGE));
            kind.hash = Some(inputs.hash());
        }
    }
    let own_keys = work.has_private_keys() && matches!(work.keys, KeySet::PerItem(_));
    Kind { derives_keys: own_keys && kind.hashes_public_key(), ..kind }
}
