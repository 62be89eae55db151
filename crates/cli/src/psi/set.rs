//! The items of a set in a text file: its lines, or one column of CSV.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use memchr::{memchr_iter, memchr2, memchr2_iter};
use warpseal::Column;
use warpseal::psi::Rule;

use crate::batch::record::{Record, Records};
use crate::note;

const DELIMITERS: [u8; 4] = *b",;\t|";

/// How many lines that are not empty may stand above a header.
const MOST_TITLES: usize = 100;

/// Names that show a first line to be a header. The last begins the line that Excel reads.
const USUAL_NAMES: [&str; 6] = ["id", "name", "email", "e-mail", "phone", "sep="];

#[derive(Args)]
pub struct SetFile {
    /// Your set: a text file with an item on each line, or CSV with --column
    #[arg(value_name = "SET")]
    pub path: PathBuf,
    /// The items are this column of a CSV file, by its name in the header
    #[arg(long, value_name = "NAME")]
    column: Option<String>,
    /// Each line is one item, even if it looks like a row of several columns
    #[arg(long, conflicts_with = "column")]
    lines: bool,
}

struct Header {
    delimiter: u8,
    /// Where it begins in the text.
    start: usize,
    width: usize,
    /// The columns that have the wanted name, from 0.
    matches: Vec<usize>,
}

impl SetFile {
    /// The items that are not empty, as they are written.
    pub fn items(&self, mut text: Vec<u8>, rule: Rule) -> Result<Column> {
        // The last record needs a line end too.
        text.push(b'\n');
        let items = match &self.column {
            Some(name) => read_column(&text, name, rule),
            None => self.read_lines(&text, rule),
        };
        let items = items.with_context(|| format!("cannot read {}", self.path.display()))?;
        if rule == Rule::Exact && str::from_utf8(items.as_bytes()).is_err() {
            let path = self.path.display();
            note!("warning: {path} is not UTF-8; its items are compared byte for byte");
        }
        Ok(items)
    }

    fn read_lines(&self, text: &[u8], rule: Rule) -> Result<Column> {
        for (start, line) in lines(text) {
            check_encoding(line, rule).with_context(|| line_label(text, start))?;
            let is_cut = || line.starts_with(b"\"") && memchr_iter(b'"', line).count() % 2 == 1;
            ensure!(
                self.lines || rule == Rule::Exact || !is_cut(),
                "{}: a quote is not closed; pass --column NAME if this is CSV with line breaks in \
                 its cells, or --lines if each line is one item",
                line_label(text, start)
            );
        }
        if !self.lines {
            self.check_one_column(text, rule)?;
        }
        Ok(lines(text).map(|(_, line)| line).collect())
    }

    /// Rows of several columns would match nothing, and nobody would be told.
    fn check_one_column(&self, text: &[u8], rule: Rule) -> Result<()> {
        let rows = || lines(text).map(|(_, line)| line.trim_ascii()).filter(|it| !it.is_empty());
        let (mut all, mut split) = (0, 0);
        for row in rows() {
            all += 1;
            split += usize::from(has_delimiter(row));
        }
        let has_header = rows().next().is_some_and(|row| has_delimiter(row) && has_usual_name(row));
        let extension = self.path.extension().unwrap_or_default().to_ascii_lowercase();
        let is_named_csv = extension == "csv" || extension == "tsv";
        // Where bytes are compared, commas alone are no sign of columns.
        let is_table = 2 * split > all && (rule != Rule::Exact || is_named_csv);
        ensure!(
            !has_header && !is_table,
            "it has several columns; pass --column NAME for the one that holds the items, or \
             --lines if each line is one item"
        );
        if 2 * split > all {
            note!("each line is taken as one item; if the file has columns, pass --column NAME");
        }
        Ok(())
    }
}

/// An item on each line. One that has a line break is in quotes, as in CSV.
pub fn to_lines(items: &Column) -> Vec<u8> {
    let mut text = Vec::with_capacity(items.as_bytes().len() + items.len());
    for item in items.iter() {
        if memchr2(b'\n', b'\r', item).is_some() {
            let parts: Vec<_> = item.split(|byte| *byte == b'"').collect();
            text.extend([b"\"", &parts.join(&b"\"\""[..])[..], b"\""].concat());
        } else {
            text.extend_from_slice(item);
        }
        text.push(b'\n');
    }
    text
}

/// The lines that are not empty, each with where it begins.
fn lines(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let mut next = 0;
    memchr2_iter(b'\n', b'\r', text).filter_map(move |end| {
        let start = std::mem::replace(&mut next, end + 1);
        (start < end).then(|| (start, &text[start..end]))
    })
}

/// Whether there is one outside quotes.
fn has_delimiter(line: &[u8]) -> bool {
    let mut outside = line.split(|byte| *byte == b'"').step_by(2);
    outside.any(|part| part.iter().any(|byte| DELIMITERS.contains(byte)))
}

fn has_usual_name(line: &[u8]) -> bool {
    let mut cells = line.split(|byte| DELIMITERS.contains(byte));
    cells.any(|cell| USUAL_NAMES.iter().any(|name| is_named(cell, name)))
}

/// Letter case, quotes and surrounding spaces do not count.
fn is_named(cell: &[u8], name: &str) -> bool {
    let plain = |name: &str| name.replace(['"', '\u{feff}'], "").trim().to_lowercase();
    plain(&String::from_utf8_lossy(cell)) == plain(name)
}

fn read_column(text: &[u8], name: &str, rule: Rule) -> Result<Column> {
    let header = find_header(text, name)?;
    let column = match header.matches[..] {
        [first, second, ..] => {
            bail!("columns {} and {} are both {name:?}; rename one", first + 1, second + 1)
        }
        _ => header.matches[0],
    };
    check_titles(text, &header, column)?;
    let (mut records, mut at) = (Records::new(header.delimiter), header.start);
    let heading = records.next(text, &mut at).expect("it was read before").written.to_vec();
    let (mut lengths, mut bytes, mut empty) = (Vec::new(), Vec::new(), 0_usize);
    let mut end = at;
    while let Some(record) = records.next(text, &mut at) {
        end = at;
        // Joined files have the header again.
        let written = record.written.strip_prefix("\u{feff}".as_bytes()).unwrap_or(record.written);
        if record.is_blank() || written == heading {
            continue;
        }
        let item = cell(record, column, header.width, rule);
        match item.with_context(|| line_label(text, record.start))? {
            [] => empty += 1,
            item => {
                lengths.push(item.len());
                bytes.extend_from_slice(item);
            }
        }
    }
    if let Some((start, _)) = lines(&text[end..]).next() {
        bail!("{}: a quote is not closed", line_label(text, end + start));
    }
    if empty > 0 {
        note!("rows with nothing in {name:?}, which are passed over: {empty}");
    }
    Ok(Column::variable(lengths, bytes)?)
}

/// Of the first lines that have the name, the one with most columns, since a title may have it too.
fn find_header(text: &[u8], name: &str) -> Result<Header> {
    let mut found = None::<Header>;
    for (start, line) in lines(text).take(MOST_TITLES + 1) {
        for delimiter in DELIMITERS {
            let mut records = Records::new(delimiter);
            // A quote that a title leaves open must not cost a pass over the whole file.
            let near = &text[..text.len().min(start + line.len() + (64 << 10))];
            let Some(record) = records.next(near, &mut { start }) else { continue };
            let cells = record.cells().enumerate();
            let named = cells.filter(|(_, cell)| is_named(cell.value, name));
            let (matches, width) = (Vec::from_iter(named.map(|(index, _)| index)), record.width());
            // A row that holds the name, and is only too long, does not displace its header.
            let is_better =
                |other: &Header| width > other.width && (other.start == start || other.width == 1);
            if !matches.is_empty() && found.as_ref().is_none_or(is_better) {
                found = Some(Header { delimiter, start, width, matches });
            }
        }
    }
    found.with_context(|| format!("no header has a column {name:?}; --column needs such a line"))
}

/// Sorting a file moves rows above its header, and their items must not be lost as titles.
fn check_titles(text: &[u8], header: &Header, column: usize) -> Result<()> {
    let Some((start, line)) = lines(&text[..header.start]).last() else { return Ok(()) };
    let is_adjacent = matches!(&text[start + line.len()..header.start], b"\n" | b"\r\n" | b"\r");
    let mut records = Records::new(header.delimiter);
    let is_row = records.next(&text[..header.start], &mut { start }).is_some_and(|record| {
        let filled: Vec<_> = record.cells().map(|it| !it.value.trim_ascii().is_empty()).collect();
        filled.len() == header.width
            && filled[column]
            && filled.iter().filter(|is_filled| **is_filled).count() >= header.width.min(2)
    });
    ensure!(
        !(is_adjacent && is_row) || is_named(&line[..line.len().min(4)], "sep="),
        "{} is like a row, but stands above the header; move the header to the top, or if it is a \
         title, put a blank line after it",
        line_label(text, start)
    );
    note!("the header is {}; what stands above it is passed over", line_label(text, header.start));
    Ok(())
}

/// A row's item, which is empty if the row ends before it.
fn cell(record: Record<'_>, column: usize, width: usize, rule: Rule) -> Result<&[u8]> {
    let (mut item, mut count) = (&[][..], 0);
    for cell in record.cells() {
        ensure!(
            count < width || cell.value.trim_ascii().is_empty(),
            "the row has more cells than the header; a cell that holds the delimiter needs quotes"
        );
        if count == column {
            item = cell.value;
        }
        count += 1;
    }
    ensure!(
        count == record.width(),
        "cell {} goes on after its closing quote; inside quotes, a quote is written twice",
        count + 1
    );
    check_encoding(item, rule)?;
    Ok(item)
}

/// Text in another encoding would silently miss the same text in UTF-8.
fn check_encoding(item: &[u8], rule: Rule) -> Result<()> {
    ensure!(
        rule == Rule::Exact || str::from_utf8(item).is_ok(),
        "it is not UTF-8; save the file as UTF-8, or make the request with --exact"
    );
    Ok(())
}

/// Names the line that begins at `start`.
fn line_label(text: &[u8], start: usize) -> String {
    let above = |newline| memchr_iter(newline, &text[..start]).count();
    format!("line {}", 1 + above(b'\n').max(above(b'\r')))
}
