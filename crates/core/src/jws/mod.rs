//! Verifies the signatures of compact JWS tokens (RFC 7515), such as JWTs, in batches. Their claims,
//! such as `exp` and `aud`, are never read.
//!
//! The keys decide. A token's `kid` picks one of them, and its `alg` must be one that this key has.
//! Members that bring or point to a key, such as `jwk`, `x5c` and `jku`, are never used.

mod header;
mod keys;
mod rejection;
mod tokens;

pub use keys::Verifier;
pub use rejection::Rejection;
pub use tokens::{Ticket, Tokens, Verdicts};
