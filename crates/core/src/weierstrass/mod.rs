//! Curves of prime order in short Weierstrass form: ECDSA, ECDH, SM2, EC-KCDSA and BIP-340.

pub(crate) mod ciphertext;
mod ethereum;
mod explicit;
pub mod hash_to_curve;
mod keys;
mod rows;
mod rustcrypto;
mod schemes;
pub mod sm2;

pub use ciphertext::{Ciphertext, CiphertextFormat};
pub use ethereum::{
    EthereumTransaction, TransactionError, any_recovery_id, attached_recovery_id, could_be_compact,
    ethereum_address, ethereum_checksum, ethereum_recovery_id, plain_recovery_id, whole_number,
};
pub(crate) use rows::ROWS;
pub use rows::{BRAINPOOL_P256R1, P224, P256, P384, SECP256K1, SM2};
