//! The rows that go through the public API, from host memory to host memory.

use std::collections::{HashMap, VecDeque};
use std::thread::ScopedJoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use warpseal::{
    Backend, Batch, Config, Engine, Error, KeyType, Keys, Operation, PrivateKey, Results, Scheme,
    SignatureFormat, Status,
};
use warpseal_core::Work;
use warpseal_core::rsa::padding;

use super::data::{self, Signed};
use super::{Row, Wrong, hardware};

/// The distinct batches of a row. All are in flight at once, again and again.
const BATCHES: usize = 4;
const GPU_BATCH: usize = 1 << 20;
const CPU_BATCH_PER_CORE: usize = 512;

/// RSA's private operations are slower by a hundred times and more.
const RSA_SHRINKS: usize = 16;
const FEW: usize = 256;

const KNOWN_KEYS: usize = 16;
const SAMPLES_PER_BATCH: usize = 4;

pub struct LibraryRow {
    pub name: String,
    scheme: Scheme,
    key_type: KeyType,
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
    /// One small batch at a time, for its latency.
    SignFew,
}

/// The engine under test, and one whose launches do not overlap, to time the kernels alone.
pub struct Engines {
    config: Config,
    opened: Option<(Engine, Option<Engine>)>,
    keys: HashMap<KeyType, Vec<PrivateKey>>,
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
            key_type: scheme.key_type(),
            task,
        })
    };
    Scheme::ALL.iter().filter(|scheme| !scheme.is_rsa()).flat_map(of).chain(rsa_rows()).collect()
}

fn rsa_rows() -> impl Iterator<Item = LibraryRow> {
    let tasks = [
        ("sign", Scheme::RsaPkcs1, Task::Sign),
        ("verify", Scheme::RsaPkcs1, Task::VerifyKnownKey),
        ("latency-256", Scheme::RsaPkcs1, Task::SignFew),
        ("pss-sign", Scheme::RsaPss, Task::Sign),
        ("pss-verify", Scheme::RsaPss, Task::VerifyKnownKey),
        ("oaep-encrypt", Scheme::RsaOaep, Task::Encrypt),
        ("oaep-decrypt", Scheme::RsaOaep, Task::Decrypt),
    ];
    let sizes = [(KeyType::Rsa2048, tasks.len()), (KeyType::Rsa3072, 3), (KeyType::Rsa4096, 3)];
    sizes.into_iter().flat_map(move |(key_type, count)| {
        let row = move |(name, scheme, task)| LibraryRow {
            name: format!("{key_type}/{name}"),
            scheme,
            key_type,
            task,
        };
        tasks.into_iter().take(count).map(row)
    })
}

impl Engines {
    pub fn new(config: Config) -> Self {
        Self { config, opened: None, keys: HashMap::new() }
    }

    /// RSA's take long to make, so they are made side by side, and once.
    fn keys(&mut self, key_type: KeyType) -> Result<Vec<PrivateKey>> {
        if let Some(keys) = self.keys.get(&key_type) {
            return Ok(keys.clone());
        }
        let keys = std::thread::scope(|scope| {
            let makers = [(); KNOWN_KEYS].map(|()| scope.spawn(|| PrivateKey::generate(key_type)));
            let join = |maker: ScopedJoinHandle<'_, _>| {
                Ok(maker.join().ok().context("a thread panicked")??)
            };
            makers.into_iter().map(join).collect::<Result<Vec<_>>>()
        })?;
        Ok(self.keys.entry(key_type).or_insert(keys).clone())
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
        let keys = engines.keys(self.key_type)?;
        let (engine, serial) = engines.get()?;
        engine.prepare(self.scheme)?;
        let items = if serial.is_some() { GPU_BATCH } else { CPU_BATCH_PER_CORE * crate::cores() };
        let (items, in_flight) = match self.task {
            Task::SignFew => (FEW, 1),
            Task::Sign | Task::Decrypt if self.scheme.is_rsa() => (items / RSA_SHRINKS, BATCHES),
            _ if self.scheme.is_rsa() => (items / 8, BATCHES),
            _ => (items, BATCHES),
        };
        if self.task == Task::VerifyKnownKey {
            for engine in [engine].into_iter().chain(serial) {
                keys.iter().try_for_each(|key| engine.register(key.public_key()))?;
            }
        }
        let batches =
            (0..in_flight).map(|_| self.batch(engine, &keys, items)).collect::<Result<Vec<_>>>()?;
        let due = match self.task {
            Task::Verify | Task::VerifyKnownKey => data::verdicts(0..items),
            _ => vec![Status::Ok.code(); items],
        };

        stream(engine, &batches, Duration::ZERO, |_, _| Ok(()))?;
        let (mut samples, mut ends) = (Vec::new(), vec![Instant::now()]);
        let ops_per_s = stream(engine, &batches, duration, |batch, results| {
            ends.push(Instant::now());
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
            let (work, status) = (&works[*batch], Status::from_code(due[*index]));
            let mut padded = vec![0; work.values_len(*index..index + 1)];
            let value = match self.task {
                Task::Decrypt if self.scheme.is_rsa() => {
                    padding::lay_decrypted(value, &mut padded);
                    &padded
                }
                _ => value,
            };
            let right = warpseal_cpu::confirm_independently(work, *index, status, value);
            ensure!(right, Wrong("a result is wrong".into()));
        }
        let mut latencies: Vec<_> = ends.windows(2).map(|pair| pair[1] - pair[0]).collect();
        latencies.sort_unstable();
        let percentile = |percent: usize| {
            let latency = latencies[(latencies.len() * percent).div_ceil(100) - 1];
            (self.task == Task::SignFew).then_some(latency.as_secs_f64() * 1e6)
        };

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
            p50_us: percentile(50),
            p99_us: percentile(99),
        })
    }

    fn batch(&self, engine: &Engine, keys: &[PrivateKey], items: usize) -> Result<Batch> {
        let scheme = self.scheme;
        let indices: Vec<_> = (0..items).map(|_| fastrand::u32(..keys.len() as u32)).collect();
        let mixed = Keys::indexed(keys.to_vec(), indices.clone());
        let usual = if scheme.is_rsa() { mixed.clone() } else { Keys::from(&keys[0]) };
        let (keys, signed) = match self.task {
            Task::Sign | Task::SignDeterministic | Task::SignFew => {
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
