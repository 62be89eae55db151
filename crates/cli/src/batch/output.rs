//! Adds its result to a row, and counts the outcomes.

use warpseal::{Column, Operation, SignatureFormat, ethereum_address};

use super::Task;
use super::fields::Field;
use super::layout::Layout;
use super::row::Added;

/// A value, nothing for a wrong signature, or why the row could not be processed.
pub type Outcome<'a> = Result<Option<&'a [u8]>, String>;

#[derive(Default)]
pub struct Tally {
    done: u64,
    invalid: u64,
    failed: u64,
    pub first_error: Option<String>,
}

/// Ends a row whose start is in `out`.
pub fn finish(task: &Task, layout: &Layout, out: &mut Vec<u8>, outcome: &Outcome<'_>) {
    let fields = task.results();
    let (der, address);
    let values = match (task.operation, outcome) {
        (Operation::Verify, _) => [Some(Added::Flag(matches!(outcome, Ok(Some(_))))), None],
        (Operation::Sign, Ok(Some(value @ [pair @ .., id]))) if fields.len() > 1 => {
            let signature = match task.signature_format.unwrap_or_default() {
                SignatureFormat::Recoverable => value,
                format @ SignatureFormat::Der => {
                    der = format.encode([pair].iter().collect::<Column>(), &[0], pair.len() / 2);
                    der.as_bytes()
                }
                _ => pair,
            };
            [Some(Added::Bytes(signature)), Some(Added::Digit(*id))]
        }
        (Operation::Recover, Ok(Some(key))) => {
            address = ethereum_address(key);
            [Some(Added::Bytes(key)), address.as_ref().map(|it| Added::Bytes(it))]
        }
        (_, Ok(Some(value))) => [Some(Added::Bytes(value)), None],
        _ => [None; 2],
    };
    let error = (Field::Error, outcome.as_ref().err().map(|why| Added::Text(why)));
    layout.finish(task, out, fields.iter().copied().zip(values).chain([error]));
}

impl Tally {
    pub fn count(&mut self, outcome: Outcome<'_>) {
        match outcome {
            Ok(Some(_)) => self.done += 1,
            Ok(None) => self.invalid += 1,
            Err(why) => {
                self.failed += 1;
                self.first_error.get_or_insert(why);
            }
        }
    }

    /// Adds the outcomes of later rows.
    pub fn add(&mut self, later: &Self) {
        self.done += later.done;
        self.invalid += later.invalid;
        self.failed += later.failed;
        self.first_error = self.first_error.take().or_else(|| later.first_error.clone());
    }

    pub fn rows(&self) -> u64 {
        self.done + self.invalid + self.failed
    }

    pub fn all_well(&self) -> bool {
        self.invalid + self.failed == 0
    }

    pub fn summary(&self, operation: Operation) -> String {
        let Self { done, invalid, failed, .. } = self;
        match operation {
            Operation::Verify => format!("{done} valid, {invalid} invalid, {failed} failed"),
            _ => format!("{done} done, {failed} failed"),
        }
    }
}
