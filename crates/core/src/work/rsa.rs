//! The keys and fields of RSA's items, whose lengths follow from their keys.

use std::collections::HashMap;

use super::{Kind, RsaKind, Work};
use crate::rsa::{self, USUAL_BITS, padding};
use crate::{Hash, Key, KeySet, KeyType, Operation, PrivateKey, PublicKey, SaltLength, Status};

impl Work {
    /// Reads the keys that the items bring, and finds the kind and the values' lengths.
    pub(super) fn classify_rsa(&mut self) {
        if let KeySet::PerItem(column) = &self.keys {
            let read = |der| match self.has_private_keys() {
                true => PrivateKey::from_bytes(KeyType::Rsa, der).map(Key::from).ok(),
                false => PublicKey::from_bytes(KeyType::Rsa, der).map(Key::from).ok(),
            };
            let mut seen = HashMap::new();
            let keys =
                column.iter().map(|der| seen.entry(der).or_insert_with(|| read(der)).clone());
            self.own_rsa_keys = keys.collect();
        }
        let hash = self.options().oaep_hash.unwrap_or(self.hash());
        let mask_hash = self.options().mgf1_hash.unwrap_or(hash);
        self.kind.hash = Some(hash);
        self.kind.rsa = self.kind.rsa.map(|rsa| RsaKind { mask_hash, ..rsa });
        let hardest = |kind: &Kind| kind.rsa.map(|rsa| (!rsa.is_usual, rsa.bits));
        let kinds = self.rsa_keys().map(|key| self.kind_with(key));
        self.kind = kinds.max_by_key(hardest).unwrap_or(self.kind);

        let len = |key: &Key| match (self.operation(), key.public_key()) {
            (Operation::Verify, _) => 0,
            (Operation::PublicKey, key) => key.as_bytes().len(),
            (_, key) => key.rsa().map_or(0, |key| key.modulus().len()),
        };
        let first = self.rsa_keys().next().map_or(0, len);
        let all_valid = self.own_rsa_keys.iter().all(Option::is_some);
        if all_valid && self.rsa_keys().all(|key| len(key) == first) {
            self.value_len = first;
            return;
        }
        let mut offsets = vec![0];
        for index in 0..self.len {
            offsets.push(offsets[index] + self.rsa_key(index).map_or(0, len));
        }
        self.value_offsets = Some(offsets);
    }

    /// An item whose key is not valid goes with its neighbours.
    pub(super) fn rsa_runs(&self) -> Vec<(usize, Kind)> {
        let mut runs: Vec<(usize, Kind)> = Vec::new();
        if self.rsa_keys().all(|key| self.kind_with(key) == self.kind) {
            return runs;
        }
        for index in 0..self.len {
            let kind = self.rsa_key(index).ok().map(|key| self.kind_with(key));
            match runs.last_mut().filter(|run| kind.is_none_or(|kind| kind == run.1)) {
                Some(run) => run.0 += 1,
                None => runs.push((1, kind.unwrap_or(self.kind))),
            }
        }
        runs
    }

    /// The valid keys of the items, some perhaps more than once.
    fn rsa_keys(&self) -> impl Iterator<Item = &Key> {
        self.keys.shared().iter().chain(self.own_rsa_keys.iter().flatten())
    }

    fn kind_with(&self, key: &Key) -> Kind {
        let bits = key.public_key().rsa().map_or(0, rsa::Public::bits);
        let is_usual = match key.private_key().and_then(PrivateKey::rsa) {
            Some(key) if self.has_private_keys() => key.halves().is_some(),
            _ => USUAL_BITS.contains(&bits),
        };
        let sized = |rsa| RsaKind { bits: bits.next_multiple_of(1024), is_usual, ..rsa };
        Kind { rsa: self.kind.rsa.map(sized), ..self.kind }
    }

    /// An item's key: private where the operation needs that.
    pub fn rsa_key(&self, index: usize) -> Result<&Key, Status> {
        let key = self.shared_key(index).or_else(|| self.own_rsa_keys.get(index)?.as_ref());
        key.ok_or(match self.has_private_keys() {
            true => Status::InvalidPrivateKey,
            false => Status::InvalidPublicKey,
        })
    }

    /// The public numbers of an item's key.
    pub fn rsa_public(&self, index: usize) -> Result<&rsa::Public, Status> {
        self.rsa_key(index)?.public_key().rsa().ok_or(Status::InvalidPublicKey)
    }

    /// The hash of the padding, and that of its mask.
    pub fn rsa_hashes(&self) -> (Hash, Hash) {
        let hash = self.kind.hash.unwrap_or(self.hash());
        (hash, self.kind.rsa.map_or(hash, |rsa| rsa.mask_hash))
    }

    /// The length of the padding's digests.
    pub fn rsa_digest_len(&self) -> usize {
        self.rsa_hashes().0.digest_len().unwrap_or_default()
    }

    /// An item's whole digest; or in OAEP that of its label.
    pub fn rsa_digest<'a>(
        &'a self,
        index: usize,
        room: &'a mut [u8; 64],
    ) -> Result<&'a [u8], Status> {
        if let Some(label) = self.common_context().filter(|_| self.operation().has_ciphertexts()) {
            let hash = self.label_hash.get_or_init(|| self.rsa_hashes().0.digest(label).ok());
            return hash.as_deref().ok_or(Status::InvalidDigest);
        }
        let text = match self.messages() {
            _ if self.operation().has_ciphertexts() => self.context(index),
            Some(_) => self.input(index)?,
            None => return self.input(index),
        };
        let mut hasher = self.rsa_hashes().0.hasher().map_err(|_| Status::InvalidDigest)?;
        hasher.update(text);
        let digest = &mut room[..self.rsa_digest_len()];
        hasher.finish_with(|found| digest.copy_from_slice(found));
        Ok(digest)
    }

    /// The length of the salt under this key, unless any will do.
    pub fn salt_len(&self, key: &rsa::Public) -> Result<Option<usize>, Status> {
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

    /// An item's signature or ciphertext: as long as the modulus, and below it. Anyone can tell
    /// whether it is.
    pub fn rsa_number(&self, index: usize, key: &rsa::Public) -> Result<&[u8], Status> {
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

    /// What an item encrypts, if it fits this key.
    pub fn rsa_plaintext(&self, index: usize, key: &rsa::Public) -> Result<&[u8], Status> {
        let longest = padding::longest_plaintext(key.modulus().len(), self.rsa_digest_len());
        let text = self.request.texts.as_ref().map(|texts| texts.item(index));
        text.filter(|text| text.len() <= longest).ok_or(Status::InvalidMessage)
    }
}
