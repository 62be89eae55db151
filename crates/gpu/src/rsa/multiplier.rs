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
    /// In limbs of 32 bits, with the reduction on the tensor cores. A launch with too many keys for
    /// that takes `Integer`.
    Tensor,
}

/// The compute capabilities at which the tensor cores are the fastest. docs/performance.md has the
/// measurements. Other cards have not been measured, and take integers.
const TENSORS_WIN: &[u32] = &[90];

/// A small launch has larger teams while that gives a multiprocessor at most this many threads.
const LATENCY_THREADS: usize = 256;

/// The threads in a block.
pub(super) const BLOCK: usize = 128;
const WARP: usize = 32;

/// A team is the threads that share one number. These are the team sizes of all kernels but the
/// exponentiation.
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
    /// The numbers that it takes, idle ones included: two for each item.
    pub numbers: usize,
    /// The bits of the exponent in each step.
    pub window: usize,
    /// How many bits the Montgomery radix has beyond a prime's length.
    pub extra_bits: usize,
    /// Whether it fills the card, and so is split into short kernels that let other work in
    /// between.
    pub is_sliced: bool,
    /// The kernel that writes the primes' matrices, if it runs on the tensor cores.
    pub matrices: Option<Kernel>,
    pub shared_bytes: usize,
    /// The words of a number that each thread holds.
    words: usize,
}

/// What decides the form of a launch's exponentiation.
#[derive(Clone, Copy)]
pub(super) struct Choice<'a> {
    pub bits: usize,
    pub forced: Option<RsaMultiplier>,
    pub info: &'a DeviceInfo,
    /// The bytes of the scratch, and those of the workspace that matrices may take.
    pub scratch: usize,
    pub for_matrices: usize,
}

impl Choice<'_> {
    /// Chooses the exponentiation for items whose key `indices` refer to `keys` keys. For the
    /// tensor cores, it also returns the items grouped by key.
    pub fn make(self, indices: &[u32], keys: usize) -> (Exponentiation, Vec<u32>) {
        let items = indices.len();
        let quick = Exponentiation::for_latency(self.bits, items, self.info);
        let multiplier = match self.forced {
            Some(forced) => forced,
            None if quick.threads() <= LATENCY_THREADS * self.info.multiprocessors => {
                return (quick, Vec::new());
            }
            None if TENSORS_WIN.contains(&self.info.architecture) => RsaMultiplier::Tensor,
            None => RsaMultiplier::Integer,
        };
        let by_key = (multiplier == RsaMultiplier::Tensor).then(|| self.by_key(indices, keys));
        let usual = || (Exponentiation::for_throughput(self.bits, items, multiplier), Vec::new());
        by_key.flatten().unwrap_or_else(usual)
    }

    fn by_key(self, indices: &[u32], keys: usize) -> Option<(Exponentiation, Vec<u32>)> {
        if matrix_bytes(self.bits, keys) > self.for_matrices {
            return None;
        }
        let form = Exponentiation::on_tensor_cores(self.bits);
        let order = items_by_key(indices, keys, form.team);
        let form = Exponentiation { numbers: 2 * order.len(), ..form };
        // Tensor cores are about 1.5 times as fast, and each padding slot costs some of that.
        let pays = self.forced.is_some() || 2 * order.len() <= 3 * indices.len();
        let fits =
            form.scratch_bytes() <= self.scratch && form.shared_bytes <= self.info.shared_memory;
        (pays && fits).then_some((form, order))
    }
}

/// The size of the matrices for both primes of `keys` keys. Each has a prime-sized constant for
/// every byte of the prime.
pub(super) fn matrix_bytes(bits: usize, keys: usize) -> usize {
    2 * keys * (bits / 16).pow(2)
}

/// As `items_by_key` in `kernels/rsa/layout.cuh`.
fn items_by_key(indices: &[u32], keys: usize, team: usize) -> Vec<u32> {
    const IDLE: u32 = u32::MAX;
    let mut runs = vec![Vec::new(); keys];
    indices.iter().zip(0..).for_each(|(key, item)| runs[*key as usize].push(item));
    for run in runs.iter_mut().filter(|run| !run.is_empty()) {
        run.resize(run.len().next_multiple_of(WARP / team), run[0]);
        run.resize(run.len().next_multiple_of(BLOCK / team), IDLE);
    }
    runs.concat()
}

impl Exponentiation {
    fn new(kernel: Kernel, team: usize, words: usize, items: usize) -> Self {
        Self {
            kernel,
            team,
            numbers: 2 * items,
            window: 4,
            extra_bits: 0,
            is_sliced: true,
            matrices: None,
            shared_bytes: 0,
            words,
        }
    }

    fn for_throughput(bits: usize, items: usize, multiplier: RsaMultiplier) -> Self {
        use RsaMultiplier::{Integer, SignedDouble, Tensor, WideDouble};
        let (name, team, limbs, limb_bits) = match (multiplier, bits) {
            (Integer | Tensor, 2048) => ("rsa/exponentiate_16", 2, 16, 32),
            (Integer | Tensor, 3072) => ("rsa/exponentiate_12", 4, 12, 32),
            (Integer | Tensor, _) => ("rsa/exponentiate_16", 4, 16, 32),
            (SignedDouble, 2048) => ("rsa_double/signed_22", 2, 22, 24),
            (SignedDouble, 3072) => ("rsa_double/signed_17", 4, 17, 23),
            (SignedDouble, _) => ("rsa_double/signed_23", 4, 23, 23),
            (WideDouble, 2048) => ("rsa_double/wide_10", 2, 10, 52),
            (WideDouble, 3072) => ("rsa_double/wide_15", 2, 15, 52),
            (WideDouble, _) => ("rsa_double/wide_10", 4, 10, 52),
        };
        let words = match multiplier {
            Integer | Tensor => limbs,
            SignedDouble => usize::next_multiple_of(limbs, 4),
            WideDouble => usize::next_multiple_of(2 * limbs, 4),
        };
        let extra_bits = team * limbs * limb_bits - bits / 2;
        Self { extra_bits, ..Self::new(Kernel::named("", name), team, words, items) }
    }

    fn for_latency(bits: usize, items: usize, info: &DeviceInfo) -> Self {
        // Teams of 16 gain only while each of a multiprocessor's schedulers has at most one warp.
        let (step, words) = match bits {
            2048 if 2 * 16 * items <= BLOCK * info.multiprocessors => ("exponentiate_2", 2),
            3072 => ("exponentiate_6", 6),
            _ => ("exponentiate_4", 4),
        };
        let form = Self::new(Kernel::named("rsa", step), bits / 64 / words, words, items);
        Self { is_sliced: false, ..form }
    }

    /// Those of the launch's other kernels. Beside the quickest form, they are larger too.
    pub fn teams_beside(self, bits: usize) -> Teams {
        if self.words == 2 { Teams { limbs: 4, whole: 16 } } else { Teams::of(bits) }
    }

    /// The tensor-core form, with `numbers` still zero.
    pub fn on_tensor_cores(bits: usize) -> Self {
        let (step, matrices, team, window) = match bits {
            2048 => ("exponentiate_1024", "matrices_1024", 1, 3),
            3072 => ("exponentiate_1536", "matrices_1536", 2, 4),
            _ => ("exponentiate_2048", "matrices_2048", 2, 4),
        };
        let ([kernel, matrices], words) =
            ([step, matrices].map(|step| Kernel::named("rsa_tensor", step)), bits / 64);
        // As `TensorMultiplier` lays it out.
        let shared_bytes = 4 * (4 * words * words + words + BLOCK / team * (2 * words + 4));
        let form = Self::new(kernel, team, words / team, 0);
        Self { window, matrices: Some(matrices), shared_bytes, ..form }
    }

    /// As in `kernels/rsa/exponentiate.cuh`.
    pub fn steps(self, bits: usize) -> usize {
        (1 << self.window) - 1 + (bits / 2).div_ceil(self.window)
    }

    fn threads(self) -> usize {
        self.numbers * self.team
    }

    /// Each thread keeps its table and the running power, and has room for two more to convert it.
    pub fn scratch_bytes(self) -> usize {
        self.threads().next_multiple_of(BLOCK) * ((1 << self.window) + 3) * self.words * 4
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tensor_cores_take_large_launches_with_few_keys() {
        let info = &DeviceInfo {
            index: 0,
            name: String::new(),
            architecture: 90,
            multiprocessors: 132,
            memory: 0,
            shared_memory: 227 << 10,
            ecc: true,
        };
        let uses_tensors = |bits, items: u32, keys: u32| {
            let choice =
                Choice { bits, forced: None, info, scratch: 99 << 20, for_matrices: 24 << 20 };
            let indices: Vec<_> = (0..items).map(|item| item % keys).collect();
            let (form, mut order) = choice.make(&indices, keys as usize);
            for block in order.chunks(BLOCK / form.team) {
                assert!(block.iter().all(|it| *it == u32::MAX || it % keys == block[0] % keys));
            }
            order.sort_unstable();
            order.dedup();
            order.retain(|item| *item != u32::MAX);
            assert!(order.iter().copied().eq((0..items).filter(|_| form.matrices.is_some())));
            form.matrices.is_some()
        };
        for (bits, full) in [(2048, 12_672), (3072, 6336), (4096, 6336)] {
            let cases = [(full, 1), (full, 16), (full, 300), (full, full), (256, 1)];
            let chosen = cases.map(|(items, keys)| uses_tensors(bits, items, keys));
            assert_eq!(chosen, [true, true, false, false, false]);
        }
    }
}
