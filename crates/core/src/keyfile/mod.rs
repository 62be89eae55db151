//! Key files: recognised by their content, and written in the standard forms.

mod asn1;
mod bare;
mod certificates;
mod ciphers;
mod encryption;
mod entry;
mod family;
mod hashes;
mod jwk;
mod keys;
mod openssh;
mod passphrase;
mod pem;
mod pkcs12;
pub(crate) mod refusals;
mod text;
mod usage;
mod wallets;

pub use bare::{BareKey, Half};
pub use certificates::Certificate;
pub use entry::{KeyEntry, UnreadKey};
pub(crate) use family::KeyFiles;
pub(crate) use jwk::{Jwk, PublicJwk, base64url, field};
pub use text::decode_printed;
pub(crate) use text::to_width;
pub use usage::Usage;
