//! The kernels of each operation, in order.

use std::ops::Range;

use warpseal_core::{Hash, Kind, Operation, Scheme};

use super::launch::Launch;
use super::multiplier::{BLOCK, Exponentiation, Teams};
use crate::driver::{Address, Grid, Kernel};
use crate::ledger::Ledger;

/// The parts that a mask can cover, as in `kernels/rsa/padding.cuh`.
const PSS_BLOCK: u32 = 1 << 8;
const OAEP_BLOCK: u32 = 1 << 9;
const OAEP_SEED: u32 = 1 << 10;
const AGAIN: u32 = 1 << 11;

/// The units of 16 bytes that a thread sums.
const QUADS_EACH: u32 = 8;

/// A slice of an exponentiation has this many steps, divided by the key's bits. That is about
/// half a millisecond at every size, after which other work gets its turn.
const SLICE: usize = 32 << 10;

/// The name of a step for the teams' limbs.
macro_rules! sized {
    ($teams:expr, $step:literal) => {
        Kernel::named(
            "rsa",
            match $teams.limbs {
                4 => concat!($step, "_4"),
                12 => concat!($step, "_12"),
                _ => concat!($step, "_16"),
            },
        )
    };
}

/// The name of a step for a hash.
macro_rules! hashed {
    ($hash:expr, $step:literal) => {
        match $hash {
            Hash::Sha1 => concat!($step, "_sha1"),
            Hash::Sha224 => concat!($step, "_sha224"),
            Hash::Sha256 => concat!($step, "_sha256"),
            Hash::Sha384 => concat!($step, "_sha384"),
            Hash::Sha3_224 => concat!($step, "_sha3_224"),
            Hash::Sha3_256 => concat!($step, "_sha3_256"),
            Hash::Sha3_384 => concat!($step, "_sha3_384"),
            Hash::Sha3_512 => concat!($step, "_sha3_512"),
            _ => concat!($step, "_sha512"),
        }
    };
}

struct Plan {
    kernels: Vec<(Kernel, Grid, Launch)>,
    launch: Launch,
    bits: usize,
    /// The step that applies a mask.
    mask: &'static str,
}

/// A private operation comes with its `exponentiation`. The launch's `columns` hold its `values`.
///
/// Whatever a check reads is in the ledger's checksum by then, and stays there: the columns for the
/// host to compare, and results that remain on the card until they are taken off at the end.
pub(super) fn kernels(
    kind: Kind,
    launch: Launch,
    exponentiation: Option<Exponentiation>,
    (columns, values): (Range<Address>, Address),
) -> Vec<(Kernel, Grid, Launch)> {
    let (hash, bits) = (kind.hash.unwrap_or(kind.scheme.default_hash()), kind.key_bits.into());
    let mask = hashed!(kind.mask_hash.unwrap_or(hash), "mask");
    let mut plan = Plan { kernels: Vec::new(), launch, bits, mask };
    let masks: &[u32] = match kind.scheme {
        Scheme::RsaPss => &[PSS_BLOCK],
        Scheme::RsaOaep => &[OAEP_BLOCK, OAEP_SEED],
        _ => &[],
    };
    let (teams, ledger) =
        (exponentiation.map_or(Teams::of(bits), |it| it.teams_beside(bits)), launch.ledger);
    let results =
        launch.results..launch.results + Address::from(launch.items) * bits as Address / 8;
    let (inputs, outputs) = (columns.start..ledger.totals, ledger.totals..columns.end);

    if matches!(kind.operation, Operation::Sign | Operation::Encrypt) {
        plan.masks(masks.iter());
    }
    plan.add(sized!(teams, "prepare_moduli"), launch.keys, teams.whole);
    if let Some(exponentiation) = exponentiation {
        plan.apply_private_key(teams, exponentiation);
        plan.sum(ledger.adding(if kind.operation == Operation::Sign {
            outputs
        } else {
            results.clone()
        }));
        plan.add(sized!(teams, "check_private"), launch.items, teams.whole);
    } else {
        plan.add(public_operation(bits), launch.items, teams.whole);
        plan.add(sized!(teams, "check_moduli"), launch.keys, teams.whole);
    }
    let last = match (kind.operation, kind.scheme) {
        (Operation::Verify, Scheme::RsaPss) => Some(hashed!(hash, "verify_pss")),
        (Operation::Verify, _) => Some("verify_pkcs1"),
        (Operation::Decrypt, _) => Some("decode_oaep"),
        _ => None,
    };
    if last.is_some() {
        (plan.launch.numbers, plan.launch.results) = (launch.results, values);
    }
    plan.masks(masks.iter().rev());
    if kind.operation == Operation::Sign {
        plan.sum(ledger.adding(inputs));
        return plan.kernels;
    }
    last.inspect(|step| plan.padding(step, 0));
    plan.sum(ledger.adding(columns));
    if let Some(step) = last {
        plan.padding(step, AGAIN);
        plan.masks(masks.iter());
    }
    plan.sum(ledger.subtracting(results));
    plan.kernels
}

pub(super) fn public_operation(bits: usize) -> Kernel {
    let step = match bits {
        2048 => "apply_public_key_2048",
        3072 => "apply_public_key_3072",
        _ => "apply_public_key_4096",
    };
    Kernel::named("rsa", step)
}

impl Plan {
    fn apply_private_key(&mut self, teams: Teams, exponentiation: Exponentiation) {
        let (items, keys, half) = (self.launch.items, self.launch.keys, teams.whole / 2);
        self.launch.extra_bits = exponentiation.extra_bits as u32;
        self.add(sized!(teams, "prepare_primes"), 2 * keys, half);
        self.add(sized!(teams, "blind"), 2 * items, half);
        if let Some(matrices) = exponentiation.matrices {
            self.add(matrices, 2 * keys * self.bits as u32 / 16, half);
        }
        let steps = exponentiation.steps(self.bits);
        let slice = if exponentiation.is_sliced { SLICE / self.bits } else { steps };
        for first in (0..steps).step_by(slice) {
            let (first_step, end_step) = (first as u32, steps.min(first + slice) as u32);
            self.launch = Launch { first_step, end_step, ..self.launch };
            let Exponentiation { kernel, numbers, team, shared_bytes, .. } = exponentiation;
            self.add_with(kernel, numbers as u32, team, shared_bytes as u32);
        }
        self.add(sized!(teams, "unblind"), 2 * items, half);
        self.add(sized!(teams, "find_difference"), items, half);
        self.add(sized!(teams, "recombine"), items, teams.whole);
    }

    fn masks<'a>(&mut self, parts: impl Iterator<Item = &'a u32>) {
        parts.for_each(|part| self.padding(self.mask, *part));
    }

    fn padding(&mut self, step: &'static str, flags: u32) {
        self.launch.flags = flags;
        self.add(Kernel::named("rsa_padding", step), self.launch.items, 1);
        self.launch.flags = 0;
    }

    fn sum(&mut self, ledger: Ledger) {
        self.launch.ledger = ledger;
        self.add(Kernel::named("rsa", "add_range"), ledger.quads.div_ceil(QUADS_EACH), 1);
    }

    /// A kernel with a team for each of `numbers`.
    fn add(&mut self, kernel: Kernel, numbers: u32, team: usize) {
        self.add_with(kernel, numbers, team, 0);
    }

    fn add_with(&mut self, kernel: Kernel, numbers: u32, team: usize, shared_bytes: u32) {
        let blocks = (numbers as usize * team).div_ceil(BLOCK) as u32;
        self.launch.team = team as u32;
        self.kernels.push((
            kernel,
            Grid { blocks, threads: BLOCK as u32, shared_bytes },
            self.launch,
        ));
    }
}
