//! How a row becomes an item of a batch.

use warpseal::{Operation, Scheme};
use warpseal_core::Policy;

use super::encoding::Encodings;

pub struct Rules {
    pub operation: Operation,
    pub scheme: Scheme,
    pub policy: Policy,
    pub encodings: Encodings,
    /// Whether the key is a server's, and so has versions.
    pub has_versions: bool,
}
