//! One line of results, as `--json` prints it.

use std::time::Duration;

use serde::Serialize;

#[derive(Default, Serialize)]
pub struct Row {
    pub name: String,
    /// `gpu`, or `cpu` where none was in service.
    pub backend: &'static str,
    pub device: String,
    pub batch: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_flight: Option<usize>,
    /// The requests a second that a fixed schedule offered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate: Option<f64>,
    pub ops_per_s: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel_ops_per_s: Option<f64>,
    pub checked: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub p50_us: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub p99_us: Option<f64>,
    /// The part of the schedule's requests that was refused, or could not be sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused_share: Option<f64>,
    /// The part of a server's items that a GPU computed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu_share: Option<f64>,
    /// The rate over that of a bare TCP echo with the same connections and cores.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub of_echo: Option<f64>,
    /// The rate over that of direct calls of a library on the same cores.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub of_library: Option<f64>,
    /// The CPU tier at the same work, on all cores, in batches of `cpu_batch`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_ops_per_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_batch: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_cores: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub joules_per_million: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle_watts: Option<f64>,
    /// The same row's figures in the file of `--compare`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub saved_ops_per_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub saved_p99_us: Option<f64>,
}

/// A result of a benchmark was wrong.
#[derive(Debug)]
pub struct Wrong(pub String);

impl Row {
    /// A row without figures, given the names of the GPUs in service.
    pub fn new(name: &str, gpus: Option<String>) -> Self {
        let (backend, device) = match gpus {
            Some(names) => ("gpu", names),
            None => ("cpu", format!("{} CPU cores", crate::cores())),
        };
        Self { name: name.into(), backend, device, ..Self::default() }
    }

    pub fn set_latencies(&mut self, mut latencies: Vec<Duration>) {
        latencies.sort_unstable();
        [self.p50_us, self.p99_us] = [50, 99].map(|percent| {
            let rank = (latencies.len() * percent).div_ceil(100).checked_sub(1)?;
            Some(latencies[rank].as_secs_f64() * 1e6)
        });
    }

    pub fn set_cpu(&mut self, batch: usize, ops_per_s: f64) {
        self.cpu_ops_per_s = Some(ops_per_s);
        (self.cpu_batch, self.cpu_cores) = (Some(batch), Some(crate::cores()));
    }
}

impl std::fmt::Display for Wrong {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Wrong {}
