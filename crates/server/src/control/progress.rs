//! How far a node has followed its store's changes.

use std::time::Duration;

use warpseal_store::{Cursor, Error, Mark, News, Withdrawal};

use crate::audit::Bookmark;

pub(super) struct Following {
    pub(super) cursor: Cursor,
    /// The last change that this process has seen.
    pub bookmark: Option<Bookmark>,
    /// When the last look began, and how it ended.
    pub(super) last: (Duration, Result<(), Error>),
    /// Whether the bookmark's file could not be used, which is logged once.
    pub(super) is_file_failing: bool,
    /// While the store lacks a change, the bookmark that was then in the file.
    pub halted_at: Option<Option<Bookmark>>,
    /// Whether the log has yet to say what that rollback undid.
    pub owes_report: bool,
}

/// What has happened in a store that has every change that was seen.
pub(super) struct Progress {
    pub(super) news: News,
    pub(super) latest: Mark,
    pub(super) withdrawals: Vec<(Mark, Vec<Withdrawal>)>,
    /// Whether it has them only in that an operator has accepted their loss.
    pub(super) is_accepted: bool,
}

impl Following {
    pub fn new() -> Self {
        let (cursor, bookmark, is_file_failing, halted_at, owes_report) = Default::default();
        let last = (Duration::ZERO, Ok(()));
        Self { cursor, bookmark, last, is_file_failing, halted_at, owes_report }
    }
}
