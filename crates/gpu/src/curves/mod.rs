//! What the two families of curves share: their kernels' argument, tables of multiples, and the way
//! in which a plan of kernels is packed and run.

#[cfg(feature = "testing")]
pub(crate) mod fixed;
pub(crate) mod launch;
pub(crate) mod packing;
pub(crate) mod plan;
pub(crate) mod run;
pub(crate) mod shape;
pub(crate) mod spread;
pub(crate) mod tables;
#[cfg(feature = "testing")]
mod targets;
