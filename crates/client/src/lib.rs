//! The client of a Warpseal server. It blocks, and starts no runtime. A [`Client`] is one connection;
//! a [`Pool`] shares several among threads, and splits a batch that is too large.
//!
//! ```no_run
//! use warpseal_client::{Batch, Client, Config, Hash, Inputs, Keys, Scheme};
//!
//! let config = Config::new("tls://signer.example:7420".parse()?).token("...");
//! let mut client = Client::connect(&config)?;
//! let digests = Inputs::digests(Hash::Sha256, vec![[1_u8; 32], [2; 32]]);
//! let reply = client.run(&Batch::sign(Scheme::EcdsaP256, Keys::one("payments"), digests))?;
//! for signature in reply.results.iter() {
//!     println!("{:02x?}", signature?);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod admin;
mod client;
mod config;
mod connection;
mod error;
mod pool;
mod retry;
#[doc(hidden)]
pub mod split;

pub use admin::Admin;
pub use client::Client;
pub use config::Config;
#[doc(hidden)]
pub use connection::Connection;
pub use error::Error;
pub use pool::Pool;
pub use warpseal_core::{
    CiphertextFormat, Column, Derivation, Ed25519Rule, Hash, Inputs, Key, KeyType, Operation,
    PrivateKey, PublicKey, Results, SaltLength, Scheme, SecretKey, SignatureFormat, Status, Tier,
    ethereum_address,
};
pub use warpseal_wire::admin::{
    Alias, Der, ExportedKey, Grant, Holder, IssuedToken, JwtRules, KeyDescription, KeyOptions,
    KeyUpdate, KeyVersion, LoginMethod, NewKey, NewRole, NewToken, NewVersion, Page, Paging,
    Purpose, RestoreNote, RestoreOptions, Restored, Right, Role, Secret, SecretId, SecretIdLimits,
    SecretVersion, Tenant, TenantUpdate, Token, TokenUpdate, Upkeep, UpkeepChange,
};
pub use warpseal_wire::{Address, Code, KeyInfo, KeyName, Limits, Refusal, Reply};

/// A batch whose keys are named.
pub type Batch = warpseal_core::Batch<KeyName>;

/// The keys of a [`Batch`]: names, or a public key for each item.
pub type Keys = warpseal_core::Keys<KeyName>;
