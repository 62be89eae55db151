//! `load`: puts a server under load, and checks what it answers.

mod driver;
mod shape;
mod workload;

use std::sync::Barrier;

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use warpseal::Tier;

use self::driver::{Driver, Record};
pub use self::shape::Shape;
pub use self::shape::seconds;
use self::workload::Workload;
use crate::bench::parallel;
use crate::runner::ServerChoice;
use crate::serve::USUAL_ADDRESS;
use crate::{Outcome, say};

#[derive(Args)]
pub struct Load {
    #[command(flatten)]
    shape: Shape,
    /// Print the report as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    server: ServerChoice,
}

/// What happened while the load was measured. The counts of failures cover all of it.
#[derive(Default, Serialize)]
pub struct Report {
    pub requests: u64,
    pub ops_per_s: f64,
    pub p50_us: f64,
    pub p99_us: f64,
    pub max_us: f64,
    /// The items that each tier answered.
    pub cpu_items: u64,
    pub gpu_items: u64,
    pub presigned_items: u64,
    /// Requests that were told "busy", or "over quota".
    pub busy: u64,
    /// Requests that fell due while their connection was too far behind.
    pub unsent: u64,
    /// Results that were confirmed independently. Every status is checked besides.
    pub checked: u64,
    /// Replies or results that were wrong, and requests that got none.
    pub wrong: u64,
}

impl Load {
    pub fn run(self) -> Result<Outcome> {
        let address = self.server.server.clone().map_or_else(|| USUAL_ADDRESS.parse(), Ok)?;
        let report = measure(&self.shape, &self.server.config(address)?)?;
        if self.json {
            say!("{}", serde_json::to_string(&report)?)?;
        } else {
            let Report { ops_per_s, p50_us, p99_us, checked, wrong, busy, unsent, .. } = report;
            let tiers = [
                ("CPU", report.cpu_items),
                ("GPU", report.gpu_items),
                ("presigned", report.presigned_items),
            ];
            let all: u64 = tiers.iter().map(|(_, items)| items).sum();
            let used = tiers.iter().filter(|(_, items)| *items > 0);
            let used: Vec<_> = used
                .map(|(tier, items)| format!("{tier} {:.1}%", 100.0 * *items as f64 / all as f64))
                .collect();
            say!(
                "{}: {ops_per_s:.0} items/s, p50 {p50_us:.0} us, p99 {p99_us:.0} us; tier: {}",
                self.shape.operation,
                used.join(", ")
            )?;
            say!(
                "  {} requests, {busy} busy, {unsent} unsent; {checked} results confirmed, {wrong} wrong",
                report.requests
            )?;
        }
        Ok(Outcome::of(report.wrong == 0 && report.requests > 0))
    }
}

/// Runs a load to its end.
pub fn measure(shape: &Shape, config: &warpseal_client::Config) -> Result<Report> {
    let threads = shape.threads.unwrap_or(crate::cores().div_ceil(2)).min(shape.connections);
    shape.check(threads)?;
    let workload = Workload::new(shape, config)?;

    let start_line = Barrier::new(threads);
    let drive = |thread| {
        let driver = Driver::connect(shape, config, &workload, thread, threads);
        start_line.wait();
        driver?.run()
    };
    let records = parallel::map(0..threads, drive)?;
    let all = records.into_iter().reduce(Record::merged).expect("there is a thread");

    let confirmed = parallel::count(&all.samples, |sample| workload.confirms(sample))? as u64;
    let microseconds = |quantile| all.latencies.value_at_quantile(quantile) as f64 / 1e3;
    let items_of = |tier: Tier| all.requests_by_tier[usize::from(tier.code())] * shape.items as u64;
    Ok(Report {
        requests: all.latencies.len(),
        ops_per_s: (all.latencies.len() * shape.items as u64) as f64 / shape.duration.as_secs_f64(),
        p50_us: microseconds(0.5),
        p99_us: microseconds(0.99),
        max_us: microseconds(1.0),
        cpu_items: items_of(Tier::Cpu),
        gpu_items: items_of(Tier::Gpu),
        presigned_items: items_of(Tier::Presigned),
        busy: all.busy,
        unsent: all.unsent,
        checked: confirmed,
        wrong: all.wrong + all.samples.len() as u64 - confirmed,
    })
}
