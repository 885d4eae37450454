//! Defines all the Prometheus metrics. Label values are fixed words, or Kubernetes names, which the API server
//! restricts to letters, digits, `-` and `.`.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::Ordering;
use std::time::Duration;

use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

use crate::sync::lock;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const DURATION_BUCKETS: [f64; 12] = [
    0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0,
];

type Labels<const N: usize> = [(&'static str, &'static str); N];

const MAX_STALE_SERIES: usize = 500;

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct StaleBinding {
    pub namespace: String,
    pub name: String,
    pub state: &'static str,
    pub in_service: bool,
}

pub struct Metrics {
    registry: Registry,
    /// The total number of AWS calls. It is not exported as a metric, because it is the sum of `aws_calls`.
    aws_calls_made: Counter,
    admissions: Family<Labels<3>, Counter>,
    admission_duration: Family<Labels<2>, Histogram>,
    in_flight: Gauge,
    denials: Family<Labels<1>, Counter>,
    refused_requests: Family<Labels<1>, Counter>,
    callers_refused: Counter,
    ready: Gauge,
    log_lines_dropped: Counter,
    aws_calls: Family<Labels<2>, Counter>,
    policy_verdicts: Family<Labels<1>, Counter>,
    file_broken: Family<Labels<1>, Gauge>,
    certificate_expiry: Family<Labels<1>, Gauge>,
    bindings: Family<Labels<1>, Gauge>,
    last_sweep: Family<Labels<0>, Gauge>,
    rebinds: Family<Labels<1>, Counter>,
    rebinds_pending: Family<Labels<0>, Gauge>,
    stale_bindings: Family<StaleBinding, Gauge>,
    references: Family<Labels<2>, Gauge>,
    follows: Family<Labels<1>, Counter>,
    sweeps: Family<Labels<1>, Counter>,
    /// The label sets that the `stale_bindings` metric currently has.
    stale_series: Mutex<HashSet<StaleBinding>>,
}

/// A guard that counts an admission request as in flight, until it is answered or its client disconnects.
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
            aws_calls_made: Counter::default(),
            admissions: add(
                r,
                "admissions",
                "Admission requests answered",
                Family::default(),
            ),
            admission_duration: add(
                r,
                "admission_duration_seconds",
                "Time taken to answer an admission request",
                Family::new_with_constructor(histogram),
            ),
            in_flight: add(
                r,
                "reviews_in_flight",
                "Admission requests in progress",
                Gauge::default(),
            ),
            denials: add(
                r,
                "denials",
                "Denied admission requests, by cause",
                Family::default(),
            ),
            refused_requests: add(
                r,
                "refused_requests",
                "Requests and connections refused before any admission rule ran",
                Family::default(),
            ),
            callers_refused: add(
                r,
                "callers_refused",
                "Requests from addresses that --callers does not allow",
                Counter::default(),
            ),
            ready: add(
                r,
                "ready",
                "1 while this replica's /readyz passes",
                Gauge::default(),
            ),
            log_lines_dropped: add(
                r,
                "log_lines_dropped",
                "Log lines dropped because standard output was not read fast enough",
                Counter::default(),
            ),
            aws_calls: add(
                r,
                "aws_calls",
                "Calls to AWS, including retries",
                Family::default(),
            ),
            policy_verdicts: add(
                r,
                "policy_verdicts",
                "Bindings checked against the policy file, by result",
                Family::default(),
            ),
            file_broken: add(
                r,
                "file_broken",
                "1 while a changed certificate or policy file is unusable, and its last good version stays in use",
                Family::default(),
            ),
            certificate_expiry: add(
                r,
                "certificate_expiry_timestamp_seconds",
                "When the webhook's serving certificate or CA expires",
                Family::default(),
            ),
            bindings: add(
                r,
                "bindings",
                "TargetGroupBindings by state, reported only by the replica that holds the Lease",
                Family::default(),
            ),
            last_sweep: add(
                r,
                "last_sweep_timestamp_seconds",
                "When this replica last finished comparing the watched objects with AWS",
                Family::default(),
            ),
            rebinds: add(
                r,
                "rebinds",
                "Attempts to move a binding to another target group, by result",
                Family::default(),
            ),
            rebinds_pending: add(
                r,
                "rebinds_pending",
                "Moves of a binding to another target group that have started and not finished",
                Family::default(),
            ),
            stale_bindings: add(
                r,
                "stale_binding",
                "1 for each binding whose state is not Current, such as one whose target group was replaced",
                Family::default(),
            ),
            references: add(
                r,
                "references",
                "Certificates and security group rules by state, reported only by the replica that holds the Lease",
                Family::default(),
            ),
            follows: add(
                r,
                "follows",
                "Attempts to switch a certificate or security group rule to its successor, by result",
                Family::default(),
            ),
            sweeps: add(
                r,
                "sweeps",
                "Finished passes that compare watched objects with AWS, counted separately for each IAM role or kind of resource",
                Family::default(),
            ),
            stale_series: Mutex::default(),
            registry,
        }
    }
}

impl Metrics {
    pub fn admission(
        &self,
        webhook: &'static str,
        operation: &'static str,
        outcome: &'static str,
        took: Duration,
    ) {
        self.admissions
            .get_or_create(&[
                ("webhook", webhook),
                ("operation", operation),
                ("outcome", outcome),
            ])
            .inc();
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
        self.refused_requests
            .get_or_create(&[("reason", reason)])
            .inc();
    }

    pub fn caller_refused(&self) {
        self.callers_refused.inc();
    }

    pub fn ready(&self, is_ready: bool) {
        self.ready.set(is_ready.into());
    }

    pub fn log_lines_dropped(&self, total: usize) {
        self.log_lines_dropped
            .inner()
            .fetch_max(total as u64, Ordering::Relaxed);
    }

    pub fn aws_calls_made(&self) -> u64 {
        self.aws_calls_made.get()
    }

    pub fn aws_call(&self, action: &'static str, result: &'static str) {
        self.aws_calls_made.inc();
        self.aws_calls
            .get_or_create(&[("action", action), ("result", result)])
            .inc();
    }

    pub fn policy_verdict(&self, verdict: &'static str) {
        self.policy_verdicts
            .get_or_create(&[("verdict", verdict)])
            .inc();
    }

    pub fn file_broken(&self, file: &'static str, broken: bool) {
        self.file_broken
            .get_or_create(&[("file", file)])
            .set(broken.into());
    }

    pub fn certificate_expiry(&self, certificate: &'static str, unix_seconds: i64) {
        self.certificate_expiry
            .get_or_create(&[("certificate", certificate)])
            .set(unix_seconds);
    }

    pub fn bindings(&self, state: &'static str, count: usize) {
        self.bindings
            .get_or_create(&[("state", state)])
            .set(i64::try_from(count).unwrap_or(i64::MAX));
    }

    pub fn references(&self, kind: &'static str, state: &'static str, count: usize) {
        self.references
            .get_or_create(&[("kind", kind), ("state", state)])
            .set(i64::try_from(count).unwrap_or(i64::MAX));
    }

    pub fn follow(&self, result: &'static str) {
        self.follows.get_or_create(&[("result", result)]).inc();
    }

    pub fn sweep(&self, of: &'static str) {
        self.sweeps.get_or_create(&[("of", of)]).inc();
    }

    pub fn last_sweep(&self, unix_seconds: i64) {
        self.last_sweep.get_or_create(&[]).set(unix_seconds);
    }

    /// Sets the `arnhook_stale_binding` series to the first `MAX_STALE_SERIES` bindings in `stale`. A series that stays
    /// is updated in place, so that no scrape misses it.
    pub fn stale_bindings(&self, stale: impl Iterator<Item = StaleBinding>) {
        let now: HashSet<StaleBinding> = stale.take(MAX_STALE_SERIES).collect();
        let mut series = lock(&self.stale_series);
        for ended in series.difference(&now) {
            self.stale_bindings.remove(ended);
        }
        for begun in now.difference(&series) {
            self.stale_bindings.get_or_create(begun).set(1);
        }
        *series = now;
    }

    pub fn rebinds_pending(&self, count: usize) {
        self.rebinds_pending
            .get_or_create(&[])
            .set(i64::try_from(count).unwrap_or(i64::MAX));
    }

    /// Removes the watcher's gauges when this replica stops watching, so a sum over replicas counts each binding once.
    pub fn stopped_watching(&self) {
        self.bindings.clear();
        self.references.clear();
        self.last_sweep.clear();
        self.rebinds_pending.clear();
        self.stale_bindings(std::iter::empty());
    }

    pub fn rebind(&self, result: &'static str) {
        self.rebinds.get_or_create(&[("result", result)]).inc();
    }

    pub fn encode(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).map(|()| text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn at_most_500_bindings_are_named_and_one_that_recovers_no_longer_is() {
        let metrics = Metrics::default();
        let stale = |index: usize| StaleBinding {
            namespace: "shop".into(),
            name: format!("b{index}"),
            state: "Missing",
            in_service: false,
        };
        metrics.stale_bindings((0..600).map(stale));
        assert_eq!(
            metrics
                .encode()
                .unwrap()
                .matches("arnhook_stale_binding{")
                .count(),
            500
        );
        metrics.stale_bindings((599..600).map(stale));
        let text = metrics.encode().unwrap();
        let series: Vec<&str> = text
            .lines()
            .filter(|line| line.starts_with("arnhook_stale_binding{"))
            .collect();
        assert_eq!(
            series,
            [
                r#"arnhook_stale_binding{namespace="shop",name="b599",state="Missing",in_service="false"} 1"#
            ]
        );
    }
}
