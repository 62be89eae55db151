//! The argument struct of every kernel on a curve.

use crate::driver::{Address, Arguments};
use crate::ledger::Ledger;

/// The planes of the workspace, and the flags that every curve has.
pub(crate) const PLANES: usize = 12;
pub(crate) const DIGEST_PLANE: usize = 11;
pub(crate) const NEEDS_Y: u32 = 1;
pub(crate) const TO_OWN_KEYS: u32 = 4;

/// Laid out and explained as in `kernels/scheme/launch.cuh`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Launch {
    pub items: u32,
    pub flags: u32,
    pub inputs: Address,
    pub signatures: Address,
    pub messages: Strings,
    pub contexts: Strings,
    pub private_keys: Address,
    pub public_keys: Address,
    pub key_indices: Address,
    pub key_tables: Address,
    pub seed: Address,
    pub outputs: Address,
    pub statuses: Address,
    pub ledger: Ledger,
    pub operands: [Address; 2],
    pub result: Address,
    pub workspace: Address,
    pub own_keys: Address,
    pub scratch: Address,
    pub table: TableRef,
    pub secret_table: TableRef,
    pub key_window: u32,
    pub key_stride: u32,
    pub keys: u32,
    pub team: u32,
    pub scheme: u32,
    pub limbs: u32,
    pub width: u32,
    pub r_limbs: u32,
    pub first_entry: u32,
}

const _: () = assert!(size_of::<Launch>() == 272);

impl Arguments for Launch {
    #[cfg(feature = "testing")]
    fn statuses(&self) -> (Address, usize) {
        (self.statuses, self.items as usize)
    }
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct TableRef {
    pub entries: Address,
    pub window: u32,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Strings {
    pub bytes: Address,
    pub spans: Address,
    pub length: u32,
    pub stride: u32,
}

impl Strings {
    pub const HASHED: u32 = 1 << 31;
}
