//! What the two families of curves share to compute items together, in `warpseal_batched`.
//!
//! That code takes the ordinary items. Any other is left without a status, for the libraries: a
//! malformed one, or one that meets a case that the formulas do not cover. So there is one account
//! of what each bad input gets.

mod claims;
mod key_tables;
mod messages;
mod points;
mod slots;

pub(crate) use claims::Claim;
pub(crate) use key_tables::KeyTables;
pub(crate) use messages::{LONGEST_MESSAGE, Messages};
pub(crate) use points::Encoded;
pub(crate) use slots::{Least, Slot, Together, column, taken};
