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
    /// the capacity for signing.
    pub fn presign(&mut self, scheme: Scheme, pages: &mut [&mut [u8]]) -> Result<Duration, Error> {
        let curve = scheme.curve().filter(|_| scheme.can_presign());
        let curve = curve.ok_or_else(|| Error::Unavailable(format!("{scheme} cannot presign")))?;
        let len: usize = pages.iter().map(|page| page.len()).sum();
        let (kind, items) = (Kind::new(scheme, Operation::Sign), len / (2 * curve.width));
        assert!((1..=self.limits().capacity(kind)).contains(&items));

        let (plan, (mut staging, resources)) = (plan::presigning(kind, curve), self.stage());
        let mut launch = start(&mut staging, &plan, scheme, items)?;
        let inputs = staging.used();
        launch.outputs = staging.secret_column(len).0;
        launch.statuses = staging.column(items).0;
        let time = resources.execute(curve.into(), &plan, launch, &staging, inputs)?;
        let mut entries = staging.read(launch.outputs, len);
        for page in pages {
            page.copy_from_slice(entries.split_off(..page.len()).expect("the pages were counted"));
        }
        Ok(time)
    }
}
