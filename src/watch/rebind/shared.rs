//! The clients and the concurrency limits that all rebinds share.

use std::sync::Arc;
use std::time::Duration;

use kube::api::DynamicObject;
use kube::{Api, Client};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::record::Record;
use super::records::Records;
use crate::aws::Aws;
use crate::cluster::{self, ClusterError, call};
use crate::kinds::binding::{BindingApi, Stored};
use crate::metrics::Metrics;
use crate::policy::CurrentPolicy;
use crate::resources::Scope;
use crate::resources::target_group::GroupArn;
use crate::watch::events::{Events, Reason};
use crate::watch::report::Reporter;
use crate::watch::{AllBindings, WRITES_AT_ONCE, Watcher};

/// The clients, settings and concurrency limits that all running rebinds use.
pub struct Shared {
    pub records: Records,
    pub metrics: Arc<Metrics>,
    pub reporter: Arc<Reporter>,
    pub events: Events,
    pub client: Client,
    pub aws: Arc<Aws>,
    pub policy: CurrentPolicy,
    pub scope: Scope,
    /// The cluster's TargetGroupBindings, as the Kubernetes watch last reported them.
    pub bindings: AllBindings,
    /// Limits concurrent dry runs. Real creates have their own limit, so a deleted binding never waits behind dry runs.
    pub dry_runs: Semaphore,
    pub creates: Semaphore,
    pub longest_wait: Duration,
    /// Limits concurrent reads of target health, so that many waiting rebinds do not use up the watcher's AWS calls.
    pub health_reads: Semaphore,
    pub rebinds_with_rules: Semaphore,
}

impl Shared {
    pub fn new(watcher: &Watcher, events: Events, reporter: Arc<Reporter>) -> Self {
        Self {
            records: Records::new(&watcher.client, &watcher.namespace),
            metrics: watcher.metrics.clone(),
            client: watcher.client.clone(),
            aws: watcher.aws.clone(),
            policy: watcher.policy.clone(),
            scope: watcher.scope.clone(),
            bindings: watcher.bindings.clone(),
            reporter,
            events,
            dry_runs: Semaphore::new(WRITES_AT_ONCE),
            creates: Semaphore::new(WRITES_AT_ONCE),
            longest_wait: watcher.settings.rebind_wait,
            health_reads: Semaphore::new(1),
            rebinds_with_rules: Semaphore::new(1),
        }
    }

    /// Builds the record for rebinding `judged` to `new_arn`, without storing it. Returns `None` if the binding has
    /// changed since the watcher checked it.
    pub async fn draft(
        &self,
        judged: &Stored,
        new_arn: &GroupArn,
    ) -> Result<Option<Record>, ClusterError> {
        let object = call(self.api(&judged.namespace).get_opt(&judged.name)).await?;
        let object = object
            .filter(|object| Stored::read(BindingApi::Controller, object, &self.scope) == *judged);
        let Some(object) = object else {
            return Ok(None);
        };
        let mut record = Record::of(&object, new_arn, &self.scope);
        record.had_service = self.has_service(&record).await?;
        Ok(Some(record))
    }

    /// Sends an Event about a rebind that was refused or deferred. Every poll repeats the same decision, so the metric
    /// counts it only when the Event differs from the previous Event.
    pub fn tell(&self, binding: &Stored, reason: Reason, note: String, result: &'static str) {
        if self.reporter.event(binding, reason, note) {
            self.metrics.rebind(result);
        }
    }

    pub async fn give_up(&self, binding: &Arc<Stored>, why: &str) {
        if binding.rebind_request.is_some() {
            return self.refuse_request(binding, why).await;
        }
        self.metrics.rebind("failed");
        self.reporter.event(
            &**binding,
            Reason::RebindFailed,
            format!("Nothing was deleted: {why}"),
        );
    }

    pub fn api(&self, namespace: &str) -> Api<DynamicObject> {
        cluster::bindings(&self.client, BindingApi::Controller, Some(namespace))
    }

    pub async fn has_service(&self, record: &Record) -> Result<bool, ClusterError> {
        let Some(name) = record.binding().service else {
            return Ok(false);
        };
        let service = cluster::service(&self.client, &record.namespace, &name).await?;
        Ok(service.is_some())
    }
}

pub fn deadline() -> Instant {
    Instant::now() + LOOKUP_TIME
}

const LOOKUP_TIME: Duration = Duration::from_secs(20);
