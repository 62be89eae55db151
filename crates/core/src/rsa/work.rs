//! The keys and fields of RSA's items, whose lengths follow from their keys.

use std::collections::HashMap;
use std::ops::Range;

use super::key::{Public, USUAL_BITS};
use super::padding::{self, SaltLength};
use crate::work::{Layout, without_failures};
use crate::{
    Column, Hash, Key, KeySet, KeyType, Kind, Operation, PrivateKey, PublicKey, Scheme, Status,
    Work,
};

/// The layout of RSA's batches.
pub(super) struct Numbers;

impl Layout for Numbers {
    fn plain(&self, kind: Kind) -> Kind {
        let hash = Some(kind.scheme.default_hash());
        Kind { hash, mask_hash: hash, key_bits: 2048, ..kind }
    }

    /// No SubjectPublicKeyInfo is longer, and so no signature or ciphertext is.
    fn longest_value(&self, kind: Kind) -> usize {
        if kind.operation == Operation::Verify { 0 } else { 8192 / 8 + 48 }
    }

    fn classify(&self, work: &mut Work) {
        if let KeySet::PerItem(column) = &work.keys {
            let read = |der| match work.has_private_keys() {
                true => PrivateKey::from_bytes(KeyType::Rsa, der).map(Key::from).ok(),
                false => PublicKey::from_bytes(KeyType::Rsa, der).map(Key::from).ok(),
            };
            // An item's own key takes no part in the defaults, and fails alone if it forbids the batch.
            let is_allowed = |key: &Key| {
                key.public_key().limits().is_none_or(|it| it.check_as_is(&work.request).is_ok())
            };
            let read = |der| read(der).filter(is_allowed);
            let mut seen = HashMap::new();
            let keys =
                column.iter().map(|der| seen.entry(der).or_insert_with(|| read(der)).clone());
            work.parsed_keys = keys.collect();
        }
        let hash = work.options().oaep_hash.unwrap_or(work.hash());
        work.kind.hash = Some(hash);
        work.kind.mask_hash = work.options().mgf1_hash.or(Some(hash));
        let kinds = valid_keys(work).map(|key| kind_with(work, key));
        work.kind = kinds.max_by_key(|it| (it.unusual_keys, it.key_bits)).unwrap_or(work.kind);

        let len = |key: &Key| match (work.operation(), key.public_key()) {
            (Operation::Verify, _) => 0,
            (Operation::PublicKey, key) => key.as_bytes().len(),
            (_, key) => key.rsa().map_or(0, |key| key.modulus().len()),
        };
        let first = valid_keys(work).next().map_or(0, len);
        let all_valid = work.parsed_keys.iter().all(Option::is_some);
        if all_valid && valid_keys(work).all(|key| len(key) == first) {
            work.value_len = first;
            return;
        }
        let mut offsets = vec![0];
        for index in 0..work.len() {
            offsets.push(offsets[index] + work.parsed_key(index).map_or(0, len));
        }
        work.value_offsets = Some(offsets);
    }

    /// An item whose key is not valid goes with its neighbours.
    fn runs(&self, work: &Work) -> Vec<(usize, Kind)> {
        let mut runs: Vec<(usize, Kind)> = Vec::new();
        if valid_keys(work).all(|key| kind_with(work, key) == work.kind) {
            return runs;
        }
        for index in 0..work.len() {
            let kind = work.parsed_key(index).ok().map(|key| kind_with(work, key));
            match runs.last_mut().filter(|run| kind.is_none_or(|kind| kind == run.1)) {
                Some(run) => run.0 += 1,
                None => runs.push((1, kind.unwrap_or(work.kind))),
            }
        }
        runs
    }

    fn finish(&self, work: &Work, values: Column, statuses: &[u8]) -> Column {
        let any_failed = || statuses.iter().any(|code| *code != Status::Ok.code());
        match work.operation() {
            Operation::Decrypt => without_failures(&values, statuses, padding::decrypted),
            Operation::Encrypt if any_failed() => without_failures(&values, statuses, |it| it),
            _ => values,
        }
    }

    fn signs_at_random(&self, kind: Kind) -> bool {
        kind.scheme.row().has_masks
    }

    fn explain(&self, _: Scheme, status: Status) -> Option<String> {
        Some(String::from(match status {
            Status::MalformedSignature => "signature is not as long as the key's modulus",
            Status::InvalidMessage => "plaintext is too long for the key and the hash",
            _ => return None,
        }))
    }

    fn verifying_keys(&self, work: &Work, items: Range<usize>) -> Option<KeySet<Key>> {
        // A part's keys have one size, but its batch's keys may not. Reusing those would give the
        // verification the kind of the largest key.
        let bits = |key: &Key| key.public_key().rsa().map(Public::bits);
        let has_one_size = work.keys.shared().windows(2).all(|two| bits(&two[0]) == bits(&two[1]));
        let der = |index| work.parsed_key(index).map_or(&[][..], |key| key.public_key().as_bytes());
        (!has_one_size || matches!(work.keys, KeySet::PerItem(_)))
            .then(|| KeySet::PerItem(items.map(der).collect()))
    }
}

/// The batch's valid keys, possibly with duplicates.
fn valid_keys(work: &Work) -> impl Iterator<Item = &Key> {
    work.keys.shared().iter().chain(work.parsed_keys.iter().flatten())
}

fn kind_with(work: &Work, key: &Key) -> Kind {
    let bits = key.public_key().rsa().map_or(0, Public::bits);
    let is_usual = match key.private_key().and_then(PrivateKey::rsa) {
        Some(key) if work.has_private_keys() => key.halves().is_some(),
        _ => USUAL_BITS.contains(&bits),
    };
    Kind { key_bits: bits.next_multiple_of(1024) as u16, unusual_keys: !is_usual, ..work.kind }
}

impl Work {
    /// The public numbers of an item's key.
    pub fn rsa_public(&self, index: usize) -> Result<&Public, Status> {
        self.parsed_key(index)?.public_key().rsa().ok_or(Status::InvalidPublicKey)
    }

    /// The hash of the padding, and that of its mask.
    pub fn rsa_hashes(&self) -> (Hash, Hash) {
        let hash = self.kind.hash.unwrap_or(self.hash());
        (hash, self.kind.mask_hash.unwrap_or(hash))
    }

    /// The length of the padding's digests.
    pub fn rsa_digest_len(&self) -> usize {
        self.rsa_hashes().0.digest_len().unwrap_or_default()
    }

    /// An item's whole digest; or in OAEP that of its label.
    pub fn rsa_digest<'a>(
        &'a self,
        index: usize,
        buffer: &'a mut [u8; 64],
    ) -> Result<&'a [u8], Status> {
        if let Some(label) = self.common_context().filter(|_| self.operation().has_ciphertexts()) {
            let make = || Box::new(self.rsa_hashes().0.digest(label).ok()) as Box<_>;
            let hash = self.common_context_cache.get_or_init(make).downcast_ref();
            return hash.and_then(Option::<Vec<u8>>::as_deref).ok_or(Status::InvalidDigest);
        }
        let text = match self.messages() {
            _ if self.operation().has_ciphertexts() => self.context(index),
            Some(_) => self.input(index)?,
            None => return self.input(index),
        };
        let mut hasher = self.rsa_hashes().0.hasher().map_err(|_| Status::InvalidDigest)?;
        hasher.update(text);
        let digest = &mut buffer[..self.rsa_digest_len()];
        hasher.finish_with(|found| digest.copy_from_slice(found));
        Ok(digest)
    }

    /// The length of the salt under this key, unless any will do.
    pub fn salt_len(&self, key: &Public) -> Result<Option<usize>, Status> {
        let (digest_len, signs) = (self.rsa_digest_len(), self.has_private_keys());
        let longest = padding::longest_salt(key.bits(), digest_len);
        Ok(match self.options().salt_length {
            None => signs.then_some(digest_len),
            Some(SaltLength::Digest) => Some(digest_len),
            Some(SaltLength::Longest) => Some(longest),
            Some(SaltLength::Bytes(len)) if usize::from(len) <= longest => Some(len.into()),
            Some(_) if signs => return Err(Status::SaltTooLong),
            Some(_) => return Err(Status::InvalidSignature),
        })
    }

    /// An item's signature or ciphertext, which must be as long as the modulus and below it. That
    /// check uses only public values.
    pub fn rsa_number(&self, index: usize, key: &Public) -> Result<&[u8], Status> {
        let (column, malformed, too_large) = match &self.request.signatures {
            Some(column) => (Some(column), Status::MalformedSignature, Status::InvalidSignature),
            None => {
                (self.request.texts.as_ref(), Status::InvalidCiphertext, Status::InvalidCiphertext)
            }
        };
        let number = column.map(|column| column.item(index));
        let number = number.filter(|it| it.len() == key.modulus().len()).ok_or(malformed)?;
        if number < key.modulus() { Ok(number) } else { Err(too_large) }
    }

    /// The digests and the signatures of these items without a copy, if all are given as such and
    /// have the right lengths. A signature may still be too large.
    pub fn rsa_ready(&self, items: Range<usize>, modulus_len: usize) -> Option<(&[u8], &[u8])> {
        let (inputs, len) = (self.request.inputs.as_ref()?, self.rsa_digest_len());
        let signatures = self.request.signatures.as_ref()?;
        let are_digests = inputs.is_hashed() && self.takes_length(inputs, len);
        let widths = (inputs.column().width(), signatures.width());
        (are_digests && widths == (Some(len), Some(modulus_len)))
            .then(|| (inputs.column().span(items.clone()), signatures.span(items)))
    }

    /// What an item encrypts, if it fits this key.
    pub fn rsa_plaintext(&self, index: usize, key: &Public) -> Result<&[u8], Status> {
        let longest = padding::longest_plaintext(key.modulus().len(), self.rsa_digest_len());
        let text = self.request.texts.as_ref().map(|texts| texts.item(index));
        text.filter(|text| text.len() <= longest).ok_or(Status::InvalidMessage)
    }
}
