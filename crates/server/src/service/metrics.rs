//! What a node counts, and the metrics that it reports. The names are stable, and
//! docs/operations.md lists them.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use warpseal::{DeviceStatus, Engine, Operation, Results, Tier};
use warpseal_wire::Code;

use super::scrape::{ConstHistogram, Scrape, flag};
use crate::clock::{self, Now};
use crate::control::State;
use crate::shards::Shards;

/// Bucket `i` counts the values up to 4^i, and the last the rest.
const BUCKETS: usize = 13;

const OPERATIONS: usize = Operation::ALL.len();
const TIERS: usize = Tier::ALL.len();

#[derive(Default)]
pub(super) struct Metrics(Shards<Counters>);

#[derive(Default)]
struct Counters {
    operations: [OfOperation; OPERATIONS],
    refusals: [AtomicU64; Code::KNOWN.len()],
}

#[derive(Default)]
struct OfOperation {
    requests: [AtomicU64; TIERS],
    items: [AtomicU64; TIERS],
    microseconds: Histogram,
    sizes: Histogram,
}

#[derive(Default)]
struct Histogram {
    counts: [AtomicU64; BUCKETS],
    sum: AtomicU64,
}

impl Metrics {
    pub fn answered(&self, operation: Operation, results: &Results, arrival: Duration) {
        let (own, tier) = (&self.0.own().operations[operation as usize], results.tier() as usize);
        own.requests[tier].fetch_add(1, Relaxed);
        own.items[tier].fetch_add(results.len() as u64, Relaxed);
        own.microseconds.record(clock::elapsed().saturating_sub(arrival).as_micros() as u64);
        own.sizes.record(results.len() as u64);
    }

    pub fn refused(&self, code: Code) {
        if let Some(count) = self.0.own().refusals.get(code as usize - 1) {
            count.fetch_add(1, Relaxed);
        }
    }

    pub fn report(&self, scrape: &mut Scrape, engine: &Engine, state: &State) {
        let release = [([("version", env!("CARGO_PKG_VERSION"))], ConstGauge::new(1))];
        scrape.family("build_info", "The release, as a label", release);
        self.report_requests(scrape);
        report_engine(scrape, engine);
        report_control(scrape, state);
    }

    fn report_requests(&self, scrape: &mut Scrape) {
        let sum = |of: &dyn Fn(&Counters) -> &AtomicU64| -> u64 {
            self.0.iter().map(|counters| of(counters).load(Relaxed)).sum()
        };
        let by_tier = |of: fn(&OfOperation) -> &[AtomicU64; TIERS]| {
            let pairs =
                Operation::ALL.iter().flat_map(|it| Tier::ALL.iter().map(|tier| (*it, *tier)));
            pairs.map(move |(operation, tier)| {
                let count = sum(&|it| &of(&it.operations[operation as usize])[tier as usize]);
                ([("operation", operation.name()), ("tier", tier.name())], ConstCounter::new(count))
            })
        };
        scrape.family("requests", "Batches that were answered", by_tier(|it| &it.requests));
        scrape.family("items", "The items of those batches", by_tier(|it| &it.items));

        let histograms = |of: fn(&OfOperation) -> &Histogram, per_unit| {
            Operation::ALL.iter().enumerate().map(move |(index, operation)| {
                let counts =
                    std::array::from_fn(|i| sum(&|it| &of(&it.operations[index]).counts[i]));
                let total = sum(&|it| &of(&it.operations[index]).sum);
                ([("operation", operation.name())], histogram(counts, total, per_unit))
            })
        };
        let times = histograms(|it| &it.microseconds, 1e6);
        scrape.family("request_seconds", "From a batch's arrival to its results", times);
        scrape.family("batch_items", "The items in a batch", histograms(|it| &it.sizes, 1.0));

        let refusals = Code::KNOWN.iter().enumerate().map(|(index, (_, name))| {
            ([("code", name)], ConstCounter::new(sum(&|it| &it.refusals[index])))
        });
        scrape.family("refusals", "Requests and connections that were refused", refusals);
    }
}

fn report_engine(scrape: &mut Scrape, engine: &Engine) {
    let waits = [Tier::Cpu, Tier::Gpu].map(|tier| {
        let waits = engine.queue_waits(tier);
        let counts = waits.counts.each_ref().map(|it| it.load(Relaxed));
        ([("tier", tier.name())], histogram(counts, waits.microseconds.load(Relaxed), 1e6))
    });
    scrape.family("queue_wait_seconds", "From a batch's admission until it is started", waits);

    let devices = engine.devices();
    let each = || devices.iter().map(|it| ([("device", it.info.index)], it));
    let flags =
        |of: fn(&DeviceStatus) -> bool| each().map(move |(label, it)| (label, flag(of(it))));
    let counts = |of: fn(&DeviceStatus) -> u64| {
        each().map(move |(label, it)| (label, ConstCounter::new(of(it))))
    };
    scrape.family("device_up", "Whether a GPU is in service", flags(|it| it.failure.is_none()));
    scrape.family("device_failures", "How often it has left", counts(|it| it.failures));
    let is_lost = flags(|it| it.needs_restart);
    scrape.family("device_needs_restart", "Whether only a new process can use it", is_lost);
    scrape.family("device_launches", "A GPU's launches", counts(|it| it.launches));
    scrape.family("device_items", "The items in them", counts(|it| it.items));
    let times = each().map(|(label, it)| (label, ConstCounter::new(it.kernel_time.as_secs_f64())));
    scrape.family("device_kernel_seconds", "Their time", times);
}

fn report_control(scrape: &mut Scrape, state: &State) {
    let (now, mut tenants) = (Now::read(), state.directory.tenants());
    tenants.sort_by(|a, b| a.name.cmp(&b.name));
    // Only a tenant with a sealed row, and so with a name that needs no escaping, has spent any.
    let spenders = tenants.iter().filter(|tenant| tenant.quota.spent() > 0);
    let units = spenders.map(|it| ([("tenant", &it.name)], ConstCounter::new(it.quota.spent())));
    scrape.family("tenant_units", "The work accepted from a tenant, as quotas count it", units);
    let loaded: usize = tenants.iter().map(|tenant| tenant.keys.len()).sum();
    scrape.single("loaded_keys", "The keys in memory", ConstGauge::new(loaded));
    scrape.single("store_up", "Whether the store could last be read", flag(state.is_reachable()));
    scrape.single(
        "store_age_seconds",
        "The time since it could",
        ConstGauge::new(state.age(now).as_secs_f64()),
    );
    scrape.single(
        "rotation_failures",
        "How often a key that was due could not be rotated or deleted",
        ConstCounter::new(state.late_rotations.load(std::sync::atomic::Ordering::Relaxed)),
    );
    if let Some(audit) = &state.audit {
        scrape.single(
            "audit_uncopied",
            "Audit records that did not reach standard output or syslog",
            ConstCounter::new(audit.uncopied()),
        );
        let is_writing = audit.is_writing(now.uptime());
        scrape.single("audit_up", "Whether the audit log is being written", flag(is_writing));
        scrape.single(
            "audit_lost",
            "Audit records that were given up",
            ConstCounter::new(audit.lost()),
        );
    }
}

/// `per_unit` of the recorded values make one of the metric's unit.
fn histogram(counts: [u64; BUCKETS], sum: u64, per_unit: f64) -> ConstHistogram {
    let bounds = (0..BUCKETS - 1).map(|index| f64::from(1 << (2 * index)) / per_unit);
    let buckets = bounds.chain([f64::INFINITY]).zip(counts).collect();
    ConstHistogram { buckets, sum: sum as f64 / per_unit }
}

impl Histogram {
    fn record(&self, value: u64) {
        let bucket = value.next_power_of_two().ilog2().div_ceil(2) as usize;
        self.counts[bucket.min(BUCKETS - 1)].fetch_add(1, Relaxed);
        self.sum.fetch_add(value, Relaxed);
    }
}
