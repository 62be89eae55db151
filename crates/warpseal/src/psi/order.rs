//! Sorts tags, which are uniformly random, in a time that is all but linear.

use warpseal_core::Error;

use super::message::Tag;
use crate::arithmetic::spread;

/// A bucket of about this many is sorted within a core's cache.
const BUCKET: usize = 1 << 13;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry {
    pub tag: (u64, u64),
    /// The tag's index before sorting.
    pub index: u32,
}

/// Sorts fewer than 2^32 tags and removes duplicates, keeping the first of each.
pub(super) fn sorted_without_repeats<'a>(
    tags: impl ExactSizeIterator<Item = &'a Tag> + Clone,
    threads: usize,
) -> Result<Vec<Entry>, Error> {
    let (len, buckets) = (tags.len(), tags.len() / BUCKET + 1);
    let entries = tags.zip(0..).map(|(tag, index)| {
        let tag = u128::from_be_bytes(*tag);
        Entry { tag: ((tag >> 64) as u64, tag as u64), index }
    });
    let bucket = |entry: &Entry| ((entry.tag.0 >> 32) as usize * buckets) >> 32;

    let mut sizes = vec![0; buckets];
    entries.clone().for_each(|entry| sizes[bucket(&entry)] += 1);
    let mut sorted = vec![Entry::default(); len];
    let mut rest = &mut sorted[..];
    let mut parts: Vec<_> = sizes.iter().filter_map(|size| rest.split_off_mut(..*size)).collect();
    for entry in entries {
        let bucket = bucket(&entry);
        sizes[bucket] -= 1;
        parts[bucket][sizes[bucket]] = entry;
    }
    spread(threads, parts.into_iter(), |part| {
        part.sort_unstable();
        Ok(())
    })?;
    sorted.dedup_by_key(|entry| entry.tag);
    Ok(sorted)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn many_buckets_give_what_a_tree_does() {
        let random = &mut fastrand::Rng::with_seed(1);
        let pool: Vec<_> = (0..2 * BUCKET).map(|_| random.u128(..)).chain([0, u128::MAX]).collect();
        let values: Vec<_> = (0..3 * BUCKET).map(|_| pool[random.usize(..pool.len())]).collect();
        let values = [values, pool].concat();
        let first: BTreeMap<_, _> = values.iter().enumerate().rev().map(|(i, v)| (v, i)).collect();

        let tags: Vec<_> = values.iter().map(|value| value.to_be_bytes()).collect();
        let sorted = sorted_without_repeats(tags.iter(), 2).unwrap();
        assert!(sorted.iter().map(|entry| entry.index as usize).eq(first.into_values()));
    }
}
