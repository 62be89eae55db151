//! Bytes that are wiped after use.

use warpseal::{Bytes, Column};

use crate::errors::Result;

/// Bytes that are wiped after their last use.
pub fn wiped(bytes: Vec<u8>) -> Bytes {
    Bytes::from_owner(zeroize::Zeroizing::new(bytes))
}

/// The items in a buffer that is wiped, since they may be secret.
pub fn wiped_column(items: &[&[u8]]) -> Result<Column> {
    // `concat` allocates only once.
    Ok(Column::variable(items.iter().map(|item| item.len()), wiped(items.concat()))?)
}
