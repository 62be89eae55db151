//! `bench`: the rows that docs/performance.md defines.

mod arithmetic;
pub mod data;
mod library;
mod psi;
mod server;
mod transit;

use std::time::Duration;

use anyhow::{Result, bail};
use clap::{Args, ValueEnum};
use serde::Serialize;
use warpseal::{Config, Field25519, RsaMultiplier};

use crate::runner::BackendChoice;
use crate::{Outcome, note, say};

#[derive(Args)]
pub struct Bench {
    /// Run only the rows whose names begin so [default: all]
    #[arg(value_name = "NAME-PREFIX")]
    prefixes: Vec<String>,
    /// Print one JSON object for each row
    #[arg(long)]
    json: bool,
    /// The seconds for which each row is held
    #[arg(long, value_name = "SECONDS", default_value = "2", value_parser = crate::load::seconds)]
    duration: Duration,
    /// Time each row of batch arithmetic at these batch sizes, such as 4096,1048576
    #[arg(long, value_name = "ITEMS", value_delimiter = ',')]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1 << 24))]
    batch: Vec<u32>,
    /// The field in which a GPU computes on Curve25519 [default: the faster for the card]
    #[arg(long, value_name = "FIELD", value_enum)]
    field_25519: Option<Field>,
    /// The limbs in which a GPU exponentiates for RSA [default: the fastest for the card and the load]
    #[arg(long, value_name = "MULTIPLIER", value_enum)]
    rsa_multiplier: Option<Multiplier>,
    /// The server/ rows ignore this, and run as a server does
    #[command(flatten)]
    backend: BackendChoice,
}

#[derive(Clone, Copy, ValueEnum)]
enum Field {
    Integer,
    Double,
}

#[derive(Clone, Copy, ValueEnum)]
enum Multiplier {
    Integer,
    SignedDouble,
    WideDouble,
}

#[derive(Serialize)]
struct Row {
    name: String,
    /// `gpu`, or `cpu` where none was in service.
    backend: &'static str,
    device: String,
    batch: usize,
    ops_per_s: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    kernel_ops_per_s: Option<f64>,
    checked: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    p50_us: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    p99_us: Option<f64>,
}

/// A result of a benchmark was wrong.
#[derive(Debug)]
struct Wrong(String);

impl std::fmt::Display for Wrong {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Wrong {}

impl Bench {
    pub fn run(self) -> Result<Outcome> {
        let (library_rows, server_rows) = (library::rows(), server::rows(self.duration));
        let arithmetic_rows = arithmetic::rows();
        let names = || {
            let names = library_rows.iter().map(|row| &row.name);
            let names = names.chain(arithmetic_rows.iter().map(|row| &row.name));
            let names = names.map(String::as_str).chain([psi::NAME]);
            names.chain(server_rows.iter().map(|row| row.name.as_str()))
        };
        if let Some(prefix) =
            self.prefixes.iter().find(|prefix| !names().any(|name| name.starts_with(*prefix)))
        {
            bail!(
                "no row begins with {prefix:?}; the rows are {}",
                names().collect::<Vec<_>>().join(", ")
            );
        }
        let wanted = |name: &str| {
            self.prefixes.is_empty() || self.prefixes.iter().any(|prefix| name.starts_with(prefix))
        };

        let mut all_well = true;
        let mut engines = library::Engines::new(self.config());
        for row in library_rows.iter().filter(|row| wanted(&row.name)) {
            all_well &= self.report(&row.name, row.measure(&mut engines, self.duration))?;
        }
        drop(engines);
        if wanted(psi::NAME) {
            all_well &= self.report(psi::NAME, psi::measure(self.config(), self.duration))?;
        }
        let arithmetic_rows: Vec<_> =
            arithmetic_rows.iter().filter(|row| wanted(&row.name)).collect();
        if !arithmetic_rows.is_empty() {
            all_well &= self.run_arithmetic(&arithmetic_rows)?;
        }
        let mut servers = server::Servers::default();
        for row in server_rows.iter().filter(|row| wanted(&row.name)) {
            match row.shape.check_file_limit() {
                Ok(()) => all_well &= self.report(&row.name, row.measure(&mut servers))?,
                Err(why) => note!("SKIPPED {}: {why}", row.name),
            }
        }
        Ok(Outcome::of(all_well))
    }

    fn config(&self) -> Config {
        let field = self.field_25519.map(|field| match field {
            Field::Integer => Field25519::Integer,
            Field::Double => Field25519::Double,
        });
        let multiplier = self.rsa_multiplier.map(|multiplier| match multiplier {
            Multiplier::Integer => RsaMultiplier::Integer,
            Multiplier::SignedDouble => RsaMultiplier::SignedDouble,
            Multiplier::WideDouble => RsaMultiplier::WideDouble,
        });
        Config::default()
            .backend(self.backend.backend)
            .field_25519(field)
            .rsa_multiplier(multiplier)
    }

    /// Returns whether all results were right.
    fn run_arithmetic(&self, rows: &[&arithmetic::ArithmeticRow]) -> Result<bool> {
        let (engines, mut all_well) = (arithmetic::Engines::open(self.config())?, true);
        for row in rows {
            if row.lacks_gpu(&engines) {
                note!("SKIPPED {}: only a GPU has a choice of methods", row.name);
                continue;
            }
            if self.batch.is_empty() {
                all_well &= self.report(&row.name, row.measure(&engines, None, self.duration))?;
            }
            for items in &self.batch {
                let measured = row.measure(&engines, Some(*items as usize), self.duration);
                all_well &= self.report(&format!("{} x {items}", row.name), measured)?;
            }
        }
        Ok(all_well)
    }

    /// Returns whether the row's results were right.
    fn report(&self, name: &str, row: Result<Row>) -> Result<bool> {
        let row = match row {
            Err(error) if error.is::<Wrong>() => {
                note!("FAILED {name}: {error}");
                return Ok(false);
            }
            row => row?,
        };
        if self.json {
            say!("{}", serde_json::to_string(&row)?)?;
            return Ok(true);
        }
        let detail = match (row.kernel_ops_per_s, row.p50_us.zip(row.p99_us)) {
            (_, Some((p50, p99))) => format!("p50 {p50:.0} us, p99 {p99:.0} us"),
            (Some(kernel), _) => format!("kernels alone {}", rate(kernel)),
            _ => String::new(),
        };
        say!("{name:36}{:>11}  {detail:30}{}", rate(row.ops_per_s), row.device)?;
        Ok(true)
    }
}

fn rate(per_second: f64) -> String {
    match per_second {
        1e9.. => format!("{:.2} G/s", per_second / 1e9),
        1e6.. => format!("{:.2} M/s", per_second / 1e6),
        _ => format!("{:.1} k/s", per_second / 1e3),
    }
}

/// The backend and the device of a row, given the names of the GPUs in service.
fn hardware(gpus: Option<String>) -> (&'static str, String) {
    gpus.map_or_else(|| ("cpu", format!("{} CPU cores", crate::cores())), |names| ("gpu", names))
}
