//! The argument struct of every RSA kernel.

use crate::driver::{Address, Arguments};
use crate::ledger::Ledger;

/// The planes of the workspace before the matrices, as in `kernels/rsa/layout.cuh`.
pub(super) const PLANES: usize = 7;

/// The plane `BASE`. It is free once a private result is due, and so takes one that stays on the card.
pub(super) const SPARE_PLANE: usize = 3;

/// Laid out and explained as in `kernels/rsa/launch.cuh`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Launch {
    pub items: u32,
    pub flags: u32,
    pub numbers: Address,
    pub results: Address,
    pub inputs: Address,
    pub padding: Address,
    pub private_keys: Address,
    pub public_keys: Address,
    pub key_indices: Address,
    pub seed: Address,
    pub statuses: Address,
    pub ledger: Ledger,
    pub workspace: Address,
    pub scratch: Address,
    pub exponents: u64,
    pub keys: u32,
    pub team: u32,
    pub digest_length: u32,
    pub extra_bits: u32,
    pub first_step: u32,
    pub end_step: u32,
    pub limbs: u32,
}

const _: () = assert!(size_of::<Launch>() == 160);

impl Arguments for Launch {
    #[cfg(feature = "testing")]
    fn statuses(&self) -> (Address, usize) {
        (self.statuses, self.items as usize)
    }
}
