//! Turns a chunk of the input into its rows of the output.

use anyhow::Result;
use memchr::memchr_iter;

use super::chunks::{CHUNK_BYTES, Chunk, LONGEST_ROW};
use super::claims::Claims;
use super::group::{Groups, Position};
use super::item::Item;
use super::layout::Layout;
use super::output::{self, Tally};
use super::row::{Entry, Rows};
use super::task::Task;
use crate::runner::Runner;

/// The most bytes in one row's item, so that it fits a server's frame.
const MOST_BYTES: usize = 15 << 20;

/// `rows` is a buffer to work in.
pub fn process(
    task: &Task,
    layout: &Layout,
    runner: &Runner,
    chunk: &Chunk,
    rows: &mut Rows<Position>,
    out: &mut Vec<u8>,
) -> Result<Tally> {
    let (mut item, mut groups) = (Item::default(), Groups::new(chunk));
    rows.prepare(chunk.rows, chunk.text.len().max(CHUNK_BYTES));
    layout.read(task, &chunk.text, rows, |row| {
        let form = item.read(task, row, runner)?;
        if runner.is_remote() && item.size() > MOST_BYTES {
            return Err(format!("a server takes rows of up to {} MiB", MOST_BYTES >> 20));
        }
        Ok(groups.add(form, &item))
    });
    // An empty chunk stands for a line that is too long. Only JSON Lines can continue after one.
    if chunk.text.is_empty() {
        rows.kept.push(b'{');
        rows.push(0, Claims::default(), Err(format!("longer than {} MiB", LONGEST_ROW >> 20)));
    }
    let answers = groups.run(task, runner)?;

    let (mut tally, mut kept_start) = (Tally::default(), 0);
    let (mut line, mut counted) = (chunk.first_line, 0);
    out.clear();
    out.reserve(rows.kept.len() + rows.kept.len() / 8);
    for Entry { start, kept_end, claims, taken } in rows.entries.drain(..) {
        let outcome = taken.and_then(|(group, index)| answers[group].outcome(task, index));
        let outcome = outcome.map_err(|why| {
            let passed = &chunk.text[std::mem::replace(&mut counted, start)..start];
            line += memchr_iter(layout.newline, passed).count() as u64;
            format!("line {line}: {why}")
        });
        let row_start = out.len();
        out.extend_from_slice(&rows.kept[std::mem::replace(&mut kept_start, kept_end)..kept_end]);
        output::finish(task, layout, out, (row_start, claims), &outcome);
        tally.count(outcome, claims.are_judged(task));
    }
    tally.assumed.extend(answers.iter().flat_map(|answers| answers.assumed(task)));
    Ok(tally)
}
