//! Turns signing work into the work of verifying its results.

use bytes::Bytes;

use super::{Part, Work};
use crate::{
    Batch, Column, Error, KeySet, Operation, Options, Request, SaltLength, SignatureFormat,
};

impl Work {
    /// The work of checking all that was asked of a part's signatures: the recovery id, a low s and
    /// the salt's length too. `signatures` is a copy of its values. Where items bring raw private
    /// keys, `derive` may be asked to run the batch that gives their public halves.
    pub fn verification<E: From<Error>>(
        part: &Part<'_>,
        signatures: Bytes,
        derive: impl FnOnce(Batch) -> Result<Column, E>,
    ) -> Result<Self, E> {
        let (work, items) = (part.work, part.range());
        let keys = match (work.layout().verifying_keys(work, items.clone()), &work.keys) {
            (Some(keys), _) => keys,
            (_, KeySet::Indexed(keys, indices)) => {
                KeySet::Indexed(keys.clone(), indices[items.clone()].into())
            }
            (_, KeySet::PerItem(keys)) => {
                let private = keys.slice(items.clone());
                KeySet::PerItem(derive(Batch::public_keys(work.scheme(), private))?)
            }
            (_, keys) => keys.clone(),
        };
        let signatures = match &work.value_offsets {
            Some(_) => {
                Column::variable(items.clone().map(|i| work.values_len(i..i + 1)), signatures)?
            }
            None => Column::uniform(items.len(), work.value_len, signatures),
        };
        let salt_length = work.options().salt_length.unwrap_or(SaltLength::Digest);
        let options = Options {
            signature_format: match work.kind.recoverable {
                true => SignatureFormat::Recoverable,
                false => SignatureFormat::Fixed,
            },
            low_s: work.kind.low_s,
            salt_length: work.scheme().row().has_salt.then_some(salt_length),
            mgf1_hash: work.options().mgf1_hash,
            ..Options::default()
        };
        let of_part =
            |ids: &Column| if ids.len() == 1 { ids.clone() } else { ids.slice(items.clone()) };
        let request = Request {
            inputs: work.request.inputs.as_ref().map(|inputs| inputs.slice(items.clone())),
            signatures: Some(signatures),
            contexts: work.request.contexts.as_ref().map(of_part),
            options,
            ..Request::new(Operation::Verify, work.scheme())
        };
        Ok(Self::new(Batch { request, keys })?)
    }

    /// The bytes of these items that lie in the caller's buffers, column by column.
    pub fn given_bytes(&self, items: std::ops::Range<usize>) -> impl Iterator<Item = &[u8]> {
        let Request { inputs, signatures, peers, texts, contexts, .. } = &self.request;
        let own_keys = if let KeySet::PerItem(keys) = &self.keys { Some(keys) } else { None };
        let columns = [signatures, peers, texts, contexts].map(Option::as_ref);
        let columns = columns.into_iter().chain([inputs.as_ref().map(|it| it.column()), own_keys]);
        columns.flatten().map(move |column| match column.len() {
            1 => column.as_bytes(),
            _ => column.span(items.clone()),
        })
    }
}
