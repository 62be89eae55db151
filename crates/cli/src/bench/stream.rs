//! Runs batches again and again on an engine, and checks what comes back.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use warpseal::{Batch, Column, Engine, Inputs, Operation, Results, Status};
use warpseal_core::rsa::padding;
use warpseal_core::{KeySet, Work};

use super::{Wrong, data, parallel};

const SAMPLES_PER_BATCH: usize = 4;
const MOST_SAMPLES: usize = 1024;

/// A batch, and the status codes that are due.
#[derive(Clone)]
pub struct Case {
    batch: Batch,
    due: Vec<u8>,
}

/// What a stream of cases left behind.
#[derive(Default)]
pub struct Record {
    /// Those of its batches, if they ran one at a time.
    pub latencies: Vec<Duration>,
    items: usize,
    draws: usize,
    samples: Vec<Sample>,
}

struct Sample {
    case: usize,
    index: usize,
    value: Vec<u8>,
}

impl Case {
    pub fn new(batch: Batch) -> Self {
        let due = match batch.parts().0.operation {
            Operation::Verify => data::verdicts(0..batch.len()),
            _ => vec![Status::Ok.code(); batch.len()],
        };
        Self { batch, due }
    }

    pub fn len(&self) -> usize {
        self.due.len()
    }

    /// Its whole runs of so many items, each as a case.
    pub fn split(&self, items: usize) -> impl Iterator<Item = Self> {
        (0..self.len() / items).map(move |run| self.slice(run * items..(run + 1) * items))
    }

    pub fn slice(&self, range: Range<usize>) -> Self {
        let part = |column: &Column| column.slice(range.clone());
        let (mut request, keys) = self.batch.clone().into_parts();
        request.inputs = request.inputs.map(|inputs| match inputs.is_hashed() {
            true => Inputs::digests(inputs.hash(), part(inputs.column())),
            false => Inputs::messages(inputs.hash(), part(inputs.column())),
        });
        for column in [&mut request.signatures, &mut request.peers, &mut request.texts] {
            *column = column.as_ref().map(part);
        }
        let keys = match keys {
            KeySet::Indexed(keys, indices) => KeySet::Indexed(keys, indices[range.clone()].into()),
            KeySet::PerItem(keys) => KeySet::PerItem(part(&keys)),
            shared => shared,
        };
        Self { batch: Batch::from_parts(request, keys), due: self.due[range].to_vec() }
    }
}

/// Keeps all cases in flight for `duration`, and returns the items a second. The clock runs from
/// an empty engine to an empty engine.
pub fn together(engine: &Engine, cases: &[Case], duration: Duration) -> Result<(f64, Record)> {
    let (start, mut record) = (Instant::now(), Record::default());
    let submit = |case: usize| engine.submit(cases[case].batch.clone()).map(|it| (case, it));
    let mut in_flight = (0..cases.len()).map(submit).collect::<Result<VecDeque<_>, _>>()?;
    while let Some((case, pending)) = in_flight.pop_front() {
        record.take(cases, case, pending.wait()?)?;
        if start.elapsed() < duration {
            in_flight.push_back(submit(case)?);
        }
    }
    Ok((record.items as f64 / start.elapsed().as_secs_f64(), record))
}

/// As [`together`], but each batch waits for the one before. At least one is run.
pub fn in_turn(engine: &Engine, cases: &[Case], duration: Duration) -> Result<(f64, Record)> {
    let (start, mut record) = (Instant::now(), Record::default());
    for case in (0..cases.len()).cycle() {
        let sent = Instant::now();
        let results = engine.run(cases[case].batch.clone())?;
        record.latencies.push(sent.elapsed());
        record.take(cases, case, results)?;
        if start.elapsed() >= duration {
            break;
        }
    }
    Ok((record.items as f64 / start.elapsed().as_secs_f64(), record))
}

impl Record {
    fn take(&mut self, cases: &[Case], case: usize, results: Results) -> Result<()> {
        let is_right = results.status_codes() == cases[case].due;
        ensure!(is_right, Wrong("an item has the wrong status".into()));
        self.items += results.len();
        // Every batch has the same chance of ending among the samples.
        for _ in 0..SAMPLES_PER_BATCH.min(results.len()) {
            self.draws += 1;
            let slot = fastrand::usize(..self.draws);
            if slot < MOST_SAMPLES {
                let index = fastrand::usize(..results.len());
                let value = results.values().get(index).unwrap_or_default().to_vec();
                self.samples.push(Sample { case, index, value });
                if self.samples.len() > MOST_SAMPLES {
                    self.samples.swap_remove(slot);
                }
            }
        }
        Ok(())
    }

    /// Has an independent library confirm the samples, and returns their number.
    pub fn confirm(&self, cases: &[Case]) -> Result<u64> {
        let works = cases.iter().map(|case| Work::new(case.batch.clone()));
        let works = works.collect::<Result<Vec<_>, _>>()?;
        let right = parallel::count(&self.samples, |Sample { case, index, value }| {
            let (work, status) = (&works[*case], Status::from_code(cases[*case].due[*index]));
            let mut padded = vec![0; work.values_len(*index..index + 1)];
            let value = if work.scheme().row().has_masks && work.operation() == Operation::Decrypt {
                padding::lay_decrypted(value, &mut padded);
                &padded
            } else {
                value
            };
            warpseal_cpu::confirm_independently(work, *index, status, value)
        })?;
        ensure!(right == self.samples.len(), Wrong("a result is wrong".into()));
        Ok(right as u64)
    }
}

#[cfg(test)]
mod tests {
    use warpseal::{Backend, Config, PrivateKey, Scheme};

    use super::*;

    #[test]
    fn a_wrong_status_and_a_wrong_value_are_caught() {
        let engine = Engine::new(Config::default().backend(Backend::Cpu)).unwrap();
        let scheme = Scheme::EcdsaP256;
        let key = PrivateKey::generate(scheme.key_type()).unwrap();
        let whole = Case::new(Batch::sign(scheme, &key, data::digests(scheme, 9).unwrap()));
        let mut cases: Vec<_> = whole.split(4).collect();

        let (_, mut record) = together(&engine, &cases, Duration::ZERO).unwrap();
        assert_eq!(record.confirm(&cases).unwrap(), 8);
        record.samples[7].value[40] ^= 1;
        assert!(record.confirm(&cases).unwrap_err().is::<Wrong>());

        cases[0].due[3] = Status::InvalidSignature.code();
        assert!(in_turn(&engine, &cases, Duration::ZERO).is_err_and(|why| why.is::<Wrong>()));
    }
}
