//! A connection's replies on their way out, and its last moments.

use std::io;
use std::os::fd::RawFd;
use std::pin::{Pin, pin};
use std::task::{self, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, timeout};

use crate::budget::Grant;

/// Replies are gathered until this much is unsent; then neither requests nor results are taken.
pub(crate) const UNSENT: usize = 64 << 10;

/// An emptied reply buffer is kept only up to this size, unless more replies are due.
const KEPT: usize = 16 << 10;

/// How often a closing connection asks whether the client has taken everything.
const LINGER: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(crate) struct Output {
    pub bytes: Vec<u8>,
    sent: usize,
    /// What the replies in `bytes` were granted.
    pub grants: Vec<Grant>,
    /// When the client last had all its replies.
    pub blocked_since: Option<Instant>,
}

impl Output {
    pub fn is_full(&self) -> bool {
        self.bytes.len() >= UNSENT
    }

    pub fn poll_flush<S: AsyncWrite + Unpin>(
        &mut self,
        cx: &mut task::Context<'_>,
        stream: &mut S,
        more_due: bool,
    ) -> Poll<io::Result<()>> {
        if self.bytes.is_empty() {
            return Poll::Ready(Ok(()));
        }
        let mut write = || {
            while self.sent < self.bytes.len() {
                match ready!(Pin::new(&mut *stream).poll_write(cx, &self.bytes[self.sent..]))? {
                    0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                    written => self.sent += written,
                }
            }
            Pin::new(&mut *stream).poll_flush(cx)
        };
        if write()?.is_pending() {
            self.blocked_since.get_or_insert_with(Instant::now);
            return Poll::Pending;
        }
        self.bytes.clear();
        self.grants.clear();
        (self.sent, self.blocked_since) = (0, None);
        if !more_due && self.bytes.capacity() > KEPT {
            self.bytes = Vec::new();
        }
        Poll::Ready(Ok(()))
    }
}

/// Ends a connection, reading on until the client has closed it or taken all that was sent. If the
/// socket were closed sooner, the kernel would answer a late request with a reset, and destroy
/// replies that are still on their way. `socket` is that of `stream`, if it is TCP's.
pub(crate) async fn see_out<S: AsyncRead + AsyncWrite + Unpin>(
    mut stream: S,
    socket: Option<RawFd>,
    patience: Duration,
) -> io::Result<()> {
    let give_up = Instant::now() + patience;
    let mut drained = pin!(async {
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    });
    loop {
        match timeout(LINGER, &mut drained).await {
            Ok(closed) => return closed.map(drop),
            Err(_) if Instant::now() > give_up || socket.map_or(0, unacknowledged_bytes) == 0 => {
                return Ok(());
            }
            Err(_) => {}
        }
    }
}

#[allow(unsafe_code)]
fn unacknowledged_bytes(socket: RawFd) -> libc::c_int {
    let mut bytes = 0;
    // SAFETY: this request writes one integer, whatever the descriptor is.
    unsafe { libc::ioctl(socket, libc::TIOCOUTQ, &raw mut bytes) };
    bytes
}
