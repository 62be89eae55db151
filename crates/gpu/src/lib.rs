//! Devices, lanes, pinned (page-locked) buffers, tables and launches.
//!
//! This crate is internal. A [`Device`] owns what launches share, and each [`Lane`] on it runs one
//! launch at a time.

pub mod arithmetic;
mod copying;
mod curve25519;
mod curves;
mod device;
mod dispatch;
mod driver;
mod family;
#[cfg(feature = "testing")]
pub mod injection;
mod lane;
mod lattice;
mod ledger;
mod limits;
pub mod observer;
mod rsa;
mod settings;
mod staging;
#[cfg(feature = "testing")]
pub mod testing;
#[cfg(feature = "testing")]
pub mod testing_secrets;
mod weierstrass;

pub use curve25519::Field25519;
pub use curves::spread::SpecialKernels;
pub use device::Device;
pub use dispatch::supports;
pub use driver::{DeviceInfo, Error};
pub use lane::Lane;
pub use limits::Limits;
pub use rsa::RsaMultiplier;
pub use settings::Settings;
