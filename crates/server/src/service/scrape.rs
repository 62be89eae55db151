//! One reading of all metrics, for `prometheus-client` to write.
//!
//! The counters themselves are the node's own, with a set for each thread, so that requests on
//! different cores share no cache line.

use std::fmt::{self, Display};

use prometheus_client::encoding::{EncodeMetric, MetricEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::{MetricType, TypedMetric};
use prometheus_client::registry::{Metric, Registry};

pub(crate) struct Scrape(Registry);

#[derive(Debug)]
pub(super) struct ConstHistogram {
    /// Each bucket's upper bound, and the count of it alone.
    pub buckets: Vec<(f64, u64)>,
    pub sum: f64,
}

/// The samples of one metric, each with its labels.
#[derive(Debug)]
struct Family<M>(Vec<(Vec<(&'static str, String)>, M)>);

impl Scrape {
    pub fn new() -> Self {
        Self(Registry::with_prefix("warpseal"))
    }

    /// The name of a counter gets `_total`.
    pub fn single(&mut self, name: &str, help: &str, value: impl Metric) {
        self.0.register(name, help, value);
    }

    pub fn family<L: Display, const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = ([(&'static str, L); N], impl Metric + TypedMetric)>,
    ) {
        let samples = samples.into_iter().map(|(labels, value)| {
            (labels.map(|(name, label)| (name, label.to_string())).into(), value)
        });
        self.single(name, help, Family(samples.collect()));
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        prometheus_text::encode(&mut text, &self.0).expect("a string takes any text");
        text
    }
}

/// 1 or 0.
pub(crate) fn flag(is_so: bool) -> ConstGauge<u32> {
    ConstGauge::new(is_so.into())
}

impl<M: Metric + TypedMetric> EncodeMetric for Family<M> {
    fn encode(&self, mut encoder: MetricEncoder<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(labels, value)| value.encode(encoder.encode_family(labels)?))
    }

    fn metric_type(&self) -> MetricType {
        M::TYPE
    }
}

impl TypedMetric for ConstHistogram {
    const TYPE: MetricType = MetricType::Histogram;
}

impl EncodeMetric for ConstHistogram {
    fn encode(&self, mut encoder: MetricEncoder<'_>) -> fmt::Result {
        let count = self.buckets.iter().map(|bucket| bucket.1).sum();
        encoder.encode_histogram::<NoLabelSet>(self.sum, count, &self.buckets, None)
    }

    fn metric_type(&self) -> MetricType {
        Self::TYPE
    }
}
