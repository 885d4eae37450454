//! One rebind: dry run, record, delete, wait, create, restore the managers, remove the record.
//!
//! After the record, each step is chosen from what is in the cluster, so it does not matter where
//! an earlier process stopped.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::record::{Record, Records};
use crate::aws::Aws;
use crate::binding::{ARN_FIELD, Flavor};
use crate::cluster::{self, ClusterError, call};
use crate::decide::state::{Finding, State};
use crate::metrics::Metrics;
use crate::target_group::GroupArn;
use crate::watch::Stored;
use crate::watch::events::{Events, Subject};
use crate::watch::sweep::if_elsewhere;

/// Marks a binding that we created and whose managers are still to be restored.
const MANAGER: &str = "arnhook-rebind";
const UPSTREAM_FINALIZER: &str = "elbv2.k8s.aws/resources";
/// Longer than the API server works on a request, so no earlier delete can still go through after it.
const DELETE_MAY_LAND: Duration = Duration::from_mins(2);
const LOOKUP_TIME: Duration = Duration::from_secs(10);
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
/// The group is empty from the moment the old binding goes, so that moment is looked for often.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(15);
const FINALIZER_PATIENCE: Duration = Duration::from_mins(2);

#[derive(Debug, thiserror::Error)]
pub enum RebindError {
    #[error("a dry run shows that the new binding would be refused: {0}")]
    WouldBeRefused(ClusterError),
    #[error("the finalizer {0} is not the controller's, and could leave the binding half deleted")]
    ForeignFinalizer(String),
    #[error("the rebind record could not be stored: {0}")]
    NotRecorded(ClusterError),
    #[error("the old binding could not be deleted: {0}")]
    NotDeleted(ClusterError),
    #[error("the old binding is gone, and the new one could not be created: {0}")]
    NotCreated(ClusterError),
    #[error("the old binding is still held by its finalizers; is the controller running?")]
    StillFinalizing,
    #[error(transparent)]
    Cluster(#[from] ClusterError),
}

pub enum Start {
    /// Things have changed since the sweep, or it must wait its turn.
    NotNeeded,
    Recorded(Box<Record>, GroupArn),
}

enum Progress {
    Advanced,
    Finalizing,
    Done,
}

pub struct Steps {
    pub client: Client,
    pub records: Records,
    pub aws: Arc<Aws>,
    pub metrics: Arc<Metrics>,
    pub events: Events,
}

impl Steps {
    /// Makes sure again, on the object as it is now, and stores the record. Deletes nothing.
    pub async fn start(&self, swept: &Stored, targets: &HashMap<String, GroupArn>) -> Result<Start, RebindError> {
        let Some(object) = call(self.api(&swept.namespace).get_opt(&swept.name)).await? else {
            return Ok(Start::NotNeeded);
        };
        let binding = Stored::read(Flavor::Upstream, &object);
        let (Some(bound), Some(selector), Ok(role), true) =
            (&binding.bound, &binding.selector, &binding.role, binding.may_rebind)
        else {
            return Ok(Start::NotNeeded);
        };
        let answer = self.aws.target_groups(role.as_ref()).confirm(selector, Instant::now() + LOOKUP_TIME).await;
        let Finding { state: State::Replaced, current: Some(group), .. } = Finding::from_answer(bound, answer) else {
            return Ok(Start::NotNeeded);
        };
        if binding.uid != swept.uid || if_elsewhere(&self.aws, role.as_ref(), bound, Some(&group.arn)).await.is_some() {
            return Ok(Start::NotNeeded);
        }
        // Both would pass their dry runs, and upstream would then admit only one.
        if targets.values().any(|target| *target == group.arn) {
            return Ok(Start::NotNeeded);
        }
        if let Some(other) = object.finalizers().iter().find(|finalizer| *finalizer != UPSTREAM_FINALIZER) {
            return Err(RebindError::ForeignFinalizer(other.clone()));
        }
        let record = Record::of(&object, selector);
        self.dry_run(&record).await?;
        self.records.store(&record).await.map_err(RebindError::NotRecorded)?;
        Ok(Start::Recorded(Box::new(record), group.arn))
    }

    /// Works until the record is gone. `is_new` says that no delete can have been sent for it yet.
    pub async fn finish(self: Arc<Self>, record: Record, mut is_new: bool) {
        let started = Instant::now();
        let (mut pause, mut reported) = (SHORTEST_PAUSE, None);
        loop {
            let (problem, longest) = match self.step(&record, std::mem::take(&mut is_new), started).await {
                Ok(Progress::Advanced) => {
                    pause = SHORTEST_PAUSE;
                    continue;
                }
                Ok(Progress::Finalizing) => {
                    ((started.elapsed() > FINALIZER_PATIENCE).then_some(RebindError::StillFinalizing), LONGEST_WAIT)
                }
                Ok(Progress::Done) => return self.remove(&record).await,
                Err(error) => (Some(error), LONGEST_RETRY),
            };
            if let Some(problem) = problem
                && reported.replace(std::mem::discriminant(&problem)) != Some(std::mem::discriminant(&problem))
            {
                self.report_failure(&record, &format!("arnhook keeps trying: {problem}")).await;
            }
            sleep(pause.min(longest)).await;
            pause = (pause * 2).min(longest);
        }
    }

    async fn step(&self, record: &Record, is_new: bool, started: Instant) -> Result<Progress, RebindError> {
        if is_new {
            return self.delete(record, true).await;
        }
        match call(self.api(&record.namespace).get_opt(&record.name)).await? {
            None => self.create(record).await,
            Some(live) if live.uid().as_ref() != Some(&record.uid) => self.adopt(record, &live).await,
            Some(live) if live.metadata.deletion_timestamp.is_some() => Ok(Progress::Finalizing),
            // Changed, so no delete of ours can succeed any more. The next sweep starts afresh.
            Some(live) if live.resource_version().as_ref() != Some(&record.resource_version) => Ok(Progress::Done),
            Some(_) => match self.dry_run(record).await {
                Ok(()) => self.delete(record, false).await,
                Err(error) if started.elapsed() < DELETE_MAY_LAND => Err(error),
                Err(error) => self.give_up(record, &error).await,
            },
        }
    }

    async fn dry_run(&self, record: &Record) -> Result<(), RebindError> {
        let params = PostParams { dry_run: true, field_manager: Some(MANAGER.to_owned()) };
        match call(self.api(&record.namespace).create(&params, &record.replacement)).await {
            // Every webhook runs before the API server notices that the name is taken.
            Err(error) if !error.is_already_exists() => Err(RebindError::WouldBeRefused(error)),
            _ => Ok(()),
        }
    }

    async fn delete(&self, record: &Record, is_first_try: bool) -> Result<Progress, RebindError> {
        let only =
            Preconditions { uid: Some(record.uid.clone()), resource_version: Some(record.resource_version.clone()) };
        let params = DeleteParams::default().preconditions(only);
        let Err(error) = call(self.api(&record.namespace).delete(&record.name, &params)).await else {
            return Ok(Progress::Advanced);
        };
        match error.code() {
            // Someone else changed it or is deleting it, and it is theirs.
            Some(404 | 409) if is_first_try => Ok(Progress::Done),
            // Or an earlier try of ours went through after all.
            Some(404 | 409) => Ok(Progress::Advanced),
            Some(400 | 403 | 422) if is_first_try => self.give_up(record, &RebindError::NotDeleted(error)).await,
            _ => Err(RebindError::NotDeleted(error)),
        }
    }

    async fn create(&self, record: &Record) -> Result<Progress, RebindError> {
        let params = PostParams { dry_run: false, field_manager: Some(MANAGER.to_owned()) };
        match call(self.api(&record.namespace).create(&params, &record.replacement)).await {
            Err(error) if namespace_is_gone(&error) => Ok(Progress::Done),
            Err(error) if !error.is_already_exists() => Err(RebindError::NotCreated(error)),
            _ => Ok(Progress::Advanced),
        }
    }

    /// A new binding is there: ours, or one that a GitOps tool made first, which is as good.
    async fn adopt(&self, record: &Record, live: &DynamicObject) -> Result<Progress, RebindError> {
        if let Some(managers) = restored_managers(record, live) {
            let patch = json!({"metadata": {"resourceVersion": live.resource_version(), "managedFields": managers}});
            match call(self.api(&record.namespace).patch(&record.name, &PatchParams::default(), &Patch::Merge(patch)))
                .await
            {
                // The controller has just added its finalizer.
                Err(error) if error.code() == Some(409) => return Ok(Progress::Advanced),
                result => result?,
            };
        }
        let new_arn = live.data["spec"][ARN_FIELD].as_str().unwrap_or_default();
        let note = format!("Recreated on {new_arn}; it held {}.", record.old_arn);
        self.metrics.rebind("rebound");
        self.events.rebound(subject(record, &live.uid().unwrap_or_default()), &note).await;
        Ok(Progress::Done)
    }

    async fn give_up(&self, record: &Record, error: &RebindError) -> Result<Progress, RebindError> {
        self.report_failure(record, &format!("Nothing was deleted: {error}")).await;
        Ok(Progress::Done)
    }

    async fn report_failure(&self, record: &Record, note: &str) {
        self.metrics.rebind("failed");
        self.events.rebind_failed(subject(record, &record.uid), note).await;
    }

    /// Keeps at it, since a record left behind would bring back a binding that someone has deleted.
    async fn remove(&self, record: &Record) {
        while let Err(error) = self.records.remove(record).await {
            tracing::warn!(error = error.to_string(), "could not remove a rebind record; trying again");
            sleep(LONGEST_RETRY).await;
        }
    }

    fn api(&self, namespace: &str) -> Api<DynamicObject> {
        cluster::bindings(&self.client, Flavor::Upstream, Some(namespace))
    }
}

fn subject<'a>(record: &'a Record, uid: &'a str) -> Subject<'a> {
    Subject { flavor: Flavor::Upstream, namespace: &record.namespace, name: &record.name, uid }
}

fn namespace_is_gone(error: &ClusterError) -> bool {
    let ClusterError::Refused(status) = error else { return false };
    status.details.as_ref().is_some_and(|details| {
        (status.code == 404 && details.kind == "namespaces")
            || details.causes.iter().any(|cause| cause.reason == "NamespaceTerminating")
    })
}

/// The old managers in place of ours, so that Helm's next server-side apply meets no conflict.
/// `None` if ours is not there.
fn restored_managers(record: &Record, live: &DynamicObject) -> Option<Vec<ManagedFieldsEntry>> {
    let (ours, newer): (Vec<_>, Vec<_>) =
        live.managed_fields().iter().cloned().partition(|entry| entry.manager.as_deref() == Some(MANAGER));
    ours.first()?;
    let is_superseded = |old: &ManagedFieldsEntry| {
        newer.iter().any(|new| {
            (&new.manager, &new.operation, &new.subresource) == (&old.manager, &old.operation, &old.subresource)
        })
    };
    let mut managers: Vec<ManagedFieldsEntry> =
        record.managed_fields.iter().filter(|old| !is_superseded(old)).cloned().collect();
    managers.extend(newer);
    // An empty list would leave them as they are; one empty entry clears them.
    if managers.is_empty() {
        managers.push(ManagedFieldsEntry::default());
    }
    Some(managers)
}
