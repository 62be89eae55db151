//! What the fronts over HTTP/1.1 share: connections, bounded bodies, and waiting for a batch.

pub(crate) mod body;
mod connection;
pub(crate) mod json;
pub(crate) mod json_parts;
mod pace;
mod work;

pub(crate) use self::connection::{Api, Connection, Request, Response, STACK, serve};
pub(crate) use self::work::run;
