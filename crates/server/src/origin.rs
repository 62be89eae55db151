//! Where a request came from, as the audit log names it.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use serde::{Serialize, Serializer};

use crate::Error;

const HYPHENS: [usize; 4] = [8, 13, 18, 23];

/// What is known of a request before its token is.
#[derive(Clone, Copy, Default)]
pub struct Origin {
    /// The client's address.
    pub peer: Option<IpAddr>,
    /// The id that its reply has, if its protocol gives one.
    pub request: Option<RequestId>,
}

/// Names one request over HTTP. It is written as a UUID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestId(u128);

impl From<Option<IpAddr>> for Origin {
    fn from(peer: Option<IpAddr>) -> Self {
        Self { peer, request: None }
    }
}

impl RequestId {
    pub(crate) fn random() -> Result<Self, warpseal::Error> {
        let mut bytes = [0; 16];
        warpseal_core::fill_random(&mut bytes).map(|()| Self(u128::from_be_bytes(bytes)))
    }

    /// Each connection counts on from a random id. So a request needs no system call, and the log
    /// can give a run of them by its ends.
    pub(crate) fn next(self) -> Self {
        Self(self.0.wrapping_add(1))
    }

    pub(crate) fn text(self) -> [u8; 36] {
        let (mut text, mut digits) = ([b'-'; 36], self.0);
        for index in (0..36).rev().filter(|index| !HYPHENS.contains(index)) {
            text[index] = b"0123456789abcdef"[digits as usize % 16];
            digits >>= 4;
        }
        text
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(str::from_utf8(&self.text()).map_err(|_| fmt::Error)?)
    }
}

impl FromStr for RequestId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mut bytes = [0; 16];
        hex::decode_to_slice(text.trim().replace('-', ""), &mut bytes)
            .map_err(|_| Error("a request id is a UUID".into()))?;
        Ok(Self(u128::from_be_bytes(bytes)))
    }
}

impl Serialize for RequestId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
