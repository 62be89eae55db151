//! Curve25519 in its two forms: Ed25519 with its variants, and X25519.

mod keys;
mod points;
mod rows;
mod rule;

pub use points::{EDWARDS, MONTGOMERY, decode, has_small_order, is_canonical, scalar};
pub(crate) use rows::ROWS;
pub use rule::Ed25519Rule;
