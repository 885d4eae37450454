//! Runs the watcher on the one replica that holds the Lease.

use std::sync::{Arc, Mutex};

use tokio_util::sync::CancellationToken;

use super::Watcher;
use super::bindings::{self, BindingSweeper};
use super::context::Context;
use super::events::Events;
use super::last_sweep::LastSweeps;
use super::lease::Leadership;
use super::rebind::Rebinder;
use super::references::{self, ReferenceSweeper};
use super::report::Reporter;
use super::schedule::TICK;
use super::sweeper::Lanes;
use crate::sync::lock;

impl Watcher {
    /// Runs the watcher whenever this replica holds the Lease, until `stopping` is cancelled.
    pub async fn run(self, stopping: CancellationToken) {
        let mut leadership = Leadership::new(&self.client, &self.namespace, &self.settings.lease);
        let last_sweeps = leadership.last_sweeps.clone();
        let lead_when_elected = async {
            loop {
                leadership.acquire().await;
                tracing::info!("this replica holds the Lease, and now watches the bindings");
                let events = Events::new(
                    &self.client,
                    leadership.identity(),
                    self.settings.event_renewal,
                );
                tokio::select! {
                    () = leadership.hold() => tracing::warn!("lost the Lease; another replica will watch the bindings"),
                    () = self.lead(&events, &last_sweeps) => {}
                }
                self.metrics.stopped_watching();
            }
        };
        let _: Option<()> = stopping.run_until_cancelled(lead_when_elected).await;
        self.metrics.stopped_watching();
        leadership.release().await;
    }

    /// Does the Lease holder's work. Dropping the future stops every task that it started. The next Lease holder
    /// resumes unfinished rebinds from their stored records.
    async fn lead(&self, events: &Events, last_sweeps: &Mutex<LastSweeps>) {
        let deposed = CancellationToken::new();
        let _depose = deposed.clone().drop_guard();
        // A reporter keeps one state per object. A binding has one for its target group and another for its security
        // group rule, so two reporters are needed.
        let (of_bindings, binding_events) = Reporter::new(events);
        let (of_references, reference_events) = Reporter::new(events);
        let rebinder = || Rebinder::new(self, events.clone(), of_bindings.clone(), deposed);
        let context = Context::for_leader(self, self.settings.rebind.then(rebinder));
        let resume_rebinds = async {
            if let Some(rebinder) = context.rebinder() {
                rebinder.resume_records().await;
            }
        };
        let supervise = self.supervise(&context, &of_bindings, &of_references, last_sweeps);
        tokio::join!(supervise, binding_events, reference_events, resume_rebinds);
    }

    /// Repeatedly hands the cluster's objects to the tasks that compare them with AWS, and updates the gauges.
    async fn supervise(
        &self,
        context: &Arc<Context>,
        of_bindings: &Arc<Reporter>,
        of_references: &Arc<Reporter>,
        last_sweeps: &Mutex<LastSweeps>,
    ) {
        let mut stored_bindings = bindings::inventory(context);
        let mut stored_references = references::inventory(context);
        tokio::join!(
            stored_bindings.first_answers(),
            stored_references.first_answers()
        );
        let mut binding_lanes = Lanes::<BindingSweeper>::new(context, of_bindings);
        let mut reference_lanes = Lanes::<ReferenceSweeper>::new(context, of_references);
        loop {
            let bindings = stored_bindings.snapshot();
            let mut references = stored_references.snapshot();
            references.extend(
                bindings
                    .iter()
                    .filter_map(|binding| binding.networking.clone()),
            );
            lock(&self.bindings).clone_from(&bindings);
            binding_lanes.assign(&bindings);
            reference_lanes.assign(&references);
            let unfinished = context.rebinder().map(|rebinder| {
                bindings
                    .iter()
                    .for_each(|binding| rebinder.take_request(binding));
                rebinder.publish_pending()
            });
            bindings::publish(
                context,
                of_bindings,
                &bindings,
                unfinished.unwrap_or_default(),
            );
            references::publish(&of_references.states(&references), &self.metrics);
            if let Some(at) = binding_lanes
                .swept_at()
                .filter(|_| !stored_bindings.is_blind())
            {
                self.metrics.last_sweep(at.as_second());
            }
            let bindings_ended = binding_lanes
                .swept_at()
                .filter(|_| stored_bindings.is_complete());
            let references_ended = (reference_lanes.swept_at())
                .filter(|_| stored_bindings.is_complete() && stored_references.is_complete());
            *lock(last_sweeps) = LastSweeps {
                bindings: bindings_ended
                    .map(|at| of_bindings.last_sweep(&bindings, at, context.interval)),
                references: references_ended
                    .map(|at| of_references.last_sweep(&references, at, context.interval)),
            };
            tokio::time::sleep(TICK.min(context.interval / 2)).await;
        }
    }
}
