//! The buffers that the connections of a thread use in turn. With thousands of connections, buffers
//! of their own would have left the cache by each one's next request.

use std::cell::Cell;
use std::mem::take;

use bytes::BytesMut;

use super::Connection;
use super::reading::Reading;
use crate::native::output::Output;

thread_local! {
    static INPUT: Cell<BytesMut> = Cell::default();
    static OUTPUT: Cell<Output> = Cell::default();
}

impl<S> Connection<'_, S> {
    /// Lends it the thread's buffers for a turn. It keeps one that it has not finished with.
    pub(super) fn with_buffers<T>(&mut self, turn: impl FnOnce(&mut Self) -> T) -> T {
        if self.is_between_frames() {
            self.input = INPUT.take();
        }
        if self.output.is_idle() {
            self.output = OUTPUT.take();
        }
        let outcome = turn(self);
        // Within a frame, even an empty input may hold the start of a secret that is yet to be wiped.
        if self.is_between_frames() {
            INPUT.set(take(&mut self.input));
        }
        if self.output.is_idle() {
            OUTPUT.set(take(&mut self.output));
        }
        outcome
    }

    pub(super) fn is_between_frames(&self) -> bool {
        self.input.is_empty() && matches!(self.reading, Reading::Header)
    }
}
