//! The end of a connection.

use std::io;
use std::os::fd::RawFd;
use std::pin::pin;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, timeout};

/// How often a closing connection asks whether the client has taken everything.
const LINGER: Duration = Duration::from_millis(250);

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
