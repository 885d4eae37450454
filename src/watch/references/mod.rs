//! Watching certificates and security groups, and following them for those who ask.

mod sweep;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use serde::Serialize;
use serde_json::json;
use tokio::time::{Instant, sleep_until};

pub use sweep::sweep_and_confirm;

use super::Watcher;
use super::events::{Events, Reason, Regarding};
use super::inventory::Inventory;
use crate::cluster::{self, call};
use crate::kinds::annotations::FOLLOWED;
use crate::kinds::binding::{BindingApi, Stored};
use crate::kinds::reference::{Reference, Standing};
use crate::kinds::{Kind, certificates};
use crate::sync::lock;

const SWEEP_TIME: Duration = Duration::from_secs(100);
/// A sweep that takes more than this from ACM puts off the next, which keeps to one call a second by default.
const ACM_CALLS_PER_INTERVAL: f64 = 30.0;
/// For how many intervals a certificate's tags are remembered. With the sweep that follows, that is ten.
const INTERVALS_OF_TAGS: u32 = 9;
/// The lookups that these cause wait together, and share their calls.
const OBJECTS_AT_ONCE: usize = 64;
/// If following changed nothing, as in a namespace that the webhook leaves out, it rests for this many intervals.
const INTERVALS_BEFORE_FOLLOWING_AGAIN: u32 = 20;

/// What the watcher and `status` keep of a Service or an Ingress. Most have no annotation of ours, and cost nothing.
pub fn read_reference(kind: Kind, object: &(impl ResourceExt + Serialize)) -> Option<Reference> {
    let asks = [certificates::DOMAINS, certificates::TAGS]
        .iter()
        .any(|key| object.annotations().contains_key(*key));
    asks.then(|| certificates::stored_reference(kind, object))
        .flatten()
}

/// What the last sweep found of one reference.
struct Known {
    standing: Standing,
    event_at: Option<Instant>,
    followed_at: Option<Instant>,
}

impl Watcher {
    pub(super) async fn watch_references(&self, bindings: &Inventory<Stored>, events: &Events) {
        let interval = self.settings.interval;
        // One for each kind, so that a kind that we may not list holds up no other.
        let inventories = Kind::WITH_CERTIFICATES.map(|kind| {
            let mut inventory = Inventory::new(interval);
            // Only an Ingress has more to it than its metadata: the hosts.
            if kind == Kind::Ingress {
                inventory.watch(
                    kind,
                    cluster::objects(&self.client, kind, None),
                    move |object| read_reference(kind, object),
                );
            } else {
                inventory.watch(
                    kind,
                    cluster::metadata(&self.client, kind, None),
                    move |object| read_reference(kind, object),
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
            let was_known = |reference: &Reference, standing: &Standing| {
                known
                    .get(&reference.uid)
                    .is_some_and(|known| known.standing == *standing)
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
            self.publish(&references, &swept.standings);

            let mut acts = Vec::new();
            for (reference, standing) in references.iter().zip(swept.standings) {
                acts.push(self.act(reference, standing, known.remove(&reference.uid), events));
            }
            known = futures::stream::iter(acts)
                .buffer_unordered(OBJECTS_AT_ONCE)
                .collect()
                .await;
            let intervals = (swept.acm_calls as f64 / ACM_CALLS_PER_INTERVAL).max(1.0);
            sleep_until(began + interval.mul_f64(intervals)).await;
        }
    }

    fn publish(&self, references: &[Arc<Reference>], standings: &[Standing]) {
        for kind in [
            Kind::Ingress,
            Kind::Service,
            Kind::Binding(BindingApi::Upstream),
        ]
        .map(Kind::name)
        {
            for state in Standing::STATES {
                let all = references.iter().zip(standings);
                let count = all
                    .filter(|(reference, standing)| {
                        reference.kind.name() == kind && standing.state() == state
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
        standing: Standing,
        before: Option<Known>,
        events: &Events,
    ) -> (String, Known) {
        let mut known = match (before, &standing) {
            (Some(before), _) if before.standing == standing => before,
            // An outage at AWS is no news about the object, and must not make news of what was known before it.
            (before, Standing::Unknown(reason)) => {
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
                        standing,
                        event_at: None,
                        followed_at: None,
                    });
                return (reference.uid.clone(), known);
            }
            _ => Known {
                standing,
                event_at: None,
                followed_at: None,
            },
        };
        let follows = self.settings.follow
            && !reference.is_set_by_manifest
            && matches!(known.standing, Standing::Replaced(_));
        let next = if follows {
            "arnhook is filling that in.".to_owned()
        } else {
            reference.follow_advice()
        };
        if known
            .event_at
            .is_none_or(|at| at.elapsed() >= events.renewal)
            && let (Some(reason), Some(note)) = (
                reason_for(reference, &known.standing),
                reference.explain(&known.standing, &next),
            )
        {
            let regarding = Regarding {
                kind: reference.kind,
                namespace: &reference.namespace,
                name: &reference.name,
                uid: &reference.uid,
            };
            known.event_at = events
                .send(regarding, reason, &note)
                .await
                .then(Instant::now);
        }
        let rest = self.settings.interval * INTERVALS_BEFORE_FOLLOWING_AGAIN;
        if follows
            && known.followed_at.is_none_or(|at| at.elapsed() > rest)
            && self.follow(reference).await
        {
            known.followed_at = Some(Instant::now());
        }
        (reference.uid.clone(), known)
    }

    /// Has the webhook fill in the new value. Were we to write it, we would own the field, and the user's
    /// next server-side apply of it would conflict.
    async fn follow(&self, reference: &Reference) -> bool {
        let Reference {
            kind,
            namespace,
            name,
            uid,
            ..
        } = reference;
        let patch = json!({"metadata": {"uid": uid, "annotations": {FOLLOWED: Timestamp::now().to_string()}}});
        let params = PatchParams {
            field_manager: Some(cluster::FIELD_MANAGER.to_owned()),
            ..PatchParams::default()
        };
        let api = cluster::metadata(&self.client, *kind, Some(namespace));
        let patched = call(api.patch(name, &params, &Patch::Merge(patch))).await;
        match &patched {
            Ok(_) => tracing::info!(kind = kind.name(), namespace, name, "followed"),
            Err(error) => tracing::warn!(
                kind = kind.name(),
                namespace,
                name,
                error = error.to_string(),
                "could not follow"
            ),
        }
        self.metrics
            .follow(if patched.is_ok() { "done" } else { "failed" });
        patched.is_ok()
    }
}

fn reason_for(reference: &Reference, standing: &Standing) -> Option<Reason> {
    match (reference.kind, standing) {
        (_, Standing::Current | Standing::Outranked(_) | Standing::Unknown(_)) => None,
        (_, Standing::Deferred(_)) => Some(Reason::FollowDeferred),
        (Kind::Binding(_), _) => Some(Reason::SecurityGroupsChanged),
        (_, Standing::Replaced(_)) => Some(Reason::CertificateReplaced),
        (_, Standing::Missing(_)) => Some(Reason::CertificateMissing),
    }
}
