//! Launches of RSA. The host lays numbers out, and the card masks, exponentiates and checks them.
#![allow(unsafe_code)]

pub(crate) mod launch;
mod multiplier;
mod packing;
mod plan;
#[cfg(feature = "testing")]
mod probe;
#[cfg(feature = "testing")]
mod targets;

use std::time::Duration;

pub use multiplier::RsaMultiplier;
use warpseal_core::{Kind, Operation, Part};

use self::launch::{Launch, PLANES, SPARE_PLANE};
use self::multiplier::{Choice, Teams, matrix_bytes};
use crate::driver::{Address, Error, Priority};
use crate::family::Family;
use crate::lane::{self, Lane, Meanwhile, Passage};
use crate::ledger::QUAD;
use crate::limits::Limits;

/// How many times a launch of public operations may fill the card.
const PUBLIC_DEPTH: usize = 4;

/// The same for private ones. On the tensor cores each key leaves a block partly idle, which counts
/// for less in a larger launch.
const PRIVATE_DEPTH: usize = 2;

pub(crate) struct Rsa;

impl Family for Rsa {
    fn supports(&self, kind: Kind) -> bool {
        !kind.unusual_keys && kind.operation != Operation::PublicKey
    }

    /// A wave is four blocks a multiprocessor, and most of RSA's kernels fit three.
    fn capacity(&self, kind: Kind, limits: Limits) -> usize {
        if !self.supports(kind) {
            return 0;
        }
        let depth = match kind.is_slow() {
            false => PUBLIC_DEPTH,
            true if limits.is_short_of_scratch => 1,
            true => PRIVATE_DEPTH,
        };
        let (threads, teams) = (limits.wave / 4 * 3, Teams::of(kind.key_bits.into()));
        (threads / teams.whole * depth).min(limits.staged_bytes() / packing::item_bytes(kind))
    }

    fn run(
        &self,
        lane: &mut Lane,
        kind: Kind,
        parts: &mut [Part<'_>],
        meanwhile: Meanwhile<'_>,
    ) -> Result<Duration, Error> {
        run(lane, kind, parts, meanwhile)
    }
}

fn run(
    lane: &mut Lane,
    kind: Kind,
    parts: &mut [Part<'_>],
    meanwhile: Meanwhile<'_>,
) -> Result<Duration, Error> {
    let bits = usize::from(kind.key_bits);
    let (items, len) = (parts.iter().map(|part| part.statuses.len()).sum(), bits / 8);
    let (mut staging, resources) = lane.stage();
    let mut launch = Launch {
        items: items as u32,
        limbs: len as u32 / 4,
        workspace: resources.workspace.address(),
        scratch: resources.scratch.address(),
        ..Launch::default()
    };
    if kind.is_slow() {
        launch.seed = lane::seed(&mut staging)?;
    }
    let planes = if kind.is_slow() { PLANES * items * len } else { 0 };
    let choice = kind.is_slow().then(|| Choice {
        bits,
        forced: resources.device.settings.rsa_multiplier,
        info: resources.device.info(),
        scratch: resources.scratch.len(),
        for_matrices: resources.workspace.len().saturating_sub(planes),
    });
    let exponentiation = packing::pack(&mut staging, kind, parts, &mut launch, choice)?;
    if launch.keys == 0 {
        parts.iter_mut().for_each(|part| part.values.fill(0));
        return Ok(Duration::ZERO);
    }
    launch.ledger = staging.open_ledger();
    let values_len = if kind.operation == Operation::Verify { 0 } else { items * len };
    let values = match kind.has_secret_values() {
        true => staging.secret_column(values_len).0,
        false => staging.column(values_len).0,
    };
    // Only what undoes a padding can fail on the card.
    let unpads = matches!(kind.operation, Operation::Verify | Operation::Decrypt);
    launch.results = values;
    if unpads {
        launch.statuses = staging.column(items).0;
        launch.results = launch.workspace + (SPARE_PLANE * items * len) as Address;
    }

    let matrices = exponentiation.and_then(|it| it.matrices);
    let matrices = matrices.map_or(0, |_| matrix_bytes(bits, launch.keys as usize));
    let is_sliced = exponentiation.is_some_and(|it| it.is_sliced);
    let totals = staging.span(launch.ledger.totals, QUAD);
    let passage = Passage {
        priority: if is_sliced { Priority::Low } else { Priority::Usual },
        takes_turns: false,
        long: (!kind.is_slow()).then(|| plan::public_operation(bits)),
        inputs_end: totals.end,
        outputs_start: totals.start,
        secret_workspace: planes + matrices,
        secret_scratch: exponentiation.map_or(0, |it| it.scratch_bytes()),
        meanwhile,
    };
    let kernels = plan::kernels(kind, launch, exponentiation, (staging.close(), values));
    #[cfg(feature = "testing")]
    resources
        .injector
        .aim(kernels.len(), items, || targets::of(&staging, &launch, values, &passage));
    assert!((SPARE_PLANE + 1) * items * len <= resources.workspace.len());
    // SAFETY: the columns were sized for `items`. Public operations use no later plane and no scratch;
    // all that private ones use is wiped, and so is checked to fit.
    let time = unsafe { resources.pass(&staging, passage, &kernels) }?;

    let statuses = unpads.then(|| staging.read(launch.statuses, items));
    let numbers = (staging.read(values, values_len), values_len / items);
    staging.audit(launch.ledger, values, |sum| packing::unpack(parts, numbers, statuses, sum))?;
    Ok(time)
}
