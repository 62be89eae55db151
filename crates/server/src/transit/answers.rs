//! Runs a request's items, and writes their results.
//!
//! The results are written by hand. As `Serialize` types they lowered `server/transit-batch` from
//! 5.6 to 4.7 million items a second on an H100.

use std::fmt::Write as _;

use base64::Engine as _;
use base64::engine::GeneralPurpose;
use hyper::StatusCode;
use warpseal::{Batch, Operation, Results, Status};
use warpseal_wire::KeyName;
use zeroize::Zeroizing;

use super::call::Call;
use super::failure::Failure;
use super::items::Items;
use super::json::BASE64;
use super::reply::Reply;

/// The results of all items, as the start of a reply.
pub(super) struct Answered {
    json: String,
    pub done: usize,
    pub failed: usize,
}

/// The members of one result.
pub(super) struct Members<'a>(&'a mut String);

impl<T> Items<'_, T> {
    /// Runs the batch of the good items. For each, `write` either writes the result, or writes
    /// nothing and says why the item fails.
    pub async fn answer(
        &self,
        call: &Call<'_>,
        batch: Batch<KeyName>,
        mut write: impl FnMut(&mut Members<'_>, &T, Result<&[u8], Status>) -> Result<(), String>,
    ) -> Result<Answered, Failure> {
        let verifies =
            matches!(batch.parts().0.operation, Operation::Verify | Operation::VerifyMac);
        let results = call.run_any(batch).await?;
        let values_len = results.as_ref().map_or(0, |results| results.values().as_bytes().len());
        let mut results = results.iter().flat_map(Results::iter);
        self.write(3 * values_len / 2, verifies, |members, fields| {
            write(members, fields, results.next().unwrap_or(Err(Status::Failed)))
        })
    }

    /// As [`answer`](Self::answer), without a batch. The values take about `values_len` bytes.
    pub fn write(
        &self,
        values_len: usize,
        verifies: bool,
        mut write: impl FnMut(&mut Members<'_>, &T) -> Result<(), String>,
    ) -> Result<Answered, Failure> {
        let mut out = String::with_capacity(64 * (3 + self.all.len()) + values_len);
        out += if self.is_batch { r#"{"data":{"batch_results":["# } else { r#"{"data":"# };
        let mut failed = 0;
        for item in &self.all {
            out.push('{');
            let members = &mut Members(&mut out);
            let written = item
                .fields
                .as_ref()
                .map_err(String::clone)
                .and_then(|fields| write(members, fields));
            failed += usize::from(written.is_err());
            match written {
                Ok(()) => {}
                Err(why) if !self.is_batch => return Err(why.into()),
                Err(why) if verifies => members.text("error", &why).plain("valid", "false"),
                Err(why) => _ = members.text("error", &why),
            }
            if self.is_batch {
                members.text("reference", item.reference.as_deref().unwrap_or_default());
            }
            out.pop();
            out += "},";
        }
        out.pop();
        let json = out + if self.is_batch { "]}" } else { "" };
        Ok(Answered { json, done: self.all.len() - failed, failed })
    }
}

impl Answered {
    pub fn reply(self, status: StatusCode) -> Reply {
        Reply::Results(status, self.json)
    }
}

/// Each ends with a comma.
impl Members<'_> {
    /// A number or a boolean.
    pub fn plain(&mut self, name: &str, value: &str) {
        self.0.extend(["\"", name, "\":", value, ","]);
    }

    pub fn bytes(&mut self, name: &str, bytes: &[u8]) {
        self.0.extend(["\"", name, "\":\""]);
        self.finish_bytes(bytes, &BASE64);
    }

    pub fn hex(&mut self, name: &str, bytes: &[u8]) {
        self.0.extend(["\"", name, "\":\"", &Zeroizing::new(hex::encode(bytes)), "\","]);
    }

    /// The bytes behind `vault:vN:`, and then `key_version`.
    pub fn versioned(
        &mut self,
        name: &str,
        version: &str,
        (bytes, alphabet): (&[u8], &GeneralPurpose),
    ) {
        self.0.extend(["\"", name, "\":\"vault:v", version, ":"]);
        self.finish_bytes(bytes, alphabet);
        self.plain("key_version", version);
    }

    pub fn number(&mut self, name: &str, number: u8) {
        let _ = write!(self.0, r#""{name}":{number},"#);
    }

    fn finish_bytes(&mut self, bytes: &[u8], alphabet: &GeneralPurpose) {
        alphabet.encode_string(bytes, self.0);
        self.0.push_str("\",");
    }

    fn text(&mut self, name: &str, text: &str) -> &mut Self {
        match text {
            "" => self.plain(name, "\"\""),
            _ => _ = write!(self.0, r#""{name}":{},"#, serde_json::Value::from(text)),
        }
        self
    }
}
