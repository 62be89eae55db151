//! One launch: it places everything in the lane's buffers, runs the kernels, and audits the results.

use std::sync::Arc;
use std::time::Duration;

use warpseal_core::lattice::ParameterSet;
use warpseal_core::{Kind, Operation, Part};
use zeroize::Zeroizing;

use super::cache::Slot;
use super::gathering::{Gathered, Source};
use super::launch::Launch;
use super::packing::{self, column};
use super::plan;
use super::sizes::{self, COUNTERS, QUEUE_WORDS, SHIFT, Sizes};
use crate::device::Device;
use crate::driver::{Address, Error, Priority};
use crate::lane::{Lane, Meanwhile, Passage};
use crate::ledger::QUAD;
use crate::staging::Staging;

/// How many keys a launch tries to add to the cache. Each may cost a search of all its slots.
const MOST_ADMISSIONS: usize = 64;

pub(super) enum Randomness {
    None,
    Seed(Zeroizing<[u8; 32]>),
    /// Each item's rnd or m.
    #[cfg(feature = "testing")]
    Given(Vec<u8>),
}

/// Where each key's expansion lies in each pass.
struct Placement {
    addresses: Vec<[Address; 2]>,
    /// The keys that this launch expands.
    fresh: Vec<u32>,
    /// The cache's slots, which stay reserved while this lives.
    slots: Vec<Arc<Slot>>,
    /// The bytes of scratch memory that the others take.
    bytes: usize,
}

pub(super) fn launch(
    lane: &mut Lane,
    (set, kind): (&ParameterSet, Kind),
    (gathered, parts): (&Gathered<'_>, &mut [Part<'_>]),
    randomness: &Randomness,
    meanwhile: Meanwhile<'_>,
) -> Result<Duration, Error> {
    let (sizes, operation, limits) = (Sizes::of(set, kind), kind.operation, lane.limits());
    let (items, keys, budget) = (gathered.items.len(), gathered.keys.len(), sizes::budget(limits));
    let (mut staging, resources) = lane.stage();
    let (workspace, scratch) = (resources.workspace.address(), resources.scratch.address());
    let (states, outputs) = (items * sizes.state + SHIFT, items * sizes.output());
    let attempts = plan::most_attempts(items, budget) * sizes.attempt;
    let secret_scratch = attempts + keys * sizes.vectors;
    let placement = Placement::new(
        &resources.device,
        gathered,
        (scratch + secret_scratch as Address, sizes.expansion),
    );
    assert!(states + outputs + 4 * (COUNTERS + QUEUE_WORDS * items) <= resources.workspace.len());
    assert!(secret_scratch + placement.bytes + SHIFT <= resources.scratch.len());

    let makes_keys = operation == Operation::PublicKey;
    let mut first = Launch {
        items: items as u32,
        keys: keys as u32,
        fresh_keys: placement.fresh.len() as u32,
        hashed_keys: if makes_keys { 0 } else { placement.fresh.len() as u32 },
        message_lanes: sizes.message as u32 / 8,
        scheme: kind.scheme.code().into(),
        public_key_stride: if makes_keys { sizes.record } else { sizes.public_key } as u32,
        record_bytes: sizes.record as u32,
        states: workspace,
        state_bytes: sizes.state as u32,
        attempts: scratch,
        vectors: scratch + attempts as Address,
        queue: workspace + (states + outputs) as Address,
        attempt_bytes: sizes.attempt as u32,
        budget: budget as u32,
        compared_quads: (outputs / QUAD) as u32,
        twin: workspace + states as Address,
        ..Launch::default()
    };
    randomness.lay(&mut staging, &mut first);
    packing::pack(&mut staging, (operation, &sizes), gathered, &mut first);
    first.fresh = column(&mut staging, &placement.fresh, (4, false), |key, slot| {
        slot.copy_from_slice(&key.to_ne_bytes())
    });
    let tables = [0, 1].map(|pass| {
        column(&mut staging, &placement.addresses, (8, false), |both, slot| {
            slot.copy_from_slice(&both[pass].to_ne_bytes())
        })
    });
    let ledger = staging.open_ledger();
    let results = staging.output_column(outputs, items * sizes.secret);
    first.ledger = ledger.adding(staging.close().start..results);
    let passes = [(0, results), (1, first.twin)].map(|(pass, secrets)| {
        let shift = (pass * SHIFT) as Address;
        let records = secrets + (items * sizes.secret) as Address;
        let public_keys = if makes_keys { records } else { first.public_keys };
        Launch {
            is_second_pass: pass as u32,
            states: first.states + shift,
            attempts: first.attempts + shift,
            vectors: first.vectors + shift,
            expansions: tables[pass],
            secrets,
            records,
            public_keys,
            ..first
        }
    });

    let totals = staging.span(ledger.totals, QUAD);
    let passage = Passage {
        priority: Priority::Low,
        takes_turns: items >= sizes.capacity(limits).0 / 2,
        long: None,
        inputs_end: totals.end,
        outputs_start: totals.start,
        secret_workspace: if operation == Operation::Verify {
            0
        } else {
            states + items * sizes.secret
        },
        secret_scratch: if secret_scratch > 0 { secret_scratch + SHIFT } else { 0 },
        meanwhile,
    };
    let kernels = plan::kernels(set, kind, passes);
    #[cfg(feature = "testing")]
    resources.injector.aim(kernels.len(), items, || {
        super::targets::of(&staging, &passes[0], &sizes, (placement.bytes, &placement.slots))
    });
    // SAFETY: the columns were sized for these items and keys, the workspace and the scratch are
    // checked to fit, and the cache's slots are held until after the wait.
    let time = unsafe { resources.pass(&staging, passage, &kernels) }?;

    let outputs = staging.read(results, outputs);
    staging
        .audit(ledger, results, |sum| packing::unpack(parts, (gathered, &sizes), outputs, sum))?;
    placement.slots.iter().for_each(|slot| slot.mark_filled());
    Ok(time)
}

impl Randomness {
    fn lay(&self, staging: &mut Staging<'_>, launch: &mut Launch) {
        let (bytes, address) = match self {
            Self::None => return,
            Self::Seed(seed) => (&seed[..], &mut launch.seed),
            #[cfg(feature = "testing")]
            Self::Given(all) => (&all[..], &mut launch.given),
        };
        *address = column(staging, &[bytes], (bytes.len(), true), |bytes, slot| {
            slot.copy_from_slice(bytes)
        });
        if launch.seed != 0 {
            staging.seed = staging.span(launch.seed, bytes.len());
        }
    }
}

impl Placement {
    /// Keys that are not cached lie from `start` on, `len` bytes apart, and in the second pass in
    /// reverse.
    fn new(device: &Device, gathered: &Gathered<'_>, (start, len): (Address, usize)) -> Self {
        let admissions = &mut { MOST_ADMISSIONS };
        let slot_of = |source: &Source<'_>| match source {
            Source::Shared(key) => device.expansions.slot(key.public_key(), admissions),
            _ => None,
        };
        let slots: Vec<_> = gathered.keys.iter().map(slot_of).collect();
        let uncached = slots.iter().filter(|slot| slot.is_none()).count();
        let mut places = (0..uncached).map(|at| {
            [at * len, (uncached - 1 - at) * len + SHIFT].map(|it| start + it as Address)
        });
        let address = |slot: &Option<Arc<Slot>>| {
            slot.as_ref()
                .map(|it| it.addresses())
                .or_else(|| places.next())
                .expect("they were counted")
        };
        let is_fresh =
            |key: &u32| slots[*key as usize].as_ref().is_none_or(|slot| !slot.is_filled());
        Self {
            addresses: slots.iter().map(address).collect(),
            fresh: (0..slots.len() as u32).filter(is_fresh).collect(),
            slots: slots.into_iter().flatten().collect(),
            bytes: uncached * len,
        }
    }
}
