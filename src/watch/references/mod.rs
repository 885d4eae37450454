//! Watching certificates and security groups, and following them for those who ask.

mod follow;
mod sweep;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;

use kube::ResourceExt;

use serde::Serialize;

use tokio::time::{Instant, sleep_until};

pub use sweep::sweep_and_confirm;

use self::follow::Attempt;
use super::Watcher;
use super::events::{Events, Reason, Regarding};
use super::inventory::Inventory;
use crate::cluster;
use crate::kinds::binding::{KIND, Stored};
use crate::kinds::reference::{Finding, Reference};
use crate::kinds::{DESCRIPTORS, Descriptor, Kind, certificates};
use crate::sync::lock;

const SWEEP_TIME: Duration = Duration::from_secs(100);
/// A sweep that takes more than this from ACM puts off the next, which keeps to one call a second by default.
const ACM_CALLS_PER_INTERVAL: f64 = 30.0;
/// For how many intervals a certificate's tags are remembered. With the sweep that follows, that is ten.
const INTERVALS_OF_TAGS: u32 = 9;
/// The lookups that these cause wait together, and share their calls.
const OBJECTS_AT_ONCE: usize = 64;

/// What the watcher and `status` keep of a Service or an Ingress. Most have no annotation of ours, and cost nothing.
pub fn read_reference(
    kind: &'static Descriptor,
    object: &(impl ResourceExt + Serialize),
) -> Option<Reference> {
    let asks = [certificates::DOMAINS, certificates::TAGS]
        .iter()
        .any(|key| object.annotations().contains_key(*key));
    asks.then(|| certificates::stored_reference(kind, object))
        .flatten()
}

/// What the last sweep found of one reference.
struct Known {
    finding: Finding,
    event_at: Option<Instant>,
    sent: Vec<(Reason, String)>,
    attempt: Option<Attempt>,
}

impl Watcher {
    pub(super) async fn watch_references(&self, bindings: &Inventory<Stored>, events: &Events) {
        let interval = self.settings.interval;
        // One for each kind, so that a kind that we may not list holds up no other.
        let inventories = DESCRIPTORS.map(|descriptor| {
            let kind = Kind::WithCertificates(descriptor);
            let mut inventory = Inventory::new(interval);
            if !descriptor.is_all_in_metadata() {
                inventory.watch(
                    kind,
                    cluster::objects(&self.client, kind, None),
                    move |object| read_reference(descriptor, object),
                );
            } else {
                inventory.watch(
                    kind,
                    cluster::metadata(&self.client, kind, None),
                    move |object| read_reference(descriptor, object),
                );
            }
            inventory
        });
        let mut known: HashMap<String, Known> = HashMap::new();
        loop {
            let began = Instant::now();
            let (ingresses, services, bindings) = tokio::join!(
                inventories[0].snapshot(),
                inventories[1].snapshot(),
                bindings.snapshot()
            );
            let rules = bindings
                .into_iter()
                .flatten()
                .filter_map(|binding| binding.networking.clone());
            let references: Vec<Arc<Reference>> = [ingresses, services]
                .into_iter()
                .flatten()
                .flatten()
                .chain(rules)
                .collect();

            let policy = lock(&self.policy).clone();
            let was_known = |reference: &Reference, finding: &Finding| {
                known
                    .get(&reference.uid)
                    .is_some_and(|known| known.finding == *finding)
            };
            let deadline = Instant::now() + SWEEP_TIME.max(interval);
            let swept = sweep_and_confirm(
                &self.aws,
                &references,
                policy.as_deref(),
                interval * INTERVALS_OF_TAGS,
                deadline,
                was_known,
            )
            .await;
            self.publish(&references, &swept.findings);

            let mut acts = Vec::new();
            for (reference, finding) in references.iter().zip(swept.findings) {
                acts.push(self.act(reference, finding, known.remove(&reference.uid), events));
            }
            known = futures::stream::iter(acts)
                .buffer_unordered(OBJECTS_AT_ONCE)
                .collect()
                .await;
            let intervals = (swept.acm_calls as f64 / ACM_CALLS_PER_INTERVAL).max(1.0);
            sleep_until(began + interval.mul_f64(intervals)).await;
        }
    }

    fn publish(&self, references: &[Arc<Reference>], findings: &[Finding]) {
        for kind in DESCRIPTORS.map(|kind| kind.name).into_iter().chain([KIND]) {
            for state in Finding::STATES {
                let all = references.iter().zip(findings);
                let count = all
                    .filter(|(reference, finding)| {
                        reference.kind.name() == kind && finding.state() == state
                    })
                    .count();
                self.metrics.references(kind, state.as_str(), count);
            }
        }
    }

    /// Sends one Event for each change, and follows. Returns what to remember, by UID.
    async fn act(
        &self,
        reference: &Reference,
        finding: Finding,
        before: Option<Known>,
        events: &Events,
    ) -> (String, Known) {
        let mut known = match (before, &finding) {
            (Some(before), _) if before.finding == finding => before,
            // An outage at AWS is no news about the object, and must not make news of what was known before it.
            (before, Finding::Unknown(reason)) => {
                tracing::warn!(
                    kind = reference.kind.name(),
                    namespace = reference.namespace,
                    name = reference.name,
                    reason,
                    "a reference's state is unknown"
                );
                let known = before
                    .filter(|before| before.event_at.is_some())
                    .unwrap_or(Known {
                        finding,
                        event_at: None,
                        sent: Vec::new(),
                        attempt: None,
                    });
                return (reference.uid.clone(), known);
            }
            _ => Known {
                finding,
                event_at: None,
                sent: Vec::new(),
                attempt: None,
            },
        };
        let follows = self.settings.follow
            && !reference.is_set_by_manifest
            && matches!(known.finding, Finding::Replaced(_));
        let is_due = |attempt: &Attempt| attempt.is_due_again(self.settings.interval);
        if follows && known.attempt.as_ref().is_none_or(is_due) {
            let attempt = Attempt::make(&self.client, reference, known.attempt.as_ref()).await;
            self.metrics.follow(if attempt.error.is_none() {
                "done"
            } else {
                "failed"
            });
            known.attempt = Some(attempt);
        }
        let failure = known
            .attempt
            .as_ref()
            .and_then(|attempt| attempt.error.as_ref());
        let next = match failure {
            None if follows => "arnhook is filling that in.".to_owned(),
            _ => reference.follow_advice(),
        };
        let change =
            reason_for(reference, &known.finding).zip(reference.explain(&known.finding, &next));
        let failure = failure.map(|error| {
            (
                Reason::FollowFailed,
                format!(
                    "arnhook could not follow, and will try again less and less often: {error}"
                ),
            )
        });
        let notices: Vec<(Reason, String)> = change.into_iter().chain(failure).collect();
        if known.sent != notices
            || known
                .event_at
                .is_none_or(|at| at.elapsed() >= events.renewal)
        {
            let mut are_sent = true;
            for (reason, note) in &notices {
                let regarding = Regarding {
                    kind: reference.kind,
                    namespace: &reference.namespace,
                    name: &reference.name,
                    uid: &reference.uid,
                };
                are_sent &= events.send(regarding, *reason, note).await;
            }
            known.event_at = (are_sent && !notices.is_empty()).then(Instant::now);
            known.sent = notices;
        }
        (reference.uid.clone(), known)
    }
}

fn reason_for(reference: &Reference, finding: &Finding) -> Option<Reason> {
    match (reference.kind, finding) {
        (_, Finding::Current | Finding::Outranked(_) | Finding::Unknown(_)) => None,
        (_, Finding::Deferred(_)) => Some(Reason::FollowDeferred),
        (Kind::Binding(_), _) => Some(Reason::SecurityGroupsChanged),
        (_, Finding::Replaced(_)) => Some(Reason::CertificateReplaced),
        (_, Finding::Missing(_)) => Some(Reason::CertificateMissing),
    }
}
