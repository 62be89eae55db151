//! Curves of prime order on a GPU: ECDSA, ECDH, SM2, EC-KCDSA and BIP-340.

mod plan;

use std::time::Duration;

use warpseal_core::{Curve, Kind, Operation, Scheme};

use crate::curves::plan::Plan;
use crate::curves::run::{Planner, start};
use crate::driver::Error;
use crate::lane::Lane;

pub(crate) struct Weierstrass;

impl Planner for Weierstrass {
    fn plan(kind: Kind, curve: &Curve) -> Option<Plan> {
        plan::of(kind, curve)
    }
}

impl Lane {
    /// Fills each of `pages` with presigning entries. Together they hold at least one, and at most
    /// the capacity for signing. After an error the caller wipes them.
    pub fn presign(&mut self, scheme: Scheme, pages: &mut [&mut [u8]]) -> Result<Duration, Error> {
        let curve = scheme.curve().filter(|_| scheme.can_presign());
        let curve = curve.ok_or_else(|| Error::Unavailable(format!("{scheme} cannot presign")))?;
        let len: usize = pages.iter().map(|page| page.len()).sum();
        let (kind, items) = (Kind::new(scheme, Operation::Sign), len / (2 * curve.width));
        assert!((1..=self.limits().capacity(kind)).contains(&items));

        let plan = plan::presigning(kind, curve);
        #[cfg(feature = "testing")]
        let (fixed, mut plan) = (self.fixed.take(), plan);
        let (mut staging, resources) = self.stage();
        let mut launch = start(&mut staging, &plan, scheme, items)?;
        #[cfg(feature = "testing")]
        crate::curves::fixed::apply(fixed, &mut staging, &mut plan, &mut launch);
        launch.ledger = staging.open_ledger();
        launch.outputs = staging.secret_column(len).0;
        let time = resources.execute(curve.into(), &plan, launch, &mut staging, &mut |_| ())?;
        let mut entries = staging.read(launch.outputs, len);
        staging.audit(launch.ledger, launch.outputs, |sum| {
            for page in pages {
                sum.copy(page, entries.split_off(..page.len()).expect("the pages were counted"));
            }
        })?;
        Ok(time)
    }
}
