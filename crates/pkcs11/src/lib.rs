//! A PKCS#11 module, of the versions 2.40, 3.0 and 3.2, that forwards to a Warpseal server. It holds
//! no private key, and starts no thread. docs/pkcs11.md is its manual.

mod certificates;
mod changing;
mod config;
mod failure;
mod ffi;
mod info;
mod listing;
mod making;
mod mechanism;
mod object;
mod operation;
mod process;
mod secrets;
mod session_keys;
mod slot;
mod state;

use std::alloc::System;

use warpseal_cpu::WipingAllocator;

/// Imported keys, plaintexts and shared secrets pass through the buffers of TLS and JSON.
#[global_allocator]
static ALLOCATOR: WipingAllocator<System> = WipingAllocator(System);
