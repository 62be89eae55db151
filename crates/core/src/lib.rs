//! Schemes, keys, batches, encodings and errors, with no I/O.
//!
//! This crate is internal. Only what `warpseal` and `warpseal-client` re-export is kept stable.

pub mod arithmetic;
mod assumed;
mod batch;
pub mod bulk;
mod ciphertext;
mod column;
mod curve;
pub mod curve25519;
mod digest;
mod error;
mod hash;
pub mod hash_to_curve;
mod key;
mod keyfile;
mod merged;
mod names;
mod results;
pub mod rsa;
mod scheme;
pub mod secrecy;
mod selection;
mod signature;
pub mod sm2;
mod work;

pub use assumed::Assumed;
pub use batch::{Batch, Inputs, KeyDefaults, KeySet, Keys, Options, Request};
pub use ciphertext::{Ciphertext, CiphertextFormat};
pub use column::Column;
pub use curve::{Curve, MAX_WIDTH};
pub use error::Error;
pub use hash::{Hash, Hasher};
pub use key::{Key, PrivateKey, PublicKey, ethereum_address, ethereum_checksum, fill_random};
pub use merged::Merged;
pub use results::{Results, Status, Tier};
pub use rsa::SaltLength;
pub use scheme::{Algorithm, Ed25519Rule, KeyType, Operation, Scheme};
pub use signature::SignatureFormat;
pub use work::{Kind, LONGEST_STRING, Part, RsaKind, Work};
