//! A key elsewhere, which encrypts the master key.

use std::fmt;

use anyhow::Result;
use zeroize::Zeroizing;

use super::uri::SecretSource;

/// It displays without any secret.
pub trait Wrapper: fmt::Display + Send + Sync {
    /// The scheme of its source.
    fn kind(&self) -> &'static str;

    /// Its PIN or token.
    fn credential(&self) -> &SecretSource;

    fn wrap(&self, secret: &[u8]) -> Result<String>;

    fn unwrap(&self, wrapped: &str) -> Result<Zeroizing<Vec<u8>>>;
}

/// An error after which the same PIN must not be tried again.
#[derive(Debug)]
pub struct WrongPin;

impl fmt::Display for WrongPin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the PIN is wrong")
    }
}

impl std::error::Error for WrongPin {}
