//! A connection's replies on their way out.

use std::io;
use std::pin::Pin;
use std::task::{self, Poll, ready};

use tokio::io::AsyncWrite;
use tokio::time::Instant;

use crate::budget::Grant;

/// Replies are gathered until this much is unsent; then neither requests nor results are taken.
pub(crate) const UNSENT: usize = 64 << 10;

/// An emptied reply buffer is kept only up to this size, unless more replies are due.
const KEPT: usize = 16 << 10;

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

    /// Whether all is sent, and its buffer is not a large one that was kept for replies to come.
    pub fn is_idle(&self) -> bool {
        self.bytes.is_empty() && self.grants.is_empty() && self.bytes.capacity() <= KEPT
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
        if self.grants.iter().any(Grant::is_secret) || !more_due && self.bytes.capacity() > KEPT {
            self.bytes = Vec::new();
        }
        self.bytes.clear();
        self.grants.clear();
        (self.sent, self.blocked_since) = (0, None);
        Poll::Ready(Ok(()))
    }
}
