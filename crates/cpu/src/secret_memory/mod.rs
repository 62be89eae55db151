//! Keeps secrets out of swap, core dumps, forked children and freed memory. It knows no scheme.

mod locking;
mod os;
mod stack;
mod wiping;

pub use locking::{Locked, lock_process, may_swap};
pub use os::{ForkGuard, SecretPages, forbid_core_dumps};
pub(crate) use stack::SHALLOW_STACK;
pub use stack::{LIBRARY_STACK, leaving_no_trace};
pub use wiping::{Wiping, WipingAllocator, wipe};
