//! Batch signing and verification on GPUs, and on the CPU without one.
//!
//! Describe the work as a [`Batch`] and give it to an [`Engine`], which picks a tier by its size
//! and the load. The [`Results`] hold a status and a value for each item, in order.
//!
//! ```
//! use warpseal::{Batch, Config, Engine, Hash, Inputs, KeyType, PrivateKey, Scheme};
//!
//! let engine = Engine::new(Config::default())?;
//! let key = PrivateKey::generate(KeyType::P256)?;
//! let digests = Inputs::digests(Hash::Sha256, vec![[1_u8; 32], [2; 32]]);
//!
//! let signed = engine.run(Batch::sign(Scheme::EcdsaP256, &key, digests.clone()))?;
//! let signatures = signed.values().clone();
//! let verdicts = engine.run(Batch::verify(Scheme::EcdsaP256, key.public_key(), digests, signatures))?;
//! assert!(verdicts.all_ok());
//! # Ok::<(), warpseal::Error>(())
//! ```

pub mod arithmetic;
mod checks;
mod config;
mod engine;
mod failure;
mod gpu;
mod job;
mod presigning;
pub mod psi;
mod recycle;
mod scheduler;
mod selftest;
mod services;
mod shared;
pub mod sm2_exchange;
mod sync;

pub use bytes::Bytes;
pub use config::{Backend, Config};
pub use engine::Engine;
pub use gpu::DeviceStatus;
pub use job::Pending;
pub use warpseal_core::{
    Batch, CiphertextFormat, Column, Derivation, Ed25519Rule, Error, Hash, Hasher, Inputs, Key,
    KeyEntry, KeyType, Keys, Operation, PrivateKey, PublicKey, Results, SaltLength, Scheme,
    SecretKey, SignatureFormat, Status, Tier, UnreadKey, ethereum_address, split_encapsulation,
};
pub use warpseal_core::{EthereumTransaction, TransactionError, ethereum_recovery_id, jws};
pub use warpseal_gpu::DeviceInfo;
#[doc(hidden)]
pub use warpseal_gpu::{Field25519, RsaMultiplier};

/// Every visible GPU, or why there is none. This does not start any of them.
pub fn devices() -> Result<Vec<DeviceInfo>, Error> {
    warpseal_gpu::Device::list().map_err(|error| Error::NoGpu(error.to_string()))
}
