//! Tells from its first lines what kind of file the input is.

use anyhow::{Result, bail, ensure};
use memchr::{memchr_iter, memchr2_iter};

use super::claims::{Claim, Claims};
use super::fields::Field;
use super::header::{MOST_TITLES, Search, has_title};
use super::json;
use super::row::{Added, Row, Rows};
use super::table::Table;
use super::task::Task;
use crate::note;

pub struct Layout {
    pub format: Format,
    /// The last byte of a line: LF, or CR as old Macs have it.
    pub newline: u8,
    /// Where the rows begin.
    pub start: usize,
}

pub enum Format {
    JsonLines,
    Csv(Table),
}

impl Layout {
    /// Detects the format from the first line that begins a JSON object or is a CSV header. Returns
    /// `None` if that needs more input than `head`, unless `is_all` says that no more will come.
    pub fn detect(
        task: &Task,
        has_key: bool,
        head: &[u8],
        is_all: bool,
        has_byte_order_mark: bool,
    ) -> Result<Option<Self>> {
        let (mut search, mut titles, mut next) = (Search::new(task, has_key), 0, 0);
        for end in memchr2_iter(b'\r', b'\n', head).chain(is_all.then_some(head.len())) {
            let start = std::mem::replace(&mut next, end + 1);
            let line = head[start..end].trim_ascii();
            if line.is_empty() {
                continue;
            }
            if titles == 0 {
                check_first(line)?;
            }
            if line.starts_with(b"{") {
                ensure!(!task.escape_formulas, "--escape-formulas is for CSV, not JSON Lines");
                let layout = |newline| Self { format: Format::JsonLines, newline, start: 0 };
                return Ok(newline(&head[end..], is_all).map(layout));
            }
            if let Some(header) = search.try_line(head, start) {
                let Some(newline) = newline(&head[header.end..], is_all) else { return Ok(None) };
                let number = 1 + memchr_iter(newline, &head[..start]).count();
                search.check(&header, head, number)?;
                if has_title(&head[..start]) {
                    note!("the header is line {number}; what stands above it is passed over");
                }
                let (start, is_crlf) = (header.end, head[header.end] == b'\r');
                let table = Table::new(task, &header, is_crlf, has_byte_order_mark);
                return Ok(Some(Self { format: Format::Csv(table), newline, start }));
            }
            titles += 1;
            if search.is_cut_short() && !is_all {
                return Ok(None);
            } else if titles > MOST_TITLES {
                bail!(search.failure(head));
            }
        }
        ensure!(titles == 0 || !is_all, search.failure(head));
        Ok(is_all.then_some(Self { format: Format::JsonLines, newline: b'\n', start: 0 }))
    }

    /// What the output has above its rows.
    pub fn heading(&self) -> &[u8] {
        match &self.format {
            Format::JsonLines => &[],
            Format::Csv(table) => &table.heading,
        }
    }

    /// Adds the rows of a chunk to `rows`, and hands `take` each that is well formed.
    pub fn read<T>(
        &self,
        task: &Task,
        text: &[u8],
        rows: &mut Rows<T>,
        take: impl FnMut(&Row<'_>) -> Result<T, String>,
    ) {
        match &self.format {
            Format::JsonLines => json::read(task, text, self.newline, rows, take),
            Format::Csv(table) => table.read(task, text, rows, take),
        }
    }

    /// Ends the row that begins at `start` in `out`. What it claims itself is not added.
    pub fn finish<'a>(
        &self,
        task: &Task,
        out: &mut Vec<u8>,
        (start, claims): (usize, Claims),
        added: impl Iterator<Item = (Field, Option<Added<'a>>)>,
    ) {
        let added = added.filter(|(field, _)| claims.of(task, *field) != Claim::Given);
        match &self.format {
            Format::JsonLines => json::finish(task, out, added),
            Format::Csv(table) => table.finish(task, out, (start, claims), added),
        }
    }
}

fn check_first(line: &[u8]) -> Result<()> {
    ensure!(
        !line.contains(&0),
        "it is not text, but perhaps a workbook, an archive, or UTF-16 without a byte-order mark; \
         save it as CSV UTF-8"
    );
    let inner = line.strip_prefix(b"[").map(<[u8]>::trim_ascii_start);
    ensure!(
        !matches!(inner, Some([] | [b'{' | b']', ..])),
        "it is a JSON array, not JSON Lines; `jq -c '.[]'` puts each object on a line"
    );
    Ok(())
}

/// The last byte of the line end that `text` begins with.
fn newline(text: &[u8], is_all: bool) -> Option<u8> {
    match text.iter().find(|byte| **byte != b'\r') {
        Some(b'\n') => Some(b'\n'),
        Some(_) => Some(b'\r'),
        None => is_all.then_some(if text.is_empty() { b'\n' } else { b'\r' }),
    }
}
