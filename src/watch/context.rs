//! What all sweeps of one process share.

use std::collections::{HashMap, HashSet};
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
use crate::resources::Role;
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
    pub(super) bindings: AllBindings,
    mode: Mode,
    /// The roles whose lanes poll between sweeps. Lanes in one account share its rate of calls.
    pub(super) polling_roles: Mutex<HashSet<Option<Role>>>,
}

enum Mode {
    /// The leader sweeps at each interval, and acts on what it finds.
    Leader {
        rebinder: Option<Arc<Rebinder>>,
        following: bool,
    },
    /// A command sweeps once, and changes nothing.
    Command {
        deadline: Instant,
        /// What the sweep saw of each binding, by UID.
        observations: Mutex<HashMap<String, Observation>>,
    },
}

impl Context {
    /// It changes nothing, and takes `--rebind` to be on.
    pub fn for_command(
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
            bindings: AllBindings::default(),
            mode: Mode::Command {
                deadline: Instant::now() + timeout,
                observations: Mutex::default(),
            },
            polling_roles: Mutex::default(),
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
            bindings: watcher.bindings.clone(),
            mode: Mode::Leader {
                rebinder,
                following: watcher.settings.follow,
            },
            polling_roles: Mutex::default(),
        })
    }

    pub(super) fn is_command(&self) -> bool {
        matches!(self.mode, Mode::Command { .. })
    }

    pub(super) fn rebinder(&self) -> Option<&Arc<Rebinder>> {
        match &self.mode {
            Mode::Leader { rebinder, .. } => rebinder.as_ref(),
            Mode::Command { .. } => None,
        }
    }

    /// Whether bindings are judged as with `--rebind`. A command always judges them so.
    pub(super) fn is_rebinding(&self) -> bool {
        self.is_command() || self.rebinder().is_some()
    }

    pub(super) fn is_following(&self) -> bool {
        matches!(
            self.mode,
            Mode::Leader {
                following: true,
                ..
            }
        )
    }

    pub(super) fn note_observation(&self, uid: &str, seen: &Observation) {
        if let Mode::Command { observations, .. } = &self.mode {
            lock(observations).insert(uid.to_owned(), seen.clone());
        }
    }

    pub fn take_observation(&self, uid: &str) -> Option<Observation> {
        match &self.mode {
            Mode::Command { observations, .. } => lock(observations).remove(uid),
            Mode::Leader { .. } => None,
        }
    }

    /// Returns the deadline for a step of a sweep that begins now.
    pub(super) fn deadline(&self) -> Instant {
        match self.mode {
            Mode::Command { deadline, .. } => deadline,
            Mode::Leader { .. } => Instant::now() + self.interval.max(MIN_STEP_TIME),
        }
    }
}
