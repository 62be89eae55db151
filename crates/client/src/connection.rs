//! A socket that never blocks, with its TLS state and its buffers. It moves whole frames.

use std::io::{self, BufRead, ErrorKind, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use bytes::{Buf, Bytes, BytesMut};
use rustix::net::{SendFlags, send};
use rustls::ClientConnection;
use warpseal_wire::{Address, HEADER_LEN, Header};

use crate::{Config, Error};

/// No reply to a request within any server's limits comes near this.
const LARGEST_REPLY: usize = 1 << 30;

/// The most that one system call reads or writes. It stays in the core's own cache.
const CHUNK: usize = 256 << 10;

/// One connection, for callers that poll many themselves.
pub struct Connection {
    socket: OwnedFd,
    tls: Option<Box<ClientConnection>>,
    /// Frames to send, of which the first `sent` bytes have gone, or gone into TLS.
    outgoing: Vec<u8>,
    sent: usize,
    /// TLS records that the socket has not taken yet.
    sealed: Vec<u8>,
    incoming: BytesMut,
}

impl Connection {
    /// Connects, blocking for that alone. The TLS handshake runs as part of the first exchange.
    pub fn open(config: &Config) -> Result<Self, Error> {
        let address = &config.address;
        let context = |error: io::Error| {
            io::Error::new(error.kind(), format!("cannot connect to {address}: {error}"))
        };
        let (socket, tls): (OwnedFd, _) = match address {
            Address::Unix(path) => (UnixStream::connect(path).map_err(context)?.into(), None),
            Address::Tcp(host, port) => {
                let mut peers: Vec<_> =
                    (&**host, *port).to_socket_addrs().map_err(context)?.collect();
                peers.retain(|peer| {
                    config.allow_plaintext || peer.ip().to_canonical().is_loopback()
                });
                if peers.is_empty() {
                    let why = "is not loopback, and plain TCP would expose the token; use tls://";
                    return Err(Error::Usage(format!("{address} {why}")));
                }
                (connect(peers, config).map_err(context)?.into(), None)
            }
            Address::Tls(host, port) => {
                let name = host
                    .clone()
                    .try_into()
                    .map_err(|_| Error::Usage(format!("{host:?} is no host name")))?;
                let mut tls = ClientConnection::new(config.tls()?, name).map_err(tls_failure)?;
                tls.set_buffer_limit(Some(CHUNK));
                let peers = (&**host, *port).to_socket_addrs().map_err(context)?;
                (connect(peers, config).map_err(context)?.into(), Some(Box::new(tls)))
            }
            _ => return Err(Error::Usage(format!("{address} is not supported"))),
        };
        rustix::io::ioctl_fionbio(&socket, true).map_err(io::Error::from)?;
        Ok(Self {
            socket,
            tls,
            outgoing: Vec::new(),
            sent: 0,
            sealed: Vec::new(),
            incoming: BytesMut::new(),
        })
    }

    /// The buffer to which whole frames are appended.
    pub fn outgoing(&mut self) -> &mut Vec<u8> {
        if self.sent >= self.outgoing.len() - self.sent {
            self.outgoing.drain(..self.sent);
            self.sent = 0;
        }
        &mut self.outgoing
    }

    /// Whether any frame is not yet wholly with the socket.
    pub fn is_sending(&self) -> bool {
        self.sent < self.outgoing.len() || !self.sealed.is_empty()
    }

    /// Sends what it can. Returns whether it stopped because the socket is full.
    pub fn send(&mut self) -> Result<bool, Error> {
        loop {
            let unsent = &self.outgoing[self.sent..];
            let written = match &mut self.tls {
                None if unsent.is_empty() => return Ok(false),
                None => write(&self.socket, unsent)?.inspect(|len| self.sent += len),
                Some(tls) => {
                    if self.sealed.is_empty() {
                        self.sent += tls.writer().write(unsent)?;
                        while tls.wants_write() {
                            tls.write_tls(&mut self.sealed)?;
                        }
                    }
                    if self.sealed.is_empty() {
                        return Ok(false);
                    }
                    write(&self.socket, &self.sealed)?
                        .inspect(|len| drop(self.sealed.drain(..*len)))
                }
            };
            if written.is_none() {
                return Ok(true);
            }
        }
    }

    /// Reads once, by way of `scratch`. Returns whether the socket may have more at once.
    pub fn receive(&mut self, scratch: &mut [u8]) -> Result<bool, Error> {
        let len = match rustix::io::retry_on_intr(|| rustix::io::read(&self.socket, &mut *scratch))
        {
            Ok(0) => {
                return Err(io::Error::new(
                    ErrorKind::UnexpectedEof,
                    "the server closed the connection",
                )
                .into());
            }
            Ok(len) => len,
            Err(rustix::io::Errno::AGAIN) => return Ok(false),
            Err(error) => return Err(io::Error::from(error).into()),
        };
        let mut received = &scratch[..len];
        match &mut self.tls {
            None => self.incoming.extend_from_slice(received),
            Some(tls) if tls.is_handshaking() && received.starts_with(b"WS") => {
                return Err(Error::Usage("the server does not use TLS at this address".into()));
            }
            Some(tls) => {
                while tls.read_tls(&mut received)? > 0 {
                    tls.process_new_packets().map_err(tls_failure)?;
                    let mut reader = tls.reader();
                    while let Ok(plain @ [_, ..]) = reader.fill_buf() {
                        self.incoming.extend_from_slice(plain);
                        let len = plain.len();
                        reader.consume(len);
                    }
                    if received.is_empty() {
                        break;
                    }
                }
            }
        }
        Ok(len == scratch.len())
    }

    /// A buffer for [`receive`](Self::receive), which any number of connections can share.
    pub fn scratch() -> Vec<u8> {
        vec![0; CHUNK]
    }

    /// The next frame, if it is all there.
    pub fn next_frame(&mut self) -> Result<Option<(Header, Bytes)>, Error> {
        if self.tls.is_none() && self.incoming.starts_with(&[0x15]) {
            return Err(Error::Usage(
                "the server uses TLS at this address; write it as tls://".into(),
            ));
        }
        let Some(header) = Header::peek(&self.incoming).map_err(Error::unreadable)? else {
            return Ok(None);
        };
        if header.len > LARGEST_REPLY {
            return Err(Error::Protocol(format!("a frame of {} bytes", header.len)));
        }
        if self.incoming.len() < HEADER_LEN + header.len {
            return Ok(None);
        }
        self.incoming.advance(HEADER_LEN);
        Ok(Some((header, self.incoming.split_to(header.len).freeze())))
    }
}

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

fn connect(
    peers: impl IntoIterator<Item = std::net::SocketAddr>,
    config: &Config,
) -> io::Result<TcpStream> {
    let mut failure = io::Error::new(ErrorKind::NotFound, "the name has no address");
    for peer in peers {
        match TcpStream::connect_timeout(&peer, config.timeout) {
            Ok(stream) => return stream.set_nodelay(true).map(|()| stream),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

/// Nothing if the socket is full. A closed one is an error, and raises no SIGPIPE.
fn write(socket: &OwnedFd, bytes: &[u8]) -> io::Result<Option<usize>> {
    match rustix::io::retry_on_intr(|| send(socket, bytes, SendFlags::NOSIGNAL)) {
        Err(rustix::io::Errno::AGAIN) => Ok(None),
        written => Ok(Some(written?)),
    }
}

fn tls_failure(error: rustls::Error) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("TLS failed: {error}"))
}
