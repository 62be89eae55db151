//! A batch with its expected results, and the helpers that build one.

use num_bigint::BigUint;
use warpseal_core::{Batch, Column, Kind, Operation, Results, Scheme, Status, Work, fill_random};

use crate::failure::Failure;

/// Computes a batch on the tier under test.
pub(crate) type Run<'a> = dyn FnMut(Batch) -> Result<Results, Failure> + 'a;

/// A batch, and the expected result of each item.
pub(super) struct Trial {
    pub batch: Batch,
    pub due: Vec<Due>,
}

pub(super) struct Due {
    pub what: String,
    pub status: Status,
    /// The value, where it is known beforehand. The CPU confirms it in any case.
    pub value: Option<Vec<u8>>,
}

impl Due {
    pub fn new(what: impl Into<String>, status: Status) -> Self {
        Self { what: what.into(), status, value: None }
    }

    pub fn value(what: impl Into<String>, value: Vec<u8>) -> Self {
        Self { value: Some(value), ..Self::new(what, Status::Ok) }
    }
}

pub(super) fn signs(scheme: Scheme) -> bool {
    scheme.offers(Operation::Sign)
}

pub(super) fn on_cpu(batch: &Batch) -> Result<Results, Failure> {
    warpseal_cpu::run_batch(batch.clone()).map_err(Failure::from)
}

pub(super) fn one(bytes: &[u8]) -> Column {
    [bytes].iter().collect()
}

impl Trial {
    /// Returns the number of items.
    pub fn check(&self, run: &mut Run<'_>) -> Result<usize, Failure> {
        self.check_sample(run, self.due.len()).map(|results| results.len())
    }

    /// The CPU confirms about `sample` of the results, the last among them.
    pub fn check_sample(&self, run: &mut Run<'_>, sample: usize) -> Result<Results, Failure> {
        let results = run(self.batch.clone())?;
        if results.len() != self.due.len() {
            return Err(Failure::WrongResult(format!(
                "{} results for {} items",
                results.len(),
                self.due.len()
            )));
        }
        let work = work(&self.batch)?;
        for (index, (due, status)) in self.due.iter().zip(results.statuses()).enumerate() {
            if status != due.status {
                return Err(Failure::WrongResult(format!(
                    "{}: got {status:?}, not {:?}",
                    due.what, due.status
                )));
            }
            let value = results.values().get(index).unwrap_or_default();
            let as_known = due.value.as_ref().is_none_or(|known| known == value);
            let is_sampled =
                (self.due.len() - 1 - index).is_multiple_of(self.due.len().div_ceil(sample));
            // `confirm` takes a tier's raw value, which an unpadded plaintext no longer is. The
            // known value checks that case.
            let is_unpadded =
                work.scheme().row().has_masks && work.operation() == Operation::Decrypt;
            let confirm = || warpseal_cpu::confirm_independently(&work, index, status, value);
            if !as_known || is_sampled && !is_unpadded && !confirm() {
                return Err(Failure::WrongResult(format!("{}: the result is wrong", due.what)));
            }
        }
        Ok(results)
    }
}

pub(super) fn work(batch: &Batch) -> Result<Work, Failure> {
    Work::new(batch.clone()).map_err(Failure::from)
}

pub(super) fn kind(batch: &Batch) -> Result<Kind, Failure> {
    Ok(work(batch)?.kind())
}

pub(super) fn bytes(len: usize) -> Result<Vec<u8>, Failure> {
    let mut bytes = vec![0; len];
    fill_random(&mut bytes)?;
    Ok(bytes)
}

pub(super) fn number(hex: &str) -> BigUint {
    BigUint::parse_bytes(hex.as_bytes(), 16).expect("a constant is hexadecimal")
}

pub(super) const VALID: Status = Status::Ok;

/// A signature to check, and its verdict.
#[derive(Clone)]
pub(super) struct Case {
    pub what: &'static str,
    pub key: Vec<u8>,
    /// For BIP-340, the message.
    pub digest: Vec<u8>,
    pub signature: Vec<u8>,
    pub status: Status,
}

impl Case {
    pub fn valid(key: Vec<u8>, digest: Vec<u8>, signature: Vec<u8>) -> Self {
        Self { what: "a neighbour", key, digest, signature, status: VALID }
    }

    pub fn named(self, what: &'static str, status: Status) -> Self {
        Self { what, status, ..self }
    }
}
