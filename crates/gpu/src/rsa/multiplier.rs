//! How threads share a number, and in which limbs. `kernels/entry/rsa*.cu` have the same kernels.

use crate::driver::{DeviceInfo, Kernel};

/// How a GPU multiplies in RSA's private exponentiation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RsaMultiplier {
    /// In limbs of 32 bits.
    Integer,
    /// In signed limbs of 23 or 24 bits, one fused multiply-add to a product, as in sDPF-RSA.
    SignedDouble,
    /// In limbs of 52 bits, two fused multiply-adds to a product.
    WideDouble,
}

/// The compute capabilities and sizes at which doubles are the faster. docs/performance.md has the
/// measurements. Other cards have not been measured, and take integers.
const DOUBLES_WIN: &[(u32, usize, RsaMultiplier)] = &[];

/// A small launch has larger teams while that gives a multiprocessor at most this many threads.
const LATENCY_THREADS: usize = 256;

/// The threads in a block.
pub(super) const BLOCK: usize = 128;

/// The powers that a thread keeps in the scratch, and its room for the result.
const SCRATCH_NUMBERS: usize = 17 + 2;

/// The teams of all kernels but the exponentiation.
#[derive(Clone, Copy)]
pub(super) struct Teams {
    pub limbs: usize,
    /// The threads that share a number as long as the modulus. Half as many share a prime.
    pub whole: usize,
}

impl Teams {
    pub fn of(bits: usize) -> Self {
        let limbs = if bits == 3072 { 12 } else { 16 };
        Self { limbs, whole: bits / 32 / limbs }
    }
}

/// One form of the exponentiation.
#[derive(Clone, Copy)]
pub(super) struct Exponentiation {
    pub kernel: Kernel,
    pub team: usize,
    /// By which its radix exceeds a prime.
    pub extra_bits: usize,
    /// Whether it fills the card, and so must leave it at intervals.
    pub is_sliced: bool,
    /// The words of a number that each thread holds.
    words: usize,
}

impl Exponentiation {
    pub fn choose(
        bits: usize,
        items: usize,
        forced: Option<RsaMultiplier>,
        info: &DeviceInfo,
    ) -> Self {
        let is_small =
            |form: &Self| 2 * items * form.team <= LATENCY_THREADS * info.multiprocessors;
        let winner = DOUBLES_WIN.iter().find(|row| (row.0, row.1) == (info.architecture, bits));
        Some(Self::for_latency(bits))
            .filter(|form| forced.is_none() && is_small(form))
            .unwrap_or_else(|| {
                Self::for_throughput(
                    bits,
                    forced.or(winner.map(|row| row.2)).unwrap_or(RsaMultiplier::Integer),
                )
            })
    }

    fn for_throughput(bits: usize, multiplier: RsaMultiplier) -> Self {
        use RsaMultiplier::{Integer, SignedDouble, WideDouble};
        let (name, team, limbs, limb_bits) = match (multiplier, bits) {
            (Integer, 2048) => ("rsa/exponentiate_16", 2, 16, 32),
            (Integer, 3072) => ("rsa/exponentiate_12", 4, 12, 32),
            (Integer, _) => ("rsa/exponentiate_16", 4, 16, 32),
            (SignedDouble, 2048) => ("rsa_double/signed_22", 2, 22, 24),
            (SignedDouble, 3072) => ("rsa_double/signed_17", 4, 17, 23),
            (SignedDouble, _) => ("rsa_double/signed_23", 4, 23, 23),
            (WideDouble, 2048) => ("rsa_double/wide_10", 2, 10, 52),
            (WideDouble, 3072) => ("rsa_double/wide_15", 2, 15, 52),
            (WideDouble, _) => ("rsa_double/wide_10", 4, 10, 52),
        };
        let words = match multiplier {
            Integer => limbs,
            SignedDouble => usize::next_multiple_of(limbs, 4),
            WideDouble => usize::next_multiple_of(2 * limbs, 4),
        };
        let (kernel, extra_bits) = (Kernel::named("", name), team * limbs * limb_bits - bits / 2);
        Self { kernel, team, extra_bits, is_sliced: true, words }
    }

    fn for_latency(bits: usize) -> Self {
        let (step, words) =
            if bits == 3072 { ("exponentiate_6", 6) } else { ("exponentiate_4", 4) };
        let (kernel, team) = (Kernel::named("rsa", step), bits / 64 / words);
        Self { kernel, team, extra_bits: 0, is_sliced: false, words }
    }

    pub fn scratch_bytes(self, items: usize) -> usize {
        (2 * items * self.team).next_multiple_of(BLOCK) * SCRATCH_NUMBERS * self.words * 4
    }
}
