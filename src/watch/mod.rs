//! After admission: noticing that a binding's group was replaced, and healing it for those who ask.

mod events;
mod inventory;
mod lease;
mod rebind;
mod sweep;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::Client;
use tokio::time::{Instant, MissedTickBehavior};
use tokio_util::sync::CancellationToken;

pub use inventory::Stored;
pub use sweep::sweep;

use self::events::Events;
use self::inventory::Inventory;
use self::lease::Leadership;
use self::rebind::Rebinder;
use crate::aws::Aws;
use crate::cli::WatchArgs;
use crate::decide::state::{Finding, State};
use crate::metrics::Metrics;
use crate::policy::CurrentPolicy;
use crate::target_group::GroupArn;

/// What a sweep may take even when the interval is shorter, as it only gets the calls that admissions leave.
const MIN_SWEEP_TIME: Duration = Duration::from_secs(60);

pub struct Watcher {
    pub client: Client,
    pub namespace: String,
    pub aws: Arc<Aws>,
    pub metrics: Arc<Metrics>,
    pub policy: CurrentPolicy,
    pub settings: WatchArgs,
}

/// By UID, the last state that AWS could tell us, and the group that the selector meant.
type Reported = HashMap<String, (State, Option<GroupArn>)>;

fn essence(finding: &Finding) -> (State, Option<GroupArn>) {
    (finding.state, finding.current.as_ref().map(|group| group.arn.clone()))
}

impl Watcher {
    /// Watches whenever this replica holds the Lease, until `stopping`.
    pub async fn run(self, stopping: CancellationToken) {
        let mut leadership = Leadership::new(&self.client, &self.namespace, &self.settings.lease);
        let take_turns = async {
            loop {
                leadership.acquire().await;
                tracing::info!("this replica now watches the bindings");
                let events = Events::new(&self.client, leadership.identity(), self.policy.clone());
                tokio::select! {
                    () = leadership.hold() => tracing::warn!("lost the Lease; another replica will watch"),
                    () = self.lead(events) => {}
                }
                self.metrics.stopped_watching();
            }
        };
        let _: Option<()> = stopping.run_until_cancelled(take_turns).await;
        self.metrics.stopped_watching();
        leadership.release().await;
    }

    async fn lead(&self, events: Events) {
        let interval = self.settings.watch_interval;
        let mut rebinder = self.settings.rebind.then(|| Rebinder::new(self, events.clone()));
        let mut inventory = Inventory::start(&self.client, interval);
        let mut reported = Reported::new();
        let mut ticks = tokio::time::interval(interval);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            if let Some(rebinder) = &mut rebinder {
                rebinder.resume().await;
            }
            let Some(bindings) = inventory.snapshot().await else { continue };
            let is_known = |binding: &Stored, finding: &Finding| reported.get(&binding.uid) == Some(&essence(finding));
            let findings = sweep(&self.aws, &bindings, is_known, Instant::now() + interval.max(MIN_SWEEP_TIME)).await;
            let count = |state: State| findings.iter().filter(|finding| finding.state == state).count();
            self.metrics.sweep(
                State::ALL.into_iter().map(|state| (state.as_str(), count(state))),
                Timestamp::now().as_second(),
            );
            reported = report_changes(&events, reported, &bindings, &findings).await;
            if let Some(rebinder) = &mut rebinder {
                let replaced = bindings.iter().zip(&findings).filter(|(_, finding)| finding.state == State::Replaced);
                rebinder.start_all(replaced.map(|(binding, _)| binding).collect()).await;
            }
        }
    }
}

async fn report_changes(events: &Events, mut before: Reported, bindings: &[Stored], findings: &[Finding]) -> Reported {
    let mut after = Reported::new();
    for (binding, finding) in bindings.iter().zip(findings) {
        let (was, now) = (before.remove(&binding.uid), essence(finding));
        // An outage at AWS is no news about the binding, and an Event that was not sent is tried again.
        let is_settled =
            finding.state != State::Unknown && (was.as_ref() == Some(&now) || events.state(binding, finding).await);
        after.extend(if is_settled { Some(now) } else { was }.map(|state| (binding.uid.clone(), state)));
    }
    let mut unknown = findings.iter().filter(|finding| finding.state == State::Unknown);
    if let Some(first) = unknown.next() {
        tracing::warn!(
            bindings = unknown.count() + 1,
            first_reason = first.reason,
            "the state of some bindings is unknown"
        );
    }
    after
}
