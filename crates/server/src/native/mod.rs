//! The front for the native protocol.

mod connection;
mod output;
mod requests;

pub(crate) use connection::serve;
