//! RSA's keys and paddings (RFC 8017).

mod forms;
mod key;
mod native;
mod numbers;
pub mod padding;
mod pss;
mod rows;
mod work;

pub use key::{Private, Public, USUAL_BITS};
pub use native::Native;
pub(crate) use numbers::{private_from_numbers, public_from_numbers};
pub use padding::SaltLength;
pub(crate) use rows::ROWS;
