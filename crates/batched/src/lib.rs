//! Elliptic-curve arithmetic for many items at a time, on the CPU.
//!
//! A batch shares its inversions, and pays for tables that one item could not. With AVX-512 IFMA
//! each instruction serves eight items. The layers, from the bottom:
//!
//! | Module | What it has |
//! |---|---|
//! | `vector` | The instructions on eight words, and a model of them |
//! | `field` | Integers modulo a prime: one at a time in 64-bit words, or eight in 52-bit limbs |
//! | `group` | The formulas for points, over any such field |
//! | `digits`, `tables`, `multiples` | Scalar multiplication, in any such group |
//! | `curves` | The constants of each curve |
//! | `finishing` | The last products of a presigned signature |
//!
//! Everything takes constant time, unless its name has `vartime`. Callers wipe the stack.
//!
//! This crate is internal.

mod arithmetic;
mod carries;
mod curves;
mod digits;
mod field;
mod finishing;
mod group;
mod integer;
mod montgomery;
mod multiples;
mod order;
mod tables;
mod vector;
mod wiped;

pub use arithmetic::{Arithmetic, Bases};
pub use curves::{Instructions, arithmetic};
pub use finishing::FINISHED_AT_ONCE;
pub use integer::{Integer, Point};
pub use montgomery::Modulus;
pub use order::Order;
pub use tables::{PublicTable, tables_made};
#[cfg(feature = "testing")]
pub use vector::model_kept_its_bounds;
pub use wiped::Wiped;
