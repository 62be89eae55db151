//! ML-DSA (FIPS 204) and ML-KEM (FIPS 203): their keys, and the fields of their items.

mod forms;
mod native;
mod rows;
mod sets;
mod work;

pub(crate) use rows::ROWS;
pub use sets::{MU_LEN, ParameterSet, SECRET_LEN};
pub use work::{Message, randomness, split_encapsulation};
