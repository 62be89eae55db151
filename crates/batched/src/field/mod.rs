//! Integers modulo a prime, for one item or for eight.

mod element;
mod limbs;
mod powers;
#[cfg(test)]
mod tests;
mod words;

pub(crate) use element::{Field, Indices, MOST_ITEMS, Mask, Prime, SCANNED, apart};
pub(crate) use limbs::Limbs;
pub(crate) use powers::{Invert, inverse, invert_all, power};
pub(crate) use words::Words;
