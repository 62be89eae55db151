//! Runs a request's items, and collects their results for the reply.

use base64::Engine as _;
use base64::engine::GeneralPurpose;
use hyper::StatusCode;
use serde::Serialize;
use warpseal::{Batch, Operation, Results, Status};
use warpseal_wire::KeyName;

use super::call::Call;
use super::failure::Failure;
use super::items::Items;
use super::reply::Reply;

/// The result of one item. Bytes are in Base64.
#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Answer {
    Signed {
        signature: String,
        key_version: u32,
        #[serde(skip_serializing_if = "Option::is_none")]
        recovery_id: Option<u8>,
    },
    Verified {
        valid: bool,
    },
    Encrypted {
        ciphertext: String,
        key_version: u32,
    },
    Decrypted {
        plaintext: String,
    },
    Agreed {
        shared_secret: String,
        key_version: u32,
    },
    Failed {
        error: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        valid: Option<bool>,
    },
}

#[derive(Serialize)]
struct BatchResult<'a> {
    #[serde(flatten)]
    answer: Answer,
    reference: &'a str,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Data<'a> {
    Single(Answer),
    Batch { batch_results: Vec<BatchResult<'a>> },
}

/// The results of all items.
pub(super) struct Answered<'a> {
    data: Data<'a>,
    pub done: usize,
    pub failed: usize,
}

impl<T> Items<'_, T> {
    /// Runs the batch of the good items. For each, `answer` gives the result or why the item fails.
    pub async fn answer(
        &self,
        call: &Call<'_>,
        batch: Batch<KeyName>,
        mut answer: impl FnMut(&T, Result<&[u8], Status>) -> Result<Answer, String>,
    ) -> Result<Answered<'_>, Failure> {
        let valid = (batch.parts().0.operation == Operation::Verify).then_some(false);
        let results = if batch.is_empty() { None } else { Some(call.run(batch).await?) };
        let mut results = results.iter().flat_map(Results::iter);
        let (mut batch_results, mut failed) = (Vec::with_capacity(self.all.len()), 0);
        for item in &self.all {
            let fields = item.fields.as_ref().map_err(String::clone);
            let answer = fields
                .and_then(|fields| answer(fields, results.next().unwrap_or(Err(Status::Failed))));
            if !self.is_batch {
                return Ok(Answered { data: Data::Single(answer?), done: 1, failed: 0 });
            }
            failed += usize::from(answer.is_err());
            batch_results.push(BatchResult {
                answer: answer.unwrap_or_else(|error| Answer::Failed { error, valid }),
                reference: item.reference.as_deref().unwrap_or_default(),
            });
        }
        Ok(Answered { data: Data::Batch { batch_results }, done: self.all.len() - failed, failed })
    }
}

impl Answered<'_> {
    pub fn reply(self, status: StatusCode) -> Reply {
        Reply::with_status(status, &self.data)
    }
}

/// `prefix`, and then the bytes.
pub(super) fn prefixed(prefix: &str, bytes: &[u8], alphabet: &GeneralPurpose) -> String {
    let mut text = String::with_capacity(prefix.len() + 4 * bytes.len().div_ceil(3));
    text.push_str(prefix);
    alphabet.encode_string(bytes, &mut text);
    text
}
