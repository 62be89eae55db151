//! AES-GCM, ChaCha20-Poly1305 and HMAC: their keys, and the fields of their items. They have no GPU
//! path, since copying an item to a card takes longer than encrypting it.

mod key;
mod rows;
mod work;

pub use key::{AnyKey, Derivation, MOST_ENCRYPTIONS, SecretKey};
pub(crate) use rows::ROWS;
pub use work::{Fields, NONCE_LEN, TAG_LEN};
