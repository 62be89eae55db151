//! The frames of the native protocol, as docs/protocol.md describes them.
//!
//! This crate is internal; the protocol is what is kept stable.

mod address;
pub mod admin;
mod batch;
mod fields;
mod frame;
mod message;
mod refusal;
mod reply;

pub use address::Address;
pub use batch::{KeyName, decode_batch, encode_batch};
pub use frame::{FrameType, HEADER_LEN, Header, VERSION};
pub use message::{KeyInfo, Limits, decode_get_key, decode_hello, encode_get_key, encode_hello};
pub use refusal::{Code, Refusal};
pub use reply::Reply;
