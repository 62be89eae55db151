//! The fields of the family's items, and the layout of their results.

use super::key::SecretKey;
use crate::work::{Layout, without_failures};
use crate::{Column, KeySet, Kind, Operation, Request, Status, Work};

/// A ciphertext is the nonce, the encrypted bytes and the tag, as Vault writes it.
pub const NONCE_LEN: usize = 12;

/// The length of the tag at a ciphertext's end.
pub const TAG_LEN: usize = 16;

const LONGEST_MAC: usize = 64;

pub(super) struct Symmetric;

/// One item. What it does not have is empty.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Fields<'a> {
    pub key: &'a SecretKey,
    /// The plaintext, the ciphertext, or the message of a MAC.
    pub text: &'a [u8],
    pub context: &'a [u8],
    pub associated_data: &'a [u8],
    /// The MAC to check.
    pub mac: &'a [u8],
}

impl<'a> Fields<'a> {
    /// Those of an item of this family, if they fit its key.
    pub fn of(work: &'a Work, index: usize) -> Result<Self, Status> {
        let KeySet::Secret(keys, indices) = &work.keys else { return Err(Status::Failed) };
        let key = &keys[indices.as_ref().map_or(0, |indices| indices[index] as usize)];
        let own = |column: Option<&'a Column>| {
            column.map_or(&[][..], |it| it.item(if it.len() == 1 { 0 } else { index }))
        };
        let Request { contexts, associated_data, signatures, .. } = &work.request;
        let (context, associated_data) = (own(contexts.as_ref()), own(associated_data.as_ref()));
        key.derivation().check_item(work.operation(), context, associated_data)?;
        let (text, mac) = (own(texts(work)), own(signatures.as_ref()));
        Ok(Self { key, text, context, associated_data, mac })
    }
}

fn texts(work: &Work) -> Option<&Column> {
    work.request.texts.as_ref().or(work.messages().map(|messages| messages.column()))
}

impl Layout for Symmetric {
    fn plain(&self, kind: Kind) -> Kind {
        kind
    }

    fn longest_value(&self, kind: Kind) -> usize {
        match kind.operation {
            Operation::Encrypt => NONCE_LEN + TAG_LEN,
            Operation::Mac => LONGEST_MAC,
            _ => 0,
        }
    }

    /// No launch needs a bound on lengths, so a kind's `max_len` is the mean. It sizes the slices
    /// that CPU threads take.
    fn classify(&self, work: &mut Work) {
        let Some(texts) = texts(work).cloned() else { return };
        let operation = work.operation();
        work.kind.max_len =
            Kind::max_len_for(work.message_bytes(0..work.len()) / work.len().max(1));
        let value_len = |len: usize| match operation {
            Operation::Encrypt => len + NONCE_LEN + TAG_LEN,
            _ => len.saturating_sub(NONCE_LEN + TAG_LEN),
        };
        match (operation, texts.width()) {
            (Operation::Mac, _) => work.value_len = work.hash().digest_len().unwrap_or_default(),
            (Operation::VerifyMac, _) => {}
            (_, Some(width)) => work.value_len = value_len(width),
            (_, None) => {
                let ends = texts.iter().scan(0, |end, text| {
                    *end += value_len(text.len());
                    Some(*end)
                });
                work.value_offsets = Some([0].into_iter().chain(ends).collect());
            }
        }
    }

    fn runs(&self, _: &Work) -> Vec<(usize, Kind)> {
        Vec::new()
    }

    fn finish(&self, work: &Work, values: Column, statuses: &[u8]) -> Column {
        match work.operation().has_ciphertexts() && statuses.iter().any(|code| *code != 0) {
            true => without_failures(&values, statuses, |value| value),
            false => values,
        }
    }
}
