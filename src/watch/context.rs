//! What all sweeps of one process share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kube::Client;
use tokio::time::Instant;

use super::AllBindings;
use super::Watcher;
use super::rebind::Rebinder;
use crate::aws::Aws;
use crate::metrics::Metrics;
use crate::policy::{CurrentPolicy, Policy};
use crate::resources::Scope;
use crate::resources::target_group::Observation;
use crate::sync::lock;

/// What a step of a sweep may take even when the interval is shorter, as it only gets the calls that admissions leave.
const MIN_STEP_TIME: Duration = Duration::from_secs(100);

pub struct Context {
    pub(super) client: Client,
    pub(super) aws: Arc<Aws>,
    pub(super) metrics: Arc<Metrics>,
    pub(super) policy: CurrentPolicy,
    pub(super) scope: Scope,
    pub(super) interval: Duration,
    /// For `status`, whose only sweep must judge everything by then.
    pub(super) only_deadline: Option<Instant>,
    /// By UID, what that sweep saw of each binding.
    observations: Option<Mutex<HashMap<String, Observation>>>,
    /// Whether bindings are judged as with `--rebind`.
    pub(super) rebinding: bool,
    pub(super) rebinder: Option<Arc<Rebinder>>,
    pub(super) following: bool,
    pub(super) bindings: AllBindings,
    /// By account, a token that each lane holds while it looks there between sweeps.
    pub(super) lookers: Mutex<HashMap<Option<String>, Arc<()>>>,
}

impl Context {
    /// It changes nothing, and takes `--rebind` to be on.
    pub fn for_status(
        client: Client,
        aws: Arc<Aws>,
        policy: Option<Policy>,
        scope: Scope,
        timeout: Duration,
    ) -> Arc<Self> {
        Arc::new(Self {
            client,
            aws,
            metrics: Arc::default(),
            policy: Arc::new(Mutex::new(policy.map(Arc::new))),
            scope,
            interval: timeout,
            only_deadline: Some(Instant::now() + timeout),
            observations: Some(Mutex::default()),
            rebinding: true,
            rebinder: None,
            following: false,
            bindings: AllBindings::default(),
            lookers: Mutex::default(),
        })
    }

    pub(super) fn for_leader(watcher: &Watcher, rebinder: Option<Arc<Rebinder>>) -> Arc<Self> {
        Arc::new(Self {
            client: watcher.client.clone(),
            aws: watcher.aws.clone(),
            metrics: watcher.metrics.clone(),
            policy: watcher.policy.clone(),
            scope: watcher.scope.clone(),
            interval: watcher.settings.interval,
            only_deadline: None,
            observations: None,
            rebinding: rebinder.is_some(),
            rebinder,
            following: watcher.settings.follow,
            bindings: watcher.bindings.clone(),
            lookers: Mutex::default(),
        })
    }

    pub(super) fn note_observation(&self, uid: &str, seen: &Observation) {
        if let Some(observations) = &self.observations {
            lock(observations).insert(uid.to_owned(), seen.clone());
        }
    }

    pub fn take_observation(&self, uid: &str) -> Option<Observation> {
        lock(self.observations.as_ref()?).remove(uid)
    }

    /// For a step that begins now.
    pub(super) fn deadline(&self) -> Instant {
        self.only_deadline
            .unwrap_or_else(|| Instant::now() + self.interval.max(MIN_STEP_TIME))
    }
}
