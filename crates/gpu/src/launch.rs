//! What every kernel is told.

use crate::driver::Address;

/// The argument of every kernel, laid out and explained as in `kernels/scheme/launch.cuh`.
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
    pub operands: [Address; 2],
    pub result: Address,
    pub rsa: RsaLaunch,
    pub workspace: Address,
    pub scratch: Address,
    pub table: TableRef,
    pub secret_table: TableRef,
    pub key_window: u32,
    pub key_stride: u32,
    pub scheme: u32,
    pub limbs: u32,
    pub r_limbs: u32,
}

const _: () = assert!(size_of::<Launch>() == 264);

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct RsaLaunch {
    pub numbers: Address,
    pub exponents: u64,
    pub keys: u32,
    pub team: u32,
    pub digest_length: u32,
    pub extra_bits: u32,
    pub first_step: u32,
    pub end_step: u32,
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
