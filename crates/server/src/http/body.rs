//! Reading the body of a request.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;

use bytes::Bytes;
use hyper::body::{Body, Incoming};
use warpseal_wire::{Code, Refusal};

use super::pace::Pace;
use crate::Caller;
use crate::budget::{Budget, Grant};
use crate::inflow::Inflow;

/// A body is charged this many times its length in memory: raw, decoded, and in columns.
const COPIES: usize = 3;

/// This many bytes of a body are not charged, so that a tenant at its memory limit can still
/// disable a key.
const FREE: usize = 4096;

/// Up to this length, the body of a refused request is drained, so that the connection can be
/// reused.
const LONGEST_SKIPPED: u64 = 64 << 10;

/// The memory that a body of this length is charged.
pub(crate) fn cost(len: usize) -> usize {
    COPIES * len.saturating_sub(FREE)
}

pub(crate) struct Reader<'a> {
    pub body: Incoming,
    /// A login has none, nor has a request whose signature covers its body.
    pub caller: Option<&'a Caller>,
    pub pace: &'a Pace,
}

impl Reader<'_> {
    /// Whether it is known to have no more than `len` bytes.
    pub fn is_within(&self, len: u64) -> bool {
        self.body.size_hint().upper().is_some_and(|upper| upper <= len)
    }

    /// Reads the body, charging the tenant's memory budget as bytes arrive. A body whose declared
    /// length is too large is refused before it is sent.
    pub async fn read(
        &mut self,
        most: usize,
        (memory, grant): (&Arc<Budget>, &mut Grant),
    ) -> Result<Inflow, Refusal> {
        let too_large = || Refusal::new(Code::TooLarge, format!("a body has up to {most} bytes"));
        let announced = self.body.size_hint().exact().map(usize::try_from);
        let announced = announced.transpose().map_err(|_| too_large())?;
        match announced {
            Some(len) if len > most => return Err(too_large()),
            Some(len) if len > FREE => memory.check(cost(len))?,
            _ => {}
        }
        let mut inflow = Inflow::new(announced.unwrap_or(most), 0);
        while let Some(piece) = self.piece().await? {
            if piece.len() > inflow.missing() {
                return Err(too_large());
            }
            let grow = |from, to| memory.add(grant, cost(to) - cost(from));
            inflow.reserve(piece.len(), grow)?;
            inflow.bytes.extend_from_slice(&piece);
        }
        Ok(inflow)
    }

    /// Reads a stranger's body, whose memory its seat counts.
    pub async fn read_unmetered(&mut self, most: usize) -> Result<Vec<u8>, Refusal> {
        let mut bytes = Vec::new();
        while self.body.size_hint().lower().saturating_add(bytes.len() as u64) <= most as u64 {
            match self.piece().await? {
                Some(piece) => bytes.extend_from_slice(&piece),
                None => return Ok(bytes),
            }
        }
        Err(Refusal::new(Code::TooLarge, format!("a body has up to {most} bytes")))
    }

    /// Drains the rest of the body, if it is short.
    pub async fn skip(&mut self) {
        while self.is_within(LONGEST_SKIPPED) && matches!(self.piece().await, Ok(Some(_))) {}
    }

    async fn piece(&mut self) -> Result<Option<Bytes>, Refusal> {
        let frame = poll_fn(|cx| match self.caller.map_or(Ok(()), Caller::check_standing) {
            Ok(()) => Pin::new(&mut self.body).poll_frame(cx).map(Ok),
            Err(refusal) => Poll::Ready(Err(refusal)),
        });
        let frame = frame.await?.transpose();
        let frame = frame.map_err(|_| Refusal::new(Code::Malformed, "the body is cut short"))?;
        let piece = frame.map(|frame| frame.into_data().unwrap_or_default());
        Ok(piece.inspect(|piece| self.pace.received(piece.len())))
    }
}
