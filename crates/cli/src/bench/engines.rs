//! The engines on which rows are measured.

use std::time::Duration;

use anyhow::Result;
use warpseal::{Backend, Config, Engine};

use super::energy::{self, Meter};
use super::{Row, Wrong};

/// The most time for which a side figure is held: the kernels' alone, or the CPU's.
const BRIEFLY: Duration = Duration::from_millis(200);

pub struct Engines {
    pub tested: Engine,
    /// Present if that one has a GPU.
    pub beside: Option<Beside>,
    /// For how long a row is held, and for how long its side figures are.
    pub duration: Duration,
    pub briefly: Duration,
    /// The items of a batch that fills a GPU.
    pub gpu_batch: usize,
    /// Without a GPU, the items of a batch, if a row does not choose them.
    pub cpu_batch: Option<usize>,
    meter: Option<&'static Meter>,
}

pub struct Beside {
    /// Its launches do not overlap, so it times the kernels alone.
    pub serial: Engine,
    pub cpu: Engine,
}

impl Engines {
    pub fn open(config: Config, duration: Duration) -> Result<Self> {
        let config = config.queue_time(Duration::from_secs(60));
        let tested = Engine::new(config.clone())?;
        let beside = match tested.why_no_gpu() {
            Some(_) => None,
            None => Some(Beside {
                serial: Engine::new(config.clone().backend(Backend::Gpu).lanes(1))?,
                cpu: Engine::new(config.backend(Backend::Cpu))?,
            }),
        };
        let is_metered = beside.is_some() && duration >= energy::SHORTEST;
        let meter = is_metered.then(|| Meter::of(tested.devices().len())).flatten();
        Ok(Self {
            tested,
            beside,
            duration,
            briefly: duration.min(BRIEFLY),
            gpu_batch: 1 << 20,
            cpu_batch: None,
            meter,
        })
    }

    /// Starts a row with the figures of `timed`, which returns its items a second first.
    pub fn time<T>(
        &self,
        name: &str,
        timed: impl FnOnce() -> Result<(f64, T)>,
    ) -> Result<(Row, T)> {
        let (done, watts) = match self.meter {
            Some(meter) => meter.during(timed),
            None => (timed(), None),
        };
        let ((ops_per_s, rest), devices) = (done?, self.tested.devices());
        // The CPU would have redone its work.
        if let Some(device) = devices.iter().find(|device| device.failures > 0) {
            let why = device.failure.clone();
            return Err(
                Wrong(why.unwrap_or_else(|| "a GPU left service for a while".into())).into()
            );
        }
        let used = devices.into_iter().filter(|device| device.launches > 0);
        let names = used.map(|device| device.info.name).reduce(|all, name| all + ", " + &name);
        let row = Row {
            ops_per_s,
            joules_per_million: watts.map(|watts| watts / (ops_per_s / 1e6)),
            idle_watts: watts.and(self.meter).map(|meter| meter.idle_watts),
            ..Row::new(name, names)
        };
        Ok((row, rest))
    }
}
