//! Where a server listens.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use warpseal_core::Error;

/// Where a server listens: `HOST:PORT`, `tcp://HOST:PORT`, `tls://HOST:PORT` or `unix:PATH`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Address {
    /// Plain TCP, at a host and port.
    Tcp(String, u16),
    /// TLS 1.3, at a host and port.
    Tls(String, u16),
    /// A Unix socket.
    Unix(PathBuf),
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let invalid = || {
            Error::InvalidConfig(format!("{text:?} is not HOST:PORT, tls://HOST:PORT or unix:PATH"))
        };
        if let Some(path) = text.strip_prefix("unix:") {
            let path = path.strip_prefix("//").unwrap_or(path);
            return if path.is_empty() { Err(invalid()) } else { Ok(Self::Unix(path.into())) };
        }
        // It is not quoted, since it may hold a password.
        if text.contains(['@', '?']) {
            return Err(Error::InvalidConfig("an address has no user, password or query".into()));
        }
        let (scheme, rest) = text.split_once("://").unwrap_or(("tcp", text));
        let (host, port) = rest.trim_end_matches('/').rsplit_once(':').ok_or_else(invalid)?;
        let host = host.trim_start_matches('[').trim_end_matches(']').to_owned();
        match (scheme, port.parse()) {
            ("tcp", Ok(port)) if !host.is_empty() => Ok(Self::Tcp(host, port)),
            ("tls", Ok(port)) if !host.is_empty() => Ok(Self::Tls(host, port)),
            _ => Err(invalid()),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scheme, host, port) = match self {
            Self::Tcp(host, port) => ("tcp", host, port),
            Self::Tls(host, port) => ("tls", host, port),
            Self::Unix(path) => return write!(f, "unix:{}", path.display()),
        };
        match host.contains(':') {
            true => write!(f, "{scheme}://[{host}]:{port}"),
            false => write!(f, "{scheme}://{host}:{port}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_reads_back() {
        for text in ["tcp://localhost:1", "tls://[::1]:7420", "unix:/run/a b"] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), text);
        }
        assert_eq!("127.0.0.1:5".parse(), Ok(Address::Tcp("127.0.0.1".into(), 5)));
        for bad in ["", "localhost", ":5", "http://a:5", "a:70000", "unix:"] {
            assert!(bad.parse::<Address>().is_err(), "{bad}");
        }
    }
}
