//! Finds the header of a CSV file, and with it the delimiter: the first line that names the
//! columns which the operation needs.
//!
//! No message quotes a cell. In a file without a header, it could be a key.

use anyhow::{Error, Result, bail, ensure};
use memchr::{memchr_iter, memmem, memrchr2};
use warpseal::Operation;

use super::columns::Role;
use super::fields::{Field, same};
use super::formula::DELIMITERS;
use super::record::{MOST_CELLS, Records};
use super::task::Task;

/// How many lines that are not blank may stand above the header.
pub const MOST_TITLES: usize = 100;

pub struct Header {
    pub delimiter: u8,
    pub columns: Vec<Column>,
    /// Where it begins, and where its line end is.
    pub start: usize,
    pub end: usize,
}

pub struct Column {
    pub role: Role,
    /// The header cell, raw and unquoted.
    pub written: Vec<u8>,
    pub name: Vec<u8>,
}

pub struct Search<'a> {
    task: &'a Task,
    needs: Vec<&'a [Field]>,
    /// The delimiter that a line `sep=;` has named, as for Excel.
    named: Option<u8>,
    /// The closest candidate for a header: its offset, the required columns that it lacks, and
    /// whether it has a `hash`.
    nearest: Option<(usize, Vec<&'a [Field]>, bool)>,
    is_cut_short: bool,
    is_too_wide: bool,
}

impl Header {
    /// The numbers of the columns that hold a field, from 1.
    pub fn numbers_of(&self, field: Field) -> impl Iterator<Item = usize> {
        let holds =
            move |(number, it): (_, &Column)| (it.role.field == Some(field)).then_some(number);
        (1..).zip(&self.columns).filter_map(holds)
    }

    pub fn has(&self, field: Field) -> bool {
        self.numbers_of(field).next().is_some()
    }

    /// How many columns are fields.
    fn known(&self) -> usize {
        self.columns.iter().filter(|column| column.role.field.is_some()).count()
    }

    /// How many columns have a name.
    fn named(&self) -> usize {
        self.columns.iter().filter(|column| !column.name.trim_ascii().is_empty()).count()
    }
}

impl<'a> Search<'a> {
    pub fn new(task: &'a Task, has_key: bool) -> Self {
        let (named, nearest, is_cut_short, is_too_wide) = Default::default();
        Self { task, needs: task.needs(has_key), named, nearest, is_cut_short, is_too_wide }
    }

    /// The header, if it begins at `start`. Of several delimiters, the one with most columns counts.
    pub fn try_line(&mut self, head: &[u8], start: usize) -> Option<Header> {
        if let Some(delimiter) = named_delimiter(&head[start..]) {
            self.named = Some(delimiter);
            return None;
        }
        let (named, mut found) = (self.named, None::<Header>);
        for &delimiter in named.as_ref().map_or(DELIMITERS, std::slice::from_ref) {
            let Some(header) = self.read(head, start, delimiter) else { continue };
            let mut missing = self.needs.clone();
            missing.retain(|fields| !self.task.is_met(fields, |field| header.has(field)));
            if !missing.is_empty() {
                if self.nearest.as_ref().is_none_or(|(_, other, _)| missing.len() < other.len()) {
                    self.nearest = Some((start, missing, header.has(Field::Hash)));
                }
            } else if found.as_ref().is_none_or(|it| header.columns.len() > it.columns.len()) {
                found = Some(header);
            }
        }
        found
    }

    /// Whether a line has been tried whose quotes go on past the head.
    pub fn is_cut_short(&self) -> bool {
        self.is_cut_short
    }

    /// Refuses a header on line `number` that could be read in two ways.
    pub fn check(&mut self, header: &Header, head: &[u8], number: usize) -> Result<()> {
        let stand_ins = [Field::Transaction, Field::R, Field::S];
        let stand_ins = stand_ins.iter().filter(|_| !header.has(Field::Signature));
        for &field in self.needs.iter().copied().flatten().chain(stand_ins) {
            if let [first, second, ..] = header.numbers_of(field).collect::<Vec<_>>()[..] {
                bail!("line {number}: columns {first} and {second} are both {field}; rename one");
            }
        }
        ensure!(
            !has_row_above(header, head),
            "line {number} is the header, but a row stands above it, as after sorting; move the \
             header to the top"
        );
        self.check_claim_names(header)?;
        let names = || header.columns.iter().map(|it| String::from_utf8_lossy(&it.name));
        self.task
            .check_mapped_claims(|name| names().any(|it| same(&it, name)))
            .map_err(Error::msg)?;
        let shows_hash = [Field::Hash, Field::Digest, Field::Transaction].map(|it| header.has(it));
        if let Some(rules) = self.task.rules().filter(|_| !shows_hash.contains(&true)) {
            let outcome = rules.policy.check_message(&warpseal_core::Named::default());
            outcome.map_err(|conflict| anyhow::anyhow!(crate::flags::explain(conflict)))?;
        }
        // One word such as "text" or "message" is also found in titles, and in rows of other tables.
        if header.known() > 1 {
            return Ok(());
        }
        ensure!(
            filled_above(header, head) < header.columns.len().max(2),
            "line {number} could be the header, or a row like the line above it; if that is a \
             title, put a blank line after it, and if not, name the columns with --column"
        );
        let (mut records, mut at) = (Records::new(header.delimiter), header.end);
        let starts = std::iter::from_fn(|| records.next(head, &mut at).map(|record| record.start));
        let mut later = starts.take(MOST_TITLES).filter_map(|start| self.try_line(head, start));
        ensure!(
            !later.any(|it| it.known() > header.known() || header.named() == 1 && it.named() > 1),
            "line {number} could be the header, or a title above it; if it is a title, remove it"
        );
        Ok(())
    }

    /// Where the result may be written under a claim's mapped name, a typo in `--column` would skip
    /// the check silently. So a near match is refused.
    fn check_claim_names(&self, header: &Header) -> Result<()> {
        for &field in self.task.claims().iter().filter(|field| !header.has(**field)) {
            let name = self.task.name_of(field);
            let is_near = |column: &Column| {
                let other = String::from_utf8_lossy(&column.name).trim().to_lowercase();
                column.role.field.is_none()
                    && other.len().abs_diff(name.len()) <= 1
                    && strsim::osa_distance(&other, &name.to_lowercase()) == 1
            };
            if let Some(ordinal) = header.columns.iter().position(is_near) {
                ensure!(
                    name == field.name(),
                    "no column is {name:?}, but column {} nearly is; correct --column {field}=, or \
                     choose a name that is further off",
                    ordinal + 1
                );
            }
        }
        Ok(())
    }

    /// Why no line is the header.
    pub fn failure(&self, head: &[u8]) -> String {
        if self.is_too_wide {
            return format!("no header: a line has more than {MOST_CELLS} columns");
        }
        let Some((start, missing, has_hash)) = &self.nearest else {
            return "it is neither JSON Lines, nor CSV with a header whose quotes are in pairs"
                .into();
        };
        let above = |newline| memchr_iter(newline, &head[..*start]).count();
        let (number, fields) = (1 + above(b'\n').max(above(b'\r')), missing[0]);
        let names: Vec<_> =
            fields.iter().map(|it| format!("{:?}", self.task.name_of(*it))).collect();
        format!(
            "no header: line {number} has no column {}; if it has another name, pass --column \
             {}=NAME{}",
            names.join(" or "),
            if let [field] = fields { field.name() } else { "FIELD" },
            match (fields, self.task.operation) {
                ([Field::PrivateKey | Field::PublicKey], _) => ", or pass --key",
                (Field::INPUTS, Operation::Recover) if *has_hash => {
                    ". A transaction's id is not what was signed: pass --column digest=NAME for \
                     its signing hash or --column transaction=NAME for the raw transaction, and \
                     --column hash= for a column of ids"
                }
                (Field::INPUTS, Operation::Recover) => {
                    "; FIELD may also be transaction, for raw Ethereum transactions"
                }
                _ => "",
            }
        )
    }

    fn read(&mut self, head: &[u8], start: usize, delimiter: u8) -> Option<Header> {
        let mut records = Records::new(delimiter);
        let record = records.next(head, &mut { start });
        self.is_cut_short |= record.is_none();
        self.is_too_wide |= record.is_some_and(|record| record.width() > MOST_CELLS);
        let record = record.filter(|it| !it.is_blank() && it.width() <= MOST_CELLS)?;
        let columns = record.cells().map(|cell| Column {
            role: self.task.role(&String::from_utf8_lossy(cell.value)),
            written: cell.written.into(),
            name: cell.value.into(),
        });
        let (columns, end) = (columns.collect::<Vec<_>>(), start + record.written.len());
        (columns.len() == record.width()).then_some(Header { delimiter, columns, start, end })
    }
}

/// Whether what stands above the header is more than empty cells and a `sep=` line.
pub fn has_title(above: &[u8]) -> bool {
    let has_words = |line: &[u8]| line.iter().any(|it| it.is_ascii_alphanumeric() || *it > 127);
    let mut lines = above.split(|byte| b"\r\n".contains(byte));
    lines.any(|line| named_delimiter(line).is_none() && has_words(line))
}

/// Whether a line above the header has what could be a signature, key or digest where the header
/// has a field. No title does.
fn has_row_above(header: &Header, head: &[u8]) -> bool {
    let (mut records, mut at) = (Records::new(header.delimiter), 0);
    while let Some(record) = records.next(&head[..header.start], &mut at) {
        let mut cells = record.cells().zip(&header.columns);
        if cells.any(|(cell, it)| {
            let value = cell.value.trim_ascii();
            it.role.field.is_some_and(|field| is_value(value, field, record.width() == 1))
        }) {
            return true;
        }
    }
    false
}

/// Whether a cell could be this field of a row, even a damaged one. `is_alone` is for a line's only
/// cell: a title stands alone too, and may be one long word.
fn is_value(value: &[u8], field: Field, is_alone: bool) -> bool {
    let starts =
        |start: &[u8]| value.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start));
    let is_plain = match field {
        // "eyJ" is `{"` and a letter in Base64.
        Field::Token => {
            let is_dotted = memchr_iter(b'.', value).count() >= 2 && !value.contains(&b' ');
            is_dotted || starts(b"bearer ") || memmem::find(value, b"eyJ").is_some()
        }
        Field::Transaction => {
            starts(b"0x") || value.len() >= 32 && value.iter().all(u8::is_ascii_hexdigit)
        }
        _ => false,
    };
    let shortest = match field {
        _ if !is_alone => 32,
        Field::Token | Field::Transaction => 100,
        _ => usize::MAX,
    };
    let signs: &[u8] = if field == Field::Token { b"-_." } else { b"+/=-_'" };
    let is_digit = |byte: &u8| byte.is_ascii_alphanumeric() || signs.contains(byte);
    is_plain || value.len() >= shortest && value.iter().all(is_digit)
}

/// How many cells of the line just above the header are not empty.
fn filled_above(header: &Header, head: &[u8]) -> usize {
    let above = &head[..header.start];
    let text = above.strip_suffix(b"\r\n").unwrap_or(&above[..above.len().saturating_sub(1)]);
    let mut start = memrchr2(b'\r', b'\n', text).map_or(0, |end| end + 1);
    Records::new(header.delimiter).next(above, &mut start).map_or(0, |record| {
        record.cells().filter(|cell| !cell.value.trim_ascii().is_empty()).count()
    })
}

/// Only a delimiter that cannot be part of a result will do.
fn named_delimiter(line: &[u8]) -> Option<u8> {
    let (word, rest) = line.strip_prefix(b"\"").unwrap_or(line).split_at_checked(4)?;
    let delimiter = rest.first().filter(|byte| b",;\t|:^~ ".contains(byte))?;
    word.eq_ignore_ascii_case(b"sep=").then_some(*delimiter)
}
