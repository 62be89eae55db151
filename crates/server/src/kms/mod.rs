//! The front that speaks AWS KMS's API: JSON over HTTP/1.1, signed with Signature Version 4.

mod actions;
mod aliases;
mod blob;
mod call;
mod ciphers;
mod dispatch;
mod failure;
mod keys;
mod names;
mod paging;
mod reply;
mod request;
mod rotation;
mod secrets;
mod signatures;
mod sigv4;
mod specs;
mod tags;

pub(crate) use self::request::Session;
