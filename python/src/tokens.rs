//! Compact JWS tokens under a set of keys.

use std::sync::Arc;

use pyo3::prelude::*;
use warpseal::jws::{Rejection, Verifier};
use warpseal::{Batch, Bytes, Column, KeyEntry, Results, Scheme, Status, Tier};
use warpseal_client::split;

use crate::column::Lent;
use crate::convert::{THREADS, ranges};
use crate::errors::Result;
use crate::key::Key;
use crate::results::Pieces;

/// These fill a card, even if a few algorithms share them.
const PIECE: usize = 1 << 16;

#[pyclass(frozen, from_py_object)]
#[derive(Clone)]
pub struct KeySet {
    verifier: Arc<Verifier>,
    /// The public half of each key that may verify, and its `alg`.
    keys: Vec<(Key, Option<String>)>,
    #[pyo3(get)]
    ids: Vec<Option<String>>,
    /// Whether its file held a private key.
    #[pyo3(get)]
    had_secret: bool,
    /// Whether any of its keys may have signed. A bundle of certificates may hold issuers too.
    #[pyo3(get)]
    are_alike: bool,
}

#[pymethods]
impl KeySet {
    #[new]
    fn new(py: Python<'_>, file: &[u8]) -> Result<Self> {
        let entries = py.detach(|| warpseal::Key::parse_all(file))?;
        entries[0].check_unrivalled()?;
        let are_alike = entries.len() == 1 || entries.iter().all(|entry| entry.is_in_set);
        let ids = entries.iter().map(|entry| entry.id.clone()).collect();
        let had_secret = entries.iter().any(|entry| entry.key.private_key().is_some());
        let public =
            |it: &KeyEntry| (Key(it.key.public_key().clone().into()), it.algorithm.clone());
        let keys = entries.iter().filter(|entry| entry.may_verify).map(public).collect();
        Ok(Self { verifier: Verifier::new(entries)?.into(), keys, ids, had_secret, are_alike })
    }

    /// The keys that may verify by a scheme.
    fn keys_for(&self, scheme: &str) -> Result<Vec<Key>> {
        let scheme: Scheme = scheme.parse()?;
        let is_own = |alg: &String| scheme.row().jose.iter().any(|(name, _)| name == alg);
        let fits = |(key, alg): &&(Key, Option<String>)| {
            scheme.takes(key.0.key_type()) && alg.as_ref().is_none_or(is_own)
        };
        Ok(self.keys.iter().filter(fits).map(|(key, _)| key.clone()).collect())
    }
}

impl KeySet {
    /// The status of each token. If it `explains`, the value of an invalid one says why.
    pub fn verify(
        &self,
        tokens: &Lent,
        explains: bool,
        run: impl Fn(Batch) -> Result<Results> + Sync,
    ) -> Result<Pieces> {
        let pieces = split::in_parallel(ranges(tokens.len(), PIECE), THREADS, |piece| {
            let tokens = tokens.copy_part(piece, &Bytes::copy_from_slice)?;
            let verdicts = self.verifier.verify(tokens.iter(), &run)?;
            let code =
                |it: &std::result::Result<_, _>| it.err().map_or(0, |why| status(why).code());
            let statuses: Vec<_> = verdicts.iter().map(code).collect();
            let reasons = verdicts.iter().map(|it| it.err().filter(|_| explains));
            let reasons: Column = reasons
                .map(|why| why.map_or_else(String::new, |it| self.verifier.explain(it)))
                .collect();
            Result::Ok(Results::new(statuses.into(), reasons, Tier::Cpu))
        });
        pieces.map(Pieces)
    }
}

fn status(rejection: Rejection) -> Status {
    use Rejection::{
        AmbiguousKey, KeyNotForVerifying, NoKeyId, UnknownKey, UnreadKey, WrongAlgorithm,
    };
    match rejection {
        Rejection::InvalidSignature => Status::InvalidSignature,
        Rejection::Failed(status) => status,
        NoKeyId | UnknownKey | UnreadKey(_) | AmbiguousKey | KeyNotForVerifying
        | WrongAlgorithm => Status::InvalidPublicKey,
        _ => Status::MalformedSignature,
    }
}
