//! Batch arithmetic: vectors that stay on a device, and the launches that fill, combine and read
//! them. A long vector goes in pieces, which different lanes may take at once.

mod blocks;
mod hashing;
mod method;
mod program;
mod run;
mod transfer;
mod vector;

pub(crate) use blocks::Blocks;
pub use method::Method;
pub use program::Program;
pub use vector::Vector;
