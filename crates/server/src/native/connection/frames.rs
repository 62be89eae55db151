//! From bytes to whole frames, within the limits on their length and their memory.

use std::io;
use std::pin::pin;
use std::sync::atomic::AtomicBool;
use std::task::{self, Poll, ready};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::time::Instant;
use warpseal_wire::{Code, FrameType, HEADER_LEN, Header, Refusal};

use super::reading::Reading;
use super::{Connection, SMALL_FRAME};
use crate::budget::Grant;
use crate::inflow::Inflow;

/// How much of a refused frame is read at a time.
const SKIPPED: usize = 16 << 10;

impl<S: AsyncRead + AsyncWrite + Unpin> Connection<'_, S> {
    pub(super) fn poll_read(&mut self, cx: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        let was_idle = self.is_between_frames();
        if !self.make_room(1) {
            return Poll::Ready(Ok(()));
        }
        let read = match &mut self.reading {
            Reading::Large(_, inflow, _) => {
                // Exactly its room, so that the next frame does not begin in its buffer.
                let missing = inflow.missing();
                let target = &mut (&mut inflow.bytes).limit(missing);
                ready!(pin!(self.stream.read_buf(target)).poll(cx))?
            }
            reading => {
                self.input.reserve(match reading {
                    Reading::Skipping(left) => (*left).min(SKIPPED),
                    _ if self.input.capacity() - self.input.len() >= SMALL_FRAME / 4 => 0,
                    _ => SMALL_FRAME,
                });
                ready!(pin!(self.stream.read_buf(&mut self.input)).poll(cx))?
            }
        };
        match read {
            0 => self.reading = Reading::Finished,
            _ if was_idle => self.since = Instant::now(),
            _ => {}
        }
        Poll::Ready(Ok(()))
    }

    /// Takes memory for the next bytes of a large frame, which are in the input or still to be read.
    /// Returns false if it had to refuse the frame.
    fn make_room(&mut self, bytes: usize) -> bool {
        if let (Reading::Large(header, inflow, grant), Some(session)) =
            (&mut self.reading, self.session.get())
            && let Err(refusal) =
                inflow.reserve(bytes, |from, to| session.memory.add(grant, to - from))
        {
            let (id, missing) = (header.id, inflow.missing());
            self.skip(id, missing, &refusal);
            return false;
        }
        true
    }

    fn skip(&mut self, id: u64, left: usize, refusal: &Refusal) {
        self.record(refusal);
        refusal.encode(&mut self.output.bytes, id);
        self.reading = Reading::Skipping(left);
    }

    /// Lets go of the buffer that a secret may have come through, which is wiped once it is freed.
    pub(super) fn drop_secret(&mut self) {
        self.input = BytesMut::from(&self.input[..]);
        self.greeting.seat.note_secret();
    }

    /// Handles the frames that have arrived. Returns whether there was any.
    pub(super) fn take_frames(&mut self) -> bool {
        let mut any = false;
        while self.wants_frames() && self.frames_left > 0 {
            match std::mem::replace(&mut self.reading, Reading::Header) {
                Reading::Header => match Header::peek(&self.input) {
                    Ok(Some(header)) => self.admit(header),
                    Ok(None) => break,
                    Err(refusal) => self.refuse_and_close(0, refusal),
                },
                Reading::Small(header) if self.input.len() >= HEADER_LEN + header.len => {
                    // A copy, so that a request which waits does not hold the thread's buffer.
                    let body = Bytes::copy_from_slice(&self.input[HEADER_LEN..][..header.len]);
                    self.input.advance(HEADER_LEN + header.len);
                    self.handle((header, body, Grant::default()), &AtomicBool::default());
                    any = true;
                }
                Reading::Large(header, inflow, grant) if inflow.missing() == 0 => {
                    let (body, is_public) = inflow.freeze();
                    self.last_large_frame = header.len;
                    self.handle((header, body, grant), &is_public);
                    any = true;
                }
                Reading::Skipping(left) if self.input.len() >= left => {
                    self.input.advance(left);
                    self.drop_secret();
                    self.since = Instant::now();
                }
                Reading::Skipping(left) => {
                    self.reading = Reading::Skipping(left - self.input.len());
                    self.input.clear();
                    break;
                }
                unfinished => {
                    self.reading = unfinished;
                    break;
                }
            }
        }
        any
    }

    /// Decides from its header alone whether a frame is read.
    fn admit(&mut self, header: Header) {
        let Header { id, len, frame_type } = header;
        let limit = self.context.settings.limits.frame_bytes as usize;
        if self.session.get().is_none() && (frame_type != FrameType::HELLO || len > SMALL_FRAME) {
            let why = format!("the first frame must be a hello of at most {SMALL_FRAME} bytes");
            return self.refuse_and_close(id, Refusal::new(Code::Unauthenticated, why));
        }
        if len > limit {
            let why = format!("a frame of {len} bytes; the limit is {limit}");
            return self.refuse_and_close(id, Refusal::new(Code::TooLarge, why));
        }
        match self.session.get().filter(|_| len > SMALL_FRAME).map(|it| it.memory.check(len)) {
            None => self.reading = Reading::Small(header),
            Some(Err(refusal)) => self.skip(id, HEADER_LEN + len, &refusal),
            Some(Ok(())) => {
                self.input.advance(HEADER_LEN);
                let inflow = Inflow::new(len, self.last_large_frame);
                self.reading = Reading::Large(header, inflow, Grant::default());
                let arrived = len.min(self.input.len());
                if self.make_room(arrived)
                    && let Reading::Large(_, inflow, _) = &mut self.reading
                {
                    inflow.bytes.extend_from_slice(&self.input[..arrived]);
                    self.input.advance(arrived);
                }
            }
        }
    }
}
