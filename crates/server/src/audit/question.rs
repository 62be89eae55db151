//! Searching the log: for a request, or for who had something signed.

use aws_lc_rs::digest::{SHA256, digest};
use der::Decode as _;
use der::asn1::UintRef;
use serde_json::{Map, Value};
use warpseal::Scheme;

use super::request_ids;
use super::settings::SIGNED;
use crate::origin::RequestId;

/// The fewest hex digits in which a digest counts as the start of a longer one.
const SHORTEST_START: usize = 56;

/// What to look for.
#[derive(Debug)]
pub struct Question(Sought);

#[derive(Debug)]
enum Sought {
    Request(RequestId),
    Signed { digests: Vec<String>, marks: Vec<String> },
}

/// What the log keeps of a signature, which may itself be a credential: a hash of its first half.
/// That is r on a curve, so it is the same in every layout, and for s and its negative.
pub(crate) fn mark_of(signature: &[u8], is_der: bool) -> String {
    let pair = is_der.then(|| Vec::<UintRef>::from_der(signature).ok()).flatten();
    let half = pair.and_then(|pair| Some(pair.first()?.as_bytes()));
    let half = half.unwrap_or(&signature[..signature.len() / 2]);
    let zeros = half.iter().take_while(|byte| **byte == 0).count();
    hex::encode(&digest(&SHA256, &half[zeros..]).as_ref()[..16])
}

impl Question {
    /// The records of one request.
    pub fn request(id: RequestId) -> Self {
        Self(Sought::Request(id))
    }

    /// The records of signatures over any of these digests, and of these signatures.
    pub fn signed(digests: &[Vec<u8>], signatures: &[Vec<u8>]) -> Self {
        let digests = digests.iter().map(hex::encode).collect();
        let marks = signatures.iter().flat_map(|it| [mark_of(it, false), mark_of(it, true)]);
        Self(Sought::Signed { digests, marks: marks.collect() })
    }

    /// The record of a line that answers it, with only the list elements that do.
    pub(super) fn answer(&self, line: &[u8]) -> Option<Map<String, Value>> {
        let mut record: Map<String, Value> = serde_json::from_slice(line).ok()?;
        let scheme = record.get("scheme").and_then(|it| it.as_str()?.parse::<Scheme>().ok());
        let signed = scheme.and_then(Scheme::curve).map_or(usize::MAX, |curve| 2 * curve.width);
        let mut take = |name| -> Vec<String> {
            record.remove(name).and_then(|it| serde_json::from_value(it).ok()).unwrap_or_default()
        };
        match &self.0 {
            Sought::Request(id) => {
                let is_listed = take("request_ids").iter().any(|it| request_ids::covers(it, *id));
                let text = Value::from(id.to_string());
                (is_listed || record.get("request_id") == Some(&text)).then_some(())?;
                record.insert("request_id".into(), text);
            }
            Sought::Signed { digests, marks } => {
                let items = take("digests").into_iter().zip(take("signatures"));
                let (digests, marks): (Vec<_>, Vec<_>) = items
                    .filter(|(digest, mark)| {
                        digests.iter().any(|it| is_same(it, digest, signed)) || marks.contains(mark)
                    })
                    .unzip();
                (!marks.is_empty() && record.get("event")? == SIGNED).then_some(())?;
                record.extend([
                    ("digests".into(), digests.into()),
                    ("signatures".into(), marks.into()),
                ]);
            }
        }
        record.retain(|name, _| !["follows", "prev", "mac", "signs", "sig"].contains(&&**name));
        Some(record)
    }
}

/// Whether two digests in hex get the same signature. On a curve, only so many digits are `signed`.
fn is_same(one: &str, other: &str, signed: usize) -> bool {
    let len = one.len().min(other.len()).min(signed);
    one == other || len >= SHORTEST_START && one.get(..len) == other.get(..len)
}
