//! The ids of the requests that a summed record stands for.

use crate::origin::RequestId;

/// Fewer ids in a row are written out, so that at an ordinary load any search of text finds them.
const SHORTEST_RUN: usize = 17;

/// Each id, or `FIRST..LAST` for a run.
pub(super) fn list(mut ids: Vec<RequestId>) -> Vec<String> {
    ids.sort_unstable();
    ids.dedup();
    let mut listed = Vec::new();
    for run in ids.chunk_by(|id, next| id.next() == *next) {
        match run {
            [first, .., last] if run.len() >= SHORTEST_RUN => {
                listed.push(format!("{first}..{last}"))
            }
            _ => listed.extend(run.iter().map(RequestId::to_string)),
        }
    }
    listed
}

/// Whether one element of such a list stands for `id`.
pub(super) fn covers(element: &str, id: RequestId) -> bool {
    let (first, last) = element.split_once("..").unwrap_or((element, element));
    matches!((first.parse(), last.parse()), (Ok(first), Ok(last)) if (first..=last).contains(&id))
}
