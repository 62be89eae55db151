//! RSA's keys and paddings (RFC 8017).

mod key;
mod native;
pub mod padding;

pub(crate) use key::{OID, generate, read_private, read_public};
pub use key::{Private, Public};
pub use native::Native;
pub use padding::SaltLength;

/// The sizes that have a key type and kernels of their own, in bits.
pub const USUAL_BITS: [usize; 3] = [2048, 3072, 4096];

/// No SubjectPublicKeyInfo is longer, and so no signature or ciphertext is.
pub(crate) const LONGEST_PUBLIC_KEY: usize = 8192 / 8 + 48;
