//! Ethereum's addresses, recovery ids and transactions.

mod address;
mod recovery_id;
mod transaction;

pub use address::{ethereum_address, ethereum_checksum};
pub use recovery_id::{
    any_recovery_id, attached_recovery_id, could_be_compact, ethereum_recovery_id,
    plain_recovery_id, whole_number,
};
pub use transaction::{EthereumTransaction, TransactionError};
