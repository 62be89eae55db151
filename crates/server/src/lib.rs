//! One service, which authenticates and runs requests, behind the native protocol's front.
//!
//! This crate is internal; the protocol and the command line are what is kept stable.

mod budget;
mod connection;
mod listener;
mod output;
mod server;
mod service;
mod settings;

pub use server::Server;
pub use service::{Keyring, Purpose, Service};
pub use settings::{Error, Settings, tls_config};
