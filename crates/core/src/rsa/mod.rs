//! RSA's keys and paddings (RFC 8017).

mod forms;
mod key;
mod native;
pub mod padding;
mod rows;
mod work;

pub use key::{Private, Public, USUAL_BITS};
pub use native::Native;
pub use padding::SaltLength;
pub(crate) use rows::ROWS;
