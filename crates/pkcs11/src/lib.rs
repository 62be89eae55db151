//! A PKCS#11 2.40 module that forwards to a Warpseal server. It holds no private key, and starts no
//! thread. docs/pkcs11.md is its manual.

mod config;
mod failure;
mod ffi;
mod info;
mod making;
mod mechanism;
mod object;
mod operation;
mod process;
mod slot;
mod state;
