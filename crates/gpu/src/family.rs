//! The trait through which a lane runs each family's kernels.

use std::time::Duration;

use warpseal_core::{Kind, Part};

use crate::driver::Error;
use crate::lane::{Lane, Meanwhile};
use crate::limits::Limits;

/// A family's kernels. Every kind and part that it is given is of that family.
pub(crate) trait Family {
    /// Whether it has kernels for this kind.
    fn supports(&self, kind: Kind) -> bool;

    /// The most items that one launch takes, or zero if it has no kernels for this kind.
    fn capacity(&self, kind: Kind, limits: Limits) -> usize;

    /// Packs the parts, runs its kernels, and unpacks the results. It fails unless the kernels'
    /// checks have passed. Returns the time that the kernels took.
    fn run(
        &self,
        lane: &mut Lane,
        kind: Kind,
        parts: &mut [Part<'_>],
        meanwhile: Meanwhile<'_>,
    ) -> Result<Duration, Error>;
}
