//! The rows that go through the public API, from host memory to host memory.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use warpseal::{
    Backend, Batch, Config, Engine, Error, Keys, Operation, PrivateKey, Results, Scheme,
    SignatureFormat, Status,
};
use warpseal_core::Work;

use super::data::{self, Signed};
use super::{Row, Wrong, hardware};

/// The distinct batches of a row. All are in flight at once, again and again.
const BATCHES: usize = 4;
const GPU_BATCH: usize = 1 << 20;
const CPU_BATCH_PER_CORE: usize = 512;

const KNOWN_KEYS: usize = 16;
const SAMPLES_PER_BATCH: usize = 4;

pub struct LibraryRow {
    pub name: String,
    scheme: Scheme,
    task: Task,
}

#[derive(Clone, Copy, PartialEq)]
enum Task {
    Sign,
    SignDeterministic,
    Verify,
    VerifyKnownKey,
    Agree,
    SignMessage,
    Recover,
    Encrypt,
    Decrypt,
}

/// The engine under test, and one whose launches do not overlap, to time the kernels alone.
pub struct Engines {
    config: Config,
    opened: Option<(Engine, Option<Engine>)>,
}

pub fn rows() -> Vec<LibraryRow> {
    let tasks = [
        ("sign", Operation::Sign, Task::Sign),
        ("sign-deterministic", Operation::Sign, Task::SignDeterministic),
        ("verify", Operation::Verify, Task::Verify),
        ("verify-known-key", Operation::Verify, Task::VerifyKnownKey),
        ("agree", Operation::Agree, Task::Agree),
        ("sign-message", Operation::Sign, Task::SignMessage),
        ("recover", Operation::Recover, Task::Recover),
        ("encrypt", Operation::Encrypt, Task::Encrypt),
        ("decrypt", Operation::Decrypt, Task::Decrypt),
    ];
    let of = |&scheme: &Scheme| {
        let offered = tasks.into_iter().filter(move |(_, operation, task)| match task {
            _ if matches!(scheme, Scheme::Ed25519ph | Scheme::Ed25519ctx) => false,
            Task::SignDeterministic => matches!(scheme, Scheme::EcdsaP256 | Scheme::EcdsaSecp256k1),
            Task::SignMessage => matches!(scheme, Scheme::EcdsaP256 | Scheme::Sm2),
            Task::VerifyKnownKey => {
                matches!(
                    scheme,
                    Scheme::EcdsaP256 | Scheme::EcdsaSecp256k1 | Scheme::Sm2 | Scheme::Ed25519
                )
            }
            _ => scheme.offers(*operation),
        });
        offered.map(move |(name, _, task)| LibraryRow {
            name: format!("{scheme}/{name}"),
            scheme,
            task,
        })
    };
    Scheme::ALL.iter().flat_map(of).collect()
}

impl Engines {
    pub fn new(config: Config) -> Self {
        Self { config, opened: None }
    }

    fn get(&mut self) -> Result<&(Engine, Option<Engine>), Error> {
        let opened = match self.opened.take() {
            Some(opened) => opened,
            None => {
                let config = self.config.clone().queue_time(Duration::from_secs(60));
                let engine = Engine::new(config.clone())?;
                let serial = engine
                    .why_no_gpu()
                    .is_none()
                    .then(|| Engine::new(config.backend(Backend::Gpu).lanes(1)));
                (engine, serial.transpose()?)
            }
        };
        Ok(self.opened.insert(opened))
    }
}

impl LibraryRow {
    pub fn measure(&self, engines: &mut Engines, duration: Duration) -> Result<Row> {
        let (engine, serial) = engines.get()?;
        engine.prepare(self.scheme)?;
        let items = if serial.is_some() { GPU_BATCH } else { CPU_BATCH_PER_CORE * crate::cores() };
        let keys = (0..KNOWN_KEYS)
            .map(|_| PrivateKey::generate(self.scheme.key_type()))
            .collect::<Result<Vec<_>, _>>()?;
        if self.task == Task::VerifyKnownKey {
            for engine in [engine].into_iter().chain(serial) {
                keys.iter().try_for_each(|key| engine.register(key.public_key()))?;
            }
        }
        let batches =
            (0..BATCHES).map(|_| self.batch(engine, &keys, items)).collect::<Result<Vec<_>>>()?;
        let due = match self.task {
            Task::Verify | Task::VerifyKnownKey => data::verdicts(0..items),
            _ => vec![Status::Ok.code(); items],
        };

        stream(engine, &batches, Duration::ZERO, |_, _| Ok(()))?;
        let mut samples = Vec::new();
        let ops_per_s = stream(engine, &batches, duration, |batch, results| {
            ensure!(results.status_codes() == due, Wrong("an item has the wrong status".into()));
            for index in std::iter::repeat_with(|| fastrand::usize(..items)).take(SAMPLES_PER_BATCH)
            {
                samples.push((
                    batch,
                    index,
                    results.values().get(index).unwrap_or_default().to_vec(),
                ));
            }
            Ok(())
        })?;
        let works =
            batches.iter().map(|batch| Work::new(batch.clone())).collect::<Result<Vec<_>, _>>()?;
        for (batch, index, value) in &samples {
            let right = warpseal_cpu::confirm_independently(
                &works[*batch],
                *index,
                Status::from_code(due[*index]),
                value,
            );
            ensure!(right, Wrong("a result is wrong".into()));
        }

        let devices = engine.devices();
        if let Some(failure) = devices.iter().find_map(|device| device.failure.clone()) {
            return Err(Wrong(failure).into());
        }
        let names: Vec<_> = devices.into_iter().map(|device| device.info.name).collect();
        let (backend, device) = hardware(serial.as_ref().map(|_| names.join(", ")));
        Ok(Row {
            name: self.name.clone(),
            backend,
            device,
            batch: items,
            ops_per_s,
            kernel_ops_per_s: serial
                .as_ref()
                .map(|serial| kernel_rate(serial, &batches))
                .transpose()?,
            checked: samples.len() as u64,
            p50_us: None,
            p99_us: None,
        })
    }

    fn batch(&self, engine: &Engine, keys: &[PrivateKey], items: usize) -> Result<Batch> {
        let scheme = self.scheme;
        let (keys, signed) = match self.task {
            Task::Sign | Task::SignDeterministic => {
                let batch = Batch::sign(scheme, &keys[0], data::digests(scheme, items)?);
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
                let encrypt = Batch::encrypt(scheme, &keys[0], texts);
                return Ok(match self.task {
                    Task::Encrypt => encrypt,
                    _ => Batch::decrypt(scheme, &keys[0], data::values(engine.run(encrypt)?)?),
                });
            }
            Task::Agree => {
                return Ok(Batch::agree(
                    scheme,
                    &keys[0],
                    data::key_pairs(engine, scheme, items)?.1,
                ));
            }
            Task::Verify => {
                let signed = Signed::with_own_keys(engine, scheme, items)?;
                (Keys::per_item(signed.public_keys.clone()), signed)
            }
            Task::VerifyKnownKey => {
                let indices: Vec<_> =
                    (0..items).map(|_| fastrand::u32(..keys.len() as u32)).collect();
                let signed = Signed::by(
                    engine,
                    scheme,
                    Keys::indexed(keys.to_vec(), indices.clone()),
                    items,
                )?;
                (Keys::indexed(keys.iter().map(|key| key.public_key().clone()), indices), signed)
            }
        };
        Ok(Batch::verify(scheme, keys, signed.inputs, signed.signatures))
    }
}

/// Keeps all batches in flight for `duration`, and returns the items a second. The clock runs from
/// an empty engine to an empty engine.
fn stream(
    engine: &Engine,
    batches: &[Batch],
    duration: Duration,
    mut take: impl FnMut(usize, &Results) -> Result<()>,
) -> Result<f64> {
    let (start, mut items) = (Instant::now(), 0);
    let submit =
        |index: usize| engine.submit(batches[index].clone()).map(|pending| (index, pending));
    let mut in_flight = (0..batches.len()).map(submit).collect::<Result<VecDeque<_>, _>>()?;
    while let Some((index, pending)) = in_flight.pop_front() {
        let results = pending.wait()?;
        take(index, &results)?;
        items += results.len();
        drop(results);
        if start.elapsed() < duration {
            in_flight.push_back(submit(index)?);
        }
    }
    Ok(items as f64 / start.elapsed().as_secs_f64())
}

/// The items for each second that a GPU's kernels ran, summed over the GPUs.
fn kernel_rate(serial: &Engine, batches: &[Batch]) -> Result<f64> {
    serial.run(batches[0].clone())?;
    let before = serial.devices();
    stream(serial, batches, Duration::from_millis(200), |_, _| Ok(()))?;
    let spans =
        before.iter().zip(serial.devices()).filter(|(before, after)| after.items > before.items);
    let rates = spans.map(|(before, after)| {
        (after.items - before.items) as f64 / (after.kernel_time - before.kernel_time).as_secs_f64()
    });
    Ok(rates.sum())
}
