//! Verifies a GPU's signatures in full before they are released, where the settings ask for that.

use std::sync::Arc;
use std::time::Duration;

use warpseal_core::{Part, Work, bulk};
use warpseal_gpu::Lane;

use super::direct::{redo, run_all, run_batch};
use super::fingerprint::{Fingerprints, has_changed};
use crate::failure::Failure;
use crate::recycle::Recycler;

/// Verifies every signature of a launch by further launches, and returns their kernels' time.
pub(crate) fn verify_signatures(
    lane: &mut Lane,
    recycler: &Arc<Recycler>,
    parts: &mut [Part<'_>],
    before: &Fingerprints,
) -> Result<Duration, Failure> {
    let (mut checks, mut time) = (Vec::new(), Duration::ZERO);
    for part in &*parts {
        // A signature is as secret as its key until it has passed.
        let mut copy = recycler.take(part.values.len());
        bulk::copy(&mut copy, part.values);
        let derive = |batch| run_batch(lane, batch).map(|keys| keys.values().clone());
        checks.push(Work::verification(part, recycler.lend_secret(copy), derive)?);
    }
    let mut all = Vec::new();
    for alike in checks.chunk_by(|a, b| a.kind() == b.kind()) {
        all.extend(run_all(lane, alike, &mut time)?);
    }
    for ((part, verdicts), before) in parts.iter_mut().zip(all).zip(&*before.0) {
        if verdicts.all_ok() {
            continue;
        }
        let pairs = part.statuses.iter().zip(verdicts.status_codes()).enumerate();
        let wrong = pairs.filter(|(_, (signed, verdict))| **signed == 0 && **verdict != 0);
        let wrong: Vec<_> = wrong.map(|(offset, _)| offset).collect();
        if !wrong.is_empty() && !has_changed(part.work, part.range(), *before) {
            let scheme = part.work.scheme();
            return Err(Failure::WrongResult(format!(
                "a wrong result: a signature of {scheme} did not verify"
            )));
        }
        wrong.into_iter().for_each(|offset| redo(part, offset));
    }
    Ok(time)
}
