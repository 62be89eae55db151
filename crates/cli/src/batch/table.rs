//! Rows of CSV. Their cells pass through exactly as they were written, quotes included.

use warpseal::Operation;
use warpseal_core::Encoding;

use super::claims::{Claim, Claims};
use super::columns::Role;
use super::fields::Field;
use super::formula::{is_formula, write_text};
use super::header::Header;
use super::record::{Cell, MOST_CELLS, Record, Records};
use super::row::{Added, Row, Rows, Value};
use super::task::Task;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Table {
    pub delimiter: u8,
    /// The output's header line.
    pub heading: Vec<u8>,
    /// The input's header line, without its line end.
    header: Vec<u8>,
    line_end: &'static [u8],
    roles: Vec<Role>,
    /// The columns that are added after those of the input.
    added: Vec<Field>,
    has_secrets: bool,
    /// The field whose empty cell is an empty string. Any other is absent when it is empty.
    may_be_empty: Option<Field>,
    /// Whether there is a `text` column to sign or verify. A wrongly split row would go unnoticed
    /// there.
    has_text: bool,
    /// Whether the `text` column's name follows a space, as in `id, text`.
    is_text_padded: bool,
}

impl Table {
    pub fn new(task: &Task, header: &Header, is_crlf: bool, has_byte_order_mark: bool) -> Self {
        let Header { delimiter, ref columns, .. } = *header;
        let inputs: Vec<_> = Field::INPUTS.iter().filter(|field| header.has(**field)).collect();
        let text = columns.iter().find(|column| column.role.field == Some(Field::Text));
        let text = text.filter(|_| task.operation.has_signatures());
        let has_claims = task.claims().iter().any(|field| header.has(*field));
        let is_added = |field: &Field| match field {
            Field::Valid if task.operation == Operation::Recover => has_claims,
            _ => !(task.claims().contains(field) && header.has(*field)),
        };
        let mut table = Self {
            added: task.results().iter().copied().filter(is_added).chain([Field::Error]).collect(),
            delimiter,
            heading: Vec::new(),
            header: columns.iter().map(|it| &it.written[..]).collect::<Vec<_>>().join(&delimiter),
            line_end: if is_crlf { b"\r\n" } else { b"\n" },
            roles: columns.iter().map(|column| column.role).collect(),
            has_secrets: columns.iter().any(|column| column.role.is_secret),
            may_be_empty: match inputs[..] {
                _ if !task.operation.has_signatures() => Some(Field::Plaintext),
                [only @ (Field::Message | Field::Text)] => Some(*only),
                _ => None,
            },
            has_text: text.is_some(),
            is_text_padded: text.is_some_and(|column| column.written.starts_with(b" ")),
        };

        // Without the mark, Excel would not read the output as UTF-8.
        let mut heading = if has_byte_order_mark { BYTE_ORDER_MARK.into() } else { Vec::new() };
        for column in columns.iter().filter(|column| column.role.passes) {
            table.keep(task, Cell { written: &column.written, value: &column.name }, &mut heading);
        }
        let names = table.added.iter().map(|it| (*it, Some(Added::Text(task.name_of(*it)))));
        table.finish(task, &mut heading, (0, Claims::default()), names);
        table.heading = heading;
        table
    }

    /// The number of its columns.
    pub fn width(&self) -> usize {
        self.roles.len()
    }

    pub fn read<T>(
        &self,
        task: &Task,
        text: &[u8],
        rows: &mut Rows<T>,
        mut take: impl FnMut(&Row<'_>) -> Result<T, String>,
    ) {
        let (mut records, mut at) = (Records::new(self.delimiter), 0);
        while let Some(record) = records.next(text, &mut at) {
            if self.is_no_row(record) {
                continue;
            }
            let (start, mut row, mut claims) = (rows.kept.len(), Row::default(), Claims::default());
            let split = self.split(task, record, (&mut row, &mut claims), &mut rows.kept);
            let taken = split.and_then(|()| take(&row));
            // Where cells are missing or too many, a secret may stand in another's column.
            if taken.is_err() && self.has_secrets && record.width() != self.roles.len() {
                rows.kept.truncate(start);
                self.pad(0, (start, &mut Claims::default()), &mut rows.kept);
            }
            rows.push(record.start, claims, taken);
        }
    }

    /// Ends the row that begins at `start` in `out`.
    pub fn finish<'a>(
        &self,
        task: &Task,
        out: &mut Vec<u8>,
        (start, claims): (usize, Claims),
        added: impl Iterator<Item = (Field, Option<Added<'a>>)>,
    ) {
        // Where a result went into an empty cell, and its length. A row has at most two.
        let mut filled = (0, 0);
        for (field, value) in added {
            let end = out.len();
            if self.added.contains(&field) {
                self.write(task.encodings.of(field), value, out);
                out.push(self.delimiter);
            } else if let Claim::EmptyCell(at) = claims.of(task, field) {
                self.write(task.encodings.of(field), value, out);
                let (len, shift) = (out.len() - end, if filled.0 < at { filled.1 } else { 0 });
                out[start + at as usize + shift..].rotate_right(len);
                filled = (at, len);
            }
        }
        out.pop();
        out.extend_from_slice(self.line_end);
    }

    fn write(&self, encoding: Encoding, value: Option<Added<'_>>, out: &mut Vec<u8>) {
        let start = out.len();
        match value {
            Some(Added::Text(text)) => write_text(text, self.delimiter, out),
            Some(value) => value.write(encoding, out),
            None => {}
        }
        // Base64 can begin with +.
        if is_formula(&out[start..]) {
            out.insert(start, b'\'');
        }
    }

    /// Blank, or the header again where files were joined. With one column, `""` and the column's
    /// name are values.
    fn is_no_row(&self, record: Record<'_>) -> bool {
        let written = record.written.strip_prefix(BYTE_ORDER_MARK).unwrap_or(record.written);
        match self.roles.len() {
            1 => record.is_blank() && !written.starts_with(b"\""),
            _ => record.is_blank() || written == self.header,
        }
    }

    /// Gives `row` its fields, and `kept` a cell for each column that passes, even if it fails.
    fn split<'a>(
        &self,
        task: &Task,
        record: Record<'a>,
        (row, claims): (&mut Row<'a>, &mut Claims),
        kept: &mut Vec<u8>,
    ) -> Result<(), String> {
        let (start, mut count, mut has_surplus, mut is_padded) = (kept.len(), 0, false, false);
        for cell in record.cells() {
            let is_blank = cell.value.trim_ascii_start().is_empty();
            count += 1;
            let Some(role) = self.roles.get(count - 1) else {
                has_surplus |= !is_blank || self.has_text;
                continue;
            };
            if let Some(field) = role.field {
                let is_text = field == Field::Text && !cell.value.is_empty();
                if !is_blank || is_text || role.field == self.may_be_empty {
                    row.set(field, Value::Cell(cell.value));
                }
                is_padded |= is_text && self.is_text_padded && cell.written.starts_with(b" ");
            }
            match role.claim {
                Some(_) if is_blank => self.keep_empty(role, (start, claims), kept),
                Some(ordinal) => {
                    claims.0[ordinal] = Claim::Given;
                    self.keep(task, cell, kept);
                }
                None if role.passes => self.keep(task, cell, kept),
                None => {}
            }
        }
        self.pad(count, (start, claims), kept);

        if record.width() > MOST_CELLS {
            Err(format!("the row has more than {MOST_CELLS} cells"))
        } else if count < record.width() {
            Err(format!(
                "cell {} goes on after its closing quote; inside quotes, a quote is written twice",
                count + 1
            ))
        } else if has_surplus {
            Err(format!(
                "the row has {count} cells and the header {}; a cell that holds {:?} needs quotes",
                self.roles.len(),
                char::from(self.delimiter)
            ))
        } else if is_padded {
            Err("text begins with a space, like its name in the header; remove the space, or put \
                 the cell in quotes if it belongs to the text"
                .into())
        } else {
            Ok(())
        }
    }

    fn keep(&self, task: &Task, cell: Cell<'_>, kept: &mut Vec<u8>) {
        let start = kept.len();
        kept.extend_from_slice(cell.written);
        if task.escape_formulas && is_formula(cell.value) {
            kept.insert(start + usize::from(cell.written.starts_with(b"\"")), b'\'');
        }
        kept.push(self.delimiter);
    }

    /// Adds an empty cell for each column from `first` on that passes.
    fn pad(&self, first: usize, (start, claims): (usize, &mut Claims), kept: &mut Vec<u8>) {
        for role in self.roles.iter().skip(first).filter(|role| role.passes) {
            self.keep_empty(role, (start, claims), kept);
        }
    }

    /// Adds an empty cell to the row that begins at `start`.
    fn keep_empty(&self, role: &Role, (start, claims): (usize, &mut Claims), kept: &mut Vec<u8>) {
        if let Some(ordinal) = role.claim.filter(|ordinal| claims.0[*ordinal] == Claim::Absent) {
            claims.0[ordinal] = Claim::EmptyCell((kept.len() - start) as u32);
        }
        kept.push(self.delimiter);
    }
}
