//! A connection's socket, below TLS. It counts what a stranger sends, and reads ahead for others.

use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

use crate::seats::Seat;

/// rustls reads 4 KiB at a time, and would otherwise make a system call for each.
const READ_AHEAD: usize = 64 << 10;

pub(crate) struct Inlet<'a, S> {
    stream: S,
    seat: &'a Seat,
    is_tls: bool,
    ahead: Vec<u8>,
    taken: usize,
}

impl<'a, S> Inlet<'a, S> {
    pub fn new(stream: S, seat: &'a Seat, is_tls: bool) -> Self {
        Self { stream, seat, is_tls, ahead: Vec::new(), taken: 0 }
    }
}

impl<S: AsyncRead + Unpin> Inlet<'_, S> {
    fn poll_fill(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.taken == self.ahead.len() {
            if self.seat.is_strangers() {
                let before = buffer.filled().len();
                ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
                self.seat.count(buffer.filled().len() - before);
                return Poll::Ready(Ok(()));
            } else if !self.is_tls {
                return Pin::new(&mut self.stream).poll_read(cx, buffer);
            }
            self.ahead.clear();
            self.ahead.reserve(READ_AHEAD);
            self.taken = 0;
            ready!(pin!(self.stream.read_buf(&mut self.ahead)).poll(cx))?;
        }
        let len = buffer.remaining().min(self.ahead.len() - self.taken);
        buffer.put_slice(&self.ahead[self.taken..][..len]);
        self.taken += len;
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Inlet<'_, S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let polled = self.poll_fill(cx, buffer);
        // rustls decrypts in the buffer that it reads into, and keeps that.
        if polled.is_pending() && self.is_tls && self.seat.take_secret() {
            warpseal_cpu::wipe(buffer.initialize_unfilled());
        }
        polled
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Inlet<'_, S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, pieces)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
