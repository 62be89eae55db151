//! Turns a chunk of lines into batches, and their results back into lines.

use std::collections::HashMap;

use anyhow::Result;
use warpseal::{
    Batch, Bytes, Column, Inputs, Keys, Operation, Results, Scheme, SignatureFormat, Status,
};
use zeroize::Zeroizing;

use super::Task;
use super::item::Item;
use super::lines::{Chunk, LONGEST_LINE};
use super::output::{self, Tally};
use super::row::Row;
use super::rsa;
use crate::runner::{Runner, TheKey};

/// Of one batch, so that it fits a server's frame.
const MOST_BYTES: usize = 15 << 20;

/// Where a row's result is: the batch, and the item in it.
type Place = (usize, usize);

pub fn process(task: &Task, runner: &Runner, chunk: &Chunk) -> Result<(Vec<u8>, Tally)> {
    // Rows share a batch if they agree on their hash, whether it has been applied, and their padding.
    let (mut groups, mut batches) = (HashMap::new(), Vec::<Vec<Item>>::new());
    let mut place = |item: Item| {
        if runner.is_remote() && item.size() > MOST_BYTES {
            return Err(format!("a server takes rows of up to {} MiB", MOST_BYTES >> 20));
        }
        let form = (item.input.as_ref().map(|input| (input.hash, input.hashed)), item.settings);
        let (group, bytes) = groups.entry(form).or_insert((0, usize::MAX));
        if bytes.saturating_add(item.size()) > MOST_BYTES {
            (*group, *bytes) = (batches.len(), 0);
            batches.push(Vec::new());
        }
        *bytes += item.size();
        batches[*group].push(item);
        Ok((*group, batches[*group].len() - 1))
    };
    let mut rows: Vec<(u64, Row<'_>, Result<Place, String>)> = Vec::new();
    for (number, line) in chunk.lines() {
        let line = line.ok_or_else(|| format!("longer than {} MiB", LONGEST_LINE >> 20));
        rows.push(match line.and_then(Row::parse) {
            Ok(row) => {
                let placed = Item::read(task, &row, runner.key()).and_then(&mut place);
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
            Err(Status::InvalidSignature) if task.operation == Operation::Verify => Ok(None),
            Err(Status::InvalidSignature) => {
                Err("no key can be recovered from the signature".into())
            }
            Err(failure) if task.scheme.is_rsa() => {
                Err(rsa::explain(&batches[group][index], failure))
            }
            Err(failure) => Err(failure.to_string()),
        });
        tally.count(&outcome);
        output::write(
            task,
            &mut out,
            &row,
            &outcome.map_err(|why| format!("line {number}: {why}")),
        );
    }
    Ok((out, tally))
}

fn run(task: &Task, runner: &Runner, items: &[Item]) -> Result<Results> {
    let Task { operation, scheme, .. } = *task;
    let (operands, own_keys) =
        (wiped(items, |item| &item.operand)?, wiped(items, |item| &item.key)?);
    let keys =
        if runner.key().is_some() { TheKey.into() } else { Keys::per_item(own_keys.clone()) };
    let all = || items.iter().flat_map(|item| &item.input);
    let inputs = items[0].input.as_ref().map(|first| {
        let make = if first.hashed { Inputs::digests } else { Inputs::messages };
        make(first.hash, all().map(|input| &input.bytes).collect::<Column>())
    });

    let batch = match (operation, inputs, runner.key()) {
        (Operation::Sign, Some(inputs), _) => {
            let format = match scheme.offers(Operation::Recover) {
                true => SignatureFormat::Recoverable,
                false => task.signature_format.unwrap_or_default(),
            };
            Batch::sign(scheme, keys, inputs)
                .deterministic(task.deterministic)
                .signature_format(format)
        }
        (Operation::Verify, Some(inputs), _) => Batch::verify(scheme, keys, inputs, operands),
        (Operation::Recover, Some(inputs), _) => Batch::recover(scheme, inputs, operands),
        (Operation::Agree, ..) => Batch::agree(scheme, keys, operands),
        (Operation::Encrypt, ..) => Batch::encrypt(scheme, keys, operands)
            .ciphertext_format(task.ciphertext_format.unwrap_or_default()),
        (Operation::Decrypt, ..) => Batch::decrypt(scheme, keys, operands),
        (_, _, None) => Batch::public_keys(scheme, own_keys),
        (_, _, Some(key)) => {
            // Where only x is wanted, it follows the tag.
            let point = key.public_key().as_bytes();
            let raw = if scheme == Scheme::Bip340 { &point[1..=32] } else { point };
            let same = std::iter::repeat_n(raw, items.len()).collect();
            return Ok(Results::new(vec![0; items.len()].into(), same, warpseal::Tier::Cpu));
        }
    };
    let ids: Vec<_> = items.iter().flat_map(Item::context).collect();
    let batch = match ids.first() {
        Some(id) if ids.iter().all(|other| other == id) => batch.context(id),
        Some(_) => batch.contexts(ids.iter().collect::<Column>()),
        None => batch,
    };
    let rsa::Settings { padding, oaep_hash } = items[0].settings;
    let batch = oaep_hash.into_iter().fold(padding.apply(batch), Batch::oaep_hash);
    runner.run(batch.low_s(task.low_s))
}

/// A field of every item, in a column that is wiped after use.
fn wiped(items: &[Item], field: impl Fn(&Item) -> &[u8]) -> Result<Column> {
    let fields: Vec<_> = items.iter().map(field).collect();
    let bytes = Bytes::from_owner(Zeroizing::new(fields.concat()));
    Ok(Column::variable(fields.iter().map(|field| field.len()), bytes)?)
}
