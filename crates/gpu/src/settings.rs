//! The settings of a device.

use crate::curve25519::Field25519;
use crate::rsa::RsaMultiplier;

/// The settings of a device.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    /// The most bytes that the tables of known keys may take. At most a quarter of the card's.
    pub key_table_memory: usize,
    /// Forces a field implementation for Curve25519. `None` picks the faster.
    pub field_25519: Option<Field25519>,
    /// Forces an RSA multiplier for launches of every size. `None` picks the fastest for each.
    pub rsa_multiplier: Option<RsaMultiplier>,
}

impl Settings {
    /// RSA's tables of powers are larger in doubles.
    pub(crate) fn takes_more_scratch(&self) -> bool {
        matches!(self.rsa_multiplier, Some(RsaMultiplier::SignedDouble | RsaMultiplier::WideDouble))
    }
}
