//! Every metric. Label values are fixed words, never a user's text.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const DURATION_BUCKETS: [f64; 12] = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub struct Metrics {
    registry: Registry,
    admissions: Family<Labels<3>, Counter>,
    admission_duration: Family<Labels<2>, Histogram>,
    in_flight: Gauge,
    denials: Family<Labels<1>, Counter>,
    refused_requests: Family<Labels<1>, Counter>,
    aws_calls: Family<Labels<2>, Counter>,
    policy_verdicts: Family<Labels<1>, Counter>,
    file_broken: Family<Labels<1>, Gauge>,
    certificate_expiry: Family<Labels<1>, Gauge>,
    bindings: Family<Labels<1>, Gauge>,
    last_sweep: Family<Labels<0>, Gauge>,
    rebinds: Family<Labels<1>, Counter>,
}

/// Counts a review until it is answered or its client has gone.
pub struct InFlight<'a>(&'a Gauge);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}

impl Default for Metrics {
    fn default() -> Self {
        fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("arnhook");
        let r = &mut registry;
        let histogram: fn() -> Histogram = || Histogram::new(DURATION_BUCKETS);
        Self {
            admissions: add(r, "admissions", "Reviews answered", Family::default()),
            admission_duration: add(
                r,
                "admission_duration_seconds",
                "Time to answer a review",
                Family::new_with_constructor(histogram),
            ),
            in_flight: add(r, "reviews_in_flight", "Reviews being decided", Gauge::default()),
            denials: add(r, "denials", "Denials by cause", Family::default()),
            refused_requests: add(
                r,
                "refused_requests",
                "Requests and connections refused before a review",
                Family::default(),
            ),
            aws_calls: add(r, "aws_calls", "Calls to AWS, each attempt counted", Family::default()),
            policy_verdicts: add(r, "policy_verdicts", "Bindings judged by the policy", Family::default()),
            file_broken: add(
                r,
                "file_broken",
                "1 while a changed file cannot be used and the last good one stands",
                Family::default(),
            ),
            certificate_expiry: add(
                r,
                "certificate_expiry_timestamp_seconds",
                "When a certificate in use expires",
                Family::default(),
            ),
            bindings: add(r, "bindings", "Bindings by state, on the replica that watches", Family::default()),
            last_sweep: add(
                r,
                "last_sweep_timestamp_seconds",
                "When this replica last finished a sweep",
                Family::default(),
            ),
            rebinds: add(r, "rebinds", "Rebinds by result", Family::default()),
            registry,
        }
    }
}

impl Metrics {
    pub fn admission(&self, webhook: &'static str, operation: &'static str, outcome: &'static str, took: Duration) {
        self.admissions.get_or_create(&[("webhook", webhook), ("operation", operation), ("outcome", outcome)]).inc();
        self.admission_duration
            .get_or_create(&[("webhook", webhook), ("operation", operation)])
            .observe(took.as_secs_f64());
    }

    pub fn review_begins(&self) -> InFlight<'_> {
        self.in_flight.inc();
        InFlight(&self.in_flight)
    }

    pub fn denial(&self, cause: &'static str) {
        self.denials.get_or_create(&[("cause", cause)]).inc();
    }

    pub fn refused_request(&self, reason: &'static str) {
        self.refused_requests.get_or_create(&[("reason", reason)]).inc();
    }

    pub fn aws_call(&self, action: &'static str, result: &'static str) {
        self.aws_calls.get_or_create(&[("action", action), ("result", result)]).inc();
    }

    pub fn policy_verdict(&self, verdict: &'static str) {
        self.policy_verdicts.get_or_create(&[("verdict", verdict)]).inc();
    }

    pub fn file_broken(&self, file: &'static str, broken: bool) {
        self.file_broken.get_or_create(&[("file", file)]).set(broken.into());
    }

    pub fn certificate_expiry(&self, certificate: &'static str, unix_seconds: i64) {
        self.certificate_expiry.get_or_create(&[("certificate", certificate)]).set(unix_seconds);
    }

    pub fn sweep(&self, counts: impl Iterator<Item = (&'static str, usize)>, unix_seconds: i64) {
        for (state, count) in counts {
            self.bindings.get_or_create(&[("state", state)]).set(i64::try_from(count).unwrap_or(i64::MAX));
        }
        self.last_sweep.get_or_create(&[]).set(unix_seconds);
    }

    /// Withdraws the sweep's figures, so that a sum over replicas counts each binding once.
    pub fn stopped_watching(&self) {
        self.bindings.clear();
        self.last_sweep.clear();
    }

    pub fn rebind(&self, result: &'static str) {
        self.rebinds.get_or_create(&[("result", result)]).inc();
    }

    pub fn encode(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).map(|()| text)
    }
}
