//! The self-test trait that each family implements.

use warpseal_core::{Batch, Kind, PublicKey, Scheme};

use super::trial::Run;
use crate::failure::Failure;

/// Builds a key's precomputed table, if the tier uses tables.
pub(crate) type Register<'a> = dyn FnMut(&PublicKey) -> Result<(), Failure> + 'a;

/// The most items of a kind that one launch holds.
pub(crate) type Capacity<'a> = dyn Fn(Kind) -> usize + 'a;

pub(crate) trait Tests {
    /// Known answers, and a small random batch of each operation.
    fn short(&self, scheme: Scheme, run: &mut Run<'_>) -> Result<(), Failure>;

    /// Runs after `short`, for families whose full launches use different kernels.
    fn full_launch(&self, _: Scheme, _: &mut Run<'_>, _: &Capacity<'_>) -> Result<(), Failure> {
        Ok(())
    }

    /// As `short`, with constructed edge cases and batches of awkward sizes. Calls `passed` after
    /// each stage.
    fn full(
        &self,
        scheme: Scheme,
        run: &mut Run<'_>,
        register: &mut Register<'_>,
        passed: &mut dyn FnMut(&str),
    ) -> Result<(), Failure>;

    /// Round trips of just over what one launch holds. Returns what passed.
    fn large(
        &self,
        scheme: Scheme,
        run: &mut Run<'_>,
        capacity: &Capacity<'_>,
    ) -> Result<String, Failure>;

    /// A valid batch of one item for each operation that is worth timing.
    fn lone_items(&self, scheme: Scheme) -> Result<Vec<(Kind, Batch)>, Failure>;
}
