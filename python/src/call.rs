//! A call as Python describes it, and the batch that it comes to.

use std::str::FromStr;
use std::sync::Arc;

use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use warpseal::{Batch, Column, Error, Hash, Inputs, Operation};
use warpseal_core::{KeyDefaults, KeySet, Named, Options, Policy, Request, Setting, Sources};

use crate::column::Lent;
use crate::errors::{Failure, Result};

/// The attributes of `Call` in `_call.py`.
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
    associated_data: Option<Lent>,
    own_keys: Option<Lent>,
    key_indices: Option<PyBuffer<u32>>,
    skipped: Option<PyBuffer<u8>>,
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

impl Call {
    /// Its columns are Python's own buffers, which can change while they are read.
    pub fn into_batch<K>(mut self, py: Python<'_>, shared_keys: Vec<K>) -> Result<Batch<K>> {
        let mut indices = self.key_indices.as_ref().map(|it| it.to_vec(py)).transpose()?;
        self.check_lengths(indices.as_deref())?;
        if let Some(skipped) = self.skipped.take() {
            let skipped = skipped.to_vec(py)?;
            py.detach(|| self.leave_out(&skipped, &mut indices))?;
        }
        let policy = self.policy()?;
        let (settings, caller) = (policy.settings(), policy.caller());
        // A server fills in what the caller left open from the key's options.
        let is_open = settings.operation.has_signatures() && !shared_keys.is_empty();
        let key_defaults = KeyDefaults {
            hash: is_open && caller.hash.is_none(),
            signature_format: is_open && caller.signature_format.is_none(),
        };
        let mut options = Options { key_defaults, ..settings.options() };
        // A key's file may prescribe the hash of OAEP.
        options.oaep_hash.take_if(|_| caller.hash.is_none());
        let inputs = if self.prehashed { Inputs::digests } else { Inputs::messages };
        let request = Request {
            operation: settings.operation,
            scheme: settings.scheme,
            inputs: self.inputs.map(|column| inputs(settings.hash, Column::from(column))),
            signatures: self.signatures.map(Column::from),
            peers: self.peers.map(Column::from),
            texts: self.texts.map(Column::from),
            contexts: self.contexts.map(Column::from),
            associated_data: self.associated_data.map(Column::from),
            options,
        };
        let keys = match (self.own_keys, indices) {
            (Some(keys), _) => KeySet::PerItem(keys.into()),
            (_, Some(indices)) => KeySet::Indexed(Arc::from(shared_keys), indices.into()),
            _ => shared_keys.into_iter().next().map_or(KeySet::None, KeySet::One),
        };
        Ok(Batch::from_parts(request, keys))
    }

    /// Removes the items whose flag is not 0 from every column.
    fn leave_out(&mut self, flags: &[u8], indices: &mut Option<Vec<u32>>) -> Result<()> {
        let Self { inputs, signatures, peers, texts, contexts, associated_data, own_keys, .. } =
            self;
        let columns = [inputs, signatures, peers, texts, contexts, associated_data, own_keys]
            .into_iter()
            .flatten();
        // One context for all items stays.
        for column in columns.filter(|column| column.len() == flags.len()) {
            *column = column.kept(flags)?;
        }
        if let Some(indices) = indices {
            let mut flags = flags.iter();
            indices.retain(|_| flags.next() == Some(&0));
        }
        Ok(())
    }

    fn policy(&self) -> Result<Policy> {
        let caller = Named {
            scheme: Some(self.scheme.parse()?),
            hash: named(&self.hash)?,
            mgf1_hash: named(&self.mgf1_hash)?,
            salt_length: named(&self.salt_length)?,
            signature_format: named(&self.signature_format)?,
            ciphertext_format: named(&self.ciphertext_format)?,
            ed25519_rule: named(&self.ed25519_rule)?,
            deterministic: self.deterministic,
            low_s: self.low_s,
            key_version: None,
        };
        let sources = Sources { caller, ..Sources::default() };
        let policy = Policy::new(self.operation.parse()?, None, sources)?;
        let keywords = [Setting::Sm2Id, Setting::Context, Setting::OaepLabel].into_iter();
        let mut given = keywords.filter(|it| self.contexts_keyword.as_deref() == Some(it.name()));
        given.try_for_each(|setting| policy.check_context_name(setting))?;
        let scheme = policy.settings().scheme;
        if self.associated_data.is_some() && !scheme.is_symmetric() {
            return Err(Failure::invalid(format!("{scheme} takes no associated_data")));
        }
        match self.prehashed {
            // The engine would sign the digest as a message.
            true if scheme.row().hashes == [Hash::None] && !scheme.has_own_digest() => {
                Err(Failure::invalid(format!("{scheme} takes messages; ed25519ph takes digests")))
            }
            true => Ok(policy),
            false => Ok(policy.check_message(&Named::default()).map(|()| policy)?),
        }
    }

    fn check_lengths(&self, indices: Option<&[u32]>) -> Result<()> {
        let columns = [
            ("inputs", self.inputs.as_ref()),
            ("peers", self.peers.as_ref()),
            ("texts", self.texts.as_ref()),
            ("signatures", self.signatures.as_ref()),
            ("keys", self.own_keys.as_ref()),
            ("contexts", self.contexts.as_ref().filter(|contexts| contexts.len() != 1)),
            ("associated_data", self.associated_data.as_ref().filter(|it| it.len() != 1)),
        ];
        let lengths = columns.into_iter().filter_map(|(name, column)| Some((name, column?.len())));
        let mut lengths = lengths.chain(indices.map(|indices| ("keys", indices.len())));
        let (first, len) = lengths.next().unwrap_or_default();
        lengths.find(|(_, other)| *other != len).map_or(Ok(()), |(name, other)| {
            Err(Failure::invalid(format!("there are {len} {first}, but {other} {name}")))
        })
    }
}

fn named<T: FromStr<Err = Error>>(name: &Option<String>) -> Result<Option<T>> {
    Ok(name.as_deref().map(str::parse).transpose()?)
}

/// The usual spelling of a hash's name.
#[pyfunction]
pub fn hash_name(name: &str) -> Result<&'static str> {
    Ok(name.parse::<Hash>()?.name())
}

/// The defaults that a call rests on, each with the keyword that changes it.
#[pyfunction]
pub fn assumed(call: Call) -> Result<Vec<(String, &'static str)>> {
    let policy = call.policy()?;
    let (scheme, operation) = (policy.settings().scheme, policy.settings().operation);
    let assumed = policy.assumed(&Named::default(), call.contexts.is_some(), call.prehashed);
    let has_layouts = operation == Operation::Verify && scheme.row().has_der;
    let layout = (has_layouts && call.signature_format.is_none())
        .then(|| ("the layout was taken to be fixed".into(), "signature_format"));
    Ok(assumed.explain(scheme, operation).into_iter().chain(layout).collect())
}
