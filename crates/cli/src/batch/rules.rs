//! How a row becomes an item of a batch.

use warpseal::{Operation, Scheme};
use warpseal_core::Policy;

use super::encoding::Encodings;
use super::fields::Field;

pub struct Rules {
    pub operation: Operation,
    pub scheme: Scheme,
    pub policy: Policy,
    pub encodings: Encodings,
    /// The fields that `--column` names.
    pub mapped: Vec<Field>,
    /// Whether the key is a server's, and so has versions.
    pub has_versions: bool,
    /// What the caller named for all rows.
    pub associated_data: Option<String>,
}

impl Rules {
    /// A column that the caller named is never taken to be about something else.
    pub fn is_mapped(&self, field: Field) -> bool {
        self.mapped.contains(&field)
    }
}
