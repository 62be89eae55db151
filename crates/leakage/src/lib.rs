//! Every operation with a secret, as a list of cases, and the test of their timing.
//!
//! This crate is internal. Its example `observe` runs the same cases under memcheck, a profiler and
//! compute-sanitizer, as docs/security.md describes.

mod cases;
mod families;
mod input;
mod lanes;
mod output;
mod secrets;
mod statistics;
pub mod timing;
mod vectors;

pub use cases::{Case, Task};
pub use input::Input;
pub use lanes::Lanes;
pub use output::Output;
pub use secrets::Secrets;
