//! Runs a plan on a lane.
#![allow(unsafe_code)]

use std::time::Duration;

use warpseal_core::{Curve, Kind, LONGEST_STRING, Operation, Part, Scheme};

use super::launch::{DIGEST_PLANE, Launch, PLANES};
use super::packing;
use super::plan::Plan;
use super::shape::{CurveKernels, Shape};
use super::tables::Scalars;
use crate::driver::{Address, Error, Priority};
use crate::family::Family;
use crate::lane::{Lane, Meanwhile, Passage, Resources, seed};
use crate::ledger::QUAD;
use crate::limits::{self, Limits};
use crate::staging::Staging;

/// A family of curves. All else that it does on a GPU follows from its plans.
pub(crate) trait Planner {
    /// Nothing if no kernels take this kind.
    fn plan(kind: Kind, curve: &Curve) -> Option<Plan>;

    /// A quicker plan, in the same memory, for a launch in which no key has a table.
    fn plan_without_tables(_: Kind, _: &Curve) -> Option<Plan> {
        None
    }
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
        match staged.min(limits.workspace_bytes() / plan.workspace_bytes(curve.into())) {
            fitting if fitting < limits.wave => fitting,
            fitting => limits.wave * plan.depth.min(fitting / limits.wave),
        }
    }

    fn run(
        &self,
        lane: &mut Lane,
        kind: Kind,
        parts: &mut [Part<'_>],
        meanwhile: Meanwhile<'_>,
    ) -> Result<Duration, Error> {
        let items: usize = parts.iter().map(|part| part.statuses.len()).sum();
        let (plan, curve) = plan_of::<P>(kind).expect("a kind with a capacity has a plan");
        #[cfg(feature = "testing")]
        let (fixed, mut plan) = (lane.fixed.take(), plan);

        let (mut staging, resources) = lane.stage();
        let mut launch = start(&mut staging, &plan, kind.scheme, items)?;
        #[cfg(feature = "testing")]
        super::fixed::apply(fixed, &mut staging, &mut plan, &mut launch);
        // SAFETY: the staging is this lane's, and `pass` waits, or after an error `run_beside`.
        let mut held = unsafe {
            resources.while_uploading(|device, upload| {
                packing::pack(
                    (&mut staging, upload),
                    (kind, curve),
                    parts,
                    &device.tables,
                    &mut launch,
                )
            })
        }?;
        let special = &mut resources.special_kernels;
        let quicker =
            (held.is_empty() && !special.are_off).then(|| P::plan_without_tables(kind, curve));
        let mut plan = quicker.flatten().inspect(|_| special.were_used = true).unwrap_or(plan);
        let all_have_tables = !held.is_empty() && held.len() == launch.keys as usize;
        if all_have_tables && items > limits::wave(resources.device.info()) {
            plan.take_only_tables();
            let wide = resources.device.tables.wide_generator(curve.into())?;
            held.extend(wide.inspect(|table| launch.table = table.reference()));
        }

        let len = parts.iter().map(|part| part.values.len()).sum();
        launch.ledger = staging.open_ledger();
        // With a key stream of zeros, a ciphertext that the host must redo is its plaintext.
        launch.outputs = match kind.has_secret_values() || kind.operation == Operation::Encrypt {
            true => staging.secret_column(len).0,
            false => staging.column(len).0,
        };
        launch.statuses = staging.column(items).0;
        let time = resources.execute(curve.into(), &plan, launch, &mut staging, meanwhile)?;
        drop(held);
        let values = staging.read(launch.outputs, len);
        let statuses = staging.read(launch.statuses, items);
        staging.audit(launch.ledger, launch.outputs, |sum| {
            packing::unpack(parts, values, statuses, sum)
        })?;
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
    /// Uploads all up to the ledger, runs the plan, downloads all from there on, and wipes the secrets.
    /// The caller then audits the ledger.
    pub fn execute(
        &mut self,
        curve: CurveKernels,
        plan: &Plan,
        mut launch: Launch,
        staging: &mut Staging<'_>,
        meanwhile: Meanwhile<'_>,
    ) -> Result<Duration, Error> {
        let secret_table = self.device.tables.generator(curve, Scalars::Secret)?;
        if plan.needs_public_table() && launch.table.entries == 0 {
            launch.table = self.device.tables.generator(curve, Scalars::Public)?;
        }
        let (items, used) =
            (launch.items as usize, launch.items as usize * plan.workspace_bytes(curve));
        assert!(used <= self.workspace.len());
        let plane =
            |index: usize| self.workspace.address() + (index * items * curve.stride()) as Address;
        (launch.limbs, launch.width) = (curve.stride() as u32 / 4, curve.width as u32);
        launch.workspace = plane(0);
        launch.scratch = self.scratch.address();
        launch.secret_table = secret_table;
        if plan.makes_digests {
            launch.inputs = plane(DIGEST_PLANE);
        }
        if plan.own_key_len > 0 {
            launch.own_keys = plane(plan.sets() * PLANES);
        }

        let (device, shared_bytes) = (self.device.clone(), curve.shared_bytes(secret_table.window));
        let may_spread = plan.may_spread && !self.special_kernels.are_off;
        let spread = device.occupancy.enter(device.info(), items, may_spread);
        launch.team = launch.team.max(spread.team as u32);
        let summing = launch.ledger.adding(staging.close());
        let mut long = None;
        let kernels = plan.all_steps(device.info()).map(|(step, sums)| {
            let step = spread
                .replace(step)
                .inspect(|_| self.special_kernels.were_used = true)
                .unwrap_or(step);
            let (kernel, shape) = device.choose(step.kernel, step.shape);
            let ledger = if sums { summing } else { launch.ledger };
            let mut launch =
                Launch { flags: step.flags, workspace: plane(step.set * PLANES), ledger, ..launch };
            if shape == Shape::OneEach {
                (long, launch.scratch) = (Some(kernel), 0);
            }
            (kernel, shape.grid(device.info(), curve, items, shared_bytes), launch)
        });
        let kernels: Vec<_> = kernels.collect();
        #[cfg(feature = "testing")]
        self.injector
            .aim(kernels.len(), items, || super::targets::of(staging, curve, plan, &launch));

        let totals = staging.span(launch.ledger.totals, QUAD);
        let passage = Passage {
            priority: Priority::Usual,
            takes_turns: plan.takes_turns && items >= limits::wave(device.info()),
            long,
            inputs_end: totals.end,
            outputs_start: totals.start,
            secret_workspace: used.min(plan.secret_planes.saturating_mul(items * curve.stride())),
            secret_scratch: 0,
            meanwhile,
        };
        // SAFETY: the staging's columns were sized for `items`, as the workspace was; no grid that
        // uses the scratch has more threads than it holds; the caller holds the tables.
        unsafe { self.pass(staging, passage, &kernels) }
    }
}
