//! Cuts the input into chunks of whole rows.
//!
//! One thread does this for all workers, so it looks only at line ends and quotes.

use std::time::Instant;

use anyhow::{Result, bail};
use memchr::{memchr, memchr_iter, memchr2};

use super::buffer::Buffer;
use super::layout::{Format, Layout};
use super::source::Source;
use super::task::Task;

/// The longest row. A longer one is never buffered whole.
pub const LONGEST_ROW: usize = 16 << 20;

/// Only a chunk that begins with a long row is larger.
pub const CHUNK_BYTES: usize = 1 << 20;
const CHUNK_LINES: u64 = 8192;

/// A short row is filled up to the header's width, so a wide table has fewer lines in a chunk.
const CHUNK_CELLS: usize = 1 << 20;

/// What is read at a time: little enough to be still in the cache when it is scanned.
const PIECE: usize = 128 << 10;

/// The file's format and header must be recognisable within this many bytes.
const HEAD: usize = CHUNK_BYTES - PIECE;

#[derive(Default)]
pub struct Chunk {
    /// Whole rows, each with its line end. It is empty in place of a line that is too long.
    pub text: Buffer,
    pub first_line: u64,
    /// About how many rows it has.
    pub rows: usize,
    /// How much of the input file had been read by its end.
    pub position: u64,
}

pub struct Chunks {
    source: Source,
    /// What has been read, and is in no chunk yet. It begins a row.
    rest: Buffer,
    line: u64,
    newline: u8,
    delimiter: Option<u8>,
    most_lines: u64,
}

/// The search for the last end of a row in a text that grows.
#[derive(Default)]
struct Scan {
    scanned: usize,
    lines: u64,
    quote: Quote,
    /// The bytes and the lines of the whole rows.
    whole: (usize, u64),
}

/// Where a scan is among CSV's quotes. `line` is that of the opening one, counted from 0.
#[derive(Clone, Copy, Default)]
enum Quote {
    #[default]
    Outside,
    Open {
        line: u64,
    },
    /// Closed by the quote `at`, unless another follows directly.
    Closed {
        line: u64,
        at: usize,
    },
    /// Closed on a later line and in the middle of a cell: by a quote that was meant to open one.
    Stray {
        line: u64,
    },
}

impl Chunks {
    /// Reads enough of the input to detect its layout.
    pub fn open(mut source: Source, task: &Task, has_key: bool) -> Result<(Layout, Self)> {
        let mut head = Buffer::default();
        let layout = loop {
            if source.has_ended && !matches!(head.last(), Some(b'\r' | b'\n')) {
                head.extend(b"\n");
            }
            let is_all = source.has_ended || head.len() >= HEAD;
            match Layout::detect(task, has_key, &head, is_all, source.has_byte_order_mark)? {
                Some(layout) => break layout,
                None => source.read(&mut head, PIECE)?,
            }
        };
        let (above, rows) = head.split_at(layout.start);
        let (mut rest, newline) = (Buffer::default(), layout.newline);
        rest.extend(rows);
        let line = 1 + memchr_iter(newline, above).count() as u64;
        let (delimiter, width) = match &layout.format {
            Format::Csv(table) => (Some(table.delimiter), table.width()),
            Format::JsonLines => (None, 1),
        };
        let most_lines = CHUNK_LINES.min(CHUNK_CELLS.div_ceil(width) as u64);
        Ok((layout, Self { source, rest, line, newline, delimiter, most_lines }))
    }

    /// Puts the next rows in `chunk`, or returns false at the end.
    pub fn fill(&mut self, chunk: &mut Chunk) -> Result<bool> {
        let (start, text, mut scan) = (Instant::now(), &mut chunk.text, Scan::default());
        text.clear();
        text.spare(CHUNK_BYTES);
        text.extend(&self.rest);
        let (len, lines) = loop {
            if self.source.has_ended && text.last().is_some_and(|last| *last != self.newline) {
                text.extend(&[self.newline]);
            }
            scan.advance(text, self.newline, self.delimiter, self.most_lines);
            let is_stray = matches!(scan.quote, Quote::Stray { .. });
            let is_too_long = text.len() > LONGEST_ROW;
            if scan.whole.0 > 0 {
                let is_full = scan.lines >= self.most_lines || text.len() + PIECE > CHUNK_BYTES;
                if is_full || is_stray || !self.source.has_more_at_once(start) {
                    break scan.whole;
                }
            } else if is_stray || is_too_long || self.source.has_ended {
                if let Quote::Open { line } | Quote::Stray { line } = scan.quote {
                    bail!(
                        "line {}: a quote opens a cell and does not close it{}; inside quotes, a \
                         quote is written twice",
                        self.line + line,
                        if is_too_long {
                            format!(" within {} MiB", LONGEST_ROW >> 20)
                        } else {
                            String::new()
                        }
                    );
                } else if text.is_empty() {
                    return Ok(false);
                } else if self.delimiter.is_some() {
                    bail!("line {}: the row is longer than {} MiB", self.line, LONGEST_ROW >> 20);
                }
                self.skip_line(text)?;
                break (0, 1);
            }
            self.source.read(text, PIECE.min(LONGEST_ROW + 1 - text.len()))?;
        };
        self.rest.set(&text[len..]);
        text.truncate(len);
        (chunk.first_line, chunk.rows) = (self.line, lines.min(CHUNK_LINES) as usize);
        chunk.position = self.source.position();
        self.line += lines;
        Ok(true)
    }

    /// Leaves in `text` only what follows the end of the line that it begins.
    fn skip_line(&mut self, text: &mut Buffer) -> Result<()> {
        text.clear();
        while !self.source.has_ended {
            self.rest.clear();
            self.source.read(&mut self.rest, PIECE)?;
            if let Some(end) = memchr(self.newline, &self.rest) {
                text.extend(&self.rest[end + 1..]);
                break;
            }
        }
        Ok(())
    }
}

impl Scan {
    /// Quotes count only with a delimiter, and then as they do for the parser: one opens a cell
    /// only as its first byte.
    fn advance(&mut self, text: &[u8], newline: u8, delimiter: Option<u8>, most_lines: u64) {
        let is_edge = |byte: u8| Some(byte) == delimiter || byte == b'\r' || byte == b'\n';
        let mut from = std::mem::replace(&mut self.scanned, text.len());
        let quote = delimiter.map_or(newline, |_| b'"');
        while let Some(at) = find(newline, quote, &text[from..]).map(|at| from + at) {
            from = at + 1;
            let is_quote = text[at] != newline;
            self.quote = match self.quote {
                Quote::Open { line } if is_quote => Quote::Closed { line, at },
                Quote::Open { line } => Quote::Open { line },
                Quote::Closed { line, at: end } if is_quote && at == end + 1 => {
                    Quote::Open { line }
                }
                Quote::Closed { line, at: end } if line < self.lines && !is_edge(text[end + 1]) => {
                    self.quote = Quote::Stray { line };
                    return;
                }
                _ if is_quote && (at == 0 || is_edge(text[at - 1])) => {
                    Quote::Open { line: self.lines }
                }
                _ => Quote::Outside,
            };
            self.lines += u64::from(!is_quote);
            if !is_quote && matches!(self.quote, Quote::Outside) {
                self.whole = (at + 1, self.lines);
                if self.lines >= most_lines {
                    return;
                }
            }
        }
    }
}

/// Finds the first `a` or `b`. After a closing quote the next match is usually within two bytes, so
/// those are checked before paying for `memchr2`'s setup.
fn find(a: u8, b: u8, text: &[u8]) -> Option<usize> {
    match *text {
        [first, ..] if first == a || first == b => Some(0),
        [_, second, ..] if second == a || second == b => Some(1),
        _ => memchr2(a, b, text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::record::Records;

    #[test]
    fn rows_end_where_the_parser_ends_them() {
        let (mut random, mut compared) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..5000 {
            let text: Vec<_> = (0..24).map(|_| b"a,,\"\"\n\n\r"[random.usize(..8)]).collect();
            let (mut records, mut at, mut ends) = (Records::new(b','), 0, Vec::new());
            let mut spans = Vec::new();
            while let Some(record) = records.next(&text, &mut at) {
                spans.push(record.start..record.start + record.written.len());
            }
            // What is left is a row without an end.
            spans.push(at..text.len());

            let mut scan = Scan::default();
            for len in 1..=text.len() {
                scan.advance(&text[..len], b'\n', Some(b','), CHUNK_LINES);
                if matches!(scan.quote, Quote::Stray { .. }) {
                    break;
                }
                ends.push(scan.whole.0 == len);
            }
            for (at, is_end) in ends.into_iter().enumerate() {
                let is_inside = spans.iter().any(|span| span.contains(&at));
                assert_eq!(is_end, text[at] == b'\n' && !is_inside, "{}", text.escape_ascii());
                compared += usize::from(is_inside && text[at] == b'\n');
            }
        }
        assert!(compared > 1000, "few line ends were in quotes");
    }
}
