//! What a load consists of.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use warpseal::{Operation, Scheme};

/// What is sent, and how fast.
#[derive(Args, Clone)]
pub struct Shape {
    /// sign, or verify with a different public key in every item
    #[arg(default_value = "sign")]
    pub operation: Operation,
    /// The scheme
    #[arg(long, default_value = "ecdsa-p256")]
    pub scheme: Scheme,
    /// A key to sign with; may be repeated [default: the one that `serve --dev` makes]
    #[arg(long = "key", value_name = "NAME")]
    pub keys: Vec<String>,
    /// The items in each request
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub items: usize,
    /// The number of connections
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub connections: usize,
    /// Closed loop: the requests that each connection keeps in flight
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub in_flight: usize,
    /// Fixed rate: requests a second in all, whatever the replies do. Latency counts from the schedule
    #[arg(long, conflicts_with = "in_flight")]
    pub rate: Option<f64>,
    /// The seconds to measure for
    #[arg(long, value_name = "SECONDS", default_value = "5", value_parser = seconds)]
    pub duration: Duration,
    /// The seconds of load before that
    #[arg(long, value_name = "SECONDS", default_value = "0.5", value_parser = seconds)]
    pub warm_up: Duration,
    /// The threads that send [default: half the cores]
    #[arg(long, value_name = "N")]
    pub threads: Option<usize>,
}

impl Shape {
    pub(super) fn check(&self, threads: usize) -> Result<()> {
        ensure!(
            matches!(self.operation, Operation::Sign | Operation::Verify),
            "a load signs or verifies"
        );
        ensure!(self.scheme.offers(self.operation), "{} has no signatures", self.scheme);
        for (flag, value, most) in [
            ("--items", self.items, 1 << 20),
            ("--connections", self.connections, 1 << 20),
            ("--in-flight", self.in_flight, 1024),
            ("--threads", threads, 1024),
        ] {
            ensure!((1..=most).contains(&value), "{flag} is {value}, not 1 to {most}");
        }
        ensure!(
            self.rate.is_none_or(|rate| (1e-3..=1e8).contains(&rate)),
            "--rate is not 0.001 to 100000000"
        );
        ensure!(!self.duration.is_zero(), "--duration is zero");
        self.check_file_limit()
    }

    pub fn check_file_limit(&self) -> Result<()> {
        let (needed, limit) = (self.connections as u64 + 512, crate::raise_file_limit());
        ensure!(
            needed <= limit,
            "{} connections need {needed} open files, and the limit is {limit}",
            self.connections
        );
        Ok(())
    }
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text
        .trim_end_matches('s')
        .parse::<f64>()
        .ok()
        .filter(|seconds| (0.0..=1e6).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected a number of seconds, up to a million")
}
