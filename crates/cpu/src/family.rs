//! The trait that each family implements for the CPU tier.

use elliptic_curve::subtle::ConstantTimeEq;
use warpseal_core::secrecy::verdict;
use warpseal_core::{Kind, Part, Status, Work};

use crate::together::{Least, Slot, Together};

/// Which of a scheme's implementations does the work.
#[derive(Clone, Copy)]
pub(crate) enum Library {
    Fastest,
    /// RustCrypto's or dalek's, for what the fastest lacks and for a second opinion.
    Portable,
}

/// A family's schemes on the CPU. An item is a batch of that family, and an index into it.
pub(crate) trait Family: Sync {
    /// Writes an item's value.
    fn compute(
        &self,
        library: Library,
        item: (&Work, usize),
        value: &mut [u8],
    ) -> Result<(), Status>;

    /// Writes the value and the status of each item, by the fastest library.
    fn compute_all(&self, part: &mut Part<'_>) {
        let work = part.work;
        part.fill(|index, value| self.compute(Library::Fastest, (work, index), value));
    }

    /// Whether that may leave secrets below `SHALLOW_STACK`.
    fn uses_deep_stack(&self, _: Kind) -> bool {
        false
    }

    /// Writes the value that a GPU gives a randomized item, which has this place in a launch with
    /// this seed. Returns `None` if the family cannot, or if the item fails.
    fn compute_as_gpu(
        &self,
        _item: (&Work, usize),
        _seed: (&[u8], u32),
        _value: &mut [u8],
    ) -> Option<()> {
        None
    }

    /// Gives a status, and a value, to those items of one kind that the batched arithmetic takes.
    fn compute_together(&self, _: Together<'_>, _: &mut [Slot<'_>]) {}

    /// From how many items on that is worth it, with vector instructions or without.
    fn least(&self, _: Kind, _has_vectors: bool) -> Least {
        Least::ALWAYS
    }

    /// Checks the value of a randomized operation. Returns `None` for a deterministic one, which
    /// the caller checks by recomputing.
    fn judge(&self, _library: Library, _item: (&Work, usize), _value: &[u8]) -> Option<bool> {
        None
    }
}

/// The [`verdict`] whether two byte strings are equal, in a time that depends only on their lengths.
pub fn are_equal(a: &[u8], b: &[u8]) -> bool {
    verdict(a.ct_eq(b))
}
