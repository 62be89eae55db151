//! Adds its result to a row, and counts the outcomes.

use std::collections::BTreeSet;

use warpseal::{Column, Operation, SignatureFormat, ethereum_address, split_encapsulation};

use super::claims::{Claim, Claims};
use super::fields::Field;
use super::layout::Layout;
use super::row::Added;
use super::task::Task;

/// A result, nothing for a wrong signature or a false claim, or why the row could not be processed.
pub type Outcome<'a> = Result<Option<Done<'a>>, String>;

#[derive(Clone, Copy)]
pub struct Done<'a> {
    pub value: &'a [u8],
    pub key_version: Option<u32>,
}

#[derive(Default)]
pub struct Tally {
    done: u64,
    /// How many of the `done` rows had claims that `recover` confirmed.
    confirmed: u64,
    invalid: u64,
    failed: u64,
    pub first_error: Option<String>,
    /// The defaults under which rows were invalid or did not decrypt.
    pub assumed: BTreeSet<(String, &'static str)>,
}

/// Ends the row that begins at `start` in `out`.
pub fn finish(
    task: &Task,
    layout: &Layout,
    out: &mut Vec<u8>,
    (start, claims): (usize, Claims),
    outcome: &Outcome<'_>,
) {
    let done = outcome.as_ref().ok().copied().flatten();
    let (mut value, mut recovery_id) = (done.map(|done| done.value), None);
    let converted;
    if let Some([pair @ .., id]) = value.filter(|_| task.results().contains(&Field::RecoveryId)) {
        recovery_id = Some(u32::from(*id));
        match task.rules().map(|rules| rules.policy.settings().signature_format) {
            Some(SignatureFormat::Recoverable) => {}
            Some(format @ (SignatureFormat::Der | SignatureFormat::Eip2098)) => {
                let raw = value.filter(|_| format.has_recovery_id()).unwrap_or(pair);
                converted = format.encode([raw].iter().collect::<Column>(), &[0], pair.len() / 2);
                value = Some(converted.as_bytes());
            }
            _ => value = Some(pair),
        }
    }
    let recovers = task.operation == Operation::Recover;
    let needs_address = recovers && claims.of(task, Field::Address) != Claim::Given;
    let address = value.filter(|_| needs_address).and_then(ethereum_address);
    let added = task.results().iter().map(|field| {
        let added = match field {
            Field::Valid if recovers && !claims.are_judged(task) => None,
            Field::Valid => Some(Added::Flag(done.is_some())),
            Field::KeyVersion => done.and_then(|done| done.key_version).map(Added::Number),
            Field::RecoveryId => recovery_id.map(Added::Number),
            Field::Address => address.as_ref().map(Added::Address),
            _ if task.operation == Operation::Encapsulate => {
                let parts = value.map(split_encapsulation);
                parts.map(|it| Added::Bytes(if *field == Field::Ciphertext { it.0 } else { it.1 }))
            }
            _ => value.map(Added::Bytes),
        };
        (*field, added)
    });
    let error = (Field::Error, outcome.as_ref().err().map(|why| Added::Text(why)));
    layout.finish(task, out, (start, claims), added.chain([error]));
}

impl Tally {
    /// `is_judged` says that the row had a claim for `recover` to check.
    pub fn count(&mut self, outcome: Outcome<'_>, is_judged: bool) {
        match outcome {
            Ok(Some(_)) => {
                self.done += 1;
                self.confirmed += u64::from(is_judged);
            }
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
        self.confirmed += later.confirmed;
        self.invalid += later.invalid;
        self.failed += later.failed;
        self.first_error = self.first_error.take().or_else(|| later.first_error.clone());
        self.assumed.extend(later.assumed.iter().cloned());
    }

    pub fn rows(&self) -> u64 {
        self.done + self.invalid + self.failed
    }

    pub fn all_well(&self) -> bool {
        self.invalid + self.failed == 0
    }

    pub fn summary(&self, operation: Operation) -> String {
        let Self { done, confirmed, invalid, failed, .. } = self;
        match operation {
            Operation::Verify | Operation::VerifyMac => {
                format!("{done} valid, {invalid} invalid, {failed} failed")
            }
            _ if confirmed + invalid > 0 => format!(
                "{confirmed} valid, {invalid} invalid, {} without a claim, {failed} failed",
                done - confirmed
            ),
            _ => format!("{done} done, {failed} failed"),
        }
    }
}
