//! Writes a row with its result, and counts the outcomes.

use warpseal::{Column, Operation, SignatureFormat, ethereum_address};

use super::Task;
use super::row::{Added, Row};

/// A value, nothing for a wrong signature, or why the row could not be processed.
pub type Outcome<'a> = Result<Option<&'a [u8]>, String>;

#[derive(Default)]
pub struct Tally {
    done: u64,
    invalid: u64,
    failed: u64,
}

pub fn write(task: &Task, out: &mut Vec<u8>, row: &Row<'_>, outcome: &Outcome<'_>) {
    let recoverable = task.scheme.offers(Operation::Recover);
    let fields = match task.operation {
        Operation::Sign if recoverable => ["signature", "recovery_id"],
        Operation::Sign => ["signature"; 2],
        Operation::Recover => ["public_key", "address"],
        Operation::PublicKey => ["public_key"; 2],
        Operation::Agree => ["shared_secret"; 2],
        Operation::Encrypt => ["ciphertext"; 2],
        Operation::Decrypt => ["plaintext"; 2],
        _ => ["valid"; 2],
    };
    let (signature, address);
    let values = match (task.operation, outcome) {
        (Operation::Verify, _) => vec![Added::Flag(matches!(outcome, Ok(Some(_))))],
        (Operation::Sign, Ok(Some(value @ [pair @ .., id]))) if recoverable => {
            let format = task.signature_format.unwrap_or_default();
            let kept = if format == SignatureFormat::Recoverable { value } else { pair };
            signature = format.encode([kept].iter().collect::<Column>(), &[0], pair.len() / 2);
            vec![Added::Bytes(signature.as_bytes()), Added::Number(*id)]
        }
        (Operation::Recover, Ok(Some(key))) => {
            address = ethereum_address(key);
            [*key].into_iter().chain(address.as_ref().map(|it| &it[..])).map(Added::Bytes).collect()
        }
        (_, Ok(Some(value))) => vec![Added::Bytes(value)],
        _ => Vec::new(),
    };
    let error = outcome.as_ref().err().map(|why| ("error", Added::Text(why)));
    let added: Vec<_> = fields.into_iter().zip(values).chain(error).collect();
    let dropped = ["private_key", "plaintext", "valid", "error", fields[0], fields[1]];
    row.write(out, &dropped, &added, task.encoding);
}

impl Tally {
    pub fn count(&mut self, outcome: &Outcome<'_>) {
        *match outcome {
            Ok(Some(_)) => &mut self.done,
            Ok(None) => &mut self.invalid,
            Err(_) => &mut self.failed,
        } += 1;
    }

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
