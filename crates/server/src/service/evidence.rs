//! Holds back the signatures of a key that asks for evidence, until the audit log has each of them.

use std::sync::Arc;

use serde_json::json;
use warpseal::{Hash, Inputs, Results, SignatureFormat};
use warpseal_core::{KeySet, Request};
use warpseal_wire::{Code, KeyName, Refusal};

use super::Service;
use crate::audit::{Entry, SIGNED, mark_of};
use crate::control::{Caller, Chore};

/// The signatures of one record, so that it fits a message of syslog.
const IN_A_RECORD: usize = 32;

/// The items that are handed to the log at a time, so that other records get their turn.
const IN_A_PIECE: usize = 8192;

/// Up to so many bytes of inputs and signatures are hashed on the network thread.
const SHORT: usize = 32 << 10;

/// What a batch signs, and under which keys.
pub(super) struct Evidence {
    request: Request,
    inputs: Inputs,
    names: KeySet<KeyName>,
    /// For each key that the batch names, its version if it asks for evidence.
    versions: Vec<Option<u32>>,
}

impl Evidence {
    pub fn new(
        request: &Request,
        names: &KeySet<KeyName>,
        versions: Vec<Option<u32>>,
    ) -> Option<Self> {
        let (request, names) = (request.clone(), names.clone());
        Some(Self { inputs: request.inputs.clone()?, request, names, versions })
    }

    fn entries(&self, caller: &Caller, results: &Results, first: usize) -> Vec<Entry> {
        let key_of = |item: usize| match &self.names {
            KeySet::Indexed(_, indices) => indices[item] as usize,
            _ => 0,
        };
        let mut items: Vec<_> = (first..results.len().min(first + IN_A_PIECE))
            .filter(|item| self.versions[key_of(*item)].is_some() && results.item(*item).is_ok())
            .collect();
        items.sort_by_key(|item| key_of(*item));
        let (is_hashed, named) = (self.inputs.is_hashed(), self.inputs.hash());
        let hash = if named == Hash::None && !is_hashed { Hash::Sha256 } else { named };
        let digest = |item: &usize| {
            let input = self.inputs.column().get(*item).unwrap_or_default();
            match is_hashed {
                // No scheme signs more of a digest than this.
                true => hex::encode(&input[..input.len().min(66)]),
                false => hex::encode(hash.digest(input).expect("a hash is named")),
            }
        };
        let is_der = self.request.options.signature_format == SignatureFormat::Der;
        let mark = |item: &usize| mark_of(results.item(*item).unwrap_or_default(), is_der);
        let token = &caller.token.record;
        let entry = |items: &[usize]| {
            let key = key_of(items[0]);
            let details = json!({
                "label": token.label,
                "role": token.login.as_ref().map(|it| &it.role),
                "subject": token.login.as_ref().map(|it| &it.subject).or(token.certificate_name.as_ref()),
                "key": self.names.shared()[key].name(),
                "version": self.versions[key],
                "scheme": self.request.scheme.name(),
                "hash": hash.name(),
                "digests": Vec::from_iter(items.iter().map(digest)),
                "signatures": Vec::from_iter(items.iter().map(mark)),
            });
            Entry::new(SIGNED, Some(caller), details)
        };
        let of_keys = items.chunk_by(|a, b| key_of(*a) == key_of(*b));
        of_keys.flat_map(|items| items.chunks(IN_A_RECORD)).map(entry).collect()
    }
}

impl Service {
    /// Fails unless the node can keep evidence.
    pub(super) fn check_evidence(&self) -> Result<(), Refusal> {
        let why = "the key asks for evidence, and this server keeps no audit log";
        self.state().audit.as_ref().map(drop).ok_or_else(|| Refusal::new(Code::Forbidden, why))
    }

    /// Returns once all of it is on disk.
    pub(super) async fn keep_evidence(
        &self,
        caller: &Caller,
        evidence: Evidence,
        results: &Results,
    ) -> Result<(), Refusal> {
        let Some(audit) = &self.state().audit else { return self.check_evidence() };
        let bytes = evidence.inputs.column().as_bytes().len() + results.values().as_bytes().len();
        let evidence = Arc::new(evidence);
        for first in (0..results.len()).step_by(IN_A_PIECE) {
            let entries = if bytes <= SHORT {
                evidence.entries(caller, results, first)
            } else {
                let (evidence, own, results) = (evidence.clone(), caller.clone(), results.clone());
                let work = move || Ok(evidence.entries(&own, &results, first));
                self.workers.run(caller, Chore::Loading, work).await?
            };
            audit.record_evidence(entries).await?;
        }
        Ok(())
    }
}
