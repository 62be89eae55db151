//! Ethereum's addresses and transactions.

mod address;
mod transaction;

pub use address::{ethereum_address, ethereum_checksum};
pub use transaction::{EthereumTransaction, TransactionError, ethereum_recovery_id};
