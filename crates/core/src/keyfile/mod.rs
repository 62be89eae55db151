//! Key files: recognised by their content, and written in the standard forms.

mod asn1;
mod entry;
mod family;
mod jwk;
mod keys;
pub(crate) mod refusals;
mod text;

pub use entry::KeyEntry;
pub(crate) use family::KeyFiles;
pub(crate) use jwk::{Jwk, PublicJwk, base64url, field};
