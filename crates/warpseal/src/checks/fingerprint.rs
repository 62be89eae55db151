//! Finds out whether a caller changed its inputs while a launch ran.

use std::ops::Range;

use warpseal_core::{Part, Work};
use warpseal_cpu::{LIBRARY_STACK, leaving_no_trace};
use zeroize::Zeroizing;

/// A short hash of each part's inputs, taken before the launch. A caller's buffer (a mapped file,
/// or a Python array) can change during a launch, and that must not count as a GPU fault.
pub(crate) struct Fingerprints(pub(super) Zeroizing<Vec<u64>>);

impl Fingerprints {
    pub fn of_all(parts: &[Part<'_>]) -> Self {
        Self(
            parts
                .iter()
                .map(|part| fingerprint(part.work, part.range()))
                .collect::<Vec<_>>()
                .into(),
        )
    }
}

/// A non-cryptographic hash is enough: a missed change only takes the GPU out of service.
pub(super) fn fingerprint(work: &Work, items: Range<usize>) -> u64 {
    let mix =
        |hash: u64, word: u64| (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
    work.given_bytes(items).fold(1, |hash, bytes| {
        // Four independent chains reach memory bandwidth. One would be bound by multiply latency.
        let (blocks, rest) = bytes.as_chunks::<32>();
        let chains = blocks.iter().fold([hash; 4], |chains, block| {
            let words = block.as_chunks::<8>().0;
            std::array::from_fn(|index| mix(chains[index], u64::from_ne_bytes(words[index])))
        });
        chains.into_iter().chain(rest.iter().map(|byte| u64::from(*byte))).fold(hash, mix)
    })
}

pub(super) fn has_changed(work: &Work, items: Range<usize>, before: u64) -> bool {
    leaving_no_trace::<LIBRARY_STACK, _>(|| fingerprint(work, items)) != before
}
