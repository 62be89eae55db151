//! The instructions that work on eight words at a time.

#[cfg(target_arch = "x86_64")]
mod avx512;
mod instructions;
#[cfg(feature = "testing")]
mod model;

#[cfg(target_arch = "x86_64")]
pub(crate) use avx512::Avx512;
pub(crate) use instructions::{LIMB, LIMB_BITS, Vector};
#[cfg(feature = "testing")]
pub(crate) use model::Model;
#[cfg(feature = "testing")]
pub use model::model_kept_its_bounds;
