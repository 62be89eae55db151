//! Listening sockets, and the rules on where they may be.

use std::io;
use std::net::ToSocketAddrs;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tokio::net::{TcpListener, TcpSocket, UnixListener};
use warpseal_wire::Address;

use crate::{Error, Settings};

/// The kernel caps this at its own `somaxconn`.
const BACKLOG: u32 = 65535;

pub(crate) enum Listener {
    Tcp(TcpListener, Transport),
    Unix(UnixListener, PathBuf),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Transport {
    Tcp,
    Tls,
    Unix,
}

impl Listener {
    /// Binds within a runtime. Returns the address too, with the port that it got.
    pub fn bind(address: &Address, settings: &Settings) -> Result<(Self, Address), Error> {
        let refuse =
            |why: &dyn std::fmt::Display| Error(format!("cannot listen on {address}: {why}"));
        let (host, port, transport) = match address {
            Address::Unix(path) => {
                return Ok((bind_unix(path).map_err(|why| refuse(&why))?, address.clone()));
            }
            Address::Tcp(host, port) => (host, *port, Transport::Tcp),
            Address::Tls(host, port) if settings.tls.is_some() => (host, *port, Transport::Tls),
            _ => return Err(refuse(&"TLS needs --tls-cert and --tls-key")),
        };
        let mut resolved: Vec<_> =
            (&**host, port).to_socket_addrs().map_err(|why| refuse(&why))?.collect();
        resolved.sort_by_key(|local| local.is_ipv6());
        let local = *resolved.first().ok_or_else(|| refuse(&"the name has no address"))?;
        if !local.ip().to_canonical().is_loopback() {
            if settings.loopback_only {
                return Err(refuse(&"a development server listens on loopback only"));
            }
            if transport == Transport::Tcp && !settings.allow_plaintext {
                return Err(refuse(&"beyond loopback use tls://, or say --danger-allow-plaintext"));
            }
        }
        let bind = || {
            let socket = if local.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(local)?;
            let port = socket.local_addr()?.port();
            Ok::<_, io::Error>((socket.listen(BACKLOG)?, port))
        };
        let (listener, port) = bind().map_err(|why| refuse(&why))?;
        let bound = if transport == Transport::Tls { Address::Tls } else { Address::Tcp };
        Ok((Self::Tcp(listener, transport), bound(host.clone(), port)))
    }

    /// The next connection, as a non-blocking socket that belongs to no runtime.
    pub async fn accept(&self) -> io::Result<(OwnedFd, Transport)> {
        match self {
            Self::Tcp(listener, transport) => {
                let (stream, _) = listener.accept().await?;
                stream.set_nodelay(true)?;
                Ok((stream.into_std()?.into(), *transport))
            }
            Self::Unix(listener, _) => {
                Ok((listener.accept().await?.0.into_std()?.into(), Transport::Unix))
            }
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Self::Unix(_, path) = self {
            let _ = std::fs::remove_file(path);
        }
    }
}

/// Replaces only a socket that a dead server left behind. The owner and its group may connect.
fn bind_unix(path: &Path) -> io::Result<Listener> {
    let is_socket = std::fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket());
    let refused = |error: io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
    if is_socket && std::os::unix::net::UnixStream::connect(path).is_err_and(refused) {
        std::fs::remove_file(path)?;
    }
    let listener = Listener::Unix(UnixListener::bind(path)?, path.into());
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o660))?;
    Ok(listener)
}
