//! Batch arithmetic on values that stay on a device.
