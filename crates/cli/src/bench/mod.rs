//! `bench`: the rows that docs/performance.md defines.

mod arithmetic;
mod cpu;
pub mod data;
pub mod echo;
mod energy;
mod engines;
mod families;
mod http;
mod kms;
mod library;
pub mod parallel;
mod peers;
mod psi;
mod report;
mod row;
mod saved;
mod server;
mod stream;
mod sweep;
mod table;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueEnum};
use warpseal::{Backend, Config, Field25519, RsaMultiplier};

use self::engines::Engines;
use self::report::Reporter;
use self::row::{Row, Wrong};
use self::saved::Saved;
use crate::runner::BackendChoice;
use crate::{Outcome, note};

#[derive(Args)]
pub struct Bench {
    /// Run only the rows whose names begin so; a $ after one makes it a whole name [default: all]
    #[arg(value_name = "NAME-PREFIX")]
    prefixes: Vec<String>,
    /// Print one JSON object for each row
    #[arg(long)]
    json: bool,
    /// The seconds for which each row is held
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = crate::load::seconds)]
    duration: Duration,
    /// Set each row beside that of an earlier run, whose --json was saved in this file
    #[arg(long, value_name = "FILE")]
    compare: Option<PathBuf>,
    /// Time the library's rows at these sizes, such as 1,256,65536, with one batch in flight.
    /// With --rate, they are the items in a request
    #[arg(long, value_name = "ITEMS", value_delimiter = ',')]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1 << 24))]
    batch: Vec<u32>,
    /// Instead of the usual rows, offer a server these requests a second, such as 1000,100000
    #[arg(long, value_name = "REQUESTS", value_delimiter = ',')]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000_000))]
    rate: Vec<u32>,
    /// Verify every signature from a GPU in full as well, and leave presigning unused
    #[arg(long)]
    verify_signatures: bool,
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
    Tensor,
}

impl Bench {
    pub fn run(mut self) -> Result<Outcome> {
        for list in [&mut self.batch, &mut self.rate] {
            list.sort_unstable();
            list.dedup();
        }
        let names = self.names();
        for prefix in &self.prefixes {
            if !names.iter().any(|name| selects(prefix, name)) {
                let names = names.join(", ");
                bail!("no row begins with {prefix:?}; with these flags, the rows are {names}");
            }
        }
        let names: Vec<_> = names.into_iter().filter(|name| self.wants(name)).collect();
        let wanted = |name: &str| names.iter().any(|wanted| wanted == name);
        let saved = self.compare.as_deref().map(|path| {
            let saved = Saved::read(path)?;
            let shares_a_row = saved.names().any(wanted);
            ensure!(shares_a_row, "{} has none of the rows that would run", path.display());
            Ok(saved)
        });
        let mut reporter = Reporter::new(self.json, saved.transpose()?);

        self.run_library(&wanted, &mut reporter)?;
        self.run_arithmetic(&wanted, &mut reporter)?;
        let mut keys = library::Keyring::default();
        for row in cpu::rows().into_iter().filter(|row| wanted(&row.name)) {
            reporter.report(&row.name, row.measure(&mut keys, self.duration))?;
        }
        self.run_server(&wanted, &mut reporter)?;
        Ok(Outcome::of(reporter.all_well))
    }

    /// The rows that there are with these flags.
    fn names(&self) -> Vec<String> {
        let servers = self.server_rows().into_iter().map(|row| row.name);
        if !self.rate.is_empty() {
            return servers.collect();
        }
        let is_usual = self.batch.is_empty();
        let library = families::rows().into_iter().filter(|row| is_usual || row.takes_any_size());
        let names = library.map(|row| row.name);
        let names = names.chain(arithmetic::rows().into_iter().map(|row| row.name));
        let usual =
            [psi::NAME.into()].into_iter().chain(cpu::rows().into_iter().map(|row| row.name));
        names.chain(usual.chain(servers).filter(|_| is_usual)).collect()
    }

    fn wants(&self, name: &str) -> bool {
        self.prefixes.is_empty() || self.prefixes.iter().any(|prefix| selects(prefix, name))
    }

    fn run_library(&self, wanted: &dyn Fn(&str) -> bool, reporter: &mut Reporter) -> Result<()> {
        let rows: Vec<_> = families::rows().into_iter().filter(|row| wanted(&row.name)).collect();
        if rows.is_empty() && !wanted(psi::NAME) {
            return Ok(());
        }
        let engines = Engines::open(self.config(), self.duration)?;
        let mut keys = library::Keyring::default();
        for row in rows {
            self.at_each_size(&row.name, reporter, |size| row.measure(&engines, &mut keys, size))?;
        }
        if wanted(psi::NAME) {
            reporter.report(psi::NAME, psi::measure(&engines))?;
        }
        Ok(())
    }

    fn run_arithmetic(&self, wanted: &dyn Fn(&str) -> bool, reporter: &mut Reporter) -> Result<()> {
        let rows: Vec<_> = arithmetic::rows().into_iter().filter(|row| wanted(&row.name)).collect();
        if rows.is_empty() {
            return Ok(());
        }
        let engines = Engines::open(self.config().lanes(arithmetic::LANES), self.duration)?;
        for row in rows {
            match row.lacks_gpu(&engines) {
                true => note!("SKIPPED {}: only a GPU has a choice of methods", row.name),
                false => self.at_each_size(&row.name, reporter, |it| row.measure(&engines, it))?,
            }
        }
        Ok(())
    }

    fn server_rows(&self) -> Vec<server::ServerRow> {
        if self.rate.is_empty() {
            server::rows(self.duration)
        } else {
            server::scheduled_rows(self.duration)
        }
    }

    fn run_server(&self, wanted: &dyn Fn(&str) -> bool, reporter: &mut Reporter) -> Result<()> {
        let mut servers = server::Servers::new(self.verify_signatures);
        for row in self.server_rows().into_iter().filter(|row| wanted(&row.name)) {
            match row.shape.check_file_limit() {
                Err(why) => note!("SKIPPED {}: {why}", row.name),
                Ok(()) if self.rate.is_empty() => {
                    reporter.report(&row.name, row.measure(&mut servers))?;
                }
                Ok(()) => self.at_each_rate(row, &mut servers, reporter)?,
            }
        }
        Ok(())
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
            Multiplier::Tensor => RsaMultiplier::Tensor,
        });
        // The engine would give small batches to the CPU, which has its own column.
        let backend = match self.backend.backend {
            Backend::Auto if !self.batch.is_empty() && warpseal::devices().is_ok() => Backend::Gpu,
            backend => backend,
        };
        Config::default()
            .backend(backend)
            .verify_signatures(self.verify_signatures)
            .field_25519(field)
            .rsa_multiplier(multiplier)
    }
}

fn selects(prefix: &str, name: &str) -> bool {
    prefix.strip_suffix('$').map_or(name.starts_with(prefix), |whole| name == whole)
}
