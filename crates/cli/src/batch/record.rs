//! CSV records, with each cell both raw and unquoted.

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};
use memchr::{memchr_iter, memchr3};

use super::buffer::Buffer;

/// The most cells of a row, or members of an object. A spreadsheet has as many columns.
pub const MOST_CELLS: usize = 16_384;

pub struct Records {
    reader: Reader,
    delimiter: u8,
    values: Buffer,
    ends: Vec<usize>,
}

#[derive(Clone, Copy)]
pub struct Record<'a> {
    /// Where it begins in the text.
    pub start: usize,
    /// Without its line end.
    pub written: &'a [u8],
    values: &'a [u8],
    ends: &'a [usize],
    /// The bytes between two of the values: 1 if they still stand between their delimiters.
    gap: usize,
}

#[derive(Clone, Copy)]
pub struct Cell<'a> {
    /// With its quotes, if it has any.
    pub written: &'a [u8],
    pub value: &'a [u8],
}

impl Records {
    pub fn new(delimiter: u8) -> Self {
        let mut reader = ReaderBuilder::new().delimiter(delimiter).build();
        // The parser would drop a byte-order mark from the first bytes that it sees, and a cell
        // would then depend on where a chunk begins.
        reader.read_record(b"\n", &mut [0], &mut [0]);
        Self { reader, delimiter, values: Buffer::default(), ends: vec![0; 16] }
    }

    /// The record that follows `at`, which moves past it. There is none without a line end, and
    /// then the parser is of no further use.
    pub fn next<'a>(&'a mut self, text: &'a [u8], at: &mut usize) -> Option<Record<'a>> {
        *at += text[*at..].iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
        let len = memchr3(b'\n', b'\r', b'"', &text[*at..])?;
        match text[*at + len] {
            b'"' => self.parse(text, at),
            _ => Some(self.split(text, at, len)),
        }
    }

    /// A line without quotes needs no parser, which goes byte by byte and would take a third of a
    /// run's time.
    fn split<'a>(&'a mut self, text: &'a [u8], at: &mut usize, len: usize) -> Record<'a> {
        let start = std::mem::replace(at, *at + len + 1);
        let written = &text[start..][..len];
        self.ends.clear();
        self.ends.extend(memchr_iter(self.delimiter, written).chain([len]).take(MOST_CELLS + 1));
        Record { start, written, values: written, ends: &self.ends, gap: 1 }
    }

    fn parse<'a>(&'a mut self, text: &'a [u8], at: &mut usize) -> Option<Record<'a>> {
        let (start, mut end, mut cells) = (*at, *at, 0);
        self.values.clear();
        while end < text.len() {
            let (values, ends) = (self.values.spare(4096), &mut self.ends[cells..]);
            let (result, read, len, ended) = self.reader.read_record(&text[end..], values, ends);
            self.values.advance(len);
            (end, cells) = (end + read, cells + ended);
            match result {
                ReadRecordResult::Record => {
                    *at = end;
                    let written = &text[start..end - 1];
                    let ends = &self.ends[..cells.min(MOST_CELLS + 1)];
                    return Some(Record { start, written, values: &self.values, ends, gap: 0 });
                }
                // One extra cell proves that the row is too wide, so further cells overwrite each
                // other's end offsets.
                ReadRecordResult::OutputEndsFull if cells > MOST_CELLS + 1 => {
                    cells = MOST_CELLS + 1
                }
                ReadRecordResult::OutputEndsFull => self.ends.resize(2 * cells, 0),
                _ => {}
            }
        }
        None
    }
}

impl<'a> Record<'a> {
    /// Its cells, counted up to one more than [`MOST_CELLS`].
    pub fn width(self) -> usize {
        self.ends.len()
    }

    pub fn is_blank(self) -> bool {
        let delimiter = self.values.get(self.ends[0]).filter(|_| self.gap == 1);
        self.values.iter().all(|byte| byte.is_ascii_whitespace() || Some(byte) == delimiter)
    }

    /// The cells. Iteration stops early at a cell with text after its closing quote, which the
    /// parser would read without its quotes.
    pub fn cells(self) -> impl Iterator<Item = Cell<'a>> {
        let (mut rest, mut start) = (self.written, 0);
        self.ends.iter().map_while(move |&end| {
            let value = &self.values[std::mem::replace(&mut start, end + self.gap)..end];
            let written = if rest.starts_with(b"\"") {
                quoted(rest, value)?
            } else {
                rest.get(..value.len())?
            };
            rest = rest.get(written.len() + 1..).unwrap_or_default();
            Some(Cell { written, value })
        })
    }
}

/// The start of `text`, if that is `value` in quotes.
fn quoted<'a>(text: &'a [u8], value: &[u8]) -> Option<&'a [u8]> {
    let (mut rest, mut start) = (&text[1..], 0);
    for quote in memchr_iter(b'"', value) {
        rest = rest.strip_prefix(&value[start..=quote])?.strip_prefix(b"\"")?;
        start = quote + 1;
    }
    rest = rest.strip_prefix(&value[start..])?.strip_prefix(b"\"")?;
    Some(&text[..text.len() - rest.len()])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_without_quotes_is_read_as_the_parser_reads_it() {
        let facts = |record: Record<'_>| {
            let cells = record.cells().map(|cell| [cell.written, cell.value].map(<[u8]>::to_vec));
            (record.start, record.written.to_vec(), record.is_blank(), Vec::from_iter(cells))
        };
        let (mut random, mut split) = (fastrand::Rng::with_seed(2), 0);
        for delimiter in b",\t".repeat(1000) {
            let text: Vec<_> = (0..40).map(|_| b"aa,,,\t \"\n\n\r"[random.usize(..11)]).collect();
            let (mut quick, mut parser) = (Records::new(delimiter), Records::new(delimiter));
            let mut at = 0;
            while let Some(record) = quick.next(&text, &mut at) {
                let mut end = record.start;
                assert_eq!(facts(record), facts(parser.parse(&text, &mut end).unwrap()));
                assert_eq!(end, at);
                split += record.gap;
            }
        }
        assert!(split > 2000, "few lines had no quotes");
    }
}
