//! The keys that tokens may be under, and which of them a header means.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;

use super::header::Header;
use super::rejection::Rejection;
use crate::{
    Batch, Column, Error, Hash, Inputs, Key, KeyEntry, Keys, Operation, SaltLength, Scheme,
    UnreadKey,
};

/// The public keys that tokens may be under. Keep one for many calls: a GPU builds a table for a
/// key once it has often been used.
#[derive(Clone, Debug)]
pub struct Verifier {
    entries: Vec<KeyEntry>,
    /// The indices of the entries that have each id, or none.
    by_id: HashMap<Option<String>, Vec<usize>>,
    unread: Arc<[UnreadKey]>,
}

/// How the tokens with one header are verified.
#[derive(Clone, Copy)]
pub(super) struct Choice {
    pub scheme: Scheme,
    pub hash: Hash,
    /// The index of the key.
    pub key: usize,
}

impl Verifier {
    /// Takes the keys that [`Key::parse_all`] gives. Fails if none of them can verify a token,
    /// or if their file has several PEM blocks, between which no `kid` could choose.
    pub fn new(mut entries: Vec<KeyEntry>) -> Result<Self, Error> {
        let can_verify = |entry: &KeyEntry| {
            let schemes = entry.key.key_type().schemes_for(Operation::Verify);
            let mut names = schemes.flat_map(|scheme| scheme.row().jose);
            entry.may_verify && names.any(|(name, _)| allows(entry, name))
        };
        if !entries.iter().any(can_verify) {
            let why = "no key can verify a JWS: its type, alg, use or key_ops rules that out";
            return Err(Error::InvalidKey(why.into()));
        }
        if entries.iter().any(|entry| entry.is_first_block) {
            let why = "the file has several PEM blocks, which have no kid; keep one, or give a JWK \
                       set that has what `warpseal pubkey --format jwk` makes of each, and its kid";
            return Err(Error::InvalidKey(why.into()));
        }
        // The subject, alias or comment of a file's only key is not what tokens call it.
        if let [only @ KeyEntry { is_jwk: false, .. }] = &mut entries[..] {
            only.id = None;
        }
        let unread = entries[0].unread.clone();
        let mut by_id = HashMap::<_, Vec<_>>::new();
        for (index, entry) in entries.iter_mut().enumerate() {
            entry.key = entry.key.public_key().clone().into();
            by_id.entry(entry.id.clone()).or_default().push(index);
        }
        Ok(Self { entries, by_id, unread })
    }

    /// The text of a rejection, with the reason if its key cannot be read.
    pub fn explain(&self, rejection: Rejection) -> String {
        if let Rejection::UnreadKey(index) = rejection
            && let Some(key) = self.unread.get(index as usize)
        {
            return format!("{rejection}: {}", key.why);
        }
        rejection.to_string()
    }

    pub(super) fn key(&self, index: usize) -> &Key {
        &self.entries[index].key
    }

    pub(super) fn choose(&self, header: &Header) -> Result<Choice, Rejection> {
        self.choose_among_read(header, header.algorithm()?).map_err(|rejection| {
            let is_named = |key: &UnreadKey| key.id.is_some() && key.id == header.kid;
            let unread = self.unread.iter().position(is_named);
            unread.map_or(rejection, |index| Rejection::UnreadKey(index as u32))
        })
    }

    fn choose_among_read(
        &self,
        header: &Header,
        (scheme, hash): (Scheme, Hash),
    ) -> Result<Choice, Rejection> {
        let named = match (self.by_id.get(&header.kid), &self.entries[..]) {
            (Some(indices), _) => &indices[..],
            // With one key, a kid on only one side leaves no doubt.
            (None, [only])
                if only.id.is_none() && self.unread.is_empty() || header.kid.is_none() =>
            {
                &[0]
            }
            (None, _) if header.kid.is_none() => return Err(Rejection::NoKeyId),
            (None, _) => return Err(Rejection::UnknownKey),
        };
        // RFC 7517 lets keys of different types or uses share an id.
        let usable = || named.iter().copied().filter(|index| self.entries[*index].may_verify);
        usable().next().ok_or(Rejection::KeyNotForVerifying)?;
        let mut fitting = usable().filter(|index| {
            // A key may have restrictions of its own. One token must not fail a whole batch by them.
            let nothing = || Column::uniform(0, 0, Bytes::new());
            let trial = batch(
                scheme,
                self.key(*index).into(),
                Inputs::messages(hash, nothing()),
                nothing(),
            );
            allows(&self.entries[*index], &header.alg) && trial.check().is_ok()
        });
        let key = fitting.next().ok_or(Rejection::WrongAlgorithm)?;
        match fitting.all(|other| self.key(other).public_key() == self.key(key).public_key()) {
            true => Ok(Choice { scheme, hash, key }),
            false if header.kid.is_none() => Err(Rejection::NoKeyId),
            false => Err(Rejection::AmbiguousKey),
        }
    }
}

/// RFC 7518 fixes the salt and the masks of PSS, where a batch would leave them open.
pub(super) fn batch(scheme: Scheme, keys: Keys, inputs: Inputs, signatures: Column) -> Batch {
    let (hash, batch) = (inputs.hash(), Batch::verify(scheme, keys, inputs, signatures));
    if scheme.row().has_salt {
        batch.salt_length(SaltLength::Digest).mgf1_hash(hash)
    } else {
        batch
    }
}

fn allows(entry: &KeyEntry, algorithm: &str) -> bool {
    entry.algorithm.as_ref().is_none_or(|own| own == algorithm)
}
