//! The line in which a network thread's ready sockets wait. The kernel keeps it, and the thread takes
//! a few at a time. A task that only yielded would get ahead of all the others.

use std::io;
use std::os::fd::OwnedFd;

use rustix::event::{EventfdFlags, eventfd};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::Notify;

pub(crate) struct Line {
    /// Each write makes it ready anew, behind the sockets that are ready already.
    marker: AsyncFd<OwnedFd>,
    at_front: Notify,
}

impl Line {
    /// That of the current runtime, which must also run [`call`](Self::call).
    #[allow(unsafe_code)]
    pub fn new() -> io::Result<Self> {
        let marker = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        // SAFETY: an `OwnedFd` stays open, and the same, for as long as it lives.
        let marker = unsafe { AsyncFd::register_with_interest(marker, Interest::READABLE) }?;
        Ok(Self { marker, at_front: Notify::new() })
    }

    /// Calls those who wait whenever the marker reaches the front.
    pub async fn call(&self) {
        while let Ok(mut ready) = self.marker.readable().await {
            ready.clear_ready();
            self.at_front.notify_waiters();
        }
    }

    /// Waits for the marker, which passes once while the line does.
    pub async fn rejoin(&self) -> io::Result<()> {
        let called = self.at_front.notified();
        rustix::io::write(&self.marker, &1_u64.to_ne_bytes())?;
        called.await;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use tokio::net::UnixStream;

    use super::*;

    #[test]
    fn one_who_rejoins_comes_after_every_socket_that_was_ready() {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        builder.enable_all().max_io_events_per_tick(4).build().unwrap().block_on(async {
            let (line, served) = (Arc::new(Line::new().unwrap()), Arc::new(AtomicUsize::new(0)));
            let calling = line.clone();
            tokio::spawn(async move { calling.call().await });
            for round in 1..=3 {
                for _ in 0..100 {
                    let ((socket, _), served) = (UnixStream::pair().unwrap(), served.clone());
                    tokio::spawn(async move {
                        socket.readable().await.unwrap();
                        served.fetch_add(1, Relaxed);
                    });
                }
                line.rejoin().await.unwrap();
                assert_eq!(served.load(Relaxed), 100 * round);
            }
        });
    }
}
