//! Cuts the input into chunks of whole lines.

use std::io::{self, BufRead, BufReader, Read};

/// The longest line. A longer one is passed over without being held.
pub const LONGEST_LINE: usize = 16 << 20;

const CHUNK_LINES: usize = 8192;
const CHUNK_BYTES: usize = 2 << 20;

/// Lines of the input. They may hold private keys, so they are wiped on drop.
pub struct Chunk {
    text: Vec<u8>,
    /// Each line's number, and where it ends in the text. One that was too long is empty.
    lines: Vec<(u64, usize)>,
}

impl Chunk {
    /// Each line that is not blank, with its number. One that was too long has no text.
    pub fn lines(&self) -> impl Iterator<Item = (u64, Option<&[u8]>)> {
        let mut start = 0;
        self.lines.iter().map(move |&(number, end)| {
            let line = &self.text[std::mem::replace(&mut start, end)..end];
            (number, Some(line).filter(|line| !line.is_empty()))
        })
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        self.text.fill(0);
        std::hint::black_box(&self.text);
    }
}

pub struct Chunks<R> {
    reader: BufReader<R>,
    number: u64,
    ended: bool,
}

impl<R: Read> Chunks<R> {
    pub fn new(reader: R) -> Self {
        Self { reader: BufReader::with_capacity(1 << 20, reader), number: 0, ended: false }
    }

    fn fill(&mut self, chunk: &mut Chunk) -> io::Result<()> {
        while chunk.lines.len() < CHUNK_LINES && chunk.text.len() < CHUNK_BYTES {
            let start = chunk.text.len();
            let len = (&mut self.reader)
                .take(LONGEST_LINE as u64 + 1)
                .read_until(b'\n', &mut chunk.text)?;
            if len == 0 {
                self.ended = true;
                break;
            }
            self.number += 1;
            let too_long = len > LONGEST_LINE && !chunk.text.ends_with(b"\n");
            let blank = !too_long && chunk.text[start..].trim_ascii().is_empty();
            if too_long {
                self.reader.skip_until(b'\n')?;
            }
            if too_long || blank {
                chunk.text[start..].fill(0);
                chunk.text.truncate(start);
            }
            if !blank {
                chunk.lines.push((self.number, chunk.text.len()));
            }
            // The writer paused at the end of a line, and may be waiting for the answer.
            if self.reader.buffer().is_empty() && !chunk.lines.is_empty() {
                break;
            }
        }
        Ok(())
    }
}

impl<R: Read> Iterator for Chunks<R> {
    type Item = io::Result<Chunk>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ended {
            return None;
        }
        let mut chunk =
            Chunk { text: Vec::with_capacity(CHUNK_BYTES + (64 << 10)), lines: Vec::new() };
        let filled = self.fill(&mut chunk);
        self.ended |= filled.is_err();
        Some(filled.map(|()| chunk))
    }
}
