//! The rows that go through the public API, from host memory to host memory.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use warpseal::{
    Batch, Column, Engine, KeyType, Keys, PrivateKey, SignatureFormat, split_encapsulation,
};

use super::data::{self, Signed};
use super::engines::Engines;
use super::families::{LibraryRow, Task};
use super::stream::{self, Case};
use super::{Row, parallel};

/// The distinct batches of a row. All are in flight at once, again and again.
const BATCHES: usize = 4;
const CPU_BATCH_PER_CORE: usize = 512;

/// RSA's private operations are slower by a hundred times and more.
const RSA_SHRINKS: usize = 16;

/// An item of ML-DSA or ML-KEM has kilobytes.
const BULKY_SHRINKS: usize = 16;

const KNOWN_KEYS: usize = 16;

/// Small batches that run one at a time are cut from this many items.
const DISTINCT_ITEMS: usize = 256;

/// RSA's keys take long to make, so they are made side by side, and once.
#[derive(Default)]
pub struct Keyring(HashMap<KeyType, Vec<PrivateKey>>);

impl Keyring {
    fn get(&mut self, key_type: KeyType) -> Result<Vec<PrivateKey>> {
        if let Some(keys) = self.0.get(&key_type) {
            return Ok(keys.clone());
        }
        let keys = parallel::map(0..KNOWN_KEYS, |_| Ok(PrivateKey::generate(key_type)?))?;
        Ok(self.0.entry(key_type).or_insert(keys).clone())
    }
}

impl LibraryRow {
    pub fn takes_any_size(&self) -> bool {
        self.size.is_none()
    }

    /// With a `size`, one batch of it is in flight.
    pub fn measure(
        &self,
        engines: &Engines,
        keyring: &mut Keyring,
        size: Option<usize>,
    ) -> Result<Row> {
        let keys = keyring.get(self.key_type)?;
        self.prepare(&engines.tested, &keys)?;
        let (mut row, cases) = match size.or(self.size) {
            Some(items) => self.measure_in_turn(engines, &keys, items)?,
            None => self.measure_together(engines, &keys)?,
        };
        if let Some(beside) = &engines.beside {
            if size.is_none() {
                self.prepare(&beside.serial, &keys)?;
                row.kernel_ops_per_s = Some(kernel_rate(&beside.serial, &cases, engines.briefly)?);
            }
            add_cpu(&mut row, &beside.cpu, &cases, engines.briefly)?;
        }
        Ok(row)
    }

    fn prepare(&self, engine: &Engine, keys: &[PrivateKey]) -> Result<()> {
        engine.prepare(self.scheme)?;
        if self.task == Task::VerifyKnownKey {
            keys.iter().try_for_each(|key| engine.register(key.public_key()))?;
        }
        Ok(())
    }

    fn measure_together(&self, engines: &Engines, keys: &[PrivateKey]) -> Result<(Row, Vec<Case>)> {
        let engine = &engines.tested;
        let items = if engines.beside.is_some() {
            engines.gpu_batch
        } else {
            engines.cpu_batch.unwrap_or(CPU_BATCH_PER_CORE * crate::cores())
        };
        let items = match self.task {
            Task::Sign | Task::Decrypt if self.key_type.row().is_slow => items / RSA_SHRINKS,
            _ if self.key_type.row().is_slow => items / 8,
            _ if self.key_type.row().is_bulky => items / BULKY_SHRINKS,
            _ => items,
        };
        let cases = parallel::map(0..BATCHES, |_| Ok(Case::new(self.batch(engine, keys, items)?)))?;

        stream::together(engine, &cases, Duration::ZERO)?;
        let (row, record) =
            engines.time(&self.name, || stream::together(engine, &cases, engines.duration))?;
        let checked = record.confirm(&cases)?;
        Ok((Row { batch: items, in_flight: Some(BATCHES), checked, ..row }, cases))
    }

    fn measure_in_turn(
        &self,
        engines: &Engines,
        keys: &[PrivateKey],
        items: usize,
    ) -> Result<(Row, Vec<Case>)> {
        let engine = &engines.tested;
        let whole = self.batch(engine, keys, DISTINCT_ITEMS.next_multiple_of(items))?;
        let cases: Vec<_> = Case::new(whole).split(items).collect();

        stream::in_turn(engine, &cases, engines.briefly / 4)?;
        let (mut row, record) =
            engines.time(&self.name, || stream::in_turn(engine, &cases, engines.duration))?;
        (row.batch, row.in_flight, row.checked) = (items, Some(1), record.confirm(&cases)?);
        row.set_latencies(record.latencies);
        Ok((row, cases))
    }

    fn batch(&self, engine: &Engine, keys: &[PrivateKey], items: usize) -> Result<Batch> {
        let scheme = self.scheme;
        let indices: Vec<_> = (0..items).map(|_| fastrand::u32(..keys.len() as u32)).collect();
        let mixed = Keys::indexed(keys.to_vec(), indices.clone());
        let usual = if self.key_type.row().is_slow { mixed.clone() } else { Keys::from(&keys[0]) };
        let (keys, signed) = match self.task {
            Task::Sign | Task::SignDeterministic => {
                let batch = Batch::sign(scheme, usual, data::digests(scheme, items)?);
                return Ok(batch.deterministic(self.task == Task::SignDeterministic));
            }
            Task::SignMessage => {
                return Ok(Batch::sign(scheme, &keys[0], data::messages(scheme, items)?));
            }
            Task::Recover => {
                let own_keys = Keys::per_item(data::key_pairs(engine, scheme, items)?.0);
                let digests = data::digests(scheme, items)?;
                let sign = Batch::sign(scheme, own_keys, digests.clone());
                let signed = engine.run(sign.signature_format(SignatureFormat::Recoverable))?;
                return Ok(Batch::recover(scheme, digests, data::values(signed)?));
            }
            Task::Encrypt | Task::Decrypt => {
                let texts = data::digests(scheme, items)?.column().clone();
                let encrypt = Batch::encrypt(scheme, usual.clone(), texts);
                return Ok(match self.task {
                    Task::Encrypt => encrypt,
                    _ => Batch::decrypt(scheme, usual, data::values(engine.run(encrypt)?)?),
                });
            }
            Task::Agree => {
                return Ok(Batch::agree(
                    scheme,
                    &keys[0],
                    data::key_pairs(engine, scheme, items)?.1,
                ));
            }
            Task::PublicKey => {
                return Ok(Batch::public_keys(scheme, data::key_pairs(engine, scheme, items)?.0));
            }
            Task::Encapsulate => {
                let keys = Keys::per_item(data::key_pairs(engine, scheme, items)?.1);
                return Ok(Batch::encapsulate(scheme, keys));
            }
            Task::Decapsulate => {
                let made = engine
                    .run(Batch::encapsulate(scheme, Keys::repeated(keys[0].clone(), items)))?;
                let ciphertexts = made.values().iter().map(|value| split_encapsulation(value).0);
                return Ok(Batch::decapsulate(scheme, usual, ciphertexts.collect::<Column>()));
            }
            Task::Verify => {
                let signed = Signed::with_own_keys(engine, scheme, items)?;
                (Keys::per_item(signed.public_keys.clone()), signed)
            }
            Task::VerifyKnownKey => {
                let signed = Signed::by(engine, scheme, mixed, items)?;
                (Keys::indexed(keys.iter().map(|key| key.public_key().clone()), indices), signed)
            }
        };
        Ok(Batch::verify(scheme, keys, signed.inputs, signed.signatures))
    }
}

/// Runs the row on the CPU tier. Batches that would keep it for long are cut short: it has reached
/// its full rate well before.
fn add_cpu(row: &mut Row, cpu: &Engine, cases: &[Case], duration: Duration) -> Result<()> {
    let is_in_turn = row.in_flight == Some(1);
    let enough = duration / if is_in_turn { 8 } else { 32 };
    // These runs also teach the engine what an item costs. One slow run may be a cold one.
    let (mut items, mut slow_runs) = (crate::cores().min(row.batch), 0);
    while slow_runs < 3 {
        let (rate, _) = stream::in_turn(cpu, &[cases[0].slice(0..items)], enough / 8)?;
        if items == row.batch {
            break;
        } else if items as f64 / rate >= enough.as_secs_f64() {
            slow_runs += 1;
        } else {
            (items, slow_runs) = ((4 * items).min(row.batch), 0);
        }
    }
    let cases: Vec<_> = cases.iter().map(|case| case.slice(0..items)).collect();
    let run = if is_in_turn { stream::in_turn } else { stream::together };
    let (rate, record) = run(cpu, &cases, duration)?;
    record.confirm(&cases)?;
    row.set_cpu(items, rate);
    Ok(())
}

/// The items for each second that a GPU's kernels ran, summed over the GPUs.
fn kernel_rate(serial: &Engine, cases: &[Case], duration: Duration) -> Result<f64> {
    stream::in_turn(serial, &cases[..1], Duration::ZERO)?;
    let before = serial.devices();
    // Two keep one lane's queue from running dry.
    stream::together(serial, &cases[..cases.len().min(2)], duration)?;
    let spans =
        before.iter().zip(serial.devices()).filter(|(before, after)| after.items > before.items);
    let rates = spans.map(|(before, after)| {
        (after.items - before.items) as f64 / (after.kernel_time - before.kernel_time).as_secs_f64()
    });
    Ok(rates.sum())
}
