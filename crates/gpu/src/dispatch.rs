//! Hands each kind of work to its family.

use std::time::Duration;

use warpseal_core::{Kind, Part};

use crate::driver::Error;
use crate::family::Family;
use crate::lane::Lane;
use crate::limits::Limits;
use crate::{curve25519, lattice, rsa, weierstrass};

/// `None` for a family that has no kernels.
fn family_of(kind: Kind) -> Option<&'static dyn Family> {
    Some(match kind.scheme.family() {
        warpseal_core::Family::Weierstrass => &weierstrass::Weierstrass,
        warpseal_core::Family::Curve25519 => &curve25519::Curve25519,
        warpseal_core::Family::Rsa => &rsa::Rsa,
        warpseal_core::Family::Lattice => &lattice::Lattice,
        warpseal_core::Family::Symmetric => return None,
    })
}

/// Whether a GPU can run work of this kind.
pub fn supports(kind: Kind) -> bool {
    family_of(kind).is_some_and(|family| family.supports(kind))
}

impl Limits {
    /// The most items that one launch takes, or zero if the kind is not [supported](supports).
    pub fn capacity(self, kind: Kind) -> usize {
        family_of(kind).map_or(0, |family| family.capacity(kind, self))
    }

    /// From about this many items on, a launch keeps the card busy.
    pub fn busy_from(self, kind: Kind) -> usize {
        self.wave.min(self.capacity(kind)) / 2
    }
}

impl Lane {
    /// Computes `parts` in one launch, and returns the time its kernels took. They are all of
    /// `kind`, none is empty, and together they are within its [capacity](Limits::capacity).
    ///
    /// Every result is checked on the card. After an error the parts may hold wrong values, which
    /// can reveal a key: the caller wipes them.
    pub fn run(&mut self, kind: Kind, parts: &mut [Part<'_>]) -> Result<Duration, Error> {
        self.run_beside(kind, parts, &mut |_| ())
    }

    /// As [`run`](Self::run), and calls `meanwhile` while the kernels run, if any do. That is
    /// shown the secret seed of the launch's nonces, if it has one.
    pub fn run_beside(
        &mut self,
        kind: Kind,
        parts: &mut [Part<'_>],
        meanwhile: &mut dyn FnMut(&[u8]),
    ) -> Result<Duration, Error> {
        let items: usize = parts.iter().map(|part| part.statuses.len()).sum();
        assert!(
            (1..=self.limits().capacity(kind)).contains(&items),
            "{items} items do not fit a launch"
        );
        let family = family_of(kind).expect("the kind has a capacity");
        // The first inputs may be on their way.
        family.run(self, kind, parts, meanwhile).inspect_err(|_| drop(self.resources.stream.wait()))
    }
}
