//! Reads a launch's items on the host: which of them the card gets, and under which keys.

use std::collections::HashMap;

use warpseal_core::lattice::{Message, ParameterSet};
use warpseal_core::{Key, Operation, Part, PrivateKey, PublicKey, Status, Work};

use crate::lane::Lane;

/// An item that the card computes.
pub(super) struct Item<'a> {
    /// Its part, its offset there, and its number among the items of all parts.
    pub part: usize,
    pub offset: usize,
    pub place: u32,
    pub key: u32,
    pub message: Option<Message<'a>>,
    pub operand: &'a [u8],
}

pub(super) enum Source<'a> {
    /// A key that items share. Its expansion may be cached.
    Shared(&'a Key),
    /// What one item brings: a public key, or the seed of one.
    Raw(&'a [u8]),
    /// A private key that one item brings, which the host has expanded.
    Own(PrivateKey),
}

/// The items of one launch, and their keys.
#[derive(Default)]
pub(super) struct Gathered<'a> {
    pub items: Vec<Item<'a>>,
    pub keys: Vec<Source<'a>>,
    /// The number of each shared key, by the address of its bytes, which its clones share.
    numbers: HashMap<*const u8, u32>,
    last: Option<(*const u8, u32)>,
}

impl Source<'_> {
    pub fn public(&self) -> Option<&PublicKey> {
        match self {
            Self::Shared(key) => Some(key.public_key()),
            Self::Own(key) => Some(key.public_key()),
            Self::Raw(_) => None,
        }
    }

    /// The public key, or the seed that stands for it.
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Raw(bytes) => bytes,
            other => other.public().map_or(&[], PublicKey::as_bytes),
        }
    }

    pub fn private(&self) -> Option<&PrivateKey> {
        match self {
            Self::Shared(key) => key.private_key(),
            Self::Own(key) => Some(key),
            Self::Raw(_) => None,
        }
    }
}

impl<'a> Gathered<'a> {
    pub fn with_capacity(items: usize, most_keys: usize) -> Self {
        let keys = Vec::with_capacity(items.min(most_keys));
        Self { items: Vec::with_capacity(items), keys, ..Self::default() }
    }

    /// Takes an item, which then has at most one more key. One that fails here gets its status.
    pub fn add(
        &mut self,
        set: &ParameterSet,
        parts: &mut [Part<'a>],
        at: (usize, usize),
        place: u32,
    ) {
        let (part, offset) = (&mut parts[at.0], at.1);
        let (work, index) = (part.work, part.start + offset);
        let mut read = || {
            let operation = work.operation();
            let message =
                operation.has_signatures().then(|| set.message(work, index)).transpose()?;
            let has_operand = matches!(operation, Operation::Verify | Operation::Decapsulate);
            let operand = if has_operand { set.operand(work, index)? } else { &[] };
            let Some(key) = self.key_of(set, work, index)? else { return Ok(Lane::REDO) };
            self.items.push(Item { part: at.0, offset, place, key, message, operand });
            Ok(Status::Ok.code())
        };
        part.statuses[offset] = read().unwrap_or_else(Status::code);
        if part.statuses[offset] != Status::Ok.code() {
            part.value(offset).fill(0);
        }
    }

    /// Nothing for the public half of a key that is no seed: checking that is the CPU's work.
    fn key_of(
        &mut self,
        set: &ParameterSet,
        work: &'a Work,
        index: usize,
    ) -> Result<Option<u32>, Status> {
        let source = match (work.shared_key(index), work.operation()) {
            (_, Operation::PublicKey) if work.raw_key(index).len() != set.seed_len => {
                return Ok(None);
            }
            (_, Operation::PublicKey) => Source::Raw(work.raw_key(index)),
            (Some(key), _) => return self.number_of(set, (work, index), key).map(Some),
            _ if work.has_private_keys() => Source::Own(set.private_key(work, index)?),
            _ => Source::Raw(set.public_key(work, index)?),
        };
        self.keys.push(source);
        Ok(Some(self.keys.len() as u32 - 1))
    }

    fn number_of(
        &mut self,
        set: &ParameterSet,
        (work, index): (&Work, usize),
        key: &'a Key,
    ) -> Result<u32, Status> {
        let address = key.public_key().as_bytes().as_ptr();
        let last = self.last.filter(|(last, _)| *last == address).map(|(_, number)| number);
        let number = match last.or_else(|| self.numbers.get(&address).copied()) {
            Some(number) => number,
            None => {
                work.has_private_keys().then(|| set.private_key(work, index)).transpose()?;
                self.numbers.insert(address, self.keys.len() as u32);
                self.keys.push(Source::Shared(key));
                self.keys.len() as u32 - 1
            }
        };
        self.last = Some((address, number));
        Ok(number)
    }
}
