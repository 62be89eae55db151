//! The end of a connection.

use std::io;
use std::os::fd::RawFd;
use std::pin::pin;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, timeout};

/// How often a closing connection asks whether the client has taken everything.
const LINGER: Duration = Duration::from_millis(250);

/// The socket under a stream, for as long as that lives.
#[derive(Clone, Copy)]
pub(crate) struct Socket {
    pub fd: RawFd,
    pub is_tcp: bool,
}

/// Ends a connection, reading on until the client has closed it or taken all that was sent. If the
/// socket were closed sooner, the kernel would answer a late request with a reset, and destroy
/// replies that are still on their way.
pub(crate) async fn see_out<S: AsyncRead + AsyncWrite + Unpin>(
    mut stream: S,
    socket: Socket,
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
            Err(_)
                if Instant::now() > give_up
                    || !socket.is_tcp
                    || unacknowledged_bytes(socket.fd) == 0 =>
            {
                return Ok(());
            }
            Err(_) => {}
        }
    }
}

/// Whether the client has closed its side, even if some of what it sent is unread. One that closes
/// only that side looks the same, so fronts ask twice, a moment apart, and short work is still answered.
#[allow(unsafe_code)]
pub(crate) fn has_left(socket: RawFd) -> bool {
    let mut asked = libc::pollfd { fd: socket, events: libc::POLLRDHUP, revents: 0 };
    // SAFETY: this writes only to `asked`, whatever the descriptor is.
    unsafe { libc::poll(&raw mut asked, 1, 0) > 0 }
}

#[allow(unsafe_code)]
fn unacknowledged_bytes(socket: RawFd) -> libc::c_int {
    let mut bytes = 0;
    // SAFETY: this request writes one integer, whatever the descriptor is.
    unsafe { libc::ioctl(socket, libc::TIOCOUTQ, &raw mut bytes) };
    bytes
}
