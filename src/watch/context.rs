//! The clients and settings shared by all sweeps (passes that compare the cluster's objects with AWS) of one process.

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

/// The shortest timeout for one step of a pass over the watched objects, even if the watch interval is shorter. A step
/// can be slow, because it gets only the AWS calls that admission requests leave unused.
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
    /// The IAM roles whose bindings are polled between full passes. Roles in one AWS account share its rate of calls.
    pub(super) polling_roles: Mutex<HashSet<Option<Role>>>,
}

enum Mode {
    /// The replica that holds the Lease compares the objects with AWS at each interval, and acts on what it finds.
    Leader {
        rebinder: Option<Arc<Rebinder>>,
        following: bool,
    },
    /// A CLI command compares the objects with AWS once, and changes nothing.
    Command {
        deadline: Instant,
        /// The target groups that the command found in AWS for each binding, by the binding's UID.
        observations: Mutex<HashMap<String, Observation>>,
    },
}

impl Context {
    /// Creates the context for a CLI command, which changes nothing and judges bindings as if `--rebind` were on.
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

    /// Returns whether bindings are judged as if `--rebind` were on. That is always true for a CLI command.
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

    /// Returns the deadline for AWS calls that the watcher or a CLI command starts now.
    pub(super) fn deadline(&self) -> Instant {
        match self.mode {
            Mode::Command { deadline, .. } => deadline,
            Mode::Leader { .. } => Instant::now() + self.interval.max(MIN_STEP_TIME),
        }
    }
}
