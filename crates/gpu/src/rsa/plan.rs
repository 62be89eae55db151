//! The kernels of each operation, in order.

use warpseal_core::{Hash, Kind, Operation, Scheme};

use super::launch::Launch;
use super::multiplier::{BLOCK, Exponentiation, Teams};
use crate::driver::{Grid, Kernel};

/// The parts that a mask can cover, as in `kernels/rsa/padding.cuh`.
const PSS_BLOCK: u32 = 1 << 8;
const OAEP_BLOCK: u32 = 1 << 9;
const OAEP_SEED: u32 = 1 << 10;

/// A slice of an exponentiation has this many steps, divided by the key's bits. That is about
/// half a millisecond at every size, after which other work gets its turn.
const SLICE: usize = 32 << 10;

/// The name of a step for the teams' limbs.
macro_rules! sized {
    ($teams:expr, $step:literal) => {
        Kernel::named(
            "rsa",
            if $teams.limbs == 12 { concat!($step, "_12") } else { concat!($step, "_16") },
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
}

/// A private operation comes with its `exponentiation`.
pub(super) fn kernels(
    kind: Kind,
    launch: Launch,
    exponentiation: Option<Exponentiation>,
) -> Vec<(Kernel, Grid, Launch)> {
    let (hash, bits) = (kind.hash.unwrap_or(kind.scheme.default_hash()), kind.key_bits.into());
    let mut plan = Plan { kernels: Vec::new(), launch, bits };
    let (mask, is_pss) =
        (hashed!(kind.mask_hash.unwrap_or(hash), "mask"), kind.scheme == Scheme::RsaPss);
    match kind.operation {
        Operation::Sign if is_pss => plan.padding(&[(mask, PSS_BLOCK)]),
        Operation::Encrypt => plan.padding(&[(mask, OAEP_BLOCK), (mask, OAEP_SEED)]),
        _ => {}
    }
    let teams = Teams::of(bits);
    plan.add(sized!(teams, "prepare_moduli"), launch.keys, teams.whole);
    match exponentiation {
        Some(exponentiation) => plan.apply_private_key(teams, exponentiation),
        None => plan.add(sized!(teams, "apply_public_key"), launch.items, teams.whole),
    }
    match kind.operation {
        Operation::Verify if is_pss => {
            plan.padding(&[(mask, PSS_BLOCK), (hashed!(hash, "verify_pss"), 0)])
        }
        Operation::Verify => plan.padding(&[("verify_pkcs1", 0)]),
        Operation::Decrypt => {
            plan.padding(&[(mask, OAEP_SEED), (mask, OAEP_BLOCK), ("decode_oaep", 0)])
        }
        _ => {}
    }
    plan.kernels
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

    fn padding(&mut self, steps: &[(&'static str, u32)]) {
        for (step, flags) in steps {
            self.launch.flags = *flags;
            self.add(Kernel::named("rsa_padding", step), self.launch.items, 1);
        }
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
