//! Runs a plan on a lane.
#![allow(unsafe_code)]

use std::time::Duration;

use warpseal_core::{Curve, Kind, LONGEST_STRING, Operation, Part, Scheme};

use super::launch::{DIGEST_PLANE, Launch, PLANES};
use super::packing;
use super::plan::Plan;
use super::shape::CurveKernels;
use super::tables::Scalars;
use crate::driver::{Error, Priority};
use crate::family::Family;
use crate::lane::{Lane, Passage, Resources, seed};
use crate::limits::{self, Limits};
use crate::staging::Staging;

/// A family of curves. All else that it does on a GPU follows from its plans.
pub(crate) trait Planner {
    /// Nothing if no kernels take this kind.
    fn plan(kind: Kind, curve: &Curve) -> Option<Plan>;
}

fn plan_of<P: Planner>(kind: Kind) -> Option<(Plan, &'static Curve)> {
    let curve = kind.scheme.curve().filter(|_| kind.max_len <= LONGEST_STRING)?;
    Some((P::plan(kind, curve)?, curve))
}

impl<P: Planner> Family for P {
    fn supports(&self, kind: Kind) -> bool {
        plan_of::<P>(kind).is_some()
    }

    /// Whole waves, unless the strings are too long for one.
    fn capacity(&self, kind: Kind, limits: Limits) -> usize {
        let Some((plan, curve)) = plan_of::<P>(kind) else { return 0 };
        let staged = limits.staged_bytes() / packing::item_bytes(kind, curve);
        match staged.min(limits.workspace_bytes() / (PLANES * CurveKernels::from(curve).stride())) {
            fitting if fitting < limits.wave => fitting,
            fitting => limits.wave * plan.depth.min(fitting / limits.wave),
        }
    }

    fn run(&self, lane: &mut Lane, kind: Kind, parts: &mut [Part<'_>]) -> Result<Duration, Error> {
        let items: usize = parts.iter().map(|part| part.statuses.len()).sum();
        let (plan, curve) = plan_of::<P>(kind).expect("a kind with a capacity has a plan");
        #[cfg(feature = "testing")]
        let (fixed, mut plan) = (lane.fixed.take(), plan);

        let (mut staging, resources) = lane.stage();
        let mut launch = start(&mut staging, &plan, kind.scheme, items)?;
        #[cfg(feature = "testing")]
        super::fixed::apply(fixed, &mut staging, &mut plan, &mut launch);
        let tables = &resources.device.tables;
        let held = packing::pack(&mut staging, (kind, curve), parts, tables, &mut launch)?;

        let len = parts.iter().map(|part| part.values.len()).sum();
        let inputs = staging.used();
        // With a key stream of zeros, a ciphertext that the host must redo is its plaintext.
        launch.outputs = match kind.has_secret_values() || kind.operation == Operation::Encrypt {
            true => staging.secret_column(len).0,
            false => staging.column(len).0,
        };
        launch.statuses = staging.column(items).0;
        let time = resources.execute(curve.into(), &plan, launch, &staging, inputs)?;
        drop(held);
        let values = staging.read(launch.outputs, len);
        packing::unpack(parts, values, staging.read(launch.statuses, items));
        Ok(time)
    }
}

/// Begins a launch, with a seed if it makes nonces.
pub(crate) fn start(
    staging: &mut Staging<'_>,
    plan: &Plan,
    scheme: Scheme,
    items: usize,
) -> Result<Launch, Error> {
    let mut launch =
        Launch { items: items as u32, scheme: scheme.code().into(), ..Launch::default() };
    if plan.needs_seed {
        launch.seed = seed(staging)?;
    }
    Ok(launch)
}

impl Resources {
    /// Uploads the first `inputs` bytes, runs the plan, downloads the rest, and wipes the secrets.
    pub fn execute(
        &mut self,
        curve: CurveKernels,
        plan: &Plan,
        mut launch: Launch,
        staging: &Staging<'_>,
        inputs: usize,
    ) -> Result<Duration, Error> {
        let secret_table = self.device.tables.generator(curve, Scalars::Secret)?;
        if plan.needs_public_table() {
            launch.table = self.device.tables.generator(curve, Scalars::Public)?;
        }
        let items = launch.items as usize;
        assert!(items * PLANES * curve.stride() <= self.workspace.len());
        (launch.limbs, launch.width) = (curve.stride() as u32 / 4, curve.width as u32);
        launch.workspace = self.workspace.address();
        launch.scratch = self.scratch.address();
        launch.secret_table = secret_table;
        if plan.makes_digests {
            launch.inputs = launch.workspace + (DIGEST_PLANE * items * curve.stride()) as u64;
        }

        let shared_bytes = curve.shared_bytes(secret_table.window);
        let device = self.device.clone();
        let kernels = plan.steps(device.info()).map(|step| {
            let (kernel, shape) = device.choose(step.kernel, step.shape);
            let grid = shape.grid(device.info(), curve, items, shared_bytes);
            (kernel, grid, Launch { flags: step.flags, ..launch })
        });
        let passage = Passage {
            priority: Priority::Usual,
            takes_turns: plan.takes_turns && items >= limits::wave(device.info()),
            inputs_end: inputs,
            outputs_start: staging.span(launch.outputs, 0).start,
            secret_workspace: plan.secret_planes * items * curve.stride(),
            secret_scratch: 0,
        };
        // SAFETY: the staging's columns were sized for `items`, as the workspace was; no grid has
        // more threads than the scratch holds; the caller holds the tables.
        unsafe { self.pass(staging, passage, kernels) }
    }
}
