//! Turns a chunk of the input into its rows of the output.

use anyhow::Result;
use memchr::memchr_iter;
use warpseal::jws::{Rejection, Ticket, Tokens, Verifier};

use super::chunks::{CHUNK_BYTES, Chunk, LONGEST_ROW};
use super::claims::Claims;
use super::fields::Field;
use super::group::{Groups, Position};
use super::item::Item;
use super::layout::Layout;
use super::output::{self, Done, Outcome, Tally};
use super::row::{Entry, Row, Rows};
use super::rules::Rules;
use super::task::{Subject, Task};
use crate::runner::Runner;

/// The most bytes in one row's item, so that it fits a server's frame.
const MOST_BYTES: usize = 15 << 20;

/// A worker's memory, which serves one chunk after another.
#[derive(Default)]
pub struct Scratch {
    items: Rows<Position>,
    tokens: Rows<Ticket>,
}

/// A chunk, and how its rows are read and written.
#[derive(Clone, Copy)]
struct Sheet<'a> {
    task: &'a Task,
    layout: &'a Layout,
    chunk: &'a Chunk,
}

pub fn process(
    task: &Task,
    layout: &Layout,
    runner: &Runner,
    chunk: &Chunk,
    scratch: &mut Scratch,
    out: &mut Vec<u8>,
) -> Result<Tally> {
    let sheet = Sheet { task, layout, chunk };
    match &task.subject {
        Subject::Items(rules) => sheet.process_items(rules, runner, &mut scratch.items, out),
        Subject::Tokens(keys) => sheet.process_tokens(keys, runner, &mut scratch.tokens, out),
    }
}

impl Sheet<'_> {
    fn process_items(
        self,
        rules: &Rules,
        runner: &Runner,
        rows: &mut Rows<Position>,
        out: &mut Vec<u8>,
    ) -> Result<Tally> {
        let (mut item, mut groups) = (Item::new(rules), Groups::new(self.chunk));
        self.read(rows, |row| {
            let form = item.read(rules, row, runner)?;
            if runner.is_remote() && item.size() > MOST_BYTES {
                return Err(format!("a server takes rows of up to {} MiB", MOST_BYTES >> 20));
            }
            Ok(groups.add(form, &item))
        });
        let (answers, field) = (groups.run(rules, runner)?, self.task.results()[0]);
        let mut tally = self.write(rows, out, |(group, index)| {
            let done = answers[group].outcome(rules, index)?;
            let fits = rules.encodings.of(field).check_len(done.map_or(0, |it| it.value.len()));
            fits.map(|()| done).map_err(|why| format!("{field} {why}"))
        });
        tally.assumed.extend(answers.iter().flat_map(|answers| answers.assumed(rules)));
        Ok(tally)
    }

    fn process_tokens(
        self,
        verifier: &Verifier,
        runner: &Runner,
        rows: &mut Rows<Ticket>,
        out: &mut Vec<u8>,
    ) -> Result<Tally> {
        let mut tokens = Tokens::new(verifier);
        self.read(rows, |row| {
            let token = row.text(Field::Token)?.ok_or("there is no token")?;
            tokens.add(token.as_bytes()).map_err(|why| verifier.explain(why))
        });
        let verdicts = tokens.run(|batch| runner.run_here(batch))?;
        Ok(self.write(rows, out, |ticket| match verdicts.get(ticket) {
            Ok(()) => Ok(Some(Done { value: &[], key_version: None })),
            Err(Rejection::InvalidSignature) => Ok(None),
            Err(why) => Err(why.to_string()),
        }))
    }

    /// Fills `rows`, each with what `take` makes of it.
    fn read<T>(self, rows: &mut Rows<T>, take: impl FnMut(&Row<'_>) -> Result<T, String>) {
        let Self { task, layout, chunk } = self;
        rows.prepare(chunk.rows, chunk.text.len().max(CHUNK_BYTES));
        layout.read(task, &chunk.text, rows, take);
        // An empty chunk stands for a line that is too long. Only JSON Lines can continue after one.
        if chunk.text.is_empty() {
            rows.kept.push(b'{');
            rows.push(0, Claims::default(), Err(format!("longer than {} MiB", LONGEST_ROW >> 20)));
        }
    }

    /// Replaces `out` by the rows, each with its outcome.
    fn write<'a, T>(
        self,
        rows: &mut Rows<T>,
        out: &mut Vec<u8>,
        outcome: impl Fn(T) -> Outcome<'a>,
    ) -> Tally {
        let Self { task, layout, chunk } = self;
        let (mut tally, mut kept_start) = (Tally::default(), 0);
        let (mut line, mut counted) = (chunk.first_line, 0);
        out.clear();
        out.reserve(rows.kept.len() + rows.kept.len() / 8);
        for Entry { start, kept_end, claims, taken } in rows.entries.drain(..) {
            let outcome = taken.and_then(&outcome).map_err(|why| {
                let passed = &chunk.text[std::mem::replace(&mut counted, start)..start];
                line += memchr_iter(layout.newline, passed).count() as u64;
                format!("line {line}: {why}")
            });
            let row_start = out.len();
            out.extend_from_slice(
                &rows.kept[std::mem::replace(&mut kept_start, kept_end)..kept_end],
            );
            output::finish(task, layout, out, (row_start, claims), &outcome);
            tally.count(outcome, claims.are_judged(task));
        }
        tally
    }
}
