//! The rows of batch arithmetic. `ops_per_s` loads, calculates and reads every batch, from host
//! memory to host memory. `kernel_ops_per_s` is the calculation alone, on one GPU.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use warpseal::arithmetic::{Arithmetic, Group, Method, Points, Scalars};
use warpseal::{Column, Engine, Error};

use super::engines::Engines;
use super::{Row, Wrong, data, parallel};

/// The threads that call the API at once, each with a batch of its own.
const CALLERS: usize = 4;

/// A call holds its lanes while the host copies, which takes several times as long as the kernels.
pub const LANES: usize = 16;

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
    latencies: Vec<Duration>,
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

impl ArithmeticRow {
    pub fn multiplying(name: String, group: Group) -> Self {
        Self { name, group, task: Task::Multiply, method: None }
    }

    /// Whether it means nothing on these engines: the CPU has only one method.
    pub fn lacks_gpu(&self, engines: &Engines) -> bool {
        self.method.is_some() && engines.beside.is_none()
    }

    /// With a `size`, there is one caller.
    pub fn measure(&self, engines: &Engines, size: Option<usize>) -> Result<Row> {
        let cpu_items = engines.cpu_batch.unwrap_or(CPU_BATCH_PER_CORE * crate::cores());
        let items = size.unwrap_or(match (&engines.beside, self.task) {
            (None, _) => cpu_items,
            (Some(_), Task::Add) => 2 * engines.gpu_batch,
            (Some(_), _) => engines.gpu_batch,
        });
        // Handles take turns among the GPUs.
        let handles = (0..size.map_or(CALLERS, |_| 1)).map(|_| self.handle(&engines.tested));
        let handles = handles.collect::<Result<Vec<_>, _>>()?;
        let callers = parallel::map(handles, |curve| Ok((self.inputs(&curve, items)?, curve)))?;

        self.hold(&callers, Duration::ZERO)?;
        let (mut row, mut tallies) =
            engines.time(&self.name, || self.hold(&callers, engines.duration))?;
        (row.batch, row.in_flight) = (items, Some(callers.len()));
        row.checked = self.confirm(&callers, &tallies)?;
        if let [tally] = &mut tallies[..] {
            row.set_latencies(std::mem::take(&mut tally.latencies));
        }

        let Some(beside) = &engines.beside else { return Ok(row) };
        row.kernel_ops_per_s =
            Some(self.kernel_rate(&beside.serial, &callers[0].0, engines.briefly)?);
        if self.method.is_none() {
            let (curve, items) = (self.handle(&beside.cpu)?, items.min(cpu_items));
            let callers: Vec<_> =
                callers.iter().map(|(inputs, _)| (inputs.first(items), curve.clone())).collect();
            let (rate, tallies) = self.hold(&callers, engines.briefly)?;
            self.confirm(&callers, &tallies)?;
            row.set_cpu(items, rate);
        }
        Ok(row)
    }

    /// Returns the number of samples.
    fn confirm(&self, callers: &[(Inputs, Arithmetic)], tallies: &[Tally]) -> Result<u64> {
        let mut checked = 0;
        for ((inputs, _), Tally { samples, .. }) in callers.iter().zip(tallies) {
            let right = parallel::count(samples, |(index, value)| {
                self.due(inputs, *index).as_ref() == Some(value)
            })?;
            ensure!(right == samples.len(), Wrong("a result is wrong".into()));
            checked += right as u64;
        }
        Ok(checked)
    }

    fn handle(&self, engine: &Engine) -> Result<Arithmetic, Error> {
        let curve = engine.arithmetic(self.group)?;
        Ok(self.method.map_or(curve.clone(), |method| curve.with_method(method)))
    }

    fn inputs(&self, curve: &Arithmetic, items: usize) -> Result<Inputs, Error> {
        let width = self.group.curve().width;
        let scalars = |is_taken: bool| {
            let mut bytes = data::random_bytes(if is_taken { items * width } else { 0 });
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

    /// Has every caller repeat its batch for `duration`, and at least once. Returns the items a
    /// second first.
    fn hold(
        &self,
        callers: &[(Inputs, Arithmetic)],
        duration: Duration,
    ) -> Result<(f64, Vec<Tally>)> {
        let start = Instant::now();
        let repeat = |(inputs, curve): &(Inputs, Arithmetic)| {
            let mut tally = Tally::default();
            while tally.items == 0 || start.elapsed() < duration {
                let sent = Instant::now();
                let results = self.calculate(curve, &inputs.load(curve)?)?.read()?;
                tally.latencies.push(sent.elapsed());
                ensure!(results.all_ok(), Wrong("an item has the wrong status".into()));
                tally.items += results.len();
                if tally.samples.len() < MOST_SAMPLES_PER_CALLER {
                    let index = fastrand::usize(..results.len());
                    tally.samples.push((index, results.item(index)?.to_vec()));
                }
            }
            Ok(tally)
        };
        let tallies = parallel::map(callers, repeat)?;
        let items: usize = tallies.iter().map(|tally| tally.items).sum();
        Ok((items as f64 / start.elapsed().as_secs_f64(), tallies))
    }

    /// The items for each second that the calculation's kernels ran.
    fn kernel_rate(&self, serial: &Engine, inputs: &Inputs, duration: Duration) -> Result<f64> {
        let curve = self.handle(serial)?;
        let loaded = inputs.load(&curve)?;
        let totals = || {
            let devices = serial.devices().into_iter();
            devices
                .fold((0, Duration::ZERO), |sum, gpu| (sum.0 + gpu.items, sum.1 + gpu.kernel_time))
        };
        self.calculate(&curve, &loaded)?;
        let (start, before) = (Instant::now(), totals());
        self.calculate(&curve, &loaded)?;
        while start.elapsed() < duration {
            self.calculate(&curve, &loaded)?;
        }
        let after = totals();
        Ok((after.0 - before.0) as f64 / (after.1 - before.1).as_secs_f64())
    }
}

impl Inputs {
    fn first(&self, items: usize) -> Self {
        let cut = |column: &Column| column.slice(0..items.min(column.len()));
        Self { scalars: cut(&self.scalars), points: self.points.each_ref().map(cut) }
    }

    fn load(&self, curve: &Arithmetic) -> Result<Loaded, Error> {
        let points = [curve.points(&self.points[0])?, curve.points(&self.points[1])?];
        Ok(Loaded { scalars: curve.scalars(&self.scalars)?, points })
    }
}
