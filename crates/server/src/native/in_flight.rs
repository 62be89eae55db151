//! The requests of a connection that wait for their answers.

use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::stream::{FuturesUnordered, StreamExt};

use super::requests::{Answer, Waiting};

/// Most connections have one at a time. It stands here, and so costs no allocation and no second
/// waker, both of which miss the cache once there are thousands of connections.
#[derive(Default)]
pub(super) struct InFlight<'a> {
    first: Option<Waiting<'a>>,
    others: FuturesUnordered<Waiting<'a>>,
}

impl<'a> InFlight<'a> {
    pub fn len(&self) -> usize {
        usize::from(self.first.is_some()) + self.others.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn push(&mut self, request: Waiting<'a>) {
        match self.is_empty() {
            true => self.first = Some(request),
            false => self.others.push(request),
        }
    }

    /// Has every request polled again, so that it looks at its token and its keys.
    pub fn rouse(&mut self) {
        if !self.others.is_empty() {
            self.others = std::mem::take(&mut self.others).into_iter().collect();
        }
    }

    /// If there is none yet, the task is woken once there is.
    pub fn next_answer(&mut self, cx: &mut Context<'_>) -> Option<Answer> {
        if let Some(Poll::Ready(answer)) = self.first.as_mut().map(|first| first.poll_unpin(cx)) {
            self.first = None;
            return Some(answer);
        }
        match (!self.others.is_empty()).then(|| self.others.poll_next_unpin(cx))? {
            Poll::Ready(answer) => answer,
            Poll::Pending => None,
        }
    }
}
