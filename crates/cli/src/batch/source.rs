//! The input, as UTF-8.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read, Seek};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::buffer::Buffer;

/// If the process that feeds a pipe is silent for this long, it may be waiting for our output.
const PAUSE: Timespec = Timespec { tv_sec: 0, tv_nsec: 500_000 };

/// The longest that rows are buffered while input keeps arriving without a pause.
const LONGEST_WAIT: Duration = Duration::from_millis(50);

pub struct Source {
    text: Box<dyn Read + Send>,
    file: File,
    /// In bytes, unless it is a stream.
    pub size: Option<u64>,
    pub has_byte_order_mark: bool,
    pub has_ended: bool,
}

impl Source {
    pub fn new(file: File) -> io::Result<Self> {
        let size = Some(file.metadata()?).filter(|facts| facts.is_file()).map(|facts| facts.len());
        let mut bytes = BufReader::with_capacity(3, file.try_clone()?);
        let start = bytes.fill_buf()?;
        let has_ended = start.is_empty();
        let has_byte_order_mark =
            matches!(start, [0xef, 0xbb, 0xbf] | [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
        let text = Box::new(warpseal_core::text::as_utf8(bytes));
        Ok(Self { text, file, size, has_byte_order_mark, has_ended })
    }

    /// Adds up to `most` bytes, and at least one unless the input ends.
    pub fn read(&mut self, text: &mut Buffer, most: usize) -> io::Result<()> {
        let len = loop {
            match self.text.read(text.spare(most)) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                read => break read?,
            }
        };
        text.advance(len);
        self.has_ended = len == 0;
        Ok(())
    }

    /// Whether rows that have been gathered since `start` should wait for more.
    pub fn has_more_at_once(&self, start: Instant) -> bool {
        let is_ready =
            || poll(&mut [PollFd::new(&self.file, PollFlags::IN)], Some(&PAUSE)) == Ok(1);
        !self.has_ended && (self.size.is_some() || start.elapsed() < LONGEST_WAIT && is_ready())
    }

    /// How much of its size has been read.
    pub fn position(&mut self) -> u64 {
        self.file.stream_position().unwrap_or(0)
    }

    pub fn is_terminal(&self) -> bool {
        self.file.is_terminal()
    }
}
