//! The CPU tier, and the host's handling of secret memory.
//!
//! [`run`] computes an item at a time, by established libraries. A [`Batcher`] computes items on
//! curves together, by our own arithmetic. Whatever checks another tier uses the libraries.
//!
//! This crate is internal.

pub mod arithmetic;
mod batcher;
mod curve25519;
mod curves;
mod family;
mod hmac;
mod lattice;
mod products;
mod rsa;
mod run;
mod secret_memory;
mod symmetric;
mod together;
mod weierstrass;

pub use batcher::Batcher;
pub use family::are_equal;
#[cfg(feature = "testing")]
pub use lattice::danger_with_randomness;
pub use run::{compute_as_gpu, confirm, confirm_independently, run, run_batch};
pub use secret_memory::{
    ForkGuard, LIBRARY_STACK, Locked, SecretPages, Wiping, WipingAllocator, forbid_core_dumps,
    leaving_no_trace, lock_process, may_swap, wipe,
};
pub use warpseal_batched::{Instructions, tables_made};
#[cfg(feature = "testing")]
pub use weierstrass::danger_with_nonce;
pub use weierstrass::{entry_len, finish_presigned};
