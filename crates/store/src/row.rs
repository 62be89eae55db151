//! One row of a table, as the database has it.

/// A row as the database has it, not yet checked.
#[derive(Clone, Default)]
pub(crate) struct Row {
    pub tenant: String,
    pub name: String,
    pub version: i64,
    pub body: String,
    pub seal: Vec<u8>,
}

/// Such a member is left out of a body.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
