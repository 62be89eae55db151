//! Batch arithmetic on curves and their fields.
