//! `batch`: a row out for each row in, in order.

mod buffer;
mod chunks;
mod claims;
mod columns;
mod command;
mod compute;
mod encoding;
mod explain;
mod fields;
mod formula;
mod group;
mod header;
mod in_memory;
mod input;
mod interrupt;
mod item;
mod json;
mod keys;
mod layout;
mod output;
mod pipeline;
mod progress;
pub(crate) mod record;
mod row;
mod rules;
mod signature;
mod source;
mod table;
mod task;
mod transaction;

pub use self::command::Batch;
pub use self::in_memory::InMemory;
