//! A call as Python describes it, which is computed a piece at a time on several threads.

use std::ops::Range;
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use warpseal::{Batch, Bytes, Error, Hash, Inputs, Operation, Results, Scheme};
use warpseal_core::{Algorithm, Assumed, KeyDefaults, KeySet, Options};

use crate::column::Lent;
use crate::errors::{Failure, Result};
use crate::results::Pieces;
use crate::waiting::lock;

/// What an item adds to a frame besides its bytes: the length of each field, and a key's index.
const ITEM_OVERHEAD: usize = 20;

/// The attributes of `Call` in `_operations.py`.
#[derive(FromPyObject)]
pub struct Call {
    operation: String,
    scheme: String,
    inputs: Option<Lent>,
    signatures: Option<Lent>,
    peers: Option<Lent>,
    texts: Option<Lent>,
    contexts: Option<Lent>,
    contexts_keyword: Option<String>,
    own_keys: Option<Lent>,
    key_indices: Option<PyBuffer<u32>>,
    prehashed: bool,
    hash: Option<String>,
    signature_format: Option<String>,
    ciphertext_format: Option<String>,
    deterministic: bool,
    low_s: bool,
    salt_length: Option<String>,
    mgf1_hash: Option<String>,
    ed25519_rule: Option<String>,
}

/// A call whose names are known, and whose columns are of one length. `K` stands for a key.
pub struct Request<K> {
    pub shared_keys: Arc<[K]>,
    pub len: usize,
    call: Call,
    key_indices: Option<Vec<u32>>,
    pub operation: Operation,
    pub scheme: Scheme,
    hash: Hash,
    options: Options,
}

/// The most that a piece holds. One item may be longer.
#[derive(Clone, Copy)]
pub struct Room {
    pub items: usize,
    pub bytes: usize,
}

impl Call {
    /// The engine has one column for these keywords, and signs a digest for Ed25519 as a message.
    fn check_keywords(&self, scheme: Scheme, operation: Operation) -> Result<()> {
        if operation == Operation::Recover && !self.prehashed && self.hash.is_none() {
            return Err(Failure::invalid(Scheme::hash_to_recover("hash=")));
        }
        let has_rules = scheme.algorithm() == Algorithm::Ed25519 && operation == Operation::Verify;
        if self.ed25519_rule.is_some() && !has_rules {
            return Err(Failure::invalid("ed25519_rule is for verifying Ed25519"));
        }
        let due = match scheme {
            Scheme::Sm2 => "sm2_id",
            Scheme::RsaOaep => "oaep_label",
            _ => "context",
        };
        match (&self.contexts_keyword, scheme) {
            (Some(given), _) if given != due => {
                Err(Failure::invalid(format!("{scheme} takes no {given}")))
            }
            (_, Scheme::Ed25519 | Scheme::Ed25519ctx) if self.prehashed => {
                Err(Failure::invalid(format!("{scheme} takes messages; ed25519ph takes digests")))
            }
            _ => Ok(()),
        }
    }

    /// Those that have a value for each item.
    fn columns(&self) -> impl Iterator<Item = (&'static str, &Lent)> {
        let contexts = self.contexts.as_ref().filter(|contexts| contexts.len() != 1);
        let columns = [
            ("inputs", self.inputs.as_ref()),
            ("peers", self.peers.as_ref()),
            ("texts", self.texts.as_ref()),
            ("signatures", self.signatures.as_ref()),
            ("keys", self.own_keys.as_ref()),
            ("contexts", contexts),
        ];
        columns.into_iter().filter_map(|(name, column)| Some((name, column?)))
    }
}

impl<K: Clone + Send + Sync> Request<K> {
    pub fn new(py: Python<'_>, mut call: Call, shared_keys: Vec<K>) -> Result<Self> {
        fn named<T: FromStr<Err = Error>>(name: &Option<String>) -> Result<Option<T>> {
            Ok(name.as_deref().map(str::parse).transpose()?)
        }
        let key_indices = call.key_indices.take().map(|it| it.to_vec(py)).transpose()?;
        let lengths = call.columns().map(|(name, column)| (name, column.len()));
        let lengths: Vec<_> =
            lengths.chain(key_indices.iter().map(|it| ("keys", it.len()))).collect();
        let (first, len) = lengths.first().copied().unwrap_or_default();
        if let Some((name, other)) = lengths.iter().find(|(_, other)| *other != len) {
            return Err(Failure::invalid(format!("there are {len} {first}, but {other} {name}")));
        }

        let (operation, scheme): (Operation, Scheme) =
            (call.operation.parse()?, call.scheme.parse()?);
        call.check_keywords(scheme, operation)?;
        let hash = named(&call.hash)?;
        let options = Options {
            signature_format: named(&call.signature_format)?.unwrap_or_default(),
            ciphertext_format: named(&call.ciphertext_format)?.unwrap_or_default(),
            deterministic: call.deterministic,
            low_s: call.low_s,
            salt_length: named(&call.salt_length)?,
            oaep_hash: hash.filter(|_| operation.has_ciphertexts()),
            mgf1_hash: named(&call.mgf1_hash)?,
            ed25519_rule: named(&call.ed25519_rule)?.unwrap_or_default(),
            key_defaults: match operation.has_signatures() && !shared_keys.is_empty() {
                true => KeyDefaults {
                    hash: hash.is_none(),
                    signature_format: call.signature_format.is_none(),
                },
                false => KeyDefaults::default(),
            },
            ..Options::default()
        };
        let (hash, shared_keys) = (hash.unwrap_or(scheme.default_hash()), shared_keys.into());
        Ok(Self { shared_keys, len, call, key_indices, operation, scheme, hash, options })
    }

    /// At least one, since an empty call is checked too.
    pub fn pieces(&self, room: Room) -> Vec<Range<usize>> {
        let columns: Vec<_> = self.call.columns().map(|(_, column)| column).collect();
        let size = |item| columns.iter().map(|it| it.len_of(item)).sum::<usize>() + ITEM_OVERHEAD;
        let is_even = columns.iter().all(|column| column.width().is_some());
        let (mut pieces, mut start) = (Vec::new(), 0);
        while pieces.is_empty() || start < self.len {
            let (most, mut used) = (room.items.min(self.len - start), 0);
            let fits = |item: &usize| {
                used += size(*item);
                used <= room.bytes
            };
            let fitting = match is_even {
                true => room.bytes / size(0),
                false => (start..start + most).take_while(fits).count(),
            };
            let end = start + fitting.max(1).min(most);
            pieces.push(std::mem::replace(&mut start, end)..end);
        }
        pieces
    }

    /// `copy` is told whether the bytes are secret.
    pub fn batch(
        &self,
        items: Range<usize>,
        copy: impl Fn(&[u8], bool) -> Bytes,
    ) -> Result<Batch<K>> {
        let (call, operation) = (&self.call, self.operation);
        let part = |column: &Option<Lent>, is_secret| {
            let copied = column.as_ref().map(|column| {
                let items = if column.len() == self.len { items.clone() } else { 0..1 };
                column.copy_part(items, &|bytes| copy(bytes, is_secret))
            });
            copied.transpose()
        };
        let inputs = if call.prehashed { Inputs::digests } else { Inputs::messages };
        let request = warpseal_core::Request {
            operation,
            scheme: self.scheme,
            inputs: part(&call.inputs, false)?.map(|column| inputs(self.hash, column)),
            signatures: part(&call.signatures, false)?,
            peers: part(&call.peers, false)?,
            texts: part(&call.texts, operation == Operation::Encrypt)?,
            contexts: part(&call.contexts, false)?,
            options: self.options.clone(),
        };
        let own_keys = part(&call.own_keys, operation.uses_private_keys())?;
        let keys = match (own_keys, &self.key_indices, self.shared_keys.first()) {
            (Some(keys), ..) => KeySet::PerItem(keys),
            (_, Some(indices), _) => {
                KeySet::Indexed(self.shared_keys.clone(), indices[items].into())
            }
            (.., Some(key)) => KeySet::One(key.clone()),
            _ => KeySet::None,
        };
        Ok(Batch::from_parts(request, keys))
    }

    /// The place of an item's key among the shared ones.
    pub fn key_of(&self, item: usize) -> usize {
        self.key_indices.as_ref().map_or(0, |indices| indices[item] as usize)
    }

    /// Whether it is over before anyone could want to interrupt it.
    pub fn is_brief(&self) -> bool {
        let has_slow_keys = self.scheme.is_rsa() && self.call.own_keys.is_some();
        self.len <= 4 && !has_slow_keys
    }
}

/// The defaults that a call rests on, each with the keyword that changes it.
#[pyfunction]
pub fn assumed(call: Call) -> Result<Vec<(String, &'static str)>> {
    let (operation, scheme): (Operation, Scheme) = (call.operation.parse()?, call.scheme.parse()?);
    let assumed = Assumed {
        hash: (call.hash.is_none() && !call.prehashed).then(|| scheme.default_hash()),
        mgf1_hash: call.mgf1_hash.is_none(),
        context: call.contexts.is_none() && !(call.prehashed && scheme == Scheme::Sm2),
        ciphertext_format: call.ciphertext_format.is_none(),
    };
    let has_layouts = operation == Operation::Verify && scheme.has_der();
    let layout = (has_layouts && call.signature_format.is_none())
        .then(|| ("the layout was taken to be fixed".into(), "signature_format"));
    Ok(assumed.explain(scheme, operation).into_iter().chain(layout).collect())
}

/// Computes each piece on one of up to `threads` threads, until one fails or they are abandoned.
pub fn compute(
    pieces: Vec<Range<usize>>,
    threads: usize,
    abandoned: &AtomicBool,
    run: impl Fn(Range<usize>) -> Result<Results> + Sync,
) -> Result<Pieces> {
    let helpers = threads.min(pieces.len()) - 1;
    let (waiting, done) = (Mutex::new(pieces.into_iter()), Mutex::new(Ok(Vec::new())));
    let next = || {
        let is_wanted = !abandoned.load(Ordering::Relaxed) && lock(&done).is_ok();
        lock(&waiting).next().filter(|_| is_wanted)
    };
    let work = || {
        while let Some(piece) = next() {
            let (start, outcome) = (piece.start, run(piece));
            match (&mut *lock(&done), outcome) {
                (Ok(done), Ok(results)) => done.push((start, results)),
                (done @ Ok(_), Err(failure)) => *done = Err(failure),
                (Err(_), _) => {}
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..helpers {
            // The others do the share of a thread that does not start.
            let _ = std::thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
    let mut done = std::mem::replace(&mut *lock(&done), Err(Failure::abandoned()))?;
    done.sort_by_key(|(start, _)| *start);
    Ok(Pieces(done.into_iter().map(|(_, results)| results).collect()))
}
