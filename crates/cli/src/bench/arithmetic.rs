//! The rows of batch arithmetic. `ops_per_s` loads, calculates and reads every batch, from host
//! memory to host memory. `kernel_ops_per_s` is the calculation alone, on one GPU.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use warpseal::arithmetic::{Arithmetic, Group, Method, Points, Scalars};
use warpseal::{Backend, Column, Config, Engine, Error};
use warpseal_core::fill_random;

use super::{Row, Wrong, hardware};

/// The threads that call the API at once, each with a batch of its own.
const CALLERS: usize = 4;

/// A call holds its lanes while the host copies, which takes several times as long as the kernels.
const LANES: usize = 16;

const CPU_BATCH_PER_CORE: usize = 128;
const MOST_SAMPLES_PER_CALLER: usize = 256;

pub struct ArithmeticRow {
    pub name: String,
    group: Group,
    task: Task,
    method: Option<Method>,
}

#[derive(Clone, Copy, PartialEq)]
enum Task {
    Add,
    Multiply,
    MultiplyBase,
    MultiplyBaseVartime,
}

/// The engine under test, and one whose launches do not overlap, to time the kernels alone.
pub struct Engines {
    engine: Engine,
    serial: Option<Engine>,
}

/// One caller's inputs. Those that its task does not take are empty.
struct Inputs {
    scalars: Column,
    points: [Column; 2],
}

struct Loaded {
    scalars: Scalars,
    points: [Points; 2],
}

/// What one caller did: how many items, and some of them with their results.
#[derive(Default)]
struct Tally {
    items: usize,
    samples: Vec<(usize, Vec<u8>)>,
}

pub fn rows() -> Vec<ArithmeticRow> {
    let (affine, jacobian) = (Some(Method::Affine), Some(Method::Jacobian));
    let rows = [
        (Group::Secp256k1, "mul-base-vartime", Task::MultiplyBaseVartime, None),
        (Group::Sm2, "add", Task::Add, None),
        (Group::Sm2, "mul", Task::Multiply, None),
        (Group::Sm2, "mul-jacobian", Task::Multiply, jacobian),
        (Group::Sm2, "mul-base", Task::MultiplyBase, None),
        (Group::Sm2, "mul-base-jacobian", Task::MultiplyBase, jacobian),
        (Group::Edwards25519, "mul", Task::Multiply, None),
        (Group::Edwards25519, "mul-base", Task::MultiplyBase, None),
        // These set part of the L2 cache aside, so they come last.
        (Group::Sm2, "mul-affine", Task::Multiply, affine),
        (Group::Sm2, "mul-base-affine", Task::MultiplyBase, affine),
    ];
    let row = |(group, name, task, method)| ArithmeticRow {
        name: format!("{group}/{name}"),
        group,
        task,
        method,
    };
    rows.map(row).into()
}

impl Engines {
    pub fn open(config: Config) -> Result<Self, Error> {
        let engine = Engine::new(config.clone().lanes(LANES))?;
        let serial = || Engine::new(config.backend(Backend::Gpu).lanes(1));
        Ok(Self { serial: engine.why_no_gpu().is_none().then(serial).transpose()?, engine })
    }
}

impl ArithmeticRow {
    /// Whether it means nothing on these engines: the CPU has only one method.
    pub fn lacks_gpu(&self, engines: &Engines) -> bool {
        self.method.is_some() && engines.serial.is_none()
    }

    pub fn measure(
        &self,
        engines: &Engines,
        batch: Option<usize>,
        duration: Duration,
    ) -> Result<Row> {
        let Engines { engine, serial } = engines;
        let items = batch.unwrap_or(match (serial, self.task) {
            (None, _) => CPU_BATCH_PER_CORE * crate::cores(),
            (Some(_), Task::Add) => 1 << 21,
            (Some(_), _) => 1 << 20,
        });
        let caller = |_| {
            let curve = self.handle(engine)?;
            Ok((self.inputs(&curve, items)?, curve))
        };
        let callers = (0..CALLERS).map(caller).collect::<Result<Vec<_>>>()?;

        self.hold(&callers, Duration::ZERO)?;
        let start = Instant::now();
        let tallies = self.hold(&callers, duration)?;
        let done: usize = tallies.iter().map(|tally| tally.items).sum();
        let ops_per_s = done as f64 / start.elapsed().as_secs_f64();
        for ((inputs, _), tally) in callers.iter().zip(&tallies) {
            for (index, value) in &tally.samples {
                ensure!(
                    self.due(inputs, *index).as_ref() == Some(value),
                    Wrong("a result is wrong".into())
                );
            }
        }

        let devices = engine.devices();
        if let Some(failure) = devices.iter().find_map(|device| device.failure.clone()) {
            return Err(Wrong(failure).into());
        }
        let used = devices.into_iter().filter(|device| device.launches > 0);
        let names: Vec<_> = used.map(|device| device.info.name).collect();
        let (backend, device) = hardware((!names.is_empty()).then(|| names.join(", ")));
        let kernel_rate = serial.as_ref().map(|serial| self.kernel_rate(serial, &callers[0].0));
        Ok(Row {
            name: self.name.clone(),
            backend,
            device,
            batch: items,
            ops_per_s,
            kernel_ops_per_s: kernel_rate.transpose()?,
            checked: tallies.iter().map(|tally| tally.samples.len() as u64).sum(),
            p50_us: None,
            p99_us: None,
        })
    }

    fn handle(&self, engine: &Engine) -> Result<Arithmetic, Error> {
        let curve = engine.arithmetic(self.group)?;
        Ok(self.method.map_or(curve.clone(), |method| curve.with_method(method)))
    }

    fn inputs(&self, curve: &Arithmetic, items: usize) -> Result<Inputs, Error> {
        let width = self.group.curve().width;
        let scalars = |is_taken: bool| {
            let mut bytes = vec![0; if is_taken { items * width } else { 0 }];
            fill_random(&mut bytes)?;
            self.group.curve().shorten(&mut bytes);
            Column::fixed(width, bytes)
        };
        let points = |is_taken| {
            let points = curve.multiply_base(&curve.scalars(&scalars(is_taken)?)?)?;
            Ok::<_, Error>(points.read()?.values().clone())
        };
        let adds = self.task == Task::Add;
        let points = [points(adds || self.task == Task::Multiply)?, points(adds)?];
        Ok(Inputs { scalars: scalars(!adds)?, points })
    }

    fn calculate(&self, curve: &Arithmetic, loaded: &Loaded) -> Result<Points, Error> {
        let Loaded { scalars, points: [p, q] } = loaded;
        match self.task {
            Task::Add => curve.add(p, q),
            Task::Multiply => curve.multiply(scalars, p),
            Task::MultiplyBase => curve.multiply_base(scalars),
            Task::MultiplyBaseVartime => curve.multiply_base_vartime(scalars),
        }
    }

    /// By RustCrypto or dalek, which share no code with the GPU.
    fn due(&self, inputs: &Inputs, index: usize) -> Option<Vec<u8>> {
        let (curve, scalar) = (self.group.curve(), inputs.scalars.get(index));
        let [p, q] = inputs.points.each_ref().map(|points| points.get(index));
        match self.task {
            Task::Add => curve.add(p?, q?),
            Task::Multiply => curve.multiply(scalar?, p?),
            Task::MultiplyBase | Task::MultiplyBaseVartime => curve.multiply_base(scalar?),
        }
    }

    /// Has every caller repeat its batch for `duration`, and at least once.
    fn hold(&self, callers: &[(Inputs, Arithmetic)], duration: Duration) -> Result<Vec<Tally>> {
        let start = Instant::now();
        let repeat = |(inputs, curve): &(Inputs, Arithmetic)| {
            let mut tally = Tally::default();
            while tally.items == 0 || start.elapsed() < duration {
                let results = self.calculate(curve, &inputs.load(curve)?)?.read()?;
                ensure!(results.all_ok(), Wrong("an item has the wrong status".into()));
                tally.items += results.len();
                if tally.samples.len() < MOST_SAMPLES_PER_CALLER {
                    let index = fastrand::usize(..results.len());
                    tally.samples.push((index, results.item(index)?.to_vec()));
                }
            }
            Ok(tally)
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> =
                callers.iter().map(|caller| scope.spawn(|| repeat(caller))).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().map_err(|_| anyhow!("a caller panicked"))?)
                .collect()
        })
    }

    /// The items for each second that the calculation's kernels ran.
    fn kernel_rate(&self, serial: &Engine, inputs: &Inputs) -> Result<f64> {
        let curve = self.handle(serial)?;
        let loaded = inputs.load(&curve)?;
        let totals = || {
            let devices = serial.devices().into_iter();
            devices
                .fold((0, Duration::ZERO), |sum, gpu| (sum.0 + gpu.items, sum.1 + gpu.kernel_time))
        };
        self.calculate(&curve, &loaded)?;
        let (start, before) = (Instant::now(), totals());
        while start.elapsed() < Duration::from_millis(200) {
            self.calculate(&curve, &loaded)?;
        }
        let after = totals();
        Ok((after.0 - before.0) as f64 / (after.1 - before.1).as_secs_f64())
    }
}

impl Inputs {
    fn load(&self, curve: &Arithmetic) -> Result<Loaded, Error> {
        let points = [curve.points(&self.points[0])?, curve.points(&self.points[1])?];
        Ok(Loaded { scalars: curve.scalars(&self.scalars)?, points })
    }
}
