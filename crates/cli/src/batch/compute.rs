//! Turns a chunk of lines into batches, and their results back into lines.

use std::collections::HashMap;

use anyhow::Result;
use warpseal::{Batch, Column, Inputs, Keys, Operation, Results, Status};

use super::Task;
use super::item::Item;
use super::lines::{Chunk, LONGEST_LINE};
use super::row::{Added, Row};
use crate::runner::{Runner, TheKey};

#[derive(Default)]
pub struct Tally {
    done: u64,
    invalid: u64,
    failed: u64,
}

/// Where a row's result is: the batch, and the item in it.
type Place = (usize, usize);

pub fn process(task: &Task, runner: &Runner, chunk: &Chunk) -> Result<(Vec<u8>, Tally)> {
    // Rows share a batch if they agree on their hash, and on whether it has been applied.
    let (mut groups, mut batches) = (HashMap::new(), Vec::<Vec<Item>>::new());
    let mut place = |item: Item| {
        let form = item.input.as_ref().map(|input| (input.hash, input.hashed));
        let group = *groups.entry(form).or_insert(batches.len());
        batches.resize_with(batches.len().max(group + 1), Vec::new);
        batches[group].push(item);
        (group, batches[group].len() - 1)
    };
    let mut rows: Vec<(u64, Row<'_>, Result<Place, String>)> = Vec::new();
    for (number, line) in chunk.lines() {
        let line = line.ok_or_else(|| format!("longer than {} MiB", LONGEST_LINE >> 20));
        rows.push(match line.and_then(Row::parse) {
            Ok(row) => {
                let placed = Item::read(task, &row, runner.key().is_none()).map(&mut place);
                (number, row, placed)
            }
            Err(why) => (number, Row::default(), Err(why)),
        });
    }

    let results =
        batches.iter().map(|items| run(task, runner, items)).collect::<Result<Vec<_>>>()?;
    let (mut out, mut tally) = (Vec::new(), Tally::default());
    for (number, row, placed) in rows {
        let outcome = placed.and_then(|(group, index)| match results[group].item(index) {
            Ok(value) => Ok(Some(value)),
            Err(Status::InvalidSignature) => Ok(None),
            Err(failure) => Err(failure.to_string()),
        });
        *match outcome {
            Ok(Some(_)) => &mut tally.done,
            Ok(None) => &mut tally.invalid,
            Err(_) => &mut tally.failed,
        } += 1;
        write(task, &mut out, &row, &outcome.map_err(|why| format!("line {number}: {why}")));
    }
    Ok((out, tally))
}

fn run(task: &Task, runner: &Runner, items: &[Item]) -> Result<Results> {
    let own_keys = || match task.operation {
        Operation::Verify => Ok(items.iter().map(|item| &*item.key).collect()),
        _ => Column::secret(
            items[0].key.len(),
            items.iter().map(|item| &item.key[..]).collect::<Vec<_>>().concat(),
        ),
    };
    let keys = || {
        Ok::<_, warpseal::Error>(if runner.key().is_some() {
            TheKey.into()
        } else {
            Keys::per_item(own_keys()?)
        })
    };
    if task.operation == Operation::Agree {
        return runner.run(Batch::agree(
            task.scheme,
            keys()?,
            items.iter().map(|item| &*item.peer).collect::<Column>(),
        ));
    }
    let Some(first) = &items[0].input else {
        return match runner.key() {
            Some(key) => {
                let same = std::iter::repeat_n(key.public_key().as_bytes(), items.len()).collect();
                Ok(Results::new(vec![0; items.len()].into(), same, warpseal::Tier::Cpu))
            }
            None => runner.run(Batch::public_keys(task.scheme, own_keys()?)),
        };
    };
    let column: Column =
        items.iter().flat_map(|item| &item.input).map(|input| &input.bytes).collect();
    let inputs = if first.hashed {
        Inputs::digests(first.hash, column)
    } else {
        Inputs::messages(first.hash, column)
    };
    let keys = keys()?;
    let batch = match task.operation {
        Operation::Verify => Batch::verify(
            task.scheme,
            keys,
            inputs,
            items.iter().map(|item| &item.signature).collect::<Column>(),
        ),
        _ => Batch::sign(task.scheme, keys, inputs)
            .deterministic(task.deterministic)
            .signature_format(task.signature_format.unwrap_or_default()),
    };
    runner.run(batch.low_s(task.low_s))
}

/// `outcome` is a value, nothing for a wrong signature, or why the row could not be processed.
fn write(task: &Task, out: &mut Vec<u8>, row: &Row<'_>, outcome: &Result<Option<&[u8]>, String>) {
    let field = match task.operation {
        Operation::Sign => "signature",
        Operation::PublicKey => "public_key",
        Operation::Agree => "shared_secret",
        _ => "valid",
    };
    let result = match (task.operation, outcome) {
        (Operation::Verify, _) => Some(Added::Flag(matches!(outcome, Ok(Some(_))))),
        (_, Ok(Some(value))) => Some(Added::Bytes(value)),
        _ => None,
    };
    let error = outcome.as_ref().err().map(|why| ("error", Added::Text(why)));
    let added: Vec<_> = result.map(|value| (field, value)).into_iter().chain(error).collect();
    row.write(out, &["private_key", "plaintext", "valid", "error", field], &added, task.encoding);
}

impl Tally {
    pub fn add(&mut self, other: &Self) {
        self.done += other.done;
        self.invalid += other.invalid;
        self.failed += other.failed;
    }

    pub fn all_well(&self) -> bool {
        self.invalid + self.failed == 0
    }

    pub fn summary(&self, operation: Operation) -> String {
        let Self { done, invalid, failed } = self;
        match operation {
            Operation::Verify => format!("{done} valid, {invalid} invalid, {failed} failed"),
            _ => format!("{done} done, {failed} failed"),
        }
    }
}
