//! The argument struct of every kernel of ML-DSA and ML-KEM.

use crate::driver::{Address, Arguments};
use crate::ledger::Ledger;

/// Laid out and explained as in `kernels/lattice/launch.cuh`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Launch {
    pub items: u32,
    pub keys: u32,
    pub references: Address,
    pub public_keys: Address,
    pub private_keys: Address,
    pub expansions: Address,
    pub fresh: Address,
    pub fresh_keys: u32,
    pub hashed_keys: u32,
    pub operands: Address,
    pub messages: Address,
    pub seed: Address,
    pub given: Address,
    pub message_lanes: u32,
    pub scheme: u32,
    pub secrets: Address,
    pub records: Address,
    pub public_key_stride: u32,
    pub record_bytes: u32,
    pub states: Address,
    pub state_bytes: u32,
    pub is_second_pass: u32,
    pub attempts: Address,
    pub vectors: Address,
    pub queue: Address,
    pub attempt_bytes: u32,
    pub budget: u32,
    pub round: u32,
    pub rounds: u32,
    pub resumes: u32,
    pub compared_quads: u32,
    pub twin: Address,
    pub ledger: Ledger,
}

const _: () = assert!(size_of::<Launch>() == 216);

impl Arguments for Launch {
    /// They stand in the records.
    #[cfg(feature = "testing")]
    fn statuses(&self) -> (Address, usize) {
        (0, 0)
    }
}
