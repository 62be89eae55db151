//! Schemes, keys, batches, encodings and errors, with no I/O.
//!
//! This crate is internal. Only what `warpseal` and `warpseal-client` re-export is kept stable.

pub mod arithmetic;
mod batch;
pub mod bulk;
mod catalog;
mod column;
pub mod curve25519;
mod curves;
mod encoding;
mod error;
mod hash;
mod inputs;
mod item_key;
pub mod jws;
mod key;
mod keyfile;
pub mod lattice;
mod merged;
mod names;
mod random;
mod resolve;
mod results;
pub mod row;
pub mod rsa;
mod scheme;
pub mod secrecy;
mod selection;
mod setting;
mod signature;
pub mod symmetric;
pub mod text;
pub mod weierstrass;
mod work;

pub use batch::{Batch, Inputs, KeyDefaults, KeySet, Keys, Options, Request};
pub use column::Column;
pub use curve25519::Ed25519Rule;
pub use curves::{Curve, CurveWork, DigestFit, MAX_WIDTH};
pub use encoding::Encoding;
pub use error::Error;
pub use hash::{Hash, Hasher};
pub use item_key::ItemKeys;
pub use key::{Key, PrivateKey, PublicKey};
pub use keyfile::{BareKey, Certificate, Half, KeyEntry, UnreadKey, Usage, decode_printed};
pub use lattice::split_encapsulation;
pub use merged::Merged;
pub use random::fill_random;
pub use resolve::{Assumed, Conflict, Limits, Named, Policy, Settings, Sources};
pub use results::{Results, Status, Tier};
pub use row::{Algorithm, Family};
pub use rsa::SaltLength;
pub use scheme::{KeyType, Operation, Scheme};
pub use setting::Setting;
pub use signature::SignatureFormat;
pub use symmetric::{AnyKey, Derivation, SecretKey};
pub use weierstrass::{
    Ciphertext, CiphertextFormat, EthereumTransaction, TransactionError, any_recovery_id,
    attached_recovery_id, could_be_compact, ethereum_address, ethereum_checksum,
    ethereum_recovery_id, plain_recovery_id, whole_number,
};
pub use work::{Kind, LONGEST_STRING, Part, Work};
