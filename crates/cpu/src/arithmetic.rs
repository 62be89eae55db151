//! Batch arithmetic on the CPU.
